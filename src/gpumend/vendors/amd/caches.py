"""MIOpen's cache and database folders, which it must be able to write."""

from __future__ import annotations

import os
from collections.abc import Mapping

from gpumend.probes.reader import Reader

_FOLDERS = {"MIOPEN_USER_DB_PATH": ".config/miopen", "MIOPEN_CUSTOM_CACHE_DIR": ".cache/miopen"}


def unwritable_caches(reader: Reader, variables: Mapping[str, str]) -> tuple[str, ...]:
    folders = []
    for variable, in_home in _FOLDERS.items():
        if named := variables.get(variable):
            folders.append(named)
        elif home := variables.get("HOME"):
            folders.append(f"{home}/{in_home}")
    blocked = []
    quiet = reader.quietly()
    for folder in folders:
        if reader.hangs(folder):
            continue
        existing = reader.abspath(folder)
        # MIOpen would create the rest.
        while not quiet.exists(existing) and existing != os.path.dirname(existing):
            existing = os.path.dirname(existing)
        paths = [existing, *quiet.glob(folder, "*"), *quiet.glob(folder, "*/*db")]
        blocked += [path for path in paths if quiet.permits(path, os.W_OK) is False][:1]
    return tuple(dict.fromkeys(blocked))
