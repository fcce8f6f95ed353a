"""Variables that hide cards, or put the wrong one first."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from gpumend.diagnose import masks, phrases
from gpumend.diagnose.advice.shell import export, unset
from gpumend.diagnose.program_rules import rules_of
from gpumend.diagnose.situation import Situation, is_minor
from gpumend.model.actions import RewriteSettings
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.versions import release

_CUDA_MASK, _ROCR_MASK = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


def _hidden(situation: Situation, name: str, count: int, severity: Severity) -> Finding:
    value = situation.facts.variable(name)
    numbers = "0" if count == 1 else f"0 to {count - 1}"
    step = unset(name)
    if situation.scheduled:
        step = Step(f"Leave {name} as the scheduler set it, and ask it for a GPU if it gave none")
    what = (
        "hides every GPU"
        if severity == "error"
        else "names a GPU that is not there, and the rest of it is ignored"
    )
    evidence = (
        f"{name} is '{value}'",
        f"the only valid {'index' if count == 1 else 'indexes'} here: {numbers}",
    )
    return Finding(Cause.GPU_HIDDEN, severity, f"{name} {what}.", evidence, (step,))


def _entries(value: str) -> int:
    """How many devices a mask means to list; -1 is the usual way to end one on purpose."""
    tokens = takewhile(lambda token: token != "-1", map(str.strip, value.split(",")))
    return len(set(filter(None, tokens)))


def nvidia_mask(situation: Situation) -> Iterator[Finding]:
    value, status = situation.facts.variable(_CUDA_MASK), situation.facts.cuda.status
    cards = situation.nvidia_devices
    if value is None or not cards:
        return
    indexes = masks.cuda_mask(value, [gpu.uuid for gpu in cards])
    if status == 0:
        if indexes is not None and 0 < len(situation.facts.cuda.devices) < _entries(value):
            yield _hidden(situation, _CUDA_MASK, len(cards), "warning")
    elif indexes == [] or (indexes is None and status in (100, 101)):
        yield _hidden(situation, _CUDA_MASK, len(cards), "error")


def _masked_twice(situation: Situation, name: str, leaves_some: bool) -> Finding | None:
    """HIP's mask counts among the cards that ROCr's leaves, which still confines a job alone."""
    outer, inner = situation.facts.variable(_ROCR_MASK), situation.facts.variable(name) or ""
    if name == _ROCR_MASK or outer is None:
        return None
    evidence = (f"{_ROCR_MASK} is '{outer}'", f"{name} is '{inner}'")
    if inner == outer and not leaves_some:
        steps = [unset(name, f"Unset {name}; {_ROCR_MASK} selects the same cards alone")]
        if situation.scheduled:
            steps.append(Step("Slurm sets both unless its gres.conf has Flags=amd_gpu_env"))
        summary = f"{name} is applied after {_ROCR_MASK}, and together they hide every GPU."
        return Finding(Cause.GPU_HIDDEN, "error", summary, evidence, tuple(steps))
    if name != "HIP_VISIBLE_DEVICES" or inner.count(",") <= outer.count(","):
        return None
    for framework in situation.gpu_frameworks:
        since = rules_of(framework.name).compares_amd_masks_since
        if since and release(framework.version) >= since:
            summary = f"{framework.label} refuses a {name} that is longer than {_ROCR_MASK}."
            return Finding(Cause.GPU_HIDDEN, "error", summary, evidence, (unset(name),))
    return None


def amd_masks(situation: Situation) -> Iterator[Finding]:
    count = len(situation.amd_devices)
    for name, seats in situation.amd_masks if count else ():
        if twice := _masked_twice(situation, name, bool(seats)):
            yield twice
            return
        if not seats:
            yield _hidden(situation, name, count, "error")
            return
        if len(seats) < _entries(situation.facts.variable(name) or ""):
            yield _hidden(situation, name, count, "warning")
        count = len(seats)


def integrated_first(situation: Situation) -> Iterator[Finding]:
    visible = situation.visible("amd")
    cards = {i: seat for i, seat in enumerate(situation.amd_devices) if not is_minor(seat.gpu)}
    if not (visible and cards and is_minor(visible[0].gpu)):
        return
    order = ", ".join(f"{i}: {seat.gpu.name}" for i, seat in enumerate(situation.amd_devices))
    masked = [name for name, _ in situation.amd_masks]
    steps = [unset(name) for name in masked if name != "HIP_VISIBLE_DEVICES"]
    steps.append(
        export("HIP_VISIBLE_DEVICES", ",".join(map(str, cards)), "Hide the integrated GPU")
    )
    if masked and situation.scheduled:
        steps = [Step("Ask the scheduler for the card; its mask is not yours to change")]
    yield Finding(
        Cause.GPU_WRONG_DEVICE,
        "error" if situation.frameworks else "warning",
        f"Programs get the integrated {phrases.card(visible[0].gpu)} first, not the "
        f"{phrases.cards(s.gpu for s in cards.values())}.",
        (
            f"ROCm numbers them {order}",
            *(f"{name} is '{situation.facts.variable(name)}'" for name in masked),
        ),
        tuple(steps),
    )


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


def hides_any_number(situation: Situation) -> bool:
    """A log need not name every card, so there only a mask that hides any number of them counts."""
    return any(variable.value in ("", "-1") for variable in situation.facts.variables)
