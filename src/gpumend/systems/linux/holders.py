"""The processes that hold a card."""

from __future__ import annotations

from dataclasses import replace

from gpumend.model.driver import DriverApi
from gpumend.model.machine import Gpu, Holder, KfdNode
from gpumend.probes.reader import Reader

_KFD = "/sys/class/kfd/kfd"
_MOST = 16


def _amd(reader: Reader, node: KfdNode) -> list[Holder]:
    number = reader.number(f"{_KFD}/topology/nodes/{node.index}/gpu_id")
    paths = reader.glob(_KFD, f"proc/*/vram_{number}")
    sizes = {path.split("/")[-2]: reader.number(path) for path in paths}
    return [Holder(int(pid), size) for pid, size in sizes.items() if size and pid.isdecimal()]


def with_holders(
    reader: Reader,
    gpus: tuple[Gpu, ...],
    kfd: tuple[KfdNode, ...],
    nvml: DriverApi,
    in_container: bool,
) -> tuple[Gpu, ...]:
    """The largest first. Drivers give the host's numbers, which in a container are others'."""
    found = []
    for gpu in gpus:
        own = (d for d in nvml.devices if d.slot == gpu.slot or (d.uuid and d.uuid == gpu.uuid))
        holders = [holder for device in own for holder in device.holders]
        holders += [
            holder for node in kfd if node.slot == gpu.slot for holder in _amd(reader, node)
        ]
        largest = sorted(holders, key=lambda holder: -(holder.memory or 0))[:_MOST]
        if not in_container:
            largest = [replace(h, program=reader.text(f"/proc/{h.pid}/comm", 64)) for h in largest]
        found.append(replace(gpu, holders=tuple(largest)))
    return tuple(found)
