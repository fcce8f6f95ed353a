"""The process in which one framework computes."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from gpumend.children import Child, WorkerFailure
from gpumend.model.results import BARE
from gpumend.repair.zluda.launch import ZludaRun

_TO_START = 180.0  # seconds at least; a first import from a network drive is slow
_QUIET = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.95"}


class Worker:
    """One framework's process. After a failure, the next call starts another."""

    def __init__(
        self,
        python: str,
        framework: str,
        on_cpu: bool,
        timeout: float,
        zluda: ZludaRun | None = None,
    ) -> None:
        self._zluda = zluda
        timeout = max(timeout, _TO_START) if zluda else timeout  # it compiles at first use
        self.framework, self.on_cpu, self.timeout = framework, on_cpu, timeout
        self._python = sys.executable if framework in BARE else python
        self._child: Child | None = None
        self._index: int | None = None
        self.version, self.output = "", ""
        self.names: list[str] = []
        self.offers: list[str] = []
        self.word = 4
        self._is_over = False
        self.inherited: Mapping[str, str] = os.environ
        self.variables: dict[str, str] = {}  # for its next start

    def start(self) -> Child:
        if self._is_over:
            raise WorkerFailure("crashed", "it was stopped", "")
        if self._child is None:
            # A run on the processor leaves the cards alone.
            only_cpu = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "-1"} if self.on_cpu else {}
            variables = {
                **_QUIET,
                "TF_FORCE_GPU_ALLOW_GROWTH": "true",
                **self.inherited,
                **(self._zluda.for_worker() if self._zluda else {}),
                **only_cpu,
                **self.variables,
            }
            wrap = self._zluda.wrap if self._zluda and self.framework not in BARE else tuple
            self._child = Child(self._python, f"on_{self.framework}", variables, wrap)
            seconds = max(self.timeout, _TO_START)
            hello = self._child.call("hello", seconds, on_cpu=self.on_cpu)[0]
            self.version, self.names, self.output = (
                hello["version"],
                hello["devices"],
                self._child.output,
            )
            if self._index is not None:
                self.select(self._index)
        return self._child

    def select(self, index: int) -> None:
        child, self._index = self.start(), index
        reply = child.call("select", max(self.timeout, _TO_START), index=index, on_cpu=self.on_cpu)[
            0
        ]
        self.offers, self.word = reply["operators"], reply["word"]

    def call(
        self, method: str, blobs: Sequence[bytes] = (), **arguments: object
    ) -> tuple[dict[str, Any], list[bytes]]:
        try:
            return self.start().call(method, self.timeout, blobs, **arguments)
        except WorkerFailure as failure:
            if failure.kind != "raised":
                self.close()
            raise

    def another(self) -> Worker:
        other = Worker(self._python, self.framework, self.on_cpu, self.timeout, self._zluda)
        other.inherited = self.inherited
        return other

    def close(self, *, for_good: bool = False) -> None:
        self._is_over |= for_good
        if self._child:
            self._child.close()
        self._child = None
