"""The processes that hold a card."""

from __future__ import annotations

from dataclasses import replace

from gpumend.model.machine import Gpu
from gpumend.probes.reader import Reader

_MOST = 16


def with_named_holders(reader: Reader, gpu: Gpu, in_container: bool) -> Gpu:
    """Keep a card's largest holders, the largest first, and name their programs."""
    largest = sorted(gpu.holders, key=lambda holder: -(holder.memory or 0))[:_MOST]
    # Drivers give the host's process numbers, which in a container are other processes'.
    if not in_container:
        largest = [replace(h, program=reader.text(f"/proc/{h.pid}/comm", 64)) for h in largest]
    return replace(gpu, holders=tuple(largest))
