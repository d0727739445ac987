"""The geometry of a cell's size by night. Places are percentages, so the plot fits any width and its text stays."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from monitor.history.queries import Night

FLAT = 0.95  # of the largest size
_UNITS = ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"), (1, "B"))


class Point(NamedTuple):
    x: float
    y: float
    night: date
    size: int


class Plot(NamedTuple):
    points: list[Point]
    lines: list[tuple[Point, Point]]  # only between nights in a row, so that a gap stays a gap
    grid: list[tuple[float, str]]


def size_plot(days: Sequence[date], rows: Mapping[date, Night]) -> Plot | None:
    """Return None if the line would be flat. The axis starts at zero, so that a jump looks as large as it is."""
    sizes = [(place, day, size) for place, day in enumerate(days) if day in rows and (size := rows[day].size)]
    largest = max((size for _, _, size in sizes), default=0)
    if all(size >= FLAT * largest for _, _, size in sizes):
        return None
    power = 10 ** math.floor(math.log10(max(largest / 4, 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= largest)
    top = (largest // step + 1) * step
    points = [Point(100 * (place + 0.5) / len(days), 100 - 100 * size / top, day, size) for place, day, size in sizes]
    scale, unit = next((scale, unit) for scale, unit in _UNITS if top >= scale)
    return Plot(
        points,
        [(left, right) for left, right in pairwise(points) if (right.night - left.night).days == 1],
        [(100 - 100 * size / top, f"{size / scale:g} {unit}" if size else "0") for size in range(0, top + 1, step)],
    )
