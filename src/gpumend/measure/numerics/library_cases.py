"""One small computation for each of CUDA's libraries, with its answer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpumend.measure.numerics import references
from gpumend.measure.numerics.packing import packed
from gpumend.measure.numerics.references import Array

_ROWS, _INNER, _COLUMNS = 24, 40, 16  # all different, so that a transposition shows


class LibraryCase(NamedTuple):
    inputs: list[bytes]
    sizes: list[int]
    expected: Array


def case(library: str, random: np.random.Generator) -> LibraryCase:
    def draw(*shape: int) -> Array:
        return random.integers(-4, 5, shape).astype(np.float64)

    if library == "cufft":
        signal = draw(64, 2)
        spectrum = np.fft.fft(signal[:, 0] + 1j * signal[:, 1])
        return LibraryCase(packed([signal]), [64], np.stack([spectrum.real, spectrum.imag], 1))
    if library == "cudnn":
        images, filters = draw(2, 3, 8, 8), draw(4, 3, 3, 3)
        return LibraryCase(
            packed([images, filters]), [2, 3, 4, 8], references.convolution(images, filters)[0]
        )
    a, b, sizes = draw(_ROWS, _INNER), draw(_INNER, _COLUMNS), [_ROWS, _INNER, _COLUMNS]
    if library == "cusparse":  # whose dense matrices are by columns
        a *= random.random(a.shape) < 0.3
        places = [index.astype(np.int32).tobytes() for index in a.nonzero()]
        return LibraryCase([*places, *packed([a[a.nonzero()], b.T])], sizes, (a @ b).T)
    return LibraryCase(packed([a, b]), sizes, a @ b)
