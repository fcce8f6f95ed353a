"""The stand-ins for private names in a snapshot."""

from __future__ import annotations

import re

STEM = "anon"
ALIAS = re.compile(rf"{STEM}([0-9]{{1,6}})")
# Earlier releases wrote `user` and `host`, and the user's own home is still /home/user.
_ANY = re.compile(rf"{ALIAS.pattern}|(?<=/)(?:user|host)(?![^/:;])")


def unnumbered(text: str) -> str:
    """An alias's number means something only within its snapshot, so a comparison drops it."""
    return _ANY.sub("*", text)
