"""Bounds-checked reads from a binary file."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from gpumend.binaries.files import THIS_MACHINE, Files, local_descriptor

# No table that we read comes near this; a size field that says more is corrupt.
MAX_READ = 64 << 20


class Malformed(ValueError):
    """The file is not what its header says."""


class Source:
    """A window on a file.

    It reads rather than maps: touching 3,000 scattered headers through a mapping costs
    hundreds of megabytes of resident memory, and a truncated file would raise SIGBUS.
    """

    def __init__(
        self, file: BinaryIO, size: int, start: int = 0, descriptor: int | None = None
    ) -> None:
        """`descriptor` is the file's own, where it is local and may be read past the buffer."""
        self._file = file
        self._descriptor = descriptor
        self._start = start
        self.size = size
        self._block, self._block_offset = b"", 0  # the last read for a string

    def peek(self, offset: int, size: int) -> bytes:
        """Reads up to `size` bytes; fewer at the end of the window."""
        if size > self.size - offset:
            size = self.size - offset
        if offset < 0 or size <= 0:
            return b""
        if self._descriptor is not None:
            return os.pread(self._descriptor, size, self._start + offset)
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        if size > MAX_READ:
            raise Malformed(f"a table claims {size} bytes; the limit is {MAX_READ >> 20} MiB")
        data = self.peek(offset, size)
        if len(data) != size:
            raise Malformed("the file shrank while it was read")
        return data

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        # Called for every header of a library, so the good case takes no detour.
        if self._descriptor is not None and 0 <= offset <= self.size - layout.size:
            data = os.pread(self._descriptor, layout.size, self._start + offset)
            if len(data) == layout.size:
                return layout.unpack(data)
        return layout.unpack(self.read(offset, layout.size))

    def string(self, offset: int) -> str:
        """Reads the NUL-terminated string at `offset`. The next one is often in the same block."""
        start = offset - self._block_offset
        if start < 0 or (end := self._block.find(0, start)) < 0:
            start, end = 0, self._read_string(offset)
        return self._block[start:end].decode("utf-8", "surrogateescape")

    def _read_string(self, offset: int) -> int:
        """Reads a block that begins with the whole string, and gives the string's length."""
        for size in (1024, 1 << 18):
            self._block, self._block_offset = self.peek(offset, size), offset
            if (length := self._block.find(0)) >= 0:
                return length
        raise Malformed("a string has no end")

    @contextmanager
    def mapped(self) -> Iterator[Any]:
        """Gives the whole file as a buffer, for a library that wants one. It must not be empty."""
        import mmap

        self._file.flush()
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data

    def window(self, offset: int, size: int) -> Source:
        self.require(offset, size)
        return Source(self._file, size, self._start + offset, self._descriptor)

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Malformed(
                f"truncated or corrupt: it has {self.size:,} bytes where {offset + size:,} "
                "are needed"
            )

    def skip_padding(self, offset: int) -> int:
        """Finds the offset of the next byte that is not zero, or the window's size."""
        while chunk := self.peek(offset, 4096):
            rest = chunk.lstrip(b"\0")
            offset += len(chunk) - len(rest)
            if rest:
                break
        return offset


def zstd() -> Any:
    """A node that `fleet` reaches may not have the binding."""
    try:
        import zstandard
    except ImportError as error:
        raise Malformed("it is compressed with zstd, and this Python has no zstandard") from error
    return zstandard


@contextmanager
def open_source(path: str, files: Files = THIS_MACHINE) -> Iterator[Source]:
    with files.open(path) as file:
        if hasattr(os, "posix_fadvise"):
            # Read-ahead would pull in most of a gigabyte library for a few thousand headers.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        yield Source(file, os.fstat(file.fileno()).st_size, descriptor=local_descriptor(file))
