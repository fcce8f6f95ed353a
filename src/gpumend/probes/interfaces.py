"""What the probes ask of a system and of a vendor."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import NamedTuple

from gpumend import registry
from gpumend.model.machine import Gpu, Host, KfdNode
from gpumend.model.names import System
from gpumend.probes.python.interpreter import Interpreter
from gpumend.probes.reader import Reader

_PLATFORMS = {"linux": System.LINUX, "win32": System.WINDOWS}  # Linux's probe reads WSL too


class Cards(NamedTuple):
    """The cards of a machine, and the order in which ROCm numbers AMD's."""

    gpus: tuple[Gpu, ...] = ()
    kfd: tuple[KfdNode, ...] = ()


class PcieLink(NamedTuple):
    width: int | None = None  # in lanes
    speed: float | None = None  # in GT/s


class ProgramProbe:
    pass


class SystemProbe:
    """Reads a machine that runs one operating system. It is `PART` in `systems/NAME/probe.py`.

    The defaults describe a system of which nothing can be read, such as macOS.
    """

    def host(self, reader: Reader, variables: Mapping[str, str]) -> Host:
        """Describe the system, and what this process runs inside."""
        import platform

        return Host(machine=platform.machine())

    def cards(self, reader: Reader) -> Cards:
        """List the cards from files or the registry alone, with no call to a driver."""
        return Cards()

    def kernel_log(self, reader: Reader) -> list[str]:
        """Return the lines of this boot's kernel log, or none if this user cannot read it."""
        return []

    def pcie_link(self, reader: Reader, slot: str) -> PcieLink:
        """Read the present width and speed of the link to the card in that slot."""
        return PcieLink()

    def registered_pythons(self, reader: Reader) -> list[str]:
        """List the interpreters that the system knows of apart from PATH, newest first."""
        return []

    def interpreter(
        self, reader: Reader, path: str, chosen_by: str, variables: Mapping[str, str]
    ) -> Interpreter:
        """Work out an interpreter's layout without starting it. The default is Unix's layout."""
        from gpumend.probes.python.layout import describe

        return describe(reader, path, chosen_by, variables)


class VendorProbe:
    pass


def this_system() -> SystemProbe:
    """Return the probe of the system that gpumend runs on."""
    name = _PLATFORMS.get(sys.platform)
    probe = registry.system(name).probe if name else None
    return probe or SystemProbe()
