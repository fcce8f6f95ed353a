"""The catalogue of causes. Ids are public: one is never renamed and never changes its meaning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from gpumend.knowledge.tables import rows


@dataclass(frozen=True)
class CauseNotes:
    """The long form of one id."""

    id: str
    link: str  # where in the chain it lies
    meaning: str
    at_rest: bool  # whether `check` can see it
    why: str
    fix: str
    confirm: tuple[str, ...] = ()  # a command
    look_for: str = ""  # in its output


@cache
def causes() -> dict[str, CauseNotes]:
    known = (
        CauseNotes(**{**row, "confirm": tuple(row.get("confirm", ()))})
        for row in rows("causes", "causes")
    )
    return {cause.id: cause for cause in known}
