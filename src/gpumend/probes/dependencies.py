"""What inspected binaries need from outside themselves, as this machine's loader would find it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from gpumend import slashes
from gpumend.binaries.device_code import read_code
from gpumend.binaries.dll_loader import DllProcess, DllSearch, is_api_set
from gpumend.binaries.elf import read_linkage
from gpumend.binaries.loader import Loaded, Process, SearchPath
from gpumend.binaries.route import NO_ROUTE
from gpumend.binaries.source import Malformed
from gpumend.model.code import DeviceCode
from gpumend.model.environment import Library, Need
from gpumend.model.inspection import Binary
from gpumend.probes.reader import Reader, note_unread

_FOR_GPUS = re.compile(r"cu[a-z]|nv|nccl|amdhip|hip|roc|miopen|torch|c10|zlibwapi")


def resolve(
    reader: Reader,
    search: SearchPath,
    path: str,
    kind: str,
    binaries: list[Binary],
    *,
    with_all: bool,
) -> tuple[tuple[Library, ...], tuple[DeviceCode, ...]]:
    """Its direct needs and whatever fails further down; and, if it has no GPU code, theirs.

    `with_all` adds what its needs need.
    """
    process = Process(search, path if kind == "program" else None, reader)
    brought = {name for b in binaries for name in (b.soname, os.path.basename(b.path))}
    needs: dict[str, Library] = {}
    if kind == "library":
        process.open(os.path.abspath(path))
    for binary in binaries:
        # A package loads its own libraries in an order that serves; a program has only its paths.
        wanted = [name for name in binary.needed if binary.kind == "program" or name not in brought]
        caller = (
            _as_caller(reader, os.path.join(path, binary.path))
            if wanted and kind == "folder"
            else None
        )
        for name in wanted:
            if name in needs or (name in brought and kind not in ("folder", "program")):
                continue
            found = process.get(name)
            if (
                found is None
                and kind not in ("library", "program")
                and binary.machine == search.machine
            ):
                found = process.open(name, caller)
            place, route = (
                (os.path.normpath(found.path), found.route) if found else (None, NO_ROUTE)
            )
            needs[name] = Library(
                name,
                "linked",
                os.path.basename(binary.path),
                place,
                route.via,
                found_by=route.found_by,
            )
    for failure in process.failures:
        note_unread(reader, process.unread, failure.unread)
        if "/" not in failure.name and (failure.path or not process.get(failure.name)):
            user = os.path.basename(failure.parent.path) if failure.parent else ""
            library = Library(
                failure.name,
                "linked",
                user,
                failure.path,
                failure.route.via,
                found_by=failure.route.found_by,
                defect=failure.reason or None,
            )
            if failure.path or failure.name not in (*brought, *needs):
                needs[failure.name] = library
    for consumer, provider, versions in process.version_failures():
        user, defect = os.path.basename(consumer.path), f"it lacks {', '.join(versions)}"
        needs[provider.name] = Library(
            provider.name,
            "linked",
            user,
            provider.path,
            provider.route.via,
            found_by=provider.route.found_by,
            defect=defect,
        )
    others = [x for x in process.loaded if os.path.basename(x.path) not in brought]
    for loaded in others * with_all:
        user = os.path.basename(loaded.parent.path) if loaded.parent else ""
        needs.setdefault(
            loaded.name,
            Library(
                loaded.name,
                "linked",
                user,
                loaded.path,
                loaded.route.via,
                found_by=loaded.route.found_by,
            ),
        )
    return tuple(needs.values()), _linked_code(reader, binaries, (x.path for x in process.loaded))


def _linked_code(
    reader: Reader, binaries: list[Binary], paths: Iterable[str]
) -> tuple[DeviceCode, ...]:
    codes = []
    for path in () if any(binary.code for binary in binaries) else paths:
        with suppress(OSError, Malformed):
            codes.append(DeviceCode(slashes.normpath(path), read_code(path, reader)))
    return tuple(code for code in codes if code.groups)


def resolve_dlls(
    reader: Reader, path: str, kind: str, binaries: list[Binary], *, with_all: bool
) -> tuple[tuple[Library, ...], tuple[DeviceCode, ...]]:
    """As `resolve`. Off Windows, only what lies beside it can be found."""
    search = DllSearch(os.devnull, os.devnull)
    if os.name == "nt":
        from gpumend.systems.windows.host import read_dll_search

        search = read_dll_search(os.environ)
    is_one = kind in ("program", "library")
    search = search._replace(machine=(is_one and binaries[0].machine) or search.machine)
    process = DllProcess(search, os.path.dirname(slashes.abspath(path)) if is_one else None, reader)
    brought = {os.path.basename(binary.path).lower() for binary in binaries}
    direct: dict[str, Need] = {}
    for binary in (binary for binary in binaries if binary.format == "PE"):
        for name in (*binary.needed, *binary.delayed):
            if name.lower() not in brought and not is_api_set(name):
                direct.setdefault(name.lower(), "linked" if name in binary.needed else "opened")
                process.load(name, "standard", os.path.basename(binary.path))
    for dll in process.failures:
        note_unread(reader, process.unread, dll.unread)
    needs = tuple(
        Library(
            dll.name,
            direct.get(key, "linked"),
            dll.needed_by,
            dll.path,
            dll.route.via,
            found_by=dll.route.found_by,
            defect=dll.defect,
        )
        for key, dll in process.dlls.items()
        if key in direct or dll in process.failures or with_all
        if os.name == "nt" or dll.path or _FOR_GPUS.match(key)
    )
    own = (dll.path for dll in process.dlls.values() if dll.path and not dll.is_the_systems)
    return needs, _linked_code(reader, binaries, own)


def _as_caller(reader: Reader, path: str) -> Loaded | None:
    with suppress(OSError, Malformed):
        return Loaded(path, os.path.abspath(path), NO_ROUTE, read_linkage(path, reader), None)
    return None
