"""Loads the data files. Each section of one has its sources, the date read, and its rows."""

from __future__ import annotations

import json
import os.path
from functools import cache
from typing import Any

FOLDER = os.path.join(os.path.dirname(__file__), "data")
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@cache
def _file(name: str) -> Any:
    """`name` is that of a shared table, or the path of a folder's own below the package."""
    path = os.path.join(_PACKAGE if "/" in name else FOLDER, f"{name}.json")
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def rows(name: str, section: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = _file(name)[section]["rows"]
    return found


def date() -> str:
    """When the tables of drivers and architectures were last read from their sources."""
    return str(_file("nvidia")["architectures"]["date"])


def sections(name: str) -> list[str]:
    return list(_file(name))


def source(name: str, section: str) -> str:
    """The address of its first source."""
    return str(_file(name)[section]["source"][0]).split()[0]
