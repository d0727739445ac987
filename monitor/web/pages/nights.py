"""Cells by night, as strips in which a gap stands out."""

import math
from typing import NamedTuple

from checks.model.status import CellStatus
from monitor.web.links import numbered_routes, watch_route
from monitor.web.render import Page
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.strips import Strip, good_nights

NIGHTS_A_PAGE = 60


class Group(NamedTuple):
    """The Pythons of one variant and platform, under a strip of each night's worst."""

    variant: str
    platform: str
    strip: Strip
    cells: list[tuple[CellStatus, Strip]]

    @property
    def pythons_differ(self) -> bool:
        return any(strip != self.strip for _, strip in self.cells)


def count_nights_pages(status: WatchStatus) -> int:
    return max(1, math.ceil(len(status.nights) / NIGHTS_A_PAGE))


def nights_page(site: Site, status: WatchStatus, number: int = 1) -> Page:
    newer, route, older = numbered_routes(watch_route(status.name, "nights"), number, count_nights_pages(status))
    calendar = site.calendar(status, NIGHTS_A_PAGE, skip=(number - 1) * NIGHTS_A_PAGE) if status.report else None
    groups = []
    for (variant, platform), cells in status.groups.items():
        assert calendar  # cells come from a report
        strips = [Strip(calendar.marks(cell.cell.name)) for cell in cells]
        groups.append(Group(variant, platform, Strip.worst_of(strips), list(zip(cells, strips, strict=True))))
    drawn = {strip for group in groups for strip in (group.strip, *(strip for _, strip in group.cells))}
    context = {
        "status": status,
        "calendar": calendar,
        "groups": groups,
        "marks": {mark for strip in drawn for mark in strip.marks},
        "shares": good_nights(calendar, status.cells) if calendar and number == 1 else {},
        "newer": newer,
        "older": older,
    }
    return Page(route, "nights.html", context)
