"""What each cause means, and its traits."""

from __future__ import annotations

from dataclasses import field
from functools import cache
from typing import Any

from gpumend.knowledge.tables import rows
from gpumend.model.causes import Cause
from gpumend.model.names import System, Vendor
from gpumend.model.record import INTERNAL, record


@record
class CauseNotes:
    """The long form of one id."""

    id: Cause
    link: str  # where in the chain it lies
    meaning: str
    at_rest: bool  # whether `check` can see it
    why: str
    fix: str
    confirm: tuple[str, ...] = ()  # a command
    look_for: str = ""  # in its output
    # The systems on which it can occur.
    systems: tuple[System, ...] = field(default=tuple(System), metadata=INTERNAL)
    # The only vendor whose cards it can concern.
    vendor: Vendor | None = field(default=None, metadata=INTERNAL)
    # The causes of which it is a more exact form.
    refines: tuple[Cause, ...] = field(default=(), metadata=INTERNAL)
    # One repair of it can bring the next instance into view.
    gradual: bool = field(default=False, metadata=INTERNAL)
    # At rest it is a note, but a message about it shows a fault.
    matters_in_use: bool = field(default=False, metadata=INTERNAL)


def _notes(row: dict[str, Any]) -> CauseNotes:
    typed: dict[str, Any] = {
        "id": Cause(row["id"]),
        "confirm": tuple(row.get("confirm", ())),
        "systems": tuple(map(System, row.get("systems", System))),
        "vendor": Vendor(row["vendor"]) if "vendor" in row else None,
        "refines": tuple(map(Cause, row.get("refines", ()))),
    }
    return CauseNotes(**{**row, **typed})


@cache
def causes() -> dict[Cause, CauseNotes]:
    return {notes.id: notes for notes in map(_notes, rows("causes", "causes"))}
