"""Puts symptoms, deductions and perhaps this machine's diagnosis together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumend.diagnose.explain.deductions import deduce
from gpumend.diagnose.explain.ranking import (
    HARMLESS,
    HINT,
    Candidate,
    allowed,
    candidates,
    contexts_of,
)
from gpumend.knowledge import tables
from gpumend.knowledge.causes import causes
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Report, Step
from gpumend.model.log import Explanation, Log, LogFact

_CONFIRMED = 10  # facts bear out what a message allows
_UNPROMPTED = 5.5  # facts alone: more than a vague message, less than a specific one
_SETTLES = 6.5
_SPECIFIC = 5
_NEAR = 3
_MACHINE = ("card", "module", "access", "driver")
_ALTERNATIVES = 3
# At rest these are only notes; a message that points to one shows that it mattered.
_FAULTS_IN_USE = ("toolkit.", Cause.FRAMEWORK_NO_WINDOWS_GPU, Cause.FRAMEWORK_CPU_BUILD)
# Causes that a fact makes more specific.
_REFINES = {
    Cause.FRAMEWORK_CPU_BUILD: (
        Cause.FRAMEWORK_CONFLICTING_PACKAGES,
        Cause.FRAMEWORK_NO_WINDOWS_GPU,
    ),
    Cause.FRAMEWORK_NO_KERNEL_IMAGE: (
        Cause.ROCM_OVERRIDE_NEEDED,
        Cause.ROCM_OVERRIDE_WRONG,
        Cause.GPU_UNSUPPORTED,
    ),
    Cause.ROCM_BLAS_KERNELS_MISSING: (Cause.ROCM_OVERRIDE_WRONG,),
    Cause.DRIVER_NOT_LOADED: (Cause.DRIVER_WRONG_BRANCH, Cause.DRIVER_VERSION_MISMATCH),
    Cause.GPU_HIDDEN: (Cause.FRAMEWORK_CPU_BUILD, Cause.FRAMEWORK_WRONG_VENDOR),
}


class _Lead(NamedTuple):
    score: float
    finding: Finding
    certain: bool  # no other cause would explain its evidence


def conclude(log: Log, here: Report | None = None) -> Explanation:
    contexts = contexts_of(log)
    ranked = candidates(log, contexts)
    if here and here.verdict != "no-gpu":
        ranked = [candidate for candidate in ranked if candidate.cause != Cause.GPU_ABSENT]
    if here and here.verdict == "ready":  # what `check` would have seen goes to the back
        ranked = [
            c._replace(score=c.score - _NEAR * (causes()[c.cause].at_rest and not c.alone))
            for c in ranked
        ]
        ranked.sort(key=lambda candidate: -candidate.score)
    notes = [_finding(c) for c in ranked if c.symptoms[0].meaning.weight == HARMLESS]
    # A hint supports other symptoms. Alone, it is as common in healthy logs as in broken ones.
    hints = [
        replace(_finding(c), severity="warning")
        for c in ranked
        if c.symptoms[0].meaning.weight == HINT
    ]
    ranked = [c for c in ranked if c.symptoms[0].meaning.weight > HINT]
    leads = {c.cause: _Lead(c.score, _finding(c), c.alone and c.score >= _SETTLES) for c in ranked}
    for score, finding in _from_facts(log, here, ranked, contexts):
        known = leads.get(finding.id)
        quoted = known.finding.evidence if known else ()
        finding = replace(
            finding,
            severity="error",
            evidence=tuple(dict.fromkeys((*quoted, *finding.evidence))),
            steps=finding.steps or _finding_steps(finding.id),
            follows_from=None,
        )
        if known is None or score > known.score:
            leads[finding.id] = _Lead(score, finding, certain=True)
    best = sorted(leads.values(), key=lambda lead: -lead.score)
    settled = bool(best) and (best[0].certain or (len(best) == 1 and best[0].score >= _SPECIFIC))
    if settled:  # other faults stay if they stand on evidence of their own
        root = best[0].finding.id
        results = {c.cause for c in ranked if root in allowed(c.symptoms[0].meaning, contexts)}
        results |= {cause for cause, finer in _REFINES.items() if root in finer}
        best[1:] = [lead for lead in best[1:] if lead.certain and lead.finding.id not in results]
    errors = [lead.finding for lead in best[:_ALTERNATIVES]]
    hints = [] if errors else hints[:_ALTERNATIVES]
    is_harmless = bool(notes and not errors and not hints)
    settled = settled or is_harmless
    return Explanation(
        verdict="broken" if errors else "harmless" if is_harmless else "unknown",
        summary=_summary(errors, hints, settled, here),
        settled=settled,
        findings=(*errors, *hints, *notes),
        decide_with=None if settled else _decider([error.id for error in errors], log, here),
        facts=tuple(LogFact(m.kind, _value(m.kind, m.values), m.quote.line) for m in log.mentions),
        tables_date=tables.date(),
    )


def _from_facts(
    log: Log, here: Report | None, ranked: list[Candidate], contexts: set[str]
) -> Iterator[tuple[float, Finding]]:
    """What the rules find, in their order, scored by how well the symptoms agree."""
    suspected = {c.cause for c in ranked if c.score >= ranked[0].score - _NEAR}
    suspected |= {finer for cause in suspected for finer in _REFINES.get(cause, ())}
    # A fault of this very machine explains a vague message, or a doubtful one about the machine.
    in_doubt = bool(ranked) and not ranked[0].alone and causes()[ranked[0].cause].link in _MACHINE
    in_doubt = in_doubt or (bool(ranked) and ranked[0].score < _SPECIFIC)
    local = [f for f in (here.findings if here and ranked else ()) if not f.follows_from]
    for order, finding in enumerate([*local, *deduce(log)]):
        is_local = order < len(local)
        is_fault = finding.severity == "error" or finding.id == Cause.GPU_ABSENT
        fits = finding.id in suspected and (is_fault or finding.id.startswith(_FAULTS_IN_USE))
        if is_local:
            finding = replace(finding, summary=f"On this machine: {finding.summary}")
        if (fits and not finding.follows_from) or (is_local and is_fault and in_doubt):
            yield _CONFIRMED - order / 100, finding
        elif (
            finding.severity == "error"
            and not is_local
            and not _disproved(finding, contexts, ranked)
        ):
            yield _UNPROMPTED - order / 100, finding


def _disproved(finding: Finding, contexts: set[str], ranked: list[Candidate]) -> bool:
    """A driver that answers says nothing of kernels: is_available() is True without any."""
    if "finished" in contexts and not ranked:  # said after failures too, but those leave symptoms
        return True
    about_kernels = finding.id in (
        Cause.FRAMEWORK_NO_KERNEL_IMAGE,
        *_REFINES[Cause.FRAMEWORK_NO_KERNEL_IMAGE],
    )
    return bool(contexts & {"ran", "other-backend"}) or (
        "answers" in contexts and not about_kernels
    )


def _finding_steps(cause: str) -> tuple[Step, ...]:
    return (Step(causes()[cause].fix.rstrip(".")),)


def _finding(candidate: Candidate) -> Finding:
    meaning = candidate.symptoms[0].meaning
    quotes = dict.fromkeys(
        str(symptom.quote) for symptom in sorted(candidate.symptoms[:3], key=lambda s: s.quote)
    )
    harmless = meaning.weight == HARMLESS
    return Finding(
        candidate.cause,
        "info" if harmless else "error",
        causes()[candidate.cause].meaning,
        (*quotes, *filter(None, [meaning.note])),
        () if harmless else _finding_steps(candidate.cause),
        basis="log",
    )


def _summary(
    errors: list[Finding], hints: list[Finding], settled: bool, here: Report | None
) -> str:
    if errors and settled:
        text = f"The cause is {errors[0].id}."
    elif errors:
        unseen = " Nothing on this machine bears out any of them." * (here is not None)
        text = f"The text does not settle the cause; the likeliest is {errors[0].id}.{unseen}"
    elif hints:
        text = "The text shows no fault. If something does fail, the warning is a place to look."
    elif settled:
        text = "What is recognised here needs no action."
    else:
        text = "Nothing in this text is a known sign of a GPU fault."
    if here and here.verdict == "broken" and here.findings[0].id not in [e.id for e in errors]:
        text += f" Apart from that, this machine has {here.findings[0].id}: see gpumend check."
    return text


def _decider(chosen: list[str], log: Log, here: Report | None) -> Step | None:
    """One command. `check` sees most causes at once, where it runs and has not been run."""
    catalogue = causes()
    at_rest = sum(catalogue[cause].at_rest for cause in chosen)
    if (
        here is None
        and log.facts.host.system == "linux"
        and (not chosen or at_rest >= min(2, len(chosen)))
    ):
        return Step(
            "On the machine that failed, in the same environment, run", ("gpumend", "check")
        )
    for cause in sorted(chosen, key=lambda cause: catalogue[cause].at_rest and here is not None):
        if command := catalogue[cause].confirm:
            return Step(f"To confirm or rule out {cause}, {catalogue[cause].look_for}", command)
    return None


def _value(kind: str, values: tuple[str, ...]) -> str:
    if kind == "architecture" and len(values) == 2:
        return f"sm_{''.join(values)}"
    joint = {"variable": "=", "driver's CUDA": ".", "pci id": ":"}.get(kind, " ")
    return joint.join(values[:1] if kind == "library file" else values).strip()
