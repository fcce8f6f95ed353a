"""A valid requirement line, reduced to the package and the versions that it allows."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpumend.model import requirements


class Pin(NamedTuple):
    name: str  # normalised
    specifier: str
    is_exact: bool  # it allows one release
    floor: str | None  # the lowest version that it names and allows

    def __str__(self) -> str:
        return self.name + self.specifier

    def accepts(self, version: str) -> bool:
        return requirements.accepts(self.specifier, version)

    def clashes_with(self, other: Pin) -> bool:
        return self.name == other.name and not requirements.overlap(self.specifier, other.specifier)


@lru_cache(4096)
def pin(line: str) -> Pin:
    """Raises `InvalidRequirement` for a line that is not one."""
    parsed = Requirement(line)
    # They keep the order of the line, since messages quote them.
    clauses = sorted(parsed.specifier, key=lambda clause: line.replace(" ", "").find(str(clause)))
    floors = (clause.version for clause in clauses if clause.operator in ("==", "===", ">=", "~="))
    return Pin(
        canonicalize_name(parsed.name),
        ",".join(map(str, clauses)),
        any(clause.operator in ("==", "===") for clause in clauses),
        next(floors, None),
    )
