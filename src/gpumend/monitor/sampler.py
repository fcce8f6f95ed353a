"""Every card's readings and processes, from sources of which any may hang or vanish."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any, Generic, TypeVar

from gpumend.children import Child, WorkerFailure
from gpumend.clock import timestamp
from gpumend.model.facts import JOB_VARIABLES
from gpumend.model.machine import Gpu
from gpumend.model.monitor import CardSample, GpuProcess, Instance, MachineSample, State
from gpumend.model.readings import Reading
from gpumend.monitor.clients import Clients, named
from gpumend.monitor.counters import Counters
from gpumend.monitor.sensors import from_nvml, host_memory
from gpumend.probes.collect import read_cards
from gpumend.probes.reader import Reader
from gpumend.systems.linux.pci import read_link
from gpumend.vendors.amd.sensors import read_amd
from gpumend.vendors.intel.sensors import IntelSensors
from gpumend.vendors.nvidia.child import sysfs_slot
from gpumend.vendors.nvidia.on_demand import would_load_a_module

T = TypeVar("T")
_NVML_DEADLINE, _NVML_RETRY = 30.0, 10.0
_MOST_PROCESSES = 64  # of one card
_SHOWN = frozenset(field.name for field in fields(CardSample))
_LEAST_PATIENCE = 2.0  # seconds; a busy driver takes one


class _Source(Generic[T]):
    """Read in a thread. While one reading is stuck, no other is begun and none is waited for."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._thread: threading.Thread | None = None
        self._value: T | None = None
        self._is_late = False

    def begin(self) -> None:
        self._is_late = bool(self._thread and self._thread.is_alive())
        if not self._is_late:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def _run(self) -> None:
        self._value = self._read()

    def end(self, deadline: float) -> T | None:
        """None if no reading has come since the last."""
        if self._thread and not self._is_late:
            self._thread.join(max(0, deadline - time.monotonic()))
        value, self._value = self._value, None
        return value


class _Nvml:
    def __init__(self) -> None:
        self._child: Child | None = None
        self._failed = -_NVML_RETRY
        self._reply: dict[str, Any] = {}

    def read(self) -> dict[str, Any]:
        """A child that is stuck in the driver cannot be killed, and gets no successor."""
        try:
            if self._child is None or self._child.is_closed:
                is_stuck = self._child is not None and self._child.is_alive
                if is_stuck or time.monotonic() - self._failed < _NVML_RETRY:
                    return self._reply
                if would_load_a_module():
                    return {"state": "no-driver"}
                self._child = Child(sys.executable, "nvml", os.environ)
            return self._child.call("read", _NVML_DEADLINE, processes=True)[0]
        except WorkerFailure as failure:
            self.close()
            self._failed = time.monotonic()
            self._reply = {"state": "no-driver" if failure.kind == "raised" else "not-answering"}
            return self._reply

    def close(self) -> None:
        if self._child:
            self._child.close()


def _from_sysfs(gpu: Gpu, intel: IntelSensors) -> tuple[State, Reading]:
    reader, folder = Reader(), f"/sys/bus/pci/devices/{gpu.slot}"
    if not reader.exists(folder):
        return "gone", Reading()
    if reader.text(f"{folder}/power/runtime_status") == "suspended":  # a reading would wake it
        return "asleep", Reading()
    if gpu.module not in ("amdgpu", "i915", "xe"):
        return "no-driver", Reading()
    if not reader.exists(f"{folder}/physfn") and reader.data(f"{folder}/config", 4) == b"\xff" * 4:
        return "gone", Reading()
    reading = read_amd(reader, folder) if gpu.vendor == "amd" else intel.read(reader)
    width, speed = read_link(reader, folder)
    return "ok", replace(reading, pcie_width=width, pcie_gt_per_s=speed)


def _card(
    index: int, gpu: Gpu, state: State, now: Reading, processes: list[GpuProcess]
) -> CardSample:
    largest = sorted(processes, key=lambda process: -(process.memory_bytes or 0))
    if not gpu.integrated:
        now = replace(now, shared_total_bytes=None, shared_used_bytes=None)
    return CardSample(
        index,
        gpu.name,
        gpu.vendor,
        gpu.slot,
        state,
        unified_memory=gpu.integrated,
        processes=tuple(largest[:_MOST_PROCESSES]),
        **{name: value for name, value in vars(now).items() if name in _SHOWN},
    )


