"""Combinations of versions that are known to fail, or to compute wrong results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpumend.knowledge import tables
from gpumend.model.causes import Cause
from gpumend.model.findings import Severity
from gpumend.model.versions import Release, release


class Defect(NamedTuple):
    id: Cause
    severity: Severity
    parts: tuple[str, ...]  # what the combination is made of
    effect: str
    remedy: str
    source: str


def matching(framework: str, versions: Mapping[str, Release]) -> Iterator[Defect]:
    """Gives the defects that any program would have with these versions, then this one's own."""
    shared = tables.rows("defects", "defects")
    for row in (*shared, *tables.program_rows(framework, "defects", "defects")):
        if all(_within(versions.get(part, ()), *bounds) for part, bounds in row["when"].items()):
            yield Defect(
                Cause(row["id"]),
                row["severity"],
                tuple(row["when"]),
                row["effect"],
                row["remedy"],
                row["source"],
            )


def _within(version: Release, first: str | None, before: str | None) -> bool:
    """A version that is known only in part must be inside whatever its other digits are."""
    if not version or (*version, 0, 0, 0) < release(first):
        return False
    return before is None or (*version, 10**9) < release(before)
