"""The ways in which a loader comes to a library."""

from __future__ import annotations

from typing import NamedTuple

from gpumend.model.names import FoundBy


class Route(NamedTuple):
    """Logic reads `found_by`. `via` says the same for people, and is only ever shown."""

    found_by: FoundBy = FoundBy.UNKNOWN
    via: str = ""


NO_ROUTE = Route()
BY_PATH = Route(FoundBy.PATH_GIVEN, "its path")