class Sampler:
    """A card keeps its place once it has been seen."""

    def __init__(self) -> None:
        gpus, kfd = read_cards()
        self._gpus = {gpu.slot: gpu for gpu in gpus}
        self._seen: set[str] = set()  # by NVML
        self._nvml = _Nvml()
        self._sources: dict[str, _Source[Any]] = {}
        others, reader = [gpu for gpu in gpus if gpu.vendor != "nvidia"], Reader()
        if len(others) < len(gpus) or reader.exists("/dev/dxg") or not gpus:
            self._sources["nvml"] = _Source(self._nvml.read)
        in_container = any(map(reader.exists, ("/.dockerenv", "/run/.containerenv")))
        self._is_confined = in_container or any(
            map(os.environ.get, (*JOB_VARIABLES, "KUBERNETES_SERVICE_HOST"))
        )
        # Drivers give the host's process numbers, which in a container are others'.
        self._names = os.name != "nt" and not in_container
        if others and os.name == "nt":
            self._sources["counters"] = _Source(Counters(others).read)
        elif others:
            nodes = "/sys/class/kfd/kfd/topology/nodes"
            ids = {n.slot or "": reader.number(f"{nodes}/{n.index}/gpu_id") for n in kfd}
            self._sources["clients"] = _Source(Clients(ids).read)
            for gpu in others:
                intel = IntelSensors(f"/sys/bus/pci/devices/{gpu.slot}")
                self._sources[gpu.slot] = _Source(partial(_from_sysfs, gpu, intel))

    def sample(self, patience: float) -> MachineSample:
        deadline = time.monotonic() + patience
        for source in self._sources.values():
            source.begin()
        told = {name: source.end(deadline) for name, source in self._sources.items()}
        nvml: dict[str, Any] = told.get("nvml") or {"state": "not-answering"}
        answered = dict(map(self._place, nvml.get("readings", ())))
        self._seen.update(answered)
        cards = []
        for index, (slot, gpu) in enumerate(self._gpus.items()):
            if gpu.vendor == "nvidia":
                absent: State = nvml.get("state") or self._unlisted(gpu)
                card = self._nvidia(index, gpu, answered.get(slot), absent)
            elif os.name == "nt":
                reading, processes = (told["counters"] or {}).get(slot, (Reading(), []))
                card = _card(index, gpu, "ok" if gpu.module else "no-driver", reading, processes)
            else:
                state: State
                state, reading = told[slot] or ("not-answering", Reading())
                card = _card(index, gpu, state, reading, (told["clients"] or {}).get(slot, []))
            cards.append(
                replace(card, processes=tuple(map(named, card.processes))) if self._names else card
            )
        return MachineSample(timestamp(), tuple(cards), nvml.get("driver"))

    def stream(self, interval: float, timeout: float) -> Iterator[MachineSample]:
        """The first may take `timeout`, since the driver has to start."""
        patience = timeout
        while True:
            started = time.monotonic()
            yield self.sample(patience)
            patience = max(interval, _LEAST_PATIENCE)
            time.sleep(max(0, started + interval - time.monotonic()))

    def _unlisted(self, gpu: Gpu) -> State:
        """The bus shows all the host's cards, and NVML only those that may be used."""
        if gpu.slot in self._seen or not gpu.on_bus:
            return "gone"
        return "withheld" if gpu.module == "nvidia" and self._is_confined else "no-driver"

    def _place(self, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """By its address or, where either side has none, in the order of the bus."""
        slot, own = (
            sysfs_slot(values["slot"]),
            [s for s, g in self._gpus.items() if g.vendor == "nvidia"],
        )
        if (
            slot not in self._gpus
            and values["index"] < len(own)
            and (not slot or ":" not in own[0])
        ):
            slot = own[values["index"]]
        slot = slot or f"GPU {values['index']}"
        known = self._gpus.get(slot, Gpu(slot, "nvidia", "NVIDIA GPU"))
        self._gpus[slot] = replace(
            known, name=(values["name"] or known.name).removeprefix("NVIDIA ")
        )
        return slot, values

    def _nvidia(
        self, index: int, gpu: Gpu, values: dict[str, Any] | None, absent: State
    ) -> CardSample:
        if values is None or values["lost"]:
            return _card(index, gpu, "gone" if values else absent, Reading(), [])
        reading = from_nvml(values)
        if values["unified"]:
            total, free = host_memory()
            reading, gpu = (
                replace(reading, memory_total_bytes=total, memory_used_bytes=total - free),
                replace(gpu, integrated=True),
            )
        card = _card(
            index, gpu, "ok", reading, [GpuProcess(**part) for part in values["processes"]]
        )
        return replace(card, instances=tuple(Instance(**part) for part in values["instances"]))

    def close(self) -> None:
        self._nvml.close()
