"""Makes calls on a mount that may never answer: on a thread, or in a child process."""

from __future__ import annotations

import os
import queue
import subprocess
import threading
from collections.abc import Callable
from typing import Any

HasEnded = Callable[[float], bool]  # it waits for up to that many seconds


def ask_in_child(path: str, wait: Callable[[HasEnded], None]) -> None:
    """Have a child ask for the status of the path's file system, and kill it after `wait`."""
    nowhere = subprocess.DEVNULL
    try:
        child = subprocess.Popen(
            ["stat", "-f", "--", path],  # unlike a file's status, this is never cached
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            env={"PATH": os.defpath},
        )
    except OSError:
        return
    ending = threading.Thread(target=child.wait, daemon=True)
    ending.start()

    def has_ended(seconds: float) -> bool:
        ending.join(seconds)
        return not ending.is_alive()

    try:
        wait(has_ended)
    finally:
        child.kill()


class MountCall:
    def __init__(self, action: Callable[[], Any]) -> None:
        self.action = action
        self._value: Any = None
        self._error: Exception | None = None
        self._running = threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        try:
            self._value = self.action()
        except Exception as error:  # the caller raises it
            self._error = error
        self._running.release()

    def has_ended(self, seconds: float) -> bool:
        return self._running.acquire(timeout=seconds)

    def result(self) -> Any:
        if self._error:
            raise self._error
        return self._value


class MountThread(threading.Thread):
    """The standard library's pools wait for their threads at exit, and this one may be stuck."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._jobs: queue.SimpleQueue[MountCall] = queue.SimpleQueue()
        self.start()

    def submit(self, action: Callable[[], Any]) -> MountCall:
        job = MountCall(action)
        self._jobs.put(job)
        return job

    def run(self) -> None:
        while True:
            self._jobs.get().run()
