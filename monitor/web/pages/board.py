"""A watch at a glance: the overview, its own page, and its badges."""

from datetime import date, timedelta

from checks.model.cell import Cell
from checks.model.status import CellStatus, Health
from monitor.history.queries import finding_spans
from monitor.receivers.wording import place
from monitor.web.matrix import SHARE_NIGHTS, Grid, Tile, good_nights, typical_cell
from monitor.web.render import Page, Segments, cell_route, watch_route
from monitor.web.site import Site
from monitor.web.status import WatchStatus

ENDED_DAYS = 14
ENDED_MOST = 10
GREEN, AMBER, RED, GREY = "#1f7f43", "#9a6700", "#cf2e35", "#6a737d"


class Board:
    def __init__(self, site: Site, status: WatchStatus) -> None:
        self.status = status
        self.matrix, self.typical = Grid(map(Tile.of, status.cells)), typical_cell(status.cells)
        self.shares = good_nights(site.calendar(status, SHARE_NIGHTS), status.cells) if status.report else {}
        self.incidents = site.incidents(status.name, open_only=True)

    @property
    def nights_behind(self) -> int:
        """How far the project's pin is behind the newest listed night."""
        report = self.status.report
        if not (report and report.pin and report.pin.night):
            return 0
        return (max(report.pin.night, report.pin.newest or date.min, *report.listed_nights) - report.pin.night).days

    def about_to_be_pruned(self, variant: str) -> list[Cell]:
        """List the variant's cells whose last good build the index will soon drop."""
        return [status.cell for status in self.status.cells if status.pruning and status.cell.variant == variant]


def overview_page(site: Site, statuses: list[WatchStatus]) -> Page:
    context = {"boards": [Board(site, status) for status in statuses], "receivers": site.receivers()}
    return Page((), "overview.html", context)


def watch_page(site: Site, status: WatchStatus) -> Page:
    today = status.now.date()
    with site.database.read() as session:
        spans = finding_spans(session, status.name, today - timedelta(days=ENDED_DAYS), today)
    ended = sorted((span for span in spans if span.ended_at), key=lambda span: span.ended_at or status.now)
    context = {
        "status": status,
        "board": Board(site, status),
        "receivers": [receiver for receiver in site.receivers() if status.name in receiver.watches],
        "ended": ended[::-1][:ENDED_MOST],
        "days": ENDED_DAYS,
    }
    return Page(watch_route(status.name), "watch.html", context)


def watch_badge(status: WatchStatus) -> Page:
    colour = {"ok": GREEN, "warning": AMBER, "error": RED}.get(status.state, GREY)
    return _badge(watch_route(status.name), status, status.name, status.brief, colour)


def cell_badge(status: WatchStatus, cell: CellStatus) -> Page:
    colour = {Health.GOOD: GREEN, Health.BAD: RED}.get(cell.health, GREY)
    message = cell.errors[0].check if cell.label == "error" else "good" if cell.is_good else cell.label
    return _badge(cell_route(status.name, cell.cell), status, place(cell.cell.name), message, colour)


def _badge(route: Segments, status: WatchStatus, label: str, message: str, colour: str) -> Page:
    if status.is_old:  # a README shows it with no date
        message, colour = "old data", GREY
    return Page((*route, "badge.svg"), "badge.svg", {"label": label, "message": message, "colour": colour})
