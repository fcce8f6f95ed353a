"""Dotted version numbers, as drivers, toolkits and libraries write them."""

from __future__ import annotations

import re
from functools import lru_cache

Release = tuple[int, ...]


@lru_cache(4096)
def release(text: str | None) -> Release:
    """Gives the leading numbers: (2, 5, 0) for "2.5.0+rocm6.2", and () where there are none."""
    match = re.match(r"[0-9]{1,12}(?:\.[0-9]{1,12})*", text or "")
    return tuple(map(int, match[0].split("."))) if match else ()


def dotted(numbers: Release) -> str:
    return ".".join(map(str, numbers))
