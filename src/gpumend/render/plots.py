"""A line chart, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from gpumend.quoting import safe

_COLOURS = ("#2b7bd6", "#e07b28", "#1a8f4c", "#a855c7")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 210, 48, 420, 34, 172


class Plot(NamedTuple):
    title: str
    across: str  # what the horizontal axis counts
    series: Mapping[str, Sequence[tuple[float, float]]]
    doubling: bool = False  # each step across is a doubling


def _ticks(top: float) -> list[float]:
    """Gives round numbers from 0 to at least `top`."""
    top = max(top, 1e-9)
    power = 10 ** math.floor(math.log10(top / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= top)
    return [step * count for count in range(math.ceil(top / step) + 1)]


def _text(x: float, y: float, text: str, attributes: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(safe(text))}</text>'


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (end - start) * (value - low) / ((high - low) or 1)


def _parts(plot: Plot) -> Iterator[str]:
    points = [point for series in plot.series.values() for point in series]
    warp: Callable[[float], float] = math.log2 if plot.doubling else float
    across = sorted({x for x, _ in points}) if plot.doubling else _ticks(max(x for x, _ in points))
    up = _ticks(max(y for _, y in points))
    x_of, y_of = (
        _scale(warp(across[0]), warp(across[-1]), _LEFT, _RIGHT),
        _scale(0, up[-1], _BOTTOM, _TOP),
    )
    yield _text(_LEFT, 18, plot.title, 'font-weight="600" font-size="13"')
    for value in up:
        yield f'<path d="M{_LEFT} {y_of(value):.1f}H{_RIGHT}" stroke="#8884"/>'
        yield _text(_LEFT - 6, y_of(value) + 4, f"{value:g}", 'text-anchor="end"')
    yield from (_text(x_of(warp(value)), _BOTTOM + 16, f"{value:g}") for value in across)
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, plot.across, 'text-anchor="middle" opacity=".7"')
    for number, (name, series) in enumerate(plot.series.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        line = " ".join(f"{x_of(warp(x)):.1f},{y_of(y):.1f}" for x, y in series)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        if len(series) <= 20:  # a few points are marked, since one alone makes no line
            for x, y in series:
                yield f'<circle cx="{x_of(warp(x)):.1f}" cy="{y_of(y):.1f}" r="3" fill="{colour}"/>'
        place = _RIGHT - 40 * (len(plot.series) - 1 - number)
        yield _text(place, 18, name, f'text-anchor="end" font-weight="600" fill="{colour}"')


def svg(plot: Plot) -> str:
    title = f"<title>{escape(safe(plot.title))}</title>"
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{title}{"".join(_parts(plot))}</svg>'
