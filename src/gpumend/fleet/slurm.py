"""One `srun` for each node, so that none waits for another."""

from __future__ import annotations

import math
import os
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import NamedTuple

from gpumend.fleet.node import Answer, last_words
from gpumend.model.errors import InputError

_AT_ONCE = 128
_TO_LIST, _TO_CANCEL = 30, 3  # seconds
_USABLE = re.compile(r"(?:idle|mixed|allocated|completing|planned|reserved)[+#-]?")
# With these, a step of one task on one node would ask for the whole job's cards, or for one task's.
_INHERITED = ("SLURM_GPUS", "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU")


class _Node(NamedTuple):
    name: str
    state: str
    gpus: int
    partition: str


def _listing(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, timeout=_TO_LIST)
    except FileNotFoundError as error:
        raise InputError(
            f"--slurm: there is no {command[0]} on PATH; run this on a login node"
        ) from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"--slurm: {command[0]} did not answer within {_TO_LIST} s") from error
    if done.returncode:
        raise InputError(f"--slurm: {last_words(done.stderr)}")
    return done.stdout.decode(errors="replace")


def _gpus(resources: str) -> int:
    return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)*:([0-9]+)(?=[,(]|$)", resources)))


def _nodes(names: str | None, partition: str | None, in_job: bool) -> list[_Node]:
    """A node is listed once for each of its partitions, and the default one is preferred."""
    command = ["sinfo", "--Node", "--noheader", "--format=%N|%T|%G|%P"]
    if names:
        command.append(f"--nodes={names}")
    if partition or in_job:  # a job's partition may be a hidden one
        command.append(f"--partition={partition}" if partition else "--all")
    rows = (line.split("|") for line in _listing(*command).splitlines())
    found: dict[str, _Node] = {}
    for name, state, resources, queue in (row for row in rows if len(row) == 4):
        if name not in found or queue.endswith("*"):
            found[name] = _Node(name, state, _gpus(resources), queue.rstrip("*"))
    if not found:
        raise InputError("--slurm: sinfo lists no such node")
    return list(found.values())


def _granted(job: str) -> dict[str, int]:
    """Tells how many cards the job has on each of its nodes."""
    details = _listing("scontrol", "--details", "show", "job", job)
    return {
        name: _gpus(resources)
        for names, resources in re.findall(r"(?m)^\s+Nodes=(\S+) CPU_IDs=.* GRES=(\S*)", details)
        for name in _listing("scontrol", "show", "hostnames", names).split()
    }


class Slurm:
    """Inside a job it takes that job's nodes. Elsewhere it asks for each node's GPUs."""

    def __init__(self, names: str | None, partition: str | None, options: Sequence[str]) -> None:
        job = os.environ.get("SLURM_JOB_ID")
        self._in_job, self._are_named, self._options = bool(job), bool(names), options
        self._nodes = _nodes(names or os.environ.get("SLURM_JOB_NODELIST"), partition, bool(job))
        if job:
            granted = _granted(job)
            self._nodes = [n._replace(gpus=granted.get(n.name, 0)) for n in self._nodes]
        self._running: set[subprocess.Popen[bytes]] = set()
        self._over = threading.Event()

    def _is_reachable(self, state: str) -> bool:
        """A job would power a node on, and in a cloud that costs money, so it has to be named."""
        if self._in_job:
            return not (state.startswith("down") or "*" in state)
        if any(option.startswith("--reservation") for option in self._options):
            state = state.replace("maint", "reserved").rstrip("$")
        return bool(_USABLE.fullmatch(state.rstrip("~") if self._are_named else state))

    def _command(self, node: _Node, seconds: float) -> list[str]:
        command = ["srun", "--nodes=1", "--ntasks=1", f"--nodelist={node.name}"]
        command += ["--job-name=gpumend", f"--time={math.ceil(seconds / 60)}"]
        command.append("--overlap" if self._in_job else f"--partition={node.partition}")
        if node.gpus:
            command.append(f"--gres=gpu:{node.gpus}")
        return [*command, *self._options, "/usr/bin/env", "python3", "-"]

    def _ask(self, node: _Node, script: bytes, seconds: float) -> Answer:
        if not self._is_reachable(node.state) or self._over.is_set():
            state = node.state.replace("*", ", and not responding")
            state = state.replace("~", ", and powered down; --nodes would start it")
            return Answer(node.name, failure=f"Slurm has it as {state}")
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            self._command(node, seconds),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={k: v for k, v in os.environ.items() if not k.startswith(_INHERITED)},
            start_new_session=True,
        )
        self._running.add(child)
        try:
            output, errors = child.communicate(script, seconds)
            return Answer(node.name, output, last_words(errors) if child.returncode else None)
        except subprocess.TimeoutExpired as late:
            said = late.stderr or b""
            is_queued = b"queued" in said and b"has been allocated" not in said
            why = "it was busy, and the job did not start" if is_queued else "no answer"
            return Answer(node.name, late.stdout or b"", f"{why} within {seconds:g} s")
        finally:
            child.terminate()  # on which srun cancels its job
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TO_CANCEL)
            child.kill()
            self._running.discard(child)

    def run(self, script: bytes, seconds: float) -> Iterator[Answer]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                asked = [pool.submit(self._ask, node, script, seconds) for node in self._nodes]
                yield from (future.result() for future in as_completed(asked))
            finally:
                self._over.set()
                for child in list(self._running):
                    child.terminate()
