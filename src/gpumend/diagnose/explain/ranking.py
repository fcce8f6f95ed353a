"""Weighs symptoms against each other, in the light of the machine that they came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpumend.diagnose.situation import OVERRIDE, is_minor
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.log import Log, Meaning, Symptom
from gpumend.vendors.amd import tables as rocm

HARMLESS, HINT, _RESULT, _AMBIGUOUS, _ROOT_CAUSE = 1, 2, 3, 5, 9
_STEP = 0.6  # between a message's likeliest cause and its next
_SENTENCE = 160  # characters
_CORROBORATION = 0.4
_LINUX_ONLY = (
    Cause.DEVICE_PERMISSION,
    Cause.DRIVER_UVM,
    Cause.DRIVER_NOUVEAU,
    Cause.DRIVER_SECURE_BOOT,
    Cause.DRIVER_NOT_BUILT_FOR_KERNEL,
    Cause.DRIVER_COMPAT_MISMATCH,
    Cause.DRIVER_FABRIC_MANAGER,
    Cause.CONTAINER_NO_GPU_ACCESS,
    Cause.WSL_DRIVER,
    Cause.ROCM_OVERRIDE_NEEDED,
    Cause.ROCM_OVERRIDE_WRONG,
)
# In a context, a cause that a message allows becomes its likeliest. The later row wins.
_FAVOURED = {
    "secure-boot": Cause.DRIVER_SECURE_BOOT,
    "container": Cause.CONTAINER_NO_GPU_ACCESS,
    "wsl": Cause.WSL_DRIVER,
    "overridable": Cause.ROCM_OVERRIDE_NEEDED,
    "integrated": Cause.GPU_WRONG_DEVICE,
    "overridden": Cause.ROCM_OVERRIDE_WRONG,
    "retired": Cause.GPU_UNSUPPORTED,
    "masked": Cause.GPU_HIDDEN,
}


class Candidate(NamedTuple):
    cause: str
    score: float
    symptoms: tuple[Symptom, ...]  # strongest first
    alone: bool  # its strongest symptom allows no other cause


def contexts_of(log: Log) -> set[str]:
    facts = log.facts
    found = set(log.contexts) | {gpu.vendor for gpu in facts.gpus}
    radeons = [gpu for gpu in facts.gpus if gpu.vendor == "amd"]
    usable = [o for gpu in radeons for o in rocm.overrides(gpu.arch) if o.status != "unsound"]
    derived = {
        "amd": "amd" in found and "nvidia" not in found and "zluda" not in found,
        "nvidia": "nvidia" in found and "amd" not in found,
        "windows": "windows" in found and not found & {"wsl", "container"},
        "overridden": facts.variable(OVERRIDE) is not None,
        "overridable": bool(usable) and facts.variable(OVERRIDE) is None,
        "integrated": any(
            is_minor(g) and (g.arch == "gfx1036" or len(facts.gpus) > 1) for g in radeons
        ),
        "retired": bool(facts.gpus)
        and not usable
        and all(rocm.retired(g.arch) or (sm_number(g.arch) or 99) < 35 for g in facts.gpus),
        "gpu-build": any(framework.backend not in (None, "cpu") for framework in facts.frameworks),
        "masked": any(v.value in ("", "-1") for v in facts.variables if "VISIBLE" in v.name),
    }
    return (found - set(derived)) | {name for name, holds in derived.items() if holds}


def allowed(meaning: Meaning, contexts: set[str]) -> list[str]:
    """The causes of a message here, likeliest first."""
    causes = list(
        next((causes for name, causes in meaning.when if name in contexts), meaning.causes)
    )
    possible = [cause for cause in causes if not _ruled_out(cause, contexts)]
    causes = possible or causes
    for name, cause in _FAVOURED.items():
        if name in contexts and cause in causes:
            causes = [cause, *(other for other in causes if other != cause)]
    return causes


def _ruled_out(cause: str, contexts: set[str]) -> bool:
    if "windows" in contexts and cause in _LINUX_ONLY:
        return True
    if "wsl" in contexts and cause in _LINUX_ONLY[1:5]:
        return True
    if "gpu-build" in contexts and cause == Cause.FRAMEWORK_CPU_BUILD:
        return True
    if "overridden" in contexts and cause == Cause.ROCM_OVERRIDE_NEEDED:
        return True
    if contexts & {"nvidia", "amd"} and cause == Cause.GPU_ABSENT:
        return True
    return ("nvidia" in contexts and cause.startswith("rocm.")) or (
        "windows" not in contexts and cause == Cause.FRAMEWORK_NO_WINDOWS_GPU
    )


def candidates(log: Log, contexts: set[str]) -> list[Candidate]:
    """Best first; between equals, the one that shows first, since results come after causes."""
    support: dict[str, list[tuple[float, Symptom, bool]]] = {}
    for symptom in _distinct(s for s in log.symptoms if _relevant(log, s)):
        causes = allowed(symptom.meaning, contexts)
        for rank, cause in enumerate(causes):
            support.setdefault(cause, []).append(
                (symptom.meaning.weight - _STEP * rank, symptom, len(causes) == 1)
            )
    found = []
    for cause, entries in support.items():
        entries.sort(key=lambda entry: -entry[0])
        others = {symptom.meaning for _, symptom, _ in entries if symptom.meaning.weight > HARMLESS}
        score = entries[0][0] + _CORROBORATION * min(max(len(others) - 1, 0), 2)
        score = min(score, _ROOT_CAUSE)  # a root cause gains nothing from its own results
        found.append(Candidate(cause, score, tuple(entry[1] for entry in entries), entries[0][2]))
    return sorted(found, key=lambda c: (-round(c.score, 3), c.symptoms[0].quote.line))


def _relevant(log: Log, symptom: Symptom) -> bool:
    """What came before the GPU was seen at work was survived, unless it names a root cause."""
    meaning = symptom.meaning
    survived = symptom.quote.line < log.contexts.get("ran", 0) and HARMLESS < meaning.weight < 8
    refuted = "answers" in log.contexts and HARMLESS < meaning.weight <= _RESULT
    return meaning.needs in (None, *log.contexts) and not survived and not refuted


def _distinct(symptoms: Iterable[Symptom]) -> Iterator[Symptom]:
    """One sentence is one piece of evidence, and its most telling reading stands for it.

    One that is known to be harmless is so whatever ambiguous code it quotes.
    """
    groups: list[list[Symptom]] = []
    for symptom in sorted(symptoms, key=lambda s: (s.quote.line, s.quote.place)):
        first = groups[-1][0].quote if groups else None
        if (
            first
            and first.line == symptom.quote.line
            and symptom.quote.place - first.place < _SENTENCE
        ):
            groups[-1].append(symptom)
        else:
            groups.append([symptom])
    for group in groups:
        strongest = max(group, key=lambda symptom: symptom.meaning.weight)
        harmless = (s for s in group if s.meaning.weight == HARMLESS)
        calm = (
            s for s in harmless if s.meaning.overrules or strongest.meaning.weight <= _AMBIGUOUS
        )
        yield next(calm, strongest)
