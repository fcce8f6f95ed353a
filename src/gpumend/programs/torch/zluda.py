"""PyTorch on ZLUDA: which DLLs it gets, and how its guard reaches the Pythons that need it."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpumend import slashes
from gpumend.binaries.device_code import read_code
from gpumend.model.code import DeviceCode
from gpumend.model.errors import InputError
from gpumend.probes.reader import Reader
from gpumend.programs.torch.zluda_path import gpumend_zluda
from gpumend.programs.torch.zluda_path.gpumend_zluda import KEEP, OFF, listed
from gpumend.zluda.interfaces import Faults, ProgramOnZluda, Staging
from gpumend.zluda.rules import lacks_ptx

GUARD_MODULE, GUARD_STARTER = "../../gpumend_zluda.py", "../../gpumend-zluda.pth"
_PYTHON = r"(?i)python[\d.]*[tw]?(\.exe)?"
# It writes no byte code, which `unstage` would leave behind.
_STARTER = (
    "import sys; before, sys.dont_write_bytecode = sys.dont_write_bytecode, True; "
    "import gpumend_zluda; sys.dont_write_bytecode = before; gpumend_zluda.watch_staged({!r})\n"
)


def _turned_off(faults: Faults, variables: Mapping[str, str]) -> list[str]:
    """Returns the faulty paths, less those that the user has asked to keep."""
    return [path for path in faults if path not in listed(KEEP, variables)]


def _guard_files(folder: str, faults: Faults) -> dict[str, bytes]:
    """Only Python's torch can be guarded, and only where Python reads .pth files."""
    if folder.lower().endswith("/site-packages/torch/lib"):
        _require_site(slashes.normpath(f"{folder}/../../../.."))
        return {
            GUARD_MODULE: Path(gpumend_zluda.__file__).read_bytes(),
            GUARD_STARTER: _STARTER.format(list(faults)).encode(),
        }
    if folder.lower().endswith("/torch/lib"):
        raise InputError(
            f"the torch in {folder} is not in site-packages, so its fused attention would stay on "
            "and give wrong numbers; gpumend run --zluda needs no staging"
        )
    return {}


def _dlls(folder: str, offered: tuple[str, ...]) -> tuple[str, ...]:
    """torch loads every DLL in its folder, so it gets only the driver and those that it has."""
    present = set(map(str.lower, Reader().names(folder)))
    if "torch_cpu.dll" not in present:
        return offered
    if not any(name.startswith("torch_cuda") for name in present):
        raise InputError(f"the torch in {folder} is not a CUDA build, so ZLUDA cannot serve it")
    return tuple(name for name in offered if name.lower() in present or name.startswith("nv"))


def _cautions(folder: str) -> tuple[str, ...]:
    with Reader().guard(kernels := f"{folder}/torch_cuda.dll"):
        if lacks_ptx(DeviceCode(kernels, read_code(kernels))):
            return ("This torch has no PTX, so none of its own kernels will run.",)
    return ()


def _embedded_paths(prefix: str) -> list[str]:
    """Lists the files from which an embedded Python takes its path, ignoring PYTHONPATH."""
    return glob.glob(f"{glob.escape(prefix)}/python*._pth")


def _require_site(prefix: str) -> None:
    """Refuses an embedded Python that has not been told to read .pth files."""
    for path in _embedded_paths(prefix):
        if "import site" not in map(str.strip, (Reader().text(path) or "").splitlines()):
            raise InputError(
                f"gpumend cannot turn off what goes wrong on ZLUDA in this Python; add the line "
                f"`import site` to {path}"
            )


def _flags(arguments: Sequence[str]) -> str:
    """Returns the letters of Python's own options, which end at its script, command or module."""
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


def _require_reach(command: Sequence[str], paths: Sequence[str]) -> None:
    """Refuses a Python that would never load the guard, since its results could be wrong."""
    program = shutil.which(command[0])
    if not paths or program is None or not re.fullmatch(_PYTHON, os.path.basename(program)):
        return
    folder, flags = os.path.dirname(os.path.abspath(program)), _flags(command[1:])
    _require_site(folder)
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


class TorchOnZluda(ProgramOnZluda):
    dll_folder = "torch/lib"
    guard_files = (GUARD_MODULE, GUARD_STARTER)

    def variables(self, faults: Faults, variables: Mapping[str, str]) -> dict[str, str]:
        if not (paths := _turned_off(faults, variables)):
            return {}
        folders = [os.path.dirname(gpumend_zluda.__file__), variables.get("PYTHONPATH")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), OFF: ",".join(paths)}

    def notes(self, faults: Faults, variables: Mapping[str, str]) -> list[str]:
        paths, said = _turned_off(faults, variables), []
        for path, why in faults.items():
            if path in paths:
                said.append(f"{why}, so it is off in Python's torch ({KEEP}={path} would keep it).")
            else:
                said.append(f"{why}, and {KEEP} keeps it on.")
        return said

    def require_reach(
        self, command: Sequence[str], faults: Faults, variables: Mapping[str, str]
    ) -> None:
        _require_reach(command, _turned_off(faults, variables))

    def adapt(self, staging: Staging, folder: str, faults: Faults) -> Staging:
        if guard := _guard_files(folder, faults):
            notes = tuple(self.notes(faults, {}))
            staging = staging._replace(guard=guard, guarded="torch", notes=notes)
        cautions = (*staging.cautions, *_cautions(folder))
        return staging._replace(dlls=_dlls(folder, staging.dlls), cautions=cautions)


PART = TorchOnZluda()
