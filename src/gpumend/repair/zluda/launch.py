"""What one run on ZLUDA is started with. Nothing changes on disk."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from gpumend import slashes
from gpumend.model.errors import ChangeError
from gpumend.model.facts import Facts
from gpumend.model.names import Vendor
from gpumend.repair.interfaces import system_repairs
from gpumend.repair.zluda import runtimes
from gpumend.repair.zluda.runtimes import PLATFORM
from gpumend.zluda import machine
from gpumend.zluda import rules as zluda
from gpumend.zluda.interfaces import programs_on_zluda

_CAPABILITY = "8.6"  # that builds of PyTorch have code for; ZLUDA's own default is no real card's


class ZludaRun:
    """One run on ZLUDA. It cannot start if it has `obstacles`."""

    def __init__(self, facts: Facts, runtime: str | None) -> None:
        self.situation = machine.amd_side(facts)
        self.obstacles = machine.obstacles(self.situation)
        self.libtorch = runtimes.default("libtorch")
        self._sdk, self.has_cudnn = zluda.sdk(self.situation), zluda.has_miopen(self.situation)
        self.faults = zluda.faulty_paths(self.situation)
        if not self.obstacles:
            self.runtime = runtimes.choose(runtime)

    def changes(self, variables: Mapping[str, str]) -> dict[str, str]:
        assert self._sdk
        root, folder = self._sdk.root, self.runtime.folder
        folders = [folder, f"{root}/{PLATFORM.sdk_libraries}"]
        if self.libtorch:
            folders.append(f"{self.libtorch.folder}/lib")
        search = PLATFORM.search_variable
        entries = filter(None, [*map(slashes.native, folders), variables.get(search)])
        changes = {} if "ZLUDA_CC" in variables else {"ZLUDA_CC": _CAPABILITY}
        changes[search] = os.pathsep.join(entries)
        for part in programs_on_zluda().values():
            changes |= part.variables(self.faults, {**variables, **changes})
        if mask := machine.mask(self.situation):
            changes["HIP_VISIBLE_DEVICES"] = mask
        targets = {device.arch or "" for device in self.situation.devices(Vendor.AMD)}
        return changes | system_repairs().zluda_variables(folder, root, targets, variables)

    def for_worker(self) -> dict[str, str]:
        return {**self.changes(os.environ), "GPUMEND_ZLUDA": slashes.native(self.runtime.folder)}

    def notes(self) -> list[str]:
        parts = programs_on_zluda().values()
        return [note for part in parts for note in part.notes(self.faults, os.environ)]

    def wrap(self, command: Sequence[str]) -> Sequence[str]:
        """Returns the command that starts one on ZLUDA, but refuses an unguardable Python."""
        for part in programs_on_zluda().values():
            part.require_reach(command, self.faults, os.environ)
        return self.through_launcher(command)

    def through_launcher(self, command: Sequence[str]) -> Sequence[str]:
        """zluda.exe joins its arguments with spaces and no quotes, so each is quoted for it."""
        launcher = f"{self.runtime.folder}/zluda.exe"
        if not os.path.isfile(launcher):
            return command
        if (program := shutil.which(command[0])) is None:
            raise FileNotFoundError(2, "No such program", command[0])
        if not launcher.isascii():  # it hands its folder on in the wrong encoding
            from gpumend.win32 import short_path

            if not (launcher := f"{short_path(self.runtime.folder)}/zluda.exe").isascii():
                raise ChangeError(
                    f"zluda.exe cannot work from {self.runtime.folder}, whose name is not ASCII; "
                    "copy that folder to C:/zluda, and add --runtime C:/zluda"
                )
        words = (os.path.abspath(program), *command[1:])
        return [launcher, "--", *(subprocess.list2cmdline([word]) for word in words)]
