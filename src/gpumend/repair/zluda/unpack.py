"""Unpacks a zip or tar archive into a new folder, and nowhere else."""

from __future__ import annotations

import hashlib
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple

from gpumend import slashes
from gpumend.model.errors import ChangeError
from gpumend.model.zluda import File

MAX_ENTRIES, MAX_BYTES = 100_000, 32 << 30
# Windows takes these for a drive, a stream or a device, or drops a part of them.
_UNSAFE = re.compile(r"(?is).*[:\0-\x1f].*|.*[. ]|(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, KeyError)


class _Entry(NamedTuple):
    name: str
    size: int
    mode: int
    open: Callable[[], IO[bytes] | None]
    link: str | None = None


@contextmanager
def _entries(path: str) -> Iterator[Iterator[_Entry]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield (
                _Entry(m.filename, m.file_size, m.external_attr >> 16, partial(archive.open, m))
                for m in archive.infolist()
                if not m.filename.endswith(("/", "\\"))
            )
    elif tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            yield (
                _Entry(
                    m.name,
                    m.size,
                    m.mode,
                    partial(tar.extractfile, m),
                    m.linkname if m.issym() else None,
                )
                for m in tar
                if not m.isdir()
            )
    else:
        raise ChangeError("it is neither a zip nor a tar archive, or it is cut short")


def _parts(name: str) -> list[str]:
    parts = [part for part in re.split(r"[/\\]", name) if part != "."]
    if not parts or not all(parts) or any(map(_UNSAFE.fullmatch, parts)):
        raise ChangeError(f"the archive's entry {name[:200]!r} would not stay inside its folder")
    return parts


def _listed(entries: Iterator[_Entry], folder: str) -> dict[str, _Entry]:
    """Lists the entries by name, without the one folder that holds them all."""
    found, size = [], 0
    for entry in entries:
        found.append((_parts(entry.name), entry))
        size += entry.size
        if len(found) > MAX_ENTRIES or size > MAX_BYTES:
            raise ChangeError(
                f"it unpacks to more than {MAX_ENTRIES:,} files or {MAX_BYTES >> 30} GiB"
            )
    if size > (free := shutil.disk_usage(folder).free):
        raise ChangeError(f"it needs {size >> 20:,} MiB, and the disk has {free >> 20:,} MiB free")
    is_wrapped = len({p[0] for p, _ in found}) == 1 and all(p[1:] for p, _ in found)
    first = 1 if is_wrapped else 0
    return {"/".join(parts[first:]): entry for parts, entry in found}


def _write(entry: _Entry, path: str) -> str:
    digest, source = hashlib.sha256(), entry.open()
    if source is None:
        raise ChangeError(f"the archive's entry {entry.name[:200]!r} is not an ordinary file")
    with source, open(path, "xb") as file:
        while chunk := source.read(1 << 20):
            digest.update(chunk)
            file.write(chunk)
    os.chmod(path, 0o755 if entry.mode & 0o111 else 0o644)
    return digest.hexdigest()


def unpack(path: str, folder: str) -> list[File]:
    """Links are made last, so that nothing is ever written through one."""
    try:
        with _entries(path) as entries:
            listed = _listed(entries, folder)
            for name in listed:
                os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
            plain = {name: entry for name, entry in listed.items() if entry.link is None}
            hashes = {name: _write(entry, f"{folder}/{name}") for name, entry in plain.items()}
    except (*_DAMAGE, RuntimeError, UnicodeError) as error:
        raise ChangeError(f"the archive is damaged ({error})") from error
    links = {name: entry.link for name, entry in listed.items() if entry.link is not None}
    for name, target in links.items():
        os.symlink(target, f"{folder}/{name}")
    root = f"{slashes.realpath(folder)}/"
    for name, target in links.items():
        real = slashes.realpath(f"{folder}/{name}").removeprefix(root)
        if os.path.isabs(target) or real not in hashes:
            raise ChangeError(f"the archive's link {name[:200]!r} leads to no file of its own")
        hashes[name] = hashes[real]
    return [File(name, digest) for name, digest in sorted(hashes.items())]
