"""What the repairs ask of the system that gpumend runs on."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gpumend import registry
from gpumend.model.names import System
from gpumend.probes.shell_files import assignments
from gpumend.repair.run.ending import Ending
from gpumend.repair.variables import shell_edits
from gpumend.repair.variables.shell_edits import VariableEdits


class Origin(NamedTuple):
    """Where the present value of a variable comes from."""

    is_stored: bool  # it is kept for the user, and was not merely given to this command or shell
    conditional_line: str | None = None  # the line that sets it, if none does so in every shell


class SystemRepairs:
    """Runs commands and changes a user's variables. It is `PART` in `systems/NAME/repairs.py`.

    The defaults are those of a POSIX system, so Linux and WSL have no such module.
    """

    system = System.LINUX  # whose binaries run here
    shell = "bash"  # that `env` writes for, where $SHELL does not say
    loads_from_path = False  # libraries are found through PATH, which a running process can change
    has_versioned_pythons = True  # so that each is found as python3.N

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> Ending:
        """Run a command as if it had been started directly. Raise OSError if it cannot start."""
        from gpumend.repair.run import posix_process

        return posix_process.run(command, variables)

    def end_like(self, status: int) -> int:
        """End gpumend as that command ended, or return the exit status that does so."""
        from gpumend.repair.run import posix_process

        return posix_process.end_like(status)

    def why_unstarted(self, program: str, status: int, variables: Mapping[str, str]) -> list[str]:
        """Say what a program lacked, if the system's loader has ended it without a word."""
        return []

    def origin(self, name: str, value: str, prefix: str | None) -> Origin:
        """Find where the user keeps that value. `prefix` is the active environment's folder."""
        lines = [found for found in assignments(name, os.environ, prefix) if found.value == value]
        if lines and not any(found.is_plain for found in lines):
            return Origin(True, str(lines[0]))
        return Origin(bool(lines))

    def take_out(
        self, name: str, prefix: str | None, *, only_tell: bool, pending: Mapping[str, bytes]
    ) -> VariableEdits:
        """Work out how the variable is taken out of where the user keeps it, and change nothing."""
        return shell_edits.take_out(name, None, prefix, only_tell=only_tell, pending=pending)

    def zluda_variables(
        self, runtime: str, sdk: str, targets: Collection[str], variables: Mapping[str, str]
    ) -> dict[str, str]:
        """Return what a run on ZLUDA needs beside its search path. `sdk` is HIP's folder."""
        audit = f"{runtime}/zluda_ld"  # without it, a wheel's RPATH beats the search path
        if not os.path.isfile(audit):
            return {}
        return {"LD_AUDIT": ":".join(filter(None, [audit, variables.get("LD_AUDIT")]))}


@cache
def system_repairs() -> SystemRepairs:
    """Return the part of the system that gpumend runs on."""
    name = System.WINDOWS if os.name == "nt" else System.LINUX
    return registry.system(name).repairs or SystemRepairs()
