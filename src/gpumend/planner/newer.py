"""Tells whether a requirement asks for a release that is newer than the tables."""

from __future__ import annotations

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpumend.knowledge import builds
from gpumend.model import requirements
from gpumend.planner.candidates import matches
from gpumend.planner.request import ProgramRequirement


def is_beyond_tables(requirement: ProgramRequirement) -> bool:
    known = [v for build in builds.builds(requirement.program.name) for v in build.versions]
    newest = max(map(Version, known))
    clauses = SpecifierSet(requirement.specifier)
    floors = ",".join(str(c) for c in clauses if c.operator not in ("<", "<=", "!="))
    is_later = any(bound >= newest for bound in requirements.bounds(floors))
    return is_later and not any(matches(requirement, version) for version in known)
