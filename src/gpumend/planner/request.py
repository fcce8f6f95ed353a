"""What is asked of the planner."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gpumend.knowledge.cards import Card
from gpumend.model.machine import Host, Toolkit
from gpumend.model.versions import Release

if TYPE_CHECKING:  # check imports this module, and seldom needs the tables
    from gpumend.knowledge.builds import Build
    from gpumend.model.releases import Published

SYSTEMS = {"linux": "Linux", "windows": "Windows", "wsl": "WSL 2"}
COMPANIONS = ("torchvision", "torchaudio")


class Wish(NamedTuple):
    """All that is asked of one framework."""

    framework: str
    specifier: str = ""
    lines: tuple[str, ...] = ()  # as the user wrote them
    backend: str = ""  # how its name must begin: cu126, cu12, rocm
    companions: tuple[tuple[str, str], ...] = ()  # names and specifiers
    extras: tuple[str, ...] = ()  # that do not bear on the GPU
    near: Release = ()  # the version to stay close to; else the newest is best

    def __str__(self) -> str:
        return " ".join(self.lines) or self.framework + self.specifier

    def unpinned(self, near: Release = (), specifier: str = "") -> Wish:
        companions = tuple((name, "") for name, _ in self.companions)
        return Wish(self.framework, specifier, (), "", companions, self.extras, near)


class Driver(NamedTuple):
    version: str
    is_open: bool | None = None
    fixed: bool = False


class Request(NamedTuple):
    wishes: tuple[Wish, ...]
    cards: tuple[Card, ...]
    system: str = "linux"
    python: str | None = None  # None for any
    driver: Driver | None = None
    host: Host = Host()
    described: bool = True  # or else it is this machine, where what is not listed is absent
    toolkits: tuple[Toolkit, ...] = ()
    others: tuple[str, ...] = ()  # requirements on other packages
    constraints: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # for the installer
    notes: tuple[str, ...] = ()
    distribution: str | None = None  # as the user named it
    default_index_only: bool = False
    newer: tuple[tuple[str, Build, Published], ...] = ()  # releases that the tables lack

    @property
    def vendor(self) -> str:
        return self.cards[0].vendor

    @property
    def wheel_system(self) -> str:
        return "windows" if self.system == "windows" else "linux"

    @property
    def card_names(self) -> str:
        return " and ".join(dict.fromkeys(map(card_name, self.cards)))


def card_name(card: Card) -> str:
    return f"{card.name} ({card.arch})" if card.arch not in (None, card.name) else card.name
