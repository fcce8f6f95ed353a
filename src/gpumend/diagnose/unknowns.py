"""Facts that could not be read, and without which the machine cannot be called ready."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.machine_rules import vendor_rules
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Gap, Step

_DECIDING = ("bus", "environment", "framework", "device-code")
# Python and the loader pass over a closed folder of these paths, but hang on a dead mount.
_SEARCHED = ("python-search", "library-path")


def _deciding(situation: Situation) -> list[Gap]:
    topics = {*_DECIDING, *situation.system.deciding_topics}
    for vendor in situation.vendors:
        topics.update(vendor_rules(vendor).deciding_topics)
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
    gaps = _deciding(situation)
    evidence = gap_lines(gaps)
    has_code = any(framework.code for framework in situation.gpu_frameworks)
    for vendor in situation.vendors:
        rules = vendor_rules(vendor)
        evidence += rules.unknowns(situation)
        if has_code and rules.needs_architecture:
            unknown = [device.gpu for device in situation.devices(vendor) if not device.arch]
            evidence += [f"the architecture of {gpu.name} is not known" for gpu in unknown]
    if evidence:
        yield Finding(
            Cause.FACT_UNREADABLE,
            "warning",
            "Something that the verdict depends on could not be read.",
            tuple(evidence),
            tuple(_steps(gaps)),
        )
