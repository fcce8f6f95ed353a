"""Dynamic symbols: those that a file imports, and whether another exports them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

from gpumend.binaries.elf import DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, Elf
from gpumend.binaries.files import THIS_MACHINE, Files
from gpumend.binaries.source import Malformed, open_source

_STB_GLOBAL = 1
_MAX_CHAIN = 1024


class SymbolTable:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._source = elf.source
        self._symbols = elf.table(DT_SYMTAB) or 0
        self._strings = elf.table(DT_STRTAB) or 0
        self._gnu_hash = elf.table(DT_GNU_HASH)
        self._word = elf.layout("I")
        # Both give (name, info, section), which is all that is used.
        self._layout = elf.layout("IBxH16x" if elf.bits == 64 else "I8xBxH")

    def imports(self) -> list[str]:
        """Lists the undefined symbols that must resolve; weak ones need not."""
        return [
            self._source.string(self._strings + name)
            for name, info, section in self._rows()
            if name and not section and info >> 4 == _STB_GLOBAL
        ]

    def exported(self, names: Iterable[str]) -> set[str]:
        """Gives those of `names` that this file defines."""
        if self._gnu_hash is None:
            rows = self._rows()
            defined = {self._source.string(self._strings + row[0]) for row in rows if row[2]}
            return defined.intersection(names)
        first, buckets, chains = self._hash_table(self._gnu_hash)
        found: set[str] = set()
        if not buckets:
            return found
        for name in names:
            code = _gnu_hash(name)
            start = buckets[code % len(buckets)]
            for index, link in self._chain(start, first, chains):
                if link | 1 == code | 1 and self._defines(index, name):
                    found.add(name)
                    break
        return found

    def _defines(self, index: int, name: str) -> bool:
        row = self._source.unpack(self._layout, self._symbols + index * self._layout.size)
        return bool(row[2]) and self._source.string(self._strings + row[0]) == name

    def _hash_table(self, offset: int) -> tuple[int, tuple[int, ...], int]:
        """Reads the first hashed symbol, the buckets, and the offset of the chains."""
        count, first, bloom, _ = self._source.unpack(self._elf.layout("IIII"), offset)
        offset += 16 + bloom * self._elf.bits // 8
        data = self._source.read(offset, 4 * count)
        return first, self._elf.layout(f"{count}I").unpack(data), offset + 4 * count

    def _chain(self, start: int, first: int, chains: int) -> Iterator[tuple[int, int]]:
        if start < max(first, 1):
            return
        for index in range(start, start + _MAX_CHAIN):
            (link,) = self._source.unpack(self._word, chains + 4 * (index - first))
            yield index, link
            if link & 1:
                return
        raise Malformed("a symbol hash chain has no end")

    def _count(self) -> int:
        for _, section in self._elf.sections(".dynsym"):
            return section.size // self._layout.size
        if (table := self._elf.table(DT_HASH)) is not None:
            return int(self._source.unpack(self._word, table + 4)[0])
        if self._gnu_hash is None:
            return 0
        first, buckets, chains = self._hash_table(self._gnu_hash)
        last = self._chain(max(buckets, default=0), first, chains)
        return max((index + 1 for index, _ in last), default=first)

    def _rows(self) -> Iterator[tuple[int, ...]]:
        size = self._count() * self._layout.size if self._symbols else 0
        return self._layout.iter_unpack(self._source.read(self._symbols, size))


@lru_cache(maxsize=8192)
def _gnu_hash(name: str) -> int:
    code = 5381
    for byte in name.encode("utf-8", "surrogateescape"):
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code


def imported_symbols(path: str, files: Files = THIS_MACHINE) -> list[str]:
    with open_source(path, files) as source:
        return SymbolTable(Elf(source)).imports()


def undefined(
    names: Iterable[str], providers: Iterable[str], files: Files = THIS_MACHINE
) -> set[str]:
    """Gives those of `names` that none of the files at `providers` exports."""
    left = set(names)
    for path in providers:
        if not left:
            break
        with open_source(path, files) as source:
            left -= SymbolTable(Elf(source)).exported(left)
    return left
