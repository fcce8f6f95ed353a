"""MIOpen's cache and database folders, which it must be able to write."""

from __future__ import annotations

import os
from collections.abc import Mapping

from gpumend.probes.reader import Reader


def unwritable_caches(reader: Reader, variables: Mapping[str, str]) -> tuple[str, ...]:
    home = variables.get("HOME")
    folders = (
        variables.get("MIOPEN_USER_DB_PATH") or (home and f"{home}/.config/miopen"),
        variables.get("MIOPEN_CUSTOM_CACHE_DIR") or (home and f"{home}/.cache/miopen"),
    )
    blocked = []
    quiet = reader.quietly()
    for folder in filter(None, folders):
        if reader.hangs(folder):
            continue
        existing = reader.abspath(folder)
        # MIOpen would create the rest.
        while not quiet.exists(existing) and existing != os.path.dirname(existing):
            existing = os.path.dirname(existing)
        paths = [existing, *quiet.glob(folder, "*"), *quiet.glob(folder, "*/*db")]
        blocked += [path for path in paths if quiet.permits(path, os.W_OK) is False][:1]
    return tuple(dict.fromkeys(blocked))
