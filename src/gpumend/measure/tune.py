"""Finds the settings that train a small CNN fastest."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from gpumend.measure import timing
from gpumend.measure.devices import ChosenDevice
from gpumend.model.errors import InputError
from gpumend.model.results import DTYPES, Best, Figure, Measured

T = TypeVar("T")
_WORTH = 1.05  # a dearer setting has to be this much faster
_BY_RISK = ("fp32", "tf32", "bf16", "fp16")
_LARGEST_BATCH = 4096
_LONGEST_STEP = 0.5  # seconds; a round of the loader takes up to 65 steps, within one deadline
_PRECISION = {
    "torch": {
        "tf32": 'torch.set_float32_matmul_precision("high")',
        "fp16": "torch.autocast(device.type, torch.float16), with torch.amp.GradScaler()",
        "bf16": "torch.autocast(device.type, torch.bfloat16)",
    },
    "tensorflow": {
        "tf32": "it is the default",
        "fp16": 'keras.mixed_precision.set_global_policy("mixed_float16")',
        "bf16": 'keras.mixed_precision.set_global_policy("mixed_bfloat16")',
    },
    "jax": {
        "tf32": "it is the default",
        "fp16": "cast the parameters and inputs to float16, and scale the loss",
        "bf16": "cast the parameters and inputs to bfloat16",
    },
}


def tune(
    seat: ChosenDevice, measure: Callable[[timing.TimedJob], Figure], wanted: Sequence[str]
) -> Measured:
    """One setting after another, each with the best of those before it."""
    if "training" not in seat.worker.offers:
        raise InputError("--tune needs PyTorch, TensorFlow or JAX")
    figures: list[Figure] = []

    def best(
        values: Iterable[T], job: Callable[[T], timing.TimedJob], *, rising: bool = False
    ) -> T:
        """`values` come cheapest first. If `rising`, it stops at the second that gains nothing."""
        rest = iter(values)
        chosen, speed, misses = next(rest), 0.0, 0
        for value in chain([chosen], rest):
            figures.append(measure(job(value)))
            if (figures[-1].median or 0) > _WORTH * speed:
                chosen, speed, misses = value, figures[-1].median or 0, 0
            elif rising and (not figures[-1].median or (misses := misses + 1) > 1):
                break
        return chosen

    def pictures(
        name: str, dtype: str, batch: int, size: str = "", **more: object
    ) -> timing.TimedJob:
        job = timing.training(seat, dtype, batch)
        kind, options = "loader" if more else "training", {**job.options, **more}
        return timing.TimedJob(name, dtype, size or job.size, "images/s", batch, kind, options)

    def batches(size: int) -> Iterator[int]:
        """It doubles, while a step at the last speed would stay short."""
        yield size
        while (size := 2 * size) <= min(_LARGEST_BATCH, _LONGEST_STEP * (figures[-1].median or 0)):
            yield size

    usual = timing.model_size(seat)["batch"]
    dtypes = sorted(seat.offered(wanted or DTYPES) or ["fp32"], key=_BY_RISK.index)
    dtype = best(dtypes, lambda dtype: pictures("precision", dtype, usual))
    batch = best(
        batches(usual // 4), lambda batch: pictures("batch size", dtype, batch), rising=True
    )
    choices = [
        Best("precision", dtype, _PRECISION[seat.device.framework].get(dtype, "nothing to set")),
        Best("batch size", str(batch), "for this small CNN; a larger model fills the card sooner"),
    ]
    if "loader" in seat.worker.offers:

        def loading(name: str, size: str, workers: int, pinned: bool) -> timing.TimedJob:
            return pictures(name, dtype, batch, size, workers=workers, pinned=pinned)

        cores = (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
        counts = [count for count in (0, 1, 2, 4, 8, 16) if count <= cores]
        workers = best(counts, lambda n: loading("loader workers", str(n), n, False), rising=True)
        choices.append(Best("loader workers", str(workers), f"DataLoader(num_workers={workers})"))
        if not seat.device.is_cpu:
            pinned = best((False, True), lambda on: loading("pinned memory", str(on), workers, on))
            how = (
                f"DataLoader(pin_memory={pinned})" + ", and .to(device, non_blocking=True)" * pinned
            )
            choices.append(Best("pinned memory", "on" if pinned else "off", how))
    return Measured(seat.device, tuple(figures), tuple(choices))
