"""The pages that show many nights: those of all cells, and those of one cell with what its command gets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from checks.model.status import CellStatus
from monitor.history.calendar import Mark
from monitor.history.queries import Night
from monitor.web.matrix import good_nights, worst_of
from monitor.web.render import Page, cell_route, numbered_routes, watch_route
from monitor.web.site import Site
from monitor.web.status import WatchStatus

NIGHTS_A_PAGE = 60
FLAT = 0.95  # of the largest size
_UNITS = ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"), (1, "B"))


def count_nights_pages(status: WatchStatus) -> int:
    return max(1, math.ceil(len(status.nights) / NIGHTS_A_PAGE))


def nights_page(site: Site, status: WatchStatus, number: int = 1) -> Page:
    newer, route, older = numbered_routes(watch_route(status.name, "nights"), number, count_nights_pages(status))
    calendar = site.calendar(status, NIGHTS_A_PAGE, skip=(number - 1) * NIGHTS_A_PAGE) if status.report else None
    strips = {cell.cell: calendar.marks(cell.cell.name) for cell in status.cells} if calendar else {}
    groups = {key: worst_of(strips[cell.cell] for cell in cells) for key, cells in status.groups.items()}
    context = {
        "status": status,
        "calendar": calendar,
        "by_cell": strips,
        "groups": groups,  # by variant and platform
        "uneven": {cell[:2] for cell, strip in strips.items() if strip != groups[cell[:2]]},
        "marks": set().union(*strips.values(), *groups.values()),
        "shares": good_nights(calendar, status.cells) if calendar and number == 1 else {},
        "newer": newer,
        "older": older,
    }
    return Page(route, "nights.html", context)


def cell_pages(site: Site, status: WatchStatus, cells: Sequence[CellStatus]) -> Iterator[Page]:
    calendar = site.calendar(status, NIGHTS_A_PAGE, cell=None if cells[1:] else cells[0].cell.name)
    incidents = site.incidents(status.name, open_only=True)
    for shown in cells:
        name = shown.cell.name
        rows, marks = calendar.rows.get(name, {}), calendar.marks(name)
        nights = zip(calendar.days, marks, map(rows.get, calendar.days), strict=True)
        context = {
            "status": status,
            "shown": shown,
            "incidents": [incident for incident in incidents if name in incident.cell_names],
            "siblings": status.groups[shown.cell.variant, shown.cell.platform],
            "calendar": calendar,
            "strip": marks,
            "size": next((row.size for row in rows.values() if row.size), None),
            "plot": _size_plot(calendar.days, rows),
            "nights": [(night, mark, row) for night, mark, row in nights if mark is not Mark.BLANK][::-1],
        }
        yield Page(cell_route(status.name, name), "cell.html", context)


class Point(NamedTuple):
    x: float  # in percent, so that the plot fits any width and its text stays
    y: float
    night: date
    size: int


def _size_plot(days: Sequence[date], rows: Mapping[date, Night]) -> dict[str, object] | None:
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
    lines = [(left, right) for left, right in pairwise(points) if (right.night - left.night).days == 1]  # gaps stay
    grid = [(100 - 100 * size / top, f"{size / scale:g} {unit}" if size else "0") for size in range(0, top + 1, step)]
    return {"points": points, "lines": lines, "grid": grid}
