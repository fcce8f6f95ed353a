"""An Intel card's sensors, from sysfs."""

from __future__ import annotations

import time
from collections.abc import Callable

from gpumend.model.machine import KfdNode
from gpumend.model.readings import Reading
from gpumend.monitor.interfaces import VendorSensors
from gpumend.probes.reader import Reader


class _Card:
    """The driver counts energy, so the power is known from the second reading on."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._last: tuple[float, float] | None = None

    def read(self, reader: Reader) -> Reading:
        def sensor(divisor: float, *patterns: str) -> float | None:
            paths = (path for pattern in patterns for path in reader.glob(self._folder, pattern))
            return next((v / divisor for v in map(reader.number, paths) if v is not None), None)

        joules = sensor(1e6, "hwmon/*/energy1_input", "hwmon/*/energy2_input")  # card, or chip
        now, power = time.monotonic(), None
        if joules is not None:
            if self._last and joules >= self._last[0] and now > self._last[1]:
                power = round((joules - self._last[0]) / (now - self._last[1]), 1)
            self._last = joules, now
        return Reading(
            temperature_c=sensor(1e3, "hwmon/*/temp1_input", "hwmon/*/temp2_input"),
            power_w=power,
            power_cap_w=sensor(1e6, "hwmon/*/power1_max", "hwmon/*/power2_max") or None,
            clock_mhz=sensor(1, "drm/card*/gt_act_freq_mhz", "tile0/gt0/freq0/act_freq"),
            fan_rpm=sensor(1, "hwmon/*/fan1_input"),
        )


class IntelSensors(VendorSensors):
    colour = "blue"
    modules = ("i915", "xe")

    def files(self, folder: str, node: KfdNode | None) -> Callable[[Reader], Reading]:
        return _Card(folder).read


PART = IntelSensors()
