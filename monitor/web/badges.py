"""SVG badges. One whose data is old says so, since a README shows it with no date."""

from checks.model.status import CellStatus, Health
from monitor.receivers.wording import place
from monitor.web.links import Segments, cell_route, watch_route
from monitor.web.render import Page
from monitor.web.status import WatchStatus

GREEN, AMBER, RED, GREY = "#1f7f43", "#9a6700", "#cf2e35", "#6a737d"


def watch_badge(status: WatchStatus) -> Page:
    colour = {"ok": GREEN, "warning": AMBER, "error": RED}.get(status.state, GREY)
    return _badge(watch_route(status.name), status, status.name, status.brief, colour)


def cell_badge(status: WatchStatus, cell: CellStatus) -> Page:
    colour = {Health.GOOD: GREEN, Health.BAD: RED}.get(cell.health, GREY)
    message = cell.errors[0].check if cell.label == "error" else "good" if cell.is_good else cell.label
    return _badge(cell_route(status.name, cell.cell), status, place(cell.cell.name), message, colour)


def _badge(route: Segments, status: WatchStatus, label: str, message: str, colour: str) -> Page:
    if status.is_old:
        message, colour = "old data", GREY
    return Page((*route, "badge.svg"), "badge.svg", {"label": label, "message": message, "colour": colour})
