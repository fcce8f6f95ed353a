"""What `--debug` shows on standard error: the stages of an examination, and what they read."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

enabled = False  # callers on a hot path test this, so that they do no work while it is off
_started = 0.0


def enable(is_wanted: bool) -> None:
    global enabled, _started
    enabled, _started = is_wanted, time.perf_counter()


def note(text: str, since: float | None = None) -> None:
    """Write one line. `since` is the `time.perf_counter()` at which the thing described began."""
    if not enabled:
        return
    now = time.perf_counter()
    took = "" if since is None else f" ({(now - since) * 1000:.1f} ms)"
    # A file's name may hold a line break or a terminal's escape code.
    shown = text if text.isprintable() else ascii(text)
    sys.stderr.write(f"debug {(now - _started) * 1000:7.1f} ms  {shown}{took}\n")


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        note(f"stage done: {name}", started)
