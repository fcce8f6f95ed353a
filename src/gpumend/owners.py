"""Keeps root from leaving its own files in a user's folders, as a run under sudo would."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import NamedTuple


class Owner(NamedTuple):
    user: int
    group: int


def host_of(path: str) -> Owner | None:
    """Finds the user who owns the nearest folder at or above `path`, if root is at work in it."""
    if os.name == "nt" or os.geteuid() != 0:
        return None
    path = os.path.abspath(path)
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    status = os.stat(path)
    return Owner(status.st_uid, status.st_gid) if status.st_uid else None


def give(path: str, owner: Owner | None) -> None:
    if owner:
        with suppress(PermissionError):  # a file system that has one owner for all
            os.lchown(path, *owner)


def adopt(path: str) -> None:
    """Gives what root has just made to the owner of the folder that it is in."""
    give(path, host_of(os.path.dirname(path)))


def is_shared(path: str) -> bool:
    """Tells whether the file has another name, as in uv's cache, that would change owner too."""
    status = os.lstat(path)
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def guest_variables() -> dict[str, str]:
    """These keep a child of root's from filling the caches in a user's home."""
    if not host_of(os.path.expanduser("~")):
        return {}
    return {
        "UV_NO_CACHE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_NO_CACHE_DIR": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
