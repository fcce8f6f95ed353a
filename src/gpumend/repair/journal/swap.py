"""Exchanges a set of files for another, and back. Both ways can be repeated after a crash."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from gpumend import owners
from gpumend.model.errors import ChangeError
from gpumend.repair import files


class Entry(NamedTuple):
    """A path, and its fingerprints. Its backup is named by its place in the list."""

    path: str
    before: str | None
    after: str | None


class Swap(NamedTuple):
    entries: list[Entry]
    made: list[str]  # folders, outermost first
    emptied: list[tuple[str, int]]  # folders that may go, with their modes, outermost first

    def dump(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @classmethod
    def load(cls, data: bytes) -> Swap:
        document = json.loads(data)
        entries = [Entry(*entry) for entry in document["entries"]]
        return cls(entries, document["made"], [(a, b) for a, b in document["emptied"]])


def prepare(sources: Mapping[str, str | None], within: Iterable[str] = ()) -> Swap:
    """`sources` gives each path its new file, or None. Emptied folders below `within` go too."""
    entries, made, emptied = [], set(), set()
    roots = tuple(within)
    for path, source in sources.items():
        entry = Entry(path, files.fingerprint(path), source and files.fingerprint(source))
        if entry.before in (files.FOLDER, "special"):
            raise ChangeError(f"{path} is in the way, and is not an ordinary file")
        if entry.before == entry.after:
            continue
        entries.append(entry)
        folder = os.path.dirname(path)
        while folder not in made and not os.path.isdir(folder):
            made.add(folder)
            folder = os.path.dirname(folder)
        while not source and folder not in roots and folder.startswith(roots):
            emptied.add(folder)
            folder = os.path.dirname(folder)
    for folder in sorted({files.nearest(os.path.dirname(entry.path)) for entry in entries}):
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ChangeError(f"you may not write to {folder}")
    for reason in files.in_use(entry.path for entry in entries if entry.before):
        raise ChangeError(reason)
    modes = [(folder, os.stat(folder).st_mode & 0o7777) for folder in sorted(emptied)]
    return Swap(entries, sorted(made), modes)


def apply(swap: Swap, sources: Mapping[str, str | None], store: str) -> None:
    for folder in swap.made:
        files.make_folders(folder)
    for number, entry in enumerate(swap.entries):
        source, backup = sources[entry.path], f"{store}/{number}"
        if source is None:
            files.move(entry.path, backup)
            continue
        if entry.before:
            files.keep(entry.path, backup)
        files.move(source, entry.path)
    _remove_empty(folder for folder, _ in swap.emptied)


def _is_cache(path: str) -> bool:
    return path.endswith((".pyc", ".pyo"))


def obstacles(swap: Swap, store: str) -> list[str]:
    """Says why it cannot be taken back whole, if it cannot."""
    found = []
    for number, entry in enumerate(swap.entries):
        now = files.fingerprint(entry.path)
        if now == entry.before or _is_cache(entry.path):
            continue
        kept = f"{store}/{number}"
        if now != entry.after and (now or entry.before):
            was = f"; the original is kept as {kept}" if entry.before else ""
            found.append(f"{entry.path} has been {'changed' if now else 'removed'} since{was}")
        else:
            found += unusable_backup(entry.path, kept, entry.before) or files.in_use([entry.path])
    return found


def unusable_backup(path: str, backup: str, before: str | None) -> list[str]:
    kept = files.fingerprint(backup)
    if before is None or files.content_of(kept) == files.content_of(before):
        return []
    return [f"the backup of {path} {'has been changed' if kept else 'is gone'}"]


def is_in_place(swap: Swap) -> bool:
    """Tells whether any file is as the exchange left it."""
    entries = [entry for entry in swap.entries if not _is_cache(entry.path)]
    placed = [entry for entry in entries if entry.after] or entries
    return any(files.fingerprint(entry.path) == entry.after for entry in placed)


def unrestored(swap: Swap) -> list[str]:
    return [
        f"{entry.path} did not come back as it was"
        for entry in swap.entries
        if not _is_cache(entry.path) and not _is_back(entry)
    ]


def _is_back(entry: Entry) -> bool:
    return files.content_of(files.fingerprint(entry.path)) == files.content_of(entry.before)


def restore(swap: Swap, store: str) -> None:
    for folder, mode in swap.emptied:
        if not os.path.isdir(folder):
            os.mkdir(folder, mode)
            owners.adopt(folder)
        if os.stat(folder).st_mode & 0o7777 != mode:
            os.chmod(folder, mode)
    for number, entry in reversed(list(enumerate(swap.entries))):
        files.remove(files.unfinished(entry.path))
        if entry.before is None:
            files.remove(entry.path)
        elif files.fingerprint(entry.path) != entry.before:
            with suppress(FileNotFoundError):  # only a cache gets this far with no backup
                files.move(f"{store}/{number}", entry.path)
                _restore_mode(entry.path, entry.before)
    # Running the new modules has left compiled copies of them, which would keep their folders.
    old = {entry.path for entry in swap.entries if entry.before}
    stale = [path for path in caches(e.path for e in swap.entries if e.after) if path not in old]
    for path in stale:
        files.remove(path)
    emptied = {os.path.dirname(path) for path in stale if "__pycache__" in path}
    _remove_empty([*swap.made, *emptied])


def _restore_mode(path: str, before: str) -> None:
    mode = files.mode_of(before)
    if mode is not None and files.fingerprint(path) != before and not os.path.islink(path):
        os.chmod(path, mode)


def caches(paths: Iterable[str]) -> list[str]:
    """Returns the compiled copies of those of `paths` that are modules."""

    @cache
    def by_module(folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        with suppress(OSError):
            for name in filter(_is_cache, os.listdir(f"{folder}/__pycache__")):
                found.setdefault(name.partition(".")[0], []).append(f"{folder}/__pycache__/{name}")
        return found

    found = []
    for path in paths:
        if path.endswith(".py"):
            folder, name = os.path.split(path)
            found += by_module(folder).get(name[:-3], [])
            found += filter(os.path.isfile, [f"{path}c"])  # Python 2's
    return found


def _remove_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)
