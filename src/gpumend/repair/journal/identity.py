"""Which machine and which environment a record of the journal belongs to.

A home, and the journal in it, may be shared by many machines, and a path may hold one environment
today and another tomorrow. So a record names its machine, and puts a marker in its environment.
"""

from __future__ import annotations

import hashlib
import os
import platform
from contextlib import suppress

from gpumend import slashes
from gpumend.model.journal import Machine, Record
from gpumend.repair import files

_MARKER = ".gpumend-run-"


def _system_id() -> bytes:
    if os.name == "nt":
        from gpumend import win32

        with suppress(OSError):
            guid = win32.values(r"HKLM\SOFTWARE\Microsoft\Cryptography").get("machineguid")
            return str(guid).encode()
    with suppress(OSError), open("/etc/machine-id", "rb") as file:
        return file.read(64).strip()
    return b""


def this_machine() -> Machine:
    """Nodes that start from one image share the system's id, so the name counts as well."""
    # machine-id(5) asks programs not to store the id itself.
    return Machine(platform.node(), hashlib.sha256(b"gpumend" + _system_id()).hexdigest()[:32])


def is_from_here(record: Record) -> bool:
    return record.machine == this_machine()


def is_from_elsewhere(record: Record) -> bool:
    """A record of format 1 names no machine, and so is neither from here nor from elsewhere."""
    return record.machine is not None and not is_from_here(record)


def place_of(python: str | None) -> str | None:
    """Returns the folder of an interpreter's environment. The interpreter is a link out of it."""
    if python is None:
        return None
    if not os.path.basename(python).lower().startswith(("python", "pypy")):
        return slashes.realpath(python)
    folder = os.path.dirname(slashes.abspath(python))
    if os.path.basename(folder).lower() in ("bin", "scripts"):
        folder = os.path.dirname(folder)
    return slashes.realpath(folder)


def is_environment(place: str) -> bool:
    return any(os.path.exists(f"{place}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def new_marker(place: str) -> str:
    return f"{place}/{_MARKER}{os.urandom(8).hex()}"


def workshop(marker: str) -> str:
    """Returns the folder in which a new environment is made. Its name proves whose it is."""
    return f"{marker}.d"


def is_below(path: str, place: str | None) -> bool:
    return place is not None and f"{slashes.realpath(path)}/".startswith(f"{place}/")


def write_marker(marker: str, journal: str) -> None:
    """It holds the journal's folder, so that a gpumend with another journal can point there."""
    if not os.path.lexists(marker):
        files.write(marker, os.fsencode(journal))


def remove_marker(record: Record) -> None:
    if record.marker:
        files.remove(files.unfinished(record.marker))
        files.remove(record.marker)


def markers_in(place: str) -> dict[str, str]:
    """Returns the journal that each marker in an environment names."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(place):
            if name.startswith(_MARKER) and os.path.isfile(f"{place}/{name}"):
                with open(f"{place}/{name}", "rb") as file:
                    found[f"{place}/{name}"] = os.fsdecode(file.read(4096))
    return found
