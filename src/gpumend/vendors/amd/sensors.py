"""An AMD card's sensors, from sysfs."""

from __future__ import annotations

import re

from gpumend.model.readings import Reading
from gpumend.probes.reader import Reader

_LANES = 64  # of a compute unit
_NEAR = 0.98


def read_amd(reader: Reader, folder: str, kfd_node: int | None = None) -> Reading:
    """`folder` is the card's PCI device."""
    hwmon = next(iter(reader.glob(folder, "hwmon/hwmon*")), f"{folder}/hwmon")

    def sensor(name: str, divisor: float) -> float | None:
        value = reader.number(f"{hwmon}/{name}")
        return None if value is None else value / divisor

    # The first is at the chip's edge, and the second its hottest spot. Some cards have only that.
    edge = "temp1" if sensor("temp1_input", 1) is not None else "temp2"
    temperatures = [
        sensor(f"{name}_{key}", 1e3) for name in (edge, "temp2") for key in ("input", "crit")
    ]
    power = sensor("power1_average", 1e6)
    power, cap = sensor("power1_input", 1e6) if power is None else power, sensor("power1_cap", 1e6)
    limits = {"power cap": [[power, cap]], "heat": [temperatures[:2], temperatures[2:]]}
    levels = re.findall(r"(\d+)M[hH]z", reader.text(f"{folder}/pp_dpm_sclk") or "")
    node = reader.fields(f"/sys/class/kfd/kfd/topology/nodes/{kfd_node}/properties", None)
    simds, per_unit = (
        int(v) if (v := node.get(key, "")).isdecimal() else 0
        for key in ("simd_count", "simd_per_cu")
    )
    connectors = map(reader.text, reader.glob(folder, "drm/card*/card*/status"))
    return Reading(
        load_percent=reader.number(f"{folder}/gpu_busy_percent"),
        memory_total_bytes=reader.number(f"{folder}/mem_info_vram_total"),
        memory_used_bytes=reader.number(f"{folder}/mem_info_vram_used"),
        temperature_c=temperatures[0],
        temperature_limit_c=temperatures[1] or None,
        hotspot_c=temperatures[2],
        hotspot_limit_c=temperatures[3] or None,
        power_w=power,
        power_cap_w=cap or None,
        clock_mhz=sensor("freq1_input", 1e6),
        top_clock_mhz=max(map(int, levels), default=None),
        cores=simds // per_unit * _LANES if simds and per_unit else None,
        throttled=tuple(
            why
            for why, pairs in limits.items()
            if any(value and limit and value >= _NEAR * limit for value, limit in pairs)
        ),
        has_display="connected" in connectors,
        memory_temperature_c=sensor("temp3_input", 1e3),
        memory_clock_mhz=sensor("freq2_input", 1e6),
        fan_percent=None if (duty := sensor("pwm1", 2.55)) is None else round(duty),
        fan_rpm=sensor("fan1_input", 1),
        shared_total_bytes=reader.number(f"{folder}/mem_info_gtt_total"),
        shared_used_bytes=reader.number(f"{folder}/mem_info_gtt_used"),
    )
