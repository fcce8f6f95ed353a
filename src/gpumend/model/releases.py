"""What a package index says of one release."""

from __future__ import annotations

from gpumend.model.names import System
from gpumend.model.record import record


@record
class Published:
    """One release's wheels for x86-64."""

    package: str
    version: str
    linux: tuple[str, ...] = ()  # the Pythons that have a wheel
    windows: tuple[str, ...] = ()
    glibc: str | None = None  # the least that a Linux wheel needs
    requires: tuple[str, ...] = ()  # on Linux, extras included, of the packages that stacks share

    def pythons(self, system: System) -> tuple[str, ...]:
        return {System.LINUX: self.linux, System.WINDOWS: self.windows}[system]
