"""Which Windows this is, and where its loader looks."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from gpumend import slashes
from gpumend.binaries.dll_loader import DllSearch
from gpumend.model.machine import Host
from gpumend.probes.reader import Reader

_FIRST_OF_11 = 22000


def read_host(variables: Mapping[str, str]) -> Host:
    major, minor, build = vars(sys)["getwindowsversion"]()[:3]
    distribution = "Windows"
    if major >= 10:
        distribution = f"Windows {11 if build >= _FIRST_OF_11 else major}"
    return Host(
        system="windows",
        kernel=f"{major}.{minor}.{build}",
        machine="aarch64" if variables.get("PROCESSOR_ARCHITECTURE") == "ARM64" else "x86_64",
        distribution=distribution,
        user=variables.get("USERNAME", "user"),
    )


def read_dll_search(variables: Mapping[str, str]) -> DllSearch:
    from gpumend import win32

    known: frozenset[str] = frozenset()
    with Reader().guard(win32.SESSION):
        known = frozenset(
            str(v).lower() for v in win32.values(rf"{win32.SESSION}\KnownDLLs").values()
        )
    folders = (entry.strip('"') for entry in variables.get("PATH", "").split(";"))
    return DllSearch(
        windows=slashes.normpath(os.environ.get("SYSTEMROOT", "C:/Windows")),
        path=tuple(map(slashes.normpath, filter(None, folders))),
        known=known,
    )
