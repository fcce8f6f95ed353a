"""Gets the guard that keeps PyTorch off ZLUDA's faulty paths into the Pythons that need it."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpumend.model.errors import InputError
from gpumend.probes.reader import Reader
from gpumend.workloads.zluda_path import gpumend_zluda
from gpumend.workloads.zluda_path.gpumend_zluda import KEEP, OFF, listed
from gpumend.zluda.tables import GUARD_MODULE, GUARD_STARTER

_PYTHON = re.compile(r"(?i)python[\d.]*[tw]?(\.exe)?")
# It writes no byte code, which `unstage` would leave behind.
_STARTER = (
    "import sys; before, sys.dont_write_bytecode = sys.dont_write_bytecode, True; "
    "import gpumend_zluda; sys.dont_write_bytecode = before; gpumend_zluda.watch_staged({!r})\n"
)


def turned_off(faults: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """The faulty paths, less those that the user has asked to keep."""
    return [path for path in faults if path not in listed(KEEP, variables)]


def changes(faults: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that start the guard in each Python of a run."""
    if not (paths := turned_off(faults, variables)):
        return {}
    folders = [os.path.dirname(gpumend_zluda.__file__), variables.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), OFF: ",".join(paths)}


def notes(faults: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """A sentence for each faulty path, which says whether it is off."""
    paths, said = turned_off(faults, variables), []
    for path, why in faults.items():
        if path in paths:
            said.append(f"{why}, so it is off in Python's torch ({KEEP}={path} would keep it).")
        else:
            said.append(f"{why}, and {KEEP} keeps it on.")
    return said


def staged_files(faults: Mapping[str, str]) -> dict[str, bytes]:
    """The guard's files for an environment, by their paths from torch's lib folder."""
    return {
        GUARD_MODULE: Path(gpumend_zluda.__file__).read_bytes(),
        GUARD_STARTER: _STARTER.format(list(faults)).encode(),
    }


def _embedded_paths(prefix: str) -> list[str]:
    """An embedded Python takes its path from such a file, and ignores PYTHONPATH."""
    return glob.glob(f"{glob.escape(prefix)}/python*._pth")


def require_site(prefix: str) -> None:
    """An embedded Python reads no .pth file unless it is told to."""
    for path in _embedded_paths(prefix):
        if "import site" not in map(str.strip, (Reader().text(path) or "").splitlines()):
            raise InputError(
                f"gpumend cannot turn off what goes wrong on ZLUDA in this Python; add the line "
                f"`import site` to {path}"
            )


def _flags(arguments: Sequence[str]) -> str:
    """The letters of Python's own options, which end at its script, command or module."""
    letters, words = "", iter(arguments)
    for word in words:
        match = re.fullmatch(r"-([^-cmWX]*)(?:([cmWX])(.*))?", word, re.DOTALL)
        if match is None or word == "-":
            break
        letters += match[1]
        if match[2] in ("c", "m"):
            break
        if match[2] and not match[3]:
            next(words, None)
    return letters


def require_reach(command: Sequence[str], paths: Sequence[str]) -> None:
    """Refuses a Python that would never load the guard, since its results could be wrong."""
    program = shutil.which(command[0])
    if not paths or program is None or not _PYTHON.fullmatch(os.path.basename(program)):
        return
    folder, flags = os.path.dirname(os.path.abspath(program)), _flags(command[1:])
    require_site(folder)
    is_staged = any(
        os.path.exists(f"{prefix}/Lib/site-packages/{os.path.basename(GUARD_STARTER)}")
        for prefix in (folder, os.path.dirname(folder))
    )
    ignoring = [flag for flag in flags if flag == "S" or (flag in "IE" and not is_staged)]
    if ignoring:
        cause, cure = f"with -{ignoring[0]}", f"Leave -{ignoring[0]} out"
    elif _embedded_paths(folder) and not is_staged:
        cause, cure = "that is embedded", "Run gpumend zluda stage on it first"
    else:
        return
    raise InputError(
        f"in a Python {cause}, gpumend cannot turn off what goes wrong on ZLUDA. "
        f"{cure}, or take the risk with {KEEP}={','.join(paths)}"
    )
