"""A child process that runs a worker's module, and answers within a deadline."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from gpumend.workloads import wire

# The examined Python may be unable to run gpumend's __init__ files, so empty packages stand in.
_START = """
import os, sys, types
sys.path[:] = [folder for folder in sys.path if folder]
if sys.version_info[0] == 2:  # it would leave its .pyc files among gpumend's own
    sys.dont_write_bytecode = True
root, module = sys.argv[1:]
names = module.split(".")
for depth in range(1, len(names)):
    name = ".".join(names[:depth])
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [os.path.join(root, *names[1:depth])]
from gpumend.workloads.server import serve
serve(module)
"""
_NEW_GROUP = 0x200
_OUTPUT_KEPT = 1 << 16


class WorkerFailure(Exception):
    def __init__(self, kind: Literal["raised", "crashed", "hung"], text: str, output: str) -> None:
        super().__init__(text)
        self.kind, self.text = kind, text
        self.output = output  # the end of what the worker has printed


def ending(status: int) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    if status >> 30:  # Windows' statuses for faults are known in hexadecimal
        return f"exit with status 0x{status:X}"
    return f"exit with status {status}"


class ProcessGroup:
    """Holds a child and all that it starts. Ctrl-C does not reach them; gpumend answers it."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        apart: Any = (
            {"creationflags": _NEW_GROUP} if os.name == "nt" else {"start_new_session": True}
        )
        self.process: subprocess.Popen[bytes] = subprocess.Popen(command, **options, **apart)
        if os.name == "nt":
            from gpumend.win32 import Job

            self._job = Job(self.process.pid)

    def kill(self) -> None:
        if os.name == "nt":
            self._job.close()
            self.process.kill()
        elif self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class Child:
    def __init__(
        self,
        python: str,
        module: str,
        variables: Mapping[str, str],
        wrap: Callable[[Sequence[str]], Sequence[str]] = tuple,
    ) -> None:
        """`module` is the worker's full name. `wrap` may put a launcher before the command."""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        command = [python, "-c", _START, os.path.dirname(__file__), module]
        pipe = subprocess.PIPE
        try:
            self._group = ProcessGroup(
                wrap(command), stdin=pipe, stdout=pipe, stderr=self._output, env=variables
            )
        except OSError as error:
            raise WorkerFailure(
                "crashed", f"{python} cannot be started: {error.strerror}", ""
            ) from error
        self._process, self.is_closed = self._group.process, False

    def call(
        self, method: str, seconds: float, blobs: Sequence[bytes] = (), /, **arguments: object
    ) -> tuple[dict[str, Any], list[bytes]]:
        """Calls a method of the worker. After a crash or a hang, the child is gone."""
        replies = []

        def converse() -> None:
            assert self._process.stdin and self._process.stdout
            with suppress(OSError, EOFError, ValueError):
                wire.send(self._process.stdin, {"method": method, "arguments": arguments}, blobs)
                replies.append(wire.receive(self._process.stdout))

        thread = threading.Thread(target=converse, daemon=True)
        thread.start()
        thread.join(seconds)
        if replies and "error" not in replies[0][0]:
            return replies[0]
        if replies:
            raise WorkerFailure("raised", replies[0][0]["error"].strip(), self.output)
        if thread.is_alive():
            self.close()
            raise WorkerFailure("hung", f"no answer within {seconds:g} s", self.output)
        self.close(patience=2)
        status = self._process.returncode or 0
        raise WorkerFailure("crashed", f"the process died: {ending(status)}", self.output)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def output(self) -> str:
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - _OUTPUT_KEPT))
        return self._output.read().decode(errors="replace").replace("\0", "")

    def close(self, patience: float = 0) -> None:
        """It waits only briefly: a process that is stuck in the driver does not die."""
        self.is_closed = True
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._group.kill()  # with any loader workers
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
