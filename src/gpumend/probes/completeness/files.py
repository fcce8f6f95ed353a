"""Which of a package's recorded files are gone or cut short."""

from __future__ import annotations

import os
import stat
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress

from gpumend.binaries.elf import Elf
from gpumend.binaries.mounts import MOUNTS
from gpumend.binaries.source import Malformed, open_source
from gpumend.model.environment import DamagedFile, FileState
from gpumend.probes.completeness.records import RecordedFiles
from gpumend.probes.reader import Reader


def is_binary(path: str) -> bool:
    return path.endswith((".so", ".pyd", ".dll")) or ".so." in os.path.basename(path)


def damaged_files(reader: Reader, contents: RecordedFiles) -> list[DamagedFile]:
    """Finds the damaged files. Those that may not be read leave one gap between them."""
    site, quiet = contents.package.site, reader.quietly()
    damaged = []
    for name in _doubtful(reader, contents):
        recorded = contents.sizes[name]
        if recorded == 0 or "\0" in name:  # Python does as well without an empty __init__.py
            continue
        path = f"{site}/{name}"
        state: FileState | None = None
        try:
            size = reader.stat(path).st_size
            if recorded is None or size < recorded:
                state = _shortened(quiet, path, size, recorded)
        except (FileNotFoundError, NotADirectoryError):
            state = _absent(quiet, path)
        except OSError as error:
            quiet.failed(path, error)
        if state:
            damaged.append(DamagedFile(path, state))
    reader.adopt(quiet.gaps[:1])
    return damaged


def _doubtful(reader: Reader, contents: RecordedFiles) -> Iterable[str]:
    """Passes quickly over the files that are plainly whole, where all are on local disks.

    No listing tells a size, so it takes one call for each file. The reader's care for links and
    mounts would double the cost of each, and so it is spent on the folders alone.
    """
    site = contents.package.site
    folders = {name.rpartition("/")[0] for name in contents.sizes}
    with suppress(OSError, ValueError):
        if reader.is_live and not any(MOUNTS.watched(f"{site}/{folder}") for folder in folders):
            return reader.call(_differing, site, contents.sizes)
    return contents.sizes


def _differing(site: str, sizes: Mapping[str, int | None]) -> list[str]:
    prefix, folder = f"{site}/", None
    if sys.platform == "linux":  # so that the kernel walks to the folder only once
        prefix, folder = "./", os.open(site, os.O_PATH)
    names = []
    try:
        for name, recorded in sizes.items():
            try:
                status = os.lstat(prefix + name, dir_fd=folder)
                if status.st_size != recorded or stat.S_ISLNK(status.st_mode):
                    names.append(name)
            except OSError:
                names.append(name)
    finally:
        if folder is not None:
            os.close(folder)
    return names


def _absent(reader: Reader, path: str) -> FileState | None:
    if path.endswith(".py") and reader.exists(f"{path}c"):  # bytecode in place of its source
        return None
    return "dangling" if reader.link_name(path) else "gone"


def _shortened(reader: Reader, path: str, size: int, recorded: int | None) -> FileState | None:
    """A file that was stripped, patched, edited or replaced may be shorter, and still whole."""
    if is_binary(path):
        if size == 0:
            return "empty"
        return None if _is_whole_binary(reader, path) else "truncated"
    if recorded is None:
        return None
    if size == 0:
        return "empty"
    source = reader.data(path) if path.endswith(".py") else None
    return None if source is None or _is_whole_source(source) else "truncated"


def _is_whole_binary(reader: Reader, path: str) -> bool:
    try:
        with open_source(path, reader) as source:
            if path.endswith((".dll", ".pyd")):
                from gpumend.binaries import pe

                pe.sections(source)
            else:
                Elf(source)
    except Malformed:
        return False
    return True


def _is_whole_source(source: bytes) -> bool:
    """An editor leaves a last line end, and a cut seldom does."""
    import ast

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return source.endswith(b"\n")
