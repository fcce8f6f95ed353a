"""Reads some cards' sensors, and never waits long for a driver."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from gpumend.children import Child, WorkerFailure
from gpumend.model.machine import Gpu, KfdNode
from gpumend.model.readings import Reading
from gpumend.probes.reader import Reader
from gpumend.systems.linux.pci import read_link
from gpumend.vendors.amd.sensors import read_amd
from gpumend.vendors.nvidia.child import sysfs_slot
from gpumend.vendors.nvidia.on_demand import would_load_a_module

_DEADLINE, _WATCHED_EVERY = 10.0, 0.25
_REASONS = {"set clocks": 0x2, "power cap": 0x4, "heat": 0x60, "power supply": 0x80}
_ANY_SLOWDOWN = 0x8
_FIELDS = frozenset(vars(Reading()))


def from_nvml(values: dict[str, Any]) -> Reading:
    bits = values.get("reasons") or 0
    reasons = [name for name, mask in _REASONS.items() if bits & mask]
    if bits & _ANY_SLOWDOWN and not bits & (_REASONS["heat"] | _REASONS["power supply"]):
        reasons.append("heat or power supply")
    fields = {key: value for key, value in values.items() if key in _FIELDS}
    return Reading(**{**fields, "xids": tuple(fields["xids"])}, throttled=tuple(reasons))


def host_memory() -> tuple[int, int]:
    """In all, and free."""
    if os.name == "nt":
        from gpumend.win32 import memory

        return memory()
    fields = Reader().fields("/proc/meminfo", ":")
    total, free = (
        int(fields.get(key, "1048576").split()[0]) << 10 for key in ("MemTotal", "MemAvailable")
    )
    return total, free


class Sensors:
    def __init__(self, gpus: Sequence[Gpu], kfd: Sequence[KfdNode] = ()) -> None:
        self._gpus, self._nodes = gpus, {node.slot: node.index for node in kfd}
        self._nvml: Child | None = None
        self.failure: str | None = None  # why readings have stopped coming
        if any(gpu.vendor == "nvidia" for gpu in gpus) and not would_load_a_module():
            with suppress(WorkerFailure):
                self._nvml = Child(sys.executable, "nvml", os.environ)

    def _ask_nvml(self) -> list[dict[str, Any]]:
        try:
            return list(self._nvml.call("read", _DEADLINE)[0]["readings"]) if self._nvml else []
        except WorkerFailure as failure:
            self.close()
            self.failure = f"NVML: {failure.text}"
            return []

    def _from_files(self, found: dict[str, Reading]) -> None:
        reader = Reader()
        for gpu in self._gpus:
            folder, reading = f"/sys/bus/pci/devices/{gpu.slot}", found.get(gpu.slot, Reading())
            if gpu.vendor == "amd":
                reading = read_amd(reader, folder, self._nodes.get(gpu.slot))
            width, speed = read_link(reader, folder)
            found[gpu.slot] = replace(
                reading,
                pcie_width=width or reading.pcie_width,
                pcie_gt_per_s=speed or reading.pcie_gt_per_s,
            )

    def read(self) -> dict[str, Reading]:
        """By slot."""
        found = {gpu.slot: Reading() for gpu in self._gpus}
        for values in self._ask_nvml():
            for gpu in self._gpus:
                if gpu.slot == sysfs_slot(values["slot"]) or (
                    gpu.uuid and gpu.uuid == values["uuid"]
                ):
                    found[gpu.slot] = from_nvml(values)
        thread = threading.Thread(target=self._from_files, args=(found,), daemon=True)
        thread.start()
        thread.join(_DEADLINE)
        if thread.is_alive():  # a wedged amdgpu blocks whoever reads its files
            self.failure, self._gpus = "the kernel's sensor files do not answer", ()
        return dict(found)

    @contextmanager
    def watching(self, slot: str | None) -> Iterator[list[Reading]]:
        """Gathers one card's readings while the block runs."""
        readings: list[Reading] = []
        done = threading.Event()

        def watch() -> None:
            while slot and not done.wait(_WATCHED_EVERY):
                readings.append(self.read().get(slot, Reading()))

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield readings
        finally:
            done.set()
            thread.join()

    def close(self) -> None:
        if self._nvml:
            self._nvml.close()
        self._nvml = None
