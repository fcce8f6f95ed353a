"""This machine as a snapshot, without private details."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable

from gpumend import slashes
from gpumend.clock import timestamp
from gpumend.model.facts import Facts, Snapshot
from gpumend.model.product import VERSION
from gpumend.probes.collect import collect
from gpumend.share.privacy import Identity, anonymise, for_sharing, has_aliases


def own_identity(user: str = "user") -> Identity:
    names = map(os.environ.get, ("SUDO_USER", "USER", "LOGNAME", "USERNAME"))
    home = slashes.forward(os.path.expanduser("~"))
    return Identity(user, home, platform.node(), tuple(filter(None, names)))


def examine_here(python: str | None, timeout: float, waiting: Callable[[str], None]) -> Snapshot:
    """The result still holds private names, so it must not be written out as it is."""
    return Snapshot(collect(python, timeout, waiting), VERSION, timestamp())


def record_here(python: str | None, timeout: float, waiting: Callable[[str], None]) -> Snapshot:
    snapshot = examine_here(python, timeout, waiting)
    return for_sharing(snapshot, (), own_identity(snapshot.facts.host.user))[0]


def comparable(a: Facts, b: Facts) -> tuple[Facts, Facts]:
    """Anonymises both sides if either has aliases, so that a name is not set against an alias."""
    if not (has_aliases(a) or has_aliases(b)):
        return a, b
    return anonymise(a, own_identity()), anonymise(b, own_identity())
