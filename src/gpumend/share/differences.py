"""What differs between two machines, with what explains a fault first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from gpumend.diagnose.diagnose import diagnose
from gpumend.knowledge.causes import causes
from gpumend.model.aliases import unnumbered
from gpumend.model.causes import Cause
from gpumend.model.differences import ChangedTrait, Diff
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding
from gpumend.share.traits import Trait, traits

Traits = Mapping[str, Trait]
_NAMED, _SAME_LINK = 2, 1


def comparable_traits(facts: Facts) -> dict[str, Trait]:
    """Two snapshots number their aliases apart, and one new name would shift all that follow."""
    found: dict[str, Trait] = {}
    seen: Counter[str] = Counter()
    versions = {x.path: x.version for framework in facts.frameworks for x in framework.libraries}
    for trait in traits(facts).values():
        what = unnumbered(trait.what)
        seen[what] += 1
        if seen[what] > 1:
            what += f" ({seen[what]})"
        value = unnumbered(trait.value)
        if value != trait.value and (version := versions.get(trait.value)):
            value += f" ({version})"  # which tells two copies in private folders apart
        found[what] = Trait(trait.link, what, value)
    return found


def _has(text: str, word: str) -> bool:
    return len(word) > 2 and bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-]|\.\d)", text))


def _bearing(finding: Finding, trait: Trait, values: Sequence[str]) -> int:
    """A finding quotes what decides it, and belongs to a link of the chain."""
    text = unnumbered(" ".join((finding.summary, *finding.evidence)))
    words = [trait.what.partition(" for ")[0], *values] if trait.what != "cards" else []
    words += [re.sub(r"^\d+ x | \(.*", "", part) for value in values for part in value.split(", ")]
    is_named = any(_has(text, word) for word in words if word not in ("not found", "kernel"))
    return _NAMED * is_named + _SAME_LINK * (causes()[finding.id].link == trait.link)


def changes(a: Traits, b: Traits, faults: Sequence[Finding] = ()) -> tuple[ChangedTrait, ...]:
    """A library that merely comes or goes with a framework's build is no change of its own."""
    differing = [
        (trait, a[what].value if what in a else None, b[what].value if what in b else None)
        for what, trait in {**a, **b}.items()
        if a.get(what) != b.get(what)
        if " for " not in what or (what in a and what in b) or trait.value == "not found"
    ]
    ranks: dict[str, tuple[int, int, str]] = {}
    for order, fault in reversed(list(enumerate(faults))):
        scores = {
            t.what: _bearing(fault, t, [v for v in (old, new) if v]) for t, old, new in differing
        }
        least = _NAMED if max(scores.values(), default=0) >= _NAMED else _SAME_LINK
        ranks |= {
            what: (order, -score, fault.id) for what, score in scores.items() if score >= least
        }
    last = (len(faults), 0, "")
    differing.sort(key=lambda row: ranks.get(row[0].what, last))
    return tuple(
        ChangedTrait(trait.what, old, new, ranks.get(trait.what, last)[2] or None)
        for trait, old, new in differing
    )


def diff(names: tuple[str, str], a: Facts, b: Facts) -> Diff:
    first, second = diagnose(a), diagnose(b)
    is_mended = first.verdict == "broken" and second.verdict != "broken"
    good, bad = (second, first) if is_mended else (first, second)
    known = {(finding.id, finding.severity) for finding in good.findings}
    faults = tuple(
        finding
        for finding in bad.findings
        if (finding.id, finding.severity) not in known and not finding.follows_from
        if finding.severity != "info" or finding.id == Cause.GPU_ABSENT
    )
    found = changes(comparable_traits(a), comparable_traits(b), faults)
    verdicts = first.verdict, second.verdict
    if faults:
        summary = f"Only {names[0] if is_mended else names[1]} has {faults[0].id}."
        return Diff(*names, *verdicts, "a" if is_mended else "b", summary, faults, found)
    summary = "They do not differ in anything that gpumend records."
    if found:
        count = "1 difference" if len(found) == 1 else f"{len(found)} differences"
        summary = f"{count}, and no fault that comes with them."
    return Diff(*names, *verdicts, None, summary, (), found)
