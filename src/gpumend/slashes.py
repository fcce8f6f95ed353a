"""os.path's functions, with forward slashes on Windows too.

Windows takes both kinds. With one kind inside gpumend, a rule, a snapshot or a journal reads the
same on every system.
"""

from __future__ import annotations

import os


def forward(path: str) -> str:
    return path.replace(os.sep, "/")


def native(path: str) -> str:
    """Spell a path for PATH and for Windows' loader, which want backslashes."""
    return path.replace("/", os.sep)


def abspath(path: str) -> str:
    return forward(os.path.abspath(path))


def realpath(path: str) -> str:
    return forward(os.path.realpath(path))


def normpath(path: str) -> str:
    return forward(os.path.normpath(path))


def join(*parts: str) -> str:
    return forward(os.path.join(*parts))
