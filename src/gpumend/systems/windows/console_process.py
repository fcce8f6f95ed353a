"""Runs a command, and keeps a copy of its error output. The console itself sends it Ctrl-C."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpumend.repair.run.ending import Ending, Excerpt


def run(command: Sequence[str], variables: Mapping[str, str]) -> Ending:
    """Raises OSError if it cannot be started."""
    program = shutil.which(command[0], path=variables.get("PATH")) or command[0]
    child = subprocess.Popen(
        [program, *command[1:]], env=variables, stderr=subprocess.PIPE, bufsize=0
    )
    excerpt = Excerpt()

    def relay() -> None:
        while child.stderr and (data := child.stderr.read(1 << 16)):
            excerpt.add(data)
            with suppress(OSError):
                os.write(2, data)

    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        status = child.wait()
    finally:
        signal.signal(signal.SIGINT, previous)
    thread.join(1)  # what it has left running may keep the pipe
    return Ending(status, excerpt.data)
