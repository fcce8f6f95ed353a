"""How a command ended."""

from __future__ import annotations

from typing import NamedTuple

_KEPT = 1 << 19


class Ending(NamedTuple):
    status: int  # negative for a signal
    output: bytes


class Excerpt:
    """The beginning and the end of an output."""

    def __init__(self) -> None:
        self._head = self._tail = b""

    def add(self, data: bytes) -> None:
        if data:
            room = _KEPT - len(self._head)
            self._head, self._tail = self._head + data[:room], (self._tail + data[room:])[-_KEPT:]

    @property
    def data(self) -> bytes:
        return self._head + self._tail
