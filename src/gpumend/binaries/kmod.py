"""Kernel module files, plain or compressed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpumend.binaries.elf import Elf
from gpumend.binaries.files import THIS_MACHINE, Files
from gpumend.binaries.source import Malformed, Source, open_source, zstd

_SIGNATURE = b"~Module signature appended~\n"
MAX_MODULE = 1 << 30


class ModuleInfo(NamedTuple):
    fields: dict[str, str]
    signed: bool


def read_module(path: str, files: Files = THIS_MACHINE) -> ModuleInfo:
    opened = open_source if path.endswith(".ko") else _decompressed
    with opened(path, files) as source:
        fields = {}
        for _, section in Elf(source).sections(".modinfo"):
            for entry in section.read(0, section.size).decode("utf-8", "replace").split("\0"):
                key, _, value = entry.partition("=")
                fields[key] = value
        return ModuleInfo(fields, source.peek(source.size - len(_SIGNATURE), 64) == _SIGNATURE)


@contextmanager
def _decompressed(path: str, files: Files) -> Iterator[Source]:
    import gzip
    import lzma
    import tempfile
    import zlib

    packing = path.rpartition(".")[2]
    module: Any = zstd() if packing == "zst" else {"xz": lzma, "gz": gzip}[packing]
    damage = (EOFError, lzma.LZMAError, zlib.error, getattr(module, "ZstdError", EOFError))
    # NVIDIA's module is larger than all the rest of gpumend's memory, so it goes to disk.
    with files.open(path) as packed, tempfile.TemporaryFile() as plain:
        try:
            with module.open(packed) as stream:
                while chunk := stream.read(1 << 20):
                    plain.write(chunk)
                    if plain.tell() > MAX_MODULE:
                        raise Malformed(f"it unpacks to more than {MAX_MODULE >> 20} MiB")
        except damage as error:
            raise Malformed(f"it cannot be decompressed ({error})") from error
        yield Source(plain, plain.tell())
