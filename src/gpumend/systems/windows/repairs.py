"""Runs a command on Windows, and changes the variables that its registry keeps for a user."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping, Sequence

from gpumend import slashes, win32
from gpumend.binaries.dll_loader import DllProcess, is_api_set
from gpumend.model.names import System
from gpumend.repair.interfaces import Origin, SystemRepairs
from gpumend.repair.run.ending import Ending
from gpumend.repair.variables.shell_edits import VariableEdits
from gpumend.systems.windows import console_process
from gpumend.systems.windows.host import read_dll_search

_DLL_ABSENT, _DLL_UNUSABLE, _DLL_ABSENT_WHEN_CALLED = 0xC0000135, 0xC000007B, 0xC06D007E


def _load_delayed(process: DllProcess) -> None:
    """Loads what the program's own DLLs ask for only when they first call it."""
    for dll in list(process.dlls.values()):
        if dll.image is None or dll.is_the_systems:
            continue
        for name in dll.image.delayed:
            if not is_api_set(name):
                process.load(name, "standard", dll.name)


class WindowsRepairs(SystemRepairs):
    system = System.WINDOWS
    shell = "powershell"
    loads_from_path = True
    has_versioned_pythons = False

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> Ending:
        return console_process.run(command, variables)

    def end_like(self, status: int) -> int:
        """sys.exit takes the same 32 bits as a signed number."""
        return status - (1 << 32) if status >> 31 else status

    def why_unstarted(self, program: str, status: int, variables: Mapping[str, str]) -> list[str]:
        path = shutil.which(program, path=variables.get("PATH"))
        if path is None or status not in (_DLL_ABSENT, _DLL_UNUSABLE, _DLL_ABSENT_WHEN_CALLED):
            return []
        path = os.path.abspath(path)
        process = DllProcess(read_dll_search(variables), os.path.dirname(path))
        process.load(path, "standard")
        if status == _DLL_ABSENT_WHEN_CALLED:
            _load_delayed(process)
        reasons = []
        for dll in process.failures:
            fault = (
                f"and {dll.path} is unusable: {dll.defect}" if dll.path else "which is not found"
            )
            reasons.append(f"{dll.needed_by} needs {dll.name}, {fault}")
        return reasons

    def origin(self, name: str, value: str, prefix: str | None) -> Origin:
        return Origin((win32.stored_variable(name) or "").partition(":")[2] == value)

    def take_out(
        self, name: str, prefix: str | None, *, only_tell: bool, pending: Mapping[str, bytes]
    ) -> VariableEdits:
        remarks = []
        if win32.stored_variable(name, rf"{win32.SESSION}\Environment") is not None:
            remarks.append(f"{name} is set for all users; an administrator can remove it.")
        if win32.stored_variable(name) is None:
            return VariableEdits({}, remarks)
        if only_tell:
            remarks.append(f"{name} is among your user's variables, and stays there.")
            return VariableEdits({}, remarks)
        return VariableEdits({}, remarks, removed=(name,))

    def zluda_variables(
        self, runtime: str, sdk: str, targets: Collection[str], variables: Mapping[str, str]
    ) -> dict[str, str]:
        changes = {}
        for library in ("rocblas", "hipblaslt"):
            name, kernels = f"{library.upper()}_TENSILE_LIBPATH", f"{sdk}/bin/{library}/library"
            if len(targets) == 1 and os.path.isdir(own := f"{kernels}/{min(targets)}"):
                kernels = own
            if name not in variables and os.path.isdir(kernels):
                changes[name] = slashes.native(kernels)
        return {**changes, "HIP_PATH": slashes.native(sdk)}


PART = WindowsRepairs()
