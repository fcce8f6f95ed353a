"""Each system's own names and commands for drivers, headers and firmware."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpumend.knowledge.tables import rows
from gpumend.model.actions import Command
from gpumend.model.machine import Host


class DriverPackage(NamedTuple):
    branch: int
    repository: str | None  # where it is, if not in a standard one
    enable: list[Command]  # that repository
    install: list[Command]


def _row(section: str, ids: tuple[str, ...]) -> dict[str, Any]:
    return next((r for i in ids for r in rows("distributions", section) if i in r["ids"]), {})


class LinuxDistribution:
    """Where it is not known, or has no such package, a command is empty."""

    def __init__(self, host: Host) -> None:
        ids = host.distribution_ids
        self._row = {**_row("recovery", ids), **_row("commands", ids)}
        self._values = {"kernel": host.kernel, "release": host.distribution_version.split(".")[0]}
        is_itself = ids[:1] and ids[0] in self._row.get("ids", ())
        self._version = host.distribution_version if is_itself else ""

    def _fill(self, words: list[str], **values: object) -> Command:
        """A word whose value is not known gives way to the package for any kernel."""
        if not self._values["kernel"]:
            words = [self._row.get("any_headers", w) if "{kernel}" in w else w for w in words]
        return tuple(word.format(**self._values, **values) for word in words)

    def command(self, task: str) -> Command:
        return self._fill(self._row.get(task, []))

    def commands(self, task: str, **values: object) -> list[Command]:
        return [self._fill(words, **values) for words in self._row.get(task, [])]

    def install(self, package: str, **values: object) -> Command:
        """`package` is a key of the table, such as "headers"."""
        if package not in self._row:
            return ()
        return self._fill([*self._row["install"], self._row[package]], **values)

    def unattended(self, command: Command, may_remove: bool) -> Command:
        """The command, told not to ask, if it is the package manager's."""
        is_manager = "yes" in self._row and command[0] == self._row["install"][0]
        careful = ["--no-remove"] * (command[:2] == ("apt", "install") and not may_remove)
        return (*command, self._row["yes"], *careful) if is_manager else command

    @property
    def console(self) -> str:
        """How to get a text login when the screen stays black."""
        return str(self._row.get("boot") or _row("recovery", ("debian",))["boot"])

    def driver(self, flavour: str, branch: int, least: int = 0) -> DriverPackage:
        """NVIDIA's driver of that branch or, if this release lacks it, the one from `least` on."""
        offered = self._row.get("offers", {}).get(f"{flavour}@{self._version}")
        if offered and least <= offered["branch"] <= branch:
            install = [self._fill(words) for words in offered["install"]]
            return DriverPackage(offered["branch"], offered.get("repository"), [], install)
        drivers = self._row.get("drivers", {})
        key = next((k for k in (f"{flavour}-{branch}", flavour) if k in drivers), None)
        special = self._row.get("repositories", {}).get(key)
        repository = special or self._row.get("repository")
        enable = (
            self.commands("enable_repository") if self._values["release"] and not special else []
        )
        install = [] if offered else [self._fill(w, branch=branch) for w in drivers.get(key, [])]
        return DriverPackage(
            branch, repository and repository.format(branch=branch), enable, install
        )


def names() -> list[str]:
    return [row["ids"][0] for row in rows("distributions", "recovery")]


class WindowsDriver(NamedTuple):
    vendor: str
    install: str
    way_back: str


def windows_driver(vendor: str) -> WindowsDriver:
    return next(
        WindowsDriver(**r) for r in rows("distributions", "windows") if r["vendor"] == vendor
    )
