"""What Windows tells of cards and of its memory."""

from __future__ import annotations

from collections.abc import Mapping

from gpumend import win32
from gpumend.monitor.interfaces import (
    HostMemory,
    SensorSource,
    SystemSensors,
    VendorSensors,
    Watched,
)
from gpumend.systems.windows.counters import Counters


class WindowsSensors(SystemSensors):
    def sources(self, watched: Watched, vendors: Mapping[str, VendorSensors]) -> list[SensorSource]:
        gpus = [gpu for gpu in watched.gpus if not vendors[gpu.slot].has_library]
        return [Counters(gpus)] if gpus and watched.is_onlooker else []

    def host_memory(self) -> HostMemory:
        return HostMemory(*win32.memory())


PART = WindowsSensors()
