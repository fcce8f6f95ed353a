"""One Ray task, pinned to each node."""

from __future__ import annotations

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import Any

from gpumend.fleet.node import Answer, last_words
from gpumend.model.errors import InputError

_RETIRED = (1, 4)  # on purpose: NodeDeathInfo's EXPECTED_TERMINATION and AUTOSCALER_DRAIN_IDLE


def _task() -> Callable[[bytes, float], tuple[int, bytes, bytes]]:
    """An inner function travels as code, where a module's would have to be installed there."""

    def examine(script: bytes, seconds: float) -> tuple[int, bytes, bytes]:
        import os
        import subprocess
        import sys

        # Ray may narrow a task's masks. These are the ones that the node itself has.
        with open("/proc/self/environ", "rb") as file:
            own = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        variables = {k: v for k, v in os.environb.items() if not k.endswith(b"_VISIBLE_DEVICES")}
        variables.update((k, v) for k, v in own.items() if k.endswith(b"_VISIBLE_DEVICES"))
        command = [sys.executable, "-"]
        done = subprocess.run(
            command, input=script, capture_output=True, env=variables, timeout=seconds
        )
        return done.returncode, done.stdout, done.stderr

    return examine


def _connect(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Under `uv run`, Ray would upload the current folder and build an environment on each node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs gpumend's extra `ray`, at the cluster's version") from error
    if address == "local":
        raise InputError("--address names a cluster that is running already")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ImportError) as error:
        raise InputError(f"--ray: {' '.join(str(error).split())[:300]}") from error
    return ray


def run(address: str, script: bytes, seconds: float, *, with_gpus: bool) -> Iterator[Answer]:
    """`with_gpus` has each task reserve its node's cards, so that it loads none that is in use."""
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # Ray prints a lost node's log
        yield from _ask(_connect(address), script, seconds, with_gpus)


def _ask(ray: Any, script: bytes, seconds: float, with_gpus: bool) -> Iterator[Answer]:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes, task, waiting = ray.nodes(), ray.remote(_task()), {}
    living = Counter(node["NodeManagerHostname"] for node in nodes if node["Alive"])
    try:
        for node in nodes:
            name = node["NodeManagerHostname"]
            if not node["Alive"]:  # Ray remembers every node that it has had
                if name not in living and node.get("DeathReason") not in _RETIRED:
                    living[name] = 0
                    yield Answer(name, failure="Ray has it as dead")
                continue
            if living[name] > 1:
                name += f"-{node['NodeID'][:6]}"
            pinned = task.options(
                num_cpus=0,
                num_gpus=node["Resources"].get("GPU", 0) if with_gpus else 0,
                max_retries=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            )
            waiting[pinned.remote(script, seconds + 5)] = name
        deadline = time.monotonic() + seconds
        while waiting and (left := deadline - time.monotonic()) > 0:
            for reference in ray.wait(list(waiting), timeout=left)[0]:
                name = waiting.pop(reference)
                try:
                    status, output, errors = ray.get(reference, timeout=max(left, 1))
                    yield Answer(name, output, last_words(errors) if status else None)
                except ray.exceptions.RayError as error:
                    yield Answer(name, failure=f"Ray lost the task ({type(error).__name__})")
        yield from (
            Answer(name, failure=f"no answer within {seconds:g} s") for name in waiting.values()
        )
    finally:
        ray.shutdown()  # which ends the tasks that are left
