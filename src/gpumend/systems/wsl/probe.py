"""What is WSL's alone. Linux's probe reads the rest of it."""

from __future__ import annotations

from dataclasses import replace

from gpumend.model.machine import Host
from gpumend.model.names import Vendor
from gpumend.probes.interfaces import SystemProbe
from gpumend.probes.reader import Reader

_DRIVER_STORE = "/usr/lib/wsl/drivers"


class WslProbe(SystemProbe):
    def complete_host(self, reader: Reader, host: Host) -> Host:
        """Windows' driver store holds a Linux library for each GPU driver that can serve WSL."""
        vendors = []
        is_linked = reader.exists("/usr/lib/wsl/lib/libcuda.so.1")
        if is_linked or reader.glob(_DRIVER_STORE, "nv*/libcuda.so*"):
            vendors.append(Vendor.NVIDIA)
        if reader.glob(_DRIVER_STORE, "u0*.inf_*") or reader.glob(
            "/opt", "rocm*/lib/librocdxg.so*"
        ):
            vendors.append(Vendor.AMD)
        return replace(host, windows_drivers=tuple(vendors))


PART = WslProbe()
