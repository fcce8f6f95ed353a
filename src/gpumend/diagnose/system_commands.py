"""What gpumend asks of a system when it writes steps: the commands for drivers and packages."""

from __future__ import annotations

from typing import NamedTuple

from gpumend import registry
from gpumend.model.actions import Command
from gpumend.model.findings import Step
from gpumend.model.machine import Host
from gpumend.model.names import System, Vendor


class DriverPackage(NamedTuple):
    branch: int
    repository: str | None  # where it is, if not in a standard one
    enable: list[Command]  # that repository
    install: list[Command]


class HostCommands:
    """The commands of one host. A command that is not known is empty, as all are by default."""

    @property
    def console(self) -> str:
        """Tell how to get a text login when the screen stays black."""
        return ""

    def command(self, task: str) -> Command:
        """Give the command for a task, such as "initramfs"."""
        return ()

    def commands(self, task: str, **values: object) -> list[Command]:
        """Give the commands for a task that takes several, such as "remove_driver"."""
        return []

    def install(self, package: str, **values: object) -> Command:
        """Give the command that installs a package, named by its purpose, such as "headers"."""
        return ()

    def unattended(self, command: Command, may_remove: bool) -> Command:
        """Tell the command not to ask, if it is the package manager's."""
        return command

    def signing_key(self, uses_dkms: bool) -> str:
        """Give the usual path of the certificate that signs locally built modules."""
        return ""

    def driver(self, flavour: str, branch: int, least: int = 0) -> DriverPackage:
        """Find the driver of that branch or, if this release lacks it, one from `least` on."""
        return DriverPackage(branch, None, [], [])


class SystemCommands:
    """The `PART` of a system's `commands.py`."""

    def distribution(self, host: Host) -> HostCommands:
        return HostCommands()

    def distribution_names(self) -> list[str]:
        """List the distributions whose commands are known."""
        return []

    def driver_steps(self, vendor: Vendor, versions: str = "") -> tuple[Step, ...]:
        """Tell how to get a driver from its maker. There are no steps where it is a package."""
        return ()


def commands_of(system: System) -> SystemCommands:
    return registry.system(system).commands or SystemCommands()


def distribution_of(host: Host) -> HostCommands:
    return commands_of(host.kind).distribution(host)
