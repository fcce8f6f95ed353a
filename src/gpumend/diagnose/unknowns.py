"""Facts that could not be read, and without which the machine cannot be called ready."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Gap, Step

_DECIDING = ("bus", "environment", "framework", "device-code")
# Python and the loader pass over a closed folder of these paths, but hang on a dead mount.
_SEARCHED = ("python-search", "library-path")


def _deciding(situation: Situation) -> list[Gap]:
    topics = set(_DECIDING)
    if "amd" in situation.vendors:
        topics.add("kfd")
    if "nvidia" in situation.vendors or situation.host.wsl:
        topics.add("driver-library")
    if situation.facts.cuda.status == 0:  # the driver has named the cards itself
        topics.discard("bus")
    if situation.found_none:
        topics.add("python-search")
    return [*situation.unread(*topics), *(gap for gap in situation.unread(*_SEARCHED) if gap.hung)]


def gap_lines(gaps: Iterable[Gap]) -> list[str]:
    return list(dict.fromkeys(f"{phrases.short(gap.subject)}: {gap.reason}" for gap in gaps))


def _steps(gaps: list[Gap]) -> Iterator[Step]:
    if any(gap.hung for gap in gaps):
        yield Step(
            "Bring the mount back, or take it off the paths that lead there: your own programs "
            "would wait for it too. If it is only slow, raise --timeout"
        )
    if not gaps or not all(gap.hung for gap in gaps):
        yield Step(
            "Mend that. What this user may not read, this user's Python may not read either, so "
            "have its owner open it, or work as a user who may read it"
        )


def unreadable(situation: Situation) -> Iterator[Finding]:
    facts, gaps = situation.facts, _deciding(situation)
    evidence = gap_lines(gaps)
    answer = facts.cuda.answer
    if "nvidia" in situation.vendors and answer and answer.outcome == "unasked":
        evidence.append(f"the driver could not be asked: {answer.detail}")
    if any(framework.code for framework in situation.gpu_frameworks):
        seats = [
            seat
            for vendor in situation.vendors
            if vendor != "intel"
            for seat in situation.seats(vendor)
        ]
        evidence += [
            f"the architecture of {seat.gpu.name} is not known" for seat in seats if not seat.arch
        ]
    if evidence:
        yield Finding(
            Cause.FACT_UNREADABLE,
            "warning",
            "Something that the verdict depends on could not be read.",
            tuple(evidence),
            tuple(_steps(gaps)),
        )


def not_started(summary: str, evidence: Iterable[str]) -> Finding:
    """For a driver that the first CUDA program would start, and that files cannot vouch for."""
    text = "Start it as a CUDA program would, then check again"
    step = Step(text, ("nvidia-modprobe", "-c0", "-u"))
    return Finding(Cause.FACT_UNREADABLE, "warning", summary, tuple(evidence), (step,))


def amd_under_wsl() -> Finding:
    return Finding(
        Cause.FACT_UNREADABLE,
        "warning",
        "Under WSL an AMD card cannot be identified from files, so this build cannot be "
        "checked against it.",
        ("WSL has no KFD topology, and its PCI bus shows only a virtual adapter",),
        (Step("With ROCm's librocdxg installed, see whether the card is listed", ("rocminfo",)),),
    )


def no_card_named(situation: Situation) -> Iterator[Finding]:
    """Under WSL only the driver can name a card."""
    answer = situation.facts.cuda.answer
    if situation.unread("driver-library"):
        yield from unreadable(situation)
    elif answer and not answer.status and answer.outcome in ("answered", "unasked"):
        summary = "The driver named no card, and under WSL nothing else can."
        yield Finding(
            Cause.FACT_UNREADABLE, "warning", summary, (answer.detail or "it listed no device",)
        )
