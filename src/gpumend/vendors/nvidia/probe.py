"""NVIDIA's probe, which asks libcuda and NVML to start, each in a child process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpumend.probes.interfaces import Examination, Inquiry, VendorProbe

if TYPE_CHECKING:
    from gpumend.binaries.loader import Process


class NvidiaProbe(VendorProbe):
    def start_on_linux(self, examination: Examination, process: Process) -> Inquiry:
        from gpumend.vendors.nvidia.driver import LinuxInquiry

        return LinuxInquiry(examination, process)

    def start_on_windows(self, examination: Examination, system32: str) -> Inquiry:
        from gpumend.vendors.nvidia.windows_driver import WindowsInquiry

        return WindowsInquiry(examination, system32)


PART = NvidiaProbe()
