"""The one way to the examined machine's files: below a root, and within a deadline."""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar

from gpumend import slashes
from gpumend.binaries.mounts import MOUNTS, Stalled

T = TypeVar("T")

_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_INVALID_NAME = 123  # Windows' error for a name that no file can have
_BUFFER = 1024


def means_absent(error: OSError) -> bool:
    """Whether the error shows that there is no such file. After any other, nothing is known."""
    return error.errno in _NO_SUCH_FILE or getattr(error, "winerror", None) == _INVALID_NAME


class Files:
    """Its methods raise OSError as those of `os` do, and Stalled where a mount does not answer."""

    def __init__(self, root: str = "") -> None:
        self.root = root

    def call(self, function: Callable[..., T], path: str, *arguments: Any) -> T:
        """Apply a function of `os` to a path of the examined machine."""
        if "\0" in path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return MOUNTS.call(function, self.root + path, *arguments)

    def stat(self, path: str) -> os.stat_result:
        return self.call(os.stat, path)

    def listdir(self, path: str) -> list[str]:
        return self.call(os.listdir, path)

    def realpath(self, path: str) -> str:
        """The path with its links followed, or as it is where they cannot be."""
        try:
            real = self.call(slashes.realpath, path)
        except OSError:
            return path
        return real.removeprefix(slashes.realpath(self.root)) if self.root else real

    def open(self, path: str) -> BinaryIO:
        """Open for reading, refusing the pipes and devices that would block or never end."""
        mode = self.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "Is a directory" if stat.S_ISDIR(mode) else "Not a regular file"
            raise OSError(0, kind, path)
        file = self.call(io.FileIO, path)
        mount = MOUNTS.watched(self.root + path)
        return io.BufferedReader(_RemoteFile(file, mount) if mount else file, _BUFFER)

    def obstacle(self, path: str, error: OSError) -> str:
        """What keeps `path` from being read: a mount, a closed folder above it, or itself."""
        if isinstance(error, Stalled):
            return str(error.filename)
        while isinstance(error, PermissionError) and os.path.dirname(path) not in ("", path):
            try:
                self.call(os.lstat, path)
            except PermissionError:
                path = os.path.dirname(path)
                continue
            except OSError:
                pass
            break
        return path


class _RemoteFile(io.RawIOBase):
    """An open file on a mount that may stop answering between two reads."""

    def __init__(self, file: io.FileIO, mount: str) -> None:
        self._file, self._mount = file, mount

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        # A read that ends after its deadline must not write into the caller's buffer.
        data = MOUNTS.within(self._mount, partial(self._file.read, len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            try:
                MOUNTS.within(self._mount, self._file.close)
            except Stalled:
                _ABANDONED.append(self._file)
        with suppress(OSError):
            super().close()


_ABANDONED: list[io.FileIO] = []  # kept from the collector, because closing them would hang too
THIS_MACHINE = Files()
