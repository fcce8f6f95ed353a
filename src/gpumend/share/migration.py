"""Fills in what the first release's snapshots lack."""

from __future__ import annotations

from gpumend.model.names import FoundBy

# That release recorded only these words of how a library was found. The first that fits decides.
_BY_WORDS = (
    ("gpumend's", FoundBy.SETTINGS),
    ("PATH of ", FoundBy.EMBEDDED_PATH),
    ("LD_PRELOAD", FoundBy.PRELOAD_VARIABLE),
    ("ld.so.preload", FoundBy.PRELOAD_FILE),
    ("PATH", FoundBy.SEARCH_VARIABLE),
    ("ld.so.cache", FoundBy.LOADER_CACHE),
    ("a default folder", FoundBy.SYSTEM_FOLDER),
    ("System32", FoundBy.SYSTEM_FOLDER),
    ("KnownDLLs", FoundBy.SYSTEM_FOLDER),
    ("its path", FoundBy.PATH_GIVEN),
    ("the ", FoundBy.OTHER_FOLDER),
    ("Windows' folder", FoundBy.OTHER_FOLDER),
)


def with_found_by(member: dict[str, object]) -> dict[str, object]:
    """Takes each object of the JSON as it is parsed."""
    via = member.get("via")
    if not via or not isinstance(via, str) or "found_by" in member:
        return member
    found_by = next((kind for words, kind in _BY_WORDS if words in via), FoundBy.PROGRAM)
    return {**member, "found_by": found_by.value}
