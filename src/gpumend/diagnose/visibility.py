"""Variables that hide cards, whichever vendor's they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from gpumend.diagnose.advice import shell
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import RewriteSettings
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Severity, Step


def hidden(situation: Situation, name: str, count: int, severity: Severity) -> Finding:
    """Report a mask over `count` devices. It is an error if it hides them all."""
    step = shell.unset(name)
    if situation.scheduled:
        step = Step(f"Leave {name} as the scheduler set it, and ask it for a GPU if it gave none")
    summary = f"{name} hides every GPU."
    if severity != "error":
        summary = f"{name} names a GPU that is not there, and the rest of it is ignored."
    valid = "index here: 0" if count == 1 else f"indexes here: 0 to {count - 1}"
    evidence = (f"{name} is '{situation.facts.variable(name)}'", f"the only valid {valid}")
    return Finding(Cause.GPU_HIDDEN, severity, summary, evidence, (step,))


def count_entries(mask: str) -> int:
    """Count the devices that a mask means to list; -1 is the usual way to end one on purpose."""
    tokens = takewhile(lambda token: token != "-1", map(str.strip, mask.split(",")))
    return len(set(filter(None, tokens)))


def index_by_uuid(prefix: str, uuids: Sequence[str | None]) -> int | None:
    """Find the device that the beginning of a UUID names, if it names only one."""
    matches = [
        i for i, uuid in enumerate(uuids) if uuid and uuid.upper().startswith(prefix.upper())
    ]
    return matches[0] if len(matches) == 1 else None


def hides_any_number(situation: Situation) -> bool:
    """A log need not name every card, so there only a mask that hides any number of them counts."""
    return any(variable.value in ("", "-1") for variable in situation.facts.variables)


def overruling_settings(situation: Situation) -> Iterator[Finding]:
    environment = situation.facts.environment
    found = [s for s in environment.settings if s.overrules_a_choice] if environment else []
    if found:
        yield Finding(
            Cause.ENVIRONMENT_OUTDATED_SETTINGS,
            "warning",
            f"A setting of an earlier gpumend overrules {found[0].name}, even where you set it.",
            tuple(f"{s.name}='{s.replaces}' is not obeyed in this environment" for s in found),
            (Step("Run `gpumend fix`, which writes the settings again").doing(RewriteSettings()),),
        )
