"""A command's standard error, on its way to ours."""

from __future__ import annotations

import os
import select
import subprocess
import termios
from contextlib import suppress
from fcntl import ioctl
from typing import Any

_OUTPUT, _LOCAL = 1, 3  # places of the flags in a terminal's attributes


class ErrorStream:
    """It is a terminal where ours is one, so that colours and progress bars stay."""

    def __init__(self) -> None:
        self._usual: list[Any] | None = None  # our terminal's attributes
        self._has_keys = False
        self._is_open = True
        try:
            self._usual = termios.tcgetattr(2)
            self._ours, self.theirs = os.openpty()
        except (termios.error, OSError):
            self._usual = None
            self._ours, self.theirs = os.pipe()
        else:
            own = list(self._usual)
            own[_OUTPUT] &= ~termios.OPOST  # our terminal will do that
            own[_LOCAL] |= termios.ICANON
            termios.tcsetattr(self.theirs, termios.TCSANOW, own)
            self._follow()

    def _follow(self) -> None:
        """A pager reads its keys from this stream, and first turns line editing off on it."""
        with suppress(OSError, termios.error):
            ioctl(self._ours, termios.TIOCSWINSZ, ioctl(2, termios.TIOCGWINSZ, bytes(8)))
            theirs = termios.tcgetattr(self._ours)
            wants_keys = not theirs[_LOCAL] & termios.ICANON
            if wants_keys and not self._has_keys and self._usual:
                theirs[_OUTPUT] = self._usual[_OUTPUT]
                termios.tcsetattr(2, termios.TCSANOW, theirs)
                self._has_keys = True
            elif not wants_keys:
                self._give_keys_back()

    def _give_keys_back(self) -> None:
        if self._has_keys and self._usual:
            self._has_keys = False
            termios.tcsetattr(2, termios.TCSANOW, self._usual)

    def relay(self, seconds: float) -> bytes:
        """Passes on what comes within that time, and gives it."""
        if self._usual and self._is_open:
            self._follow()
        watched = []
        if self._is_open:
            watched = [self._ours, 2] if self._has_keys else [self._ours]
        ready = select.select(watched, [], [], seconds if self._is_open else 0.005)[0]
        try:
            if 2 in ready:
                os.write(self._ours, os.read(2, 1024))
            if self._ours not in ready:
                return b""
            if data := os.read(self._ours, 1 << 16):
                _write(data)
                return data
        except OSError:  # a terminal's end; or our reader has gone, as the command will now learn
            pass
        self._is_open = False
        os.close(self._ours)
        return b""

    def close(self) -> None:
        with suppress(OSError, termios.error):
            self._give_keys_back()
            if self._is_open:  # what the command left running still has somewhere to write
                subprocess.Popen(["cat"], stdin=self._ours, stdout=2, stderr=subprocess.DEVNULL)


def _write(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(2, data) :]
        except BlockingIOError:
            select.select([], [2], [])
