"""The packages that a build needs from its maker, and that no other index has."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from gpumend.knowledge.builds import Build, rows
from gpumend.model.versions import Release, release


class _Row(NamedTuple):
    at: str
    packages: list[str]
    os: str | None = None
    first: str | None = None
    before: str | None = None
    first_toolkit: str | None = None
    before_toolkit: str | None = None
    companion: str | None = None
    targets: str = ""  # how a card's target must begin
    unconfirmed: str | None = None


def _within(version: Release, first: str | None, before: str | None) -> bool:
    return version >= release(first) and (before is None or version < release(before))


def needed(
    program: str,
    address: str,
    build: Build,
    version: str,
    targets: Collection[str],
    companions: Collection[str],
) -> list[str]:
    """Lists what a release of a build needs from `address`, on cards of these targets."""
    toolkit = release(build.suffix.removeprefix("rocm"))
    lines = []
    for row in (_Row(**fields) for fields in rows(program, "index_packages")):
        if (
            row.at in address
            and row.os in (None, build.os)
            and row.companion in (None, *companions)
            and _within(release(version), row.first, row.before)
            and _within(toolkit, row.first_toolkit, row.before_toolkit)
        ):
            lines += [
                line.format(target=target, version=f"{version}+{build.suffix}")
                for line in row.packages
                for target in targets
                if target.startswith(row.targets)
            ]
    return list(dict.fromkeys(lines))
