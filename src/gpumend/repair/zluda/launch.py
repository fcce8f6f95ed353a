"""What one run on ZLUDA is started with. Nothing changes on disk."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from gpumend import slashes
from gpumend.model.errors import ChangeError
from gpumend.model.facts import Facts
from gpumend.repair.zluda import runtimes
from gpumend.zluda import guard, machine
from gpumend.zluda import rules as zluda

_CAPABILITY = "8.6"  # that builds of PyTorch have code for; ZLUDA's own default is no real card's


class ZludaRun:
    """With `obstacles`, it cannot start."""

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
        root, folder, on_windows = self._sdk.root, self.runtime.folder, self.situation.on_windows
        libraries = f"{root}/{'bin' if on_windows else 'lib'}"
        folders = [folder, libraries, *([f"{self.libtorch.folder}/lib"] if self.libtorch else ())]
        search = "PATH" if on_windows else "LD_LIBRARY_PATH"
        entries = filter(None, [*map(slashes.native, folders), variables.get(search)])
        changes = {search: os.pathsep.join(entries), **guard.changes(self.faults, variables)}
        if mask := machine.mask(self.situation):
            changes["HIP_VISIBLE_DEVICES"] = mask
        unless_set = {"ZLUDA_CC": _CAPABILITY}
        if on_windows:
            changes["HIP_PATH"] = slashes.native(root)
            targets = {seat.arch for seat in self.situation.seats("amd")}
            for name in ("rocblas", "hipblaslt"):
                kernels = f"{libraries}/{name}/library"
                own = [f"{kernels}/{target}" for target in targets] * (len(targets) == 1)
                for place in list(filter(os.path.isdir, [*own, kernels]))[:1]:
                    unless_set[f"{name.upper()}_TENSILE_LIBPATH"] = slashes.native(place)
        elif os.path.isfile(audit := f"{folder}/zluda_ld"):  # a wheel's RPATH beats the path
            changes["LD_AUDIT"] = ":".join(filter(None, [audit, variables.get("LD_AUDIT")]))
        return {**{k: v for k, v in unless_set.items() if k not in variables}, **changes}

    def for_worker(self) -> dict[str, str]:
        return {**self.changes(os.environ), "GPUMEND_ZLUDA": slashes.native(self.runtime.folder)}

    def notes(self) -> list[str]:
        return guard.notes(self.faults, os.environ)

    def wrap(self, command: Sequence[str]) -> Sequence[str]:
        """The command that starts one on ZLUDA, unless it is a Python that cannot be guarded."""
        guard.require_reach(command, guard.turned_off(self.faults, os.environ))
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
