"""Arrays as the float32 bytes that workers take and give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpumend.measure.numerics.references import Array


def packed(arrays: Sequence[Array]) -> list[bytes]:
    return [array.astype(np.float32).tobytes() for array in arrays]


def unpacked(data: bytes) -> Array:
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, np.float32).astype(np.float64)
