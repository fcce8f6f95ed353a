"""Runs a command as if it had been started directly, and keeps a copy of its error output."""

from __future__ import annotations

import errno
import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpumend.repair.run.ending import Ending, Excerpt
from gpumend.repair.run.error_stream import ErrorStream

_PASSED = [signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")]
_TICK = 0.05


class _Witness:
    """A process in our group that dies of any signal. One that kills it too was sent to the whole
    group, as Ctrl-C is, and has reached the command already. Should we be killed, it kills that.
    """

    def __init__(self, command: int) -> None:
        self._words = ["/bin/sh", "-c", f"ulimit -c 0; read -r line; kill -KILL {command}"]
        self._start()

    def _start(self) -> None:
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            self._words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
        )

    def was_struck(self) -> bool:
        try:
            self._process.wait(_TICK)
        except subprocess.TimeoutExpired:
            return False
        self._start()
        return True

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


def _start(
    command: Sequence[str], variables: Mapping[str, str], errors: int
) -> subprocess.Popen[bytes]:
    # Two streams that go to one file stay in order only if they stay one.
    is_one = not os.isatty(2) and os.path.samestat(os.fstat(1), os.fstat(2))
    output = errors if is_one else None
    try:
        return subprocess.Popen(
            command, env=variables, stdout=output, stderr=errors, close_fds=False
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return _start(["/bin/sh", "-c", '"$@"', "sh", *command], variables, errors)  # a bare script


def run(command: Sequence[str], variables: Mapping[str, str]) -> Ending:
    """Raises OSError if it cannot be started."""
    received: list[int] = []
    watched = [n for n in _PASSED if signal.getsignal(n) != signal.SIG_IGN]
    previous = {n: signal.signal(n, lambda number, _: received.append(number)) for n in watched}
    stream = ErrorStream()
    try:
        try:
            child = _start(command, variables, stream.theirs)
        finally:
            os.close(stream.theirs)
        witness = _Witness(child.pid)
        excerpt, left = Excerpt(), 1 << 20  # more than it can have left in the pipe
        while left > 0:
            has_ended = child.poll() is not None
            while received and not has_ended:
                sent = received.pop(0)
                if not witness.was_struck():
                    child.send_signal(sent)
            data = stream.relay(_TICK)
            if has_ended:
                left = left - len(data) if data else 0
            excerpt.add(data)
        witness.dismiss()
        return Ending(child.wait(), excerpt.data)
    finally:
        stream.close()
        for number, handler in previous.items():
            signal.signal(number, handler)


def end_like(status: int) -> int:
    """Dies of the same signal, or gives the same status."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or ours would replace the child's
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
