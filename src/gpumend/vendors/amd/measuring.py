"""What measurements on AMD's cards mean."""

from __future__ import annotations

from gpumend.knowledge import peaks
from gpumend.measure.interfaces import VendorMeasuring
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu

_PEAKS = "vendors/amd/peaks"
_WITHOUT_BF16 = ("gfx8", "gfx900", "gfx906", "gfx90c", "gfx10")  # beginnings of targets


class AmdMeasuring(VendorMeasuring):
    def has_tf32(self, arch: str) -> bool:
        return arch in ("gfx942", "gfx950")

    def lacks(self, arch: str | None, operator: str, dtype: str) -> bool:
        if arch and dtype == "bf16" and arch.startswith(_WITHOUT_BF16):
            return True
        return super().lacks(arch, operator, dtype)

    def peak_tflops(self, gpu: Gpu, dtype: str, cores: int, megahertz: float) -> float | None:
        return peaks.tflops(peaks.rates(_PEAKS, gpu.arch), dtype, cores, megahertz)

    def peak_bandwidth(self, gpu: Gpu) -> float | None:
        return peaks.memory_bandwidth(_PEAKS, gpu.name)

    def is_in_use(self, gpu: Gpu, facts: Facts) -> bool:
        return bool(gpu.holders)


PART = AmdMeasuring()
