"""Load, memory and processes on Windows, from the counters that Task Manager shows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpumend.model.machine import Gpu
from gpumend.model.monitor import GpuProcess
from gpumend.model.readings import Reading
from gpumend.monitor.interfaces import CardStatus, SensorAnswer, SensorSource

_PATHS = (
    r"\GPU Engine(*)\Utilization Percentage",
    r"\GPU Adapter Memory(*)\Dedicated Usage",
    r"\GPU Process Memory(*)\Dedicated Usage",
)
_ADAPTERS = r"HKLM\SOFTWARE\Microsoft\DirectX"
_INSTANCE = re.compile(r"(?i)(?:pid_(\d+)_)?luid_0x([0-9a-f]{8})_0x([0-9a-f]{8})_phys_\d+(.*)")
Values = Mapping[str, float]


def _of(luid: int, values: Values) -> list[tuple[int, str, float]]:
    """Gives the process, the engine and the value of each of an adapter's counters."""
    matches = ((_INSTANCE.fullmatch(name), value) for name, value in values.items())
    return [(int(m[1] or 0), m[4], v) for m, v in matches if m and int(m[2] + m[3], 16) == luid]


def interpret(
    luid: int, total: int | None, counters: Sequence[Values]
) -> tuple[Reading, list[GpuProcess]]:
    """A card is as busy as its busiest engine."""
    engines, adapter, memory = (_of(luid, values) for values in counters)
    by_engine: dict[str, float] = {}
    by_process: dict[int, float] = {}
    for pid, engine, value in engines:
        by_engine[engine] = by_engine.get(engine, 0) + value
        by_process[pid] = max(by_process.get(pid, 0), value)
    reading = Reading(
        load_percent=round(min(100, max(by_engine.values())), 1) if by_engine else None,
        memory_total_bytes=total,
        memory_used_bytes=int(sum(value for _, _, value in adapter)) if adapter else None,
    )
    return reading, [
        GpuProcess(pid, memory_bytes=int(size), load_percent=round(by_process.get(pid, 0), 1))
        for pid, _, size in memory
        if size
    ]


def _without_readings(gpu: Gpu) -> CardStatus:
    return CardStatus(gpu, "ok" if gpu.module else "no-driver")


class Counters(SensorSource):
    def __init__(self, gpus: Sequence[Gpu]) -> None:
        from gpumend import win32

        self._gpus, self._query = gpus, win32.PerformanceQuery(_PATHS)
        self._luids: dict[str, list[int]] = {}
        with suppress(OSError):
            for key in win32.subkeys(_ADAPTERS):
                values = win32.values(rf"{_ADAPTERS}\{key}")
                numbers = [values.get(name, "") for name in ("vendorid", "deviceid", "adapterluid")]
                if all(isinstance(number, int) for number in numbers):
                    ids = "{:04x}:{:04x}".format(*numbers)
                    self._luids.setdefault(ids, []).append(values["adapterluid"])

    def _status(self, gpu: Gpu, counters: Sequence[Values]) -> CardStatus:
        luids = self._luids.get(gpu.pci_id or "", [])
        # The counters of two cards of one model cannot be told apart.
        if sum(other.pci_id == gpu.pci_id for other in self._gpus) > 1:
            luids = []
        live = next((luid for luid in luids if _of(luid, counters[1])), -1)
        reading, processes = interpret(live, gpu.memory_total, counters)
        return _without_readings(gpu)._replace(reading=reading, processes=tuple(processes))

    def read(self) -> SensorAnswer:
        counters = self._query.read()
        return SensorAnswer([self._status(gpu, counters) for gpu in self._gpus])

    def unanswered(self, seconds: float) -> SensorAnswer:
        return SensorAnswer([_without_readings(gpu) for gpu in self._gpus])
