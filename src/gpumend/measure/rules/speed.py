"""Sets a figure of `bench` against the card's peak, and says why it is low."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from gpumend.diagnose import phrases
from gpumend.knowledge import peaks
from gpumend.measure import parts
from gpumend.model.machine import Gpu
from gpumend.model.readings import Reading
from gpumend.model.results import Figure

_LOW = 0.7  # of the peak; below it a figure gets its reasons


def peak(figure: Figure, kind: str, gpu: Gpu | None, readings: Sequence[Reading]) -> float | None:
    """`kind` is the kind of benchmark that gave the figure."""
    if gpu is None:
        return None
    last = readings[-1] if readings else Reading()
    if figure.unit == "TFLOPS":
        clocks = (last.top_clock_mhz, *(reading.clock_mhz for reading in readings))
        clock = max(filter(None, clocks), default=None)
        if last.cores and clock:
            return parts.of_card(gpu).peak_tflops(gpu, figure.dtype, last.cores, clock)
    if kind == "memory":
        return last.top_gb_per_s or parts.of_card(gpu).peak_bandwidth(gpu)
    if kind == "transfer" and gpu.link_max_speed and gpu.link_max_width and not gpu.integrated:
        return peaks.link_bandwidth(gpu.link_max_speed, gpu.link_max_width)
    return None


def why_low(figure: Figure, kind: str, gpu: Gpu | None, readings: Sequence[Reading]) -> str:
    if not (gpu and figure.median and figure.peak) or figure.median >= _LOW * figure.peak:
        return ""
    return _slow_link(gpu, readings) if kind == "transfer" else _throttling(readings)


def _slow_link(gpu: Gpu, readings: Sequence[Reading]) -> str:
    width = max((reading.pcie_width or 0 for reading in readings), default=0)
    speed = max((reading.pcie_gt_per_s or 0 for reading in readings), default=0)
    causes = []
    if gpu.link_max_width and 0 < width < gpu.link_max_width:
        causes.append(f"has {width} of its {gpu.link_max_width} lanes")
    if gpu.link_max_speed and 0 < speed < gpu.link_max_speed:
        causes.append(f"runs at {speed:g} of its {gpu.link_max_speed:g} GT/s")
    return f"the PCIe link {' and '.join(causes)}" if causes else ""


def _throttling(readings: Sequence[Reading]) -> str:
    """Names each reason that holds in a third of the readings."""
    reasons = Counter(why for reading in readings for why in reading.throttled)
    usual = [why for why, count in reasons.items() if count * 3 >= len(readings)]
    if not usual:
        return ""
    cap, temperature = readings[-1].power_cap_w, readings[-1].temperature_c
    details = {
        "power cap": f"its power cap of {cap:.0f} W" if cap else "its power cap",
        "heat": f"heat, at {temperature:.0f} C" if temperature else "heat",
    }
    return f"held back by {phrases.listed(details.get(why, why) for why in usual)}"
