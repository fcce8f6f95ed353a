"""A small chart of one quantity over time, in characters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

_BLOCKS = " \u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"
_PLAIN = " ..::::##"
_ROWS = 3


def chart(
    values: Sequence[float], width: int, *, blocks: bool = True
) -> Iterator[tuple[float | None, str]]:
    """Gives the rows from the top. The first and the last have the value at their outer edge."""
    width = max(10, min(width, 4 * len(values)))
    edges = [len(values) * column // width for column in range(width + 1)]
    columns = [fmean(values[start : max(end, start + 1)]) for start, end in pairwise(edges)]
    top = max(columns)
    bottom = min(*columns, 0.8 * top)  # so that a steady quantity does not look wild
    levels = [
        1 + round((8 * _ROWS - 1) * (value - bottom) / ((top - bottom) or 1)) for value in columns
    ]
    marks = _BLOCKS if blocks else _PLAIN
    labels = {_ROWS - 1: top, 0: bottom}
    for row in reversed(range(_ROWS)):
        yield labels.get(row), "".join(marks[min(8, max(0, level - 8 * row))] for level in levels)
