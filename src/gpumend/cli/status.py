"""A few lines on standard error that are rewritten in place."""

from __future__ import annotations

import sys
import time

from gpumend.cli.output import echo, takes_escapes, width
from gpumend.quoting import safe

_LOGGED_EVERY = 10.0  # seconds


class Status:
    def __init__(self) -> None:
        self._shown, self._logged = 0, time.monotonic()

    def show(self, *lines: str, log: bool = False) -> None:
        """Replaces the lines. With no terminal, only `log` has them written, now and then."""
        if takes_escapes(err=True):
            text = "".join(f"{safe(line)[: width() - 1]}\n" for line in lines)
            erase = f"\x1b[{self._shown}F\x1b[J" if self._shown else ""
            sys.stderr.write(erase + text)
            sys.stderr.flush()
            self._shown = len(lines)
        elif log and time.monotonic() - self._logged >= _LOGGED_EVERY:
            self._logged = time.monotonic()
            echo("\n".join(map(safe, lines)), err=True)

    def __enter__(self) -> Status:
        return self

    def __exit__(self, *_: object) -> None:
        self.show()
