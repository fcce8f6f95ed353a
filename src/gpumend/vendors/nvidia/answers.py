"""Joins what the driver says of its cards to what the system shows of them."""

from __future__ import annotations

from dataclasses import replace

from gpumend.model.driver import DriverApi, DriverDevice
from gpumend.model.machine import PLATFORM, Gpu
from gpumend.model.names import Vendor


def with_answers(gpus: tuple[Gpu, ...], cuda: DriverApi, nvml: DriverApi) -> tuple[Gpu, ...]:
    """Add the driver's word on each card, and the cards that only it shows (WSL, Jetson)."""
    merged = {gpu.slot: gpu for gpu in gpus}
    held = [gpu.slot for gpu in gpus if gpu.module in ("nvidia", "nvlddmkm")]
    # NVML lists cards in bus order, which places those whose address it does not give.
    devices = list(nvml.devices)
    if len(held) == len(devices):
        devices = [replace(d, slot=d.slot or slot) for d, slot in zip(devices, held, strict=True)]
    for device in (*cuda.devices, *devices):
        # A Jetson's driver makes up an address for its GPU.
        slot = PLATFORM if PLATFORM in merged and device.slot not in merged else device.slot
        if slot:
            merged[slot] = _merge(merged.get(slot), device, slot)
    if not any(gpu.vendor == Vendor.NVIDIA for gpu in merged.values()):
        for index, device in enumerate(cuda.devices or devices):
            merged[f"GPU {index}"] = _merge(None, device, f"GPU {index}")
    return tuple(merged.values())


def _merge(gpu: Gpu | None, device: DriverDevice, slot: str) -> Gpu:
    gpu = gpu or Gpu(slot, Vendor.NVIDIA, "NVIDIA GPU", module="nvidia")
    return replace(
        gpu,
        name=(device.name or gpu.name).removeprefix("NVIDIA "),
        arch=device.arch or gpu.arch,
        arch_source="driver" if device.arch else gpu.arch_source,
        memory_total=device.memory_total or gpu.memory_total,
        memory_used=device.memory_used,
        uuid=device.uuid or gpu.uuid,
    )


def with_holders(gpu: Gpu, nvml: DriverApi) -> Gpu:
    holders = list(gpu.holders)
    for device in nvml.devices:
        if device.slot == gpu.slot or (device.uuid and device.uuid == gpu.uuid):
            holders += device.holders
    return replace(gpu, holders=tuple(holders))
