"""The overview and the page of one watch."""

from datetime import date, timedelta
from typing import NamedTuple

from checks.model.cell import Cell
from monitor.alerts.queries import IncidentView
from monitor.history.queries import finding_spans
from monitor.web.links import watch_route
from monitor.web.matrix import Grid, Tile, typical_cell
from monitor.web.render import Page
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.strips import SHARE_NIGHTS, Share, good_nights

ENDED_DAYS = 14
ENDED_MOST = 10


class Board(NamedTuple):
    """One watch at a glance."""

    status: WatchStatus
    matrix: Grid
    typical: Cell | None
    shares: dict[str, Share]
    incidents: list[IncidentView]  # the open ones

    @classmethod
    def of(cls, site: Site, status: WatchStatus) -> "Board":
        incidents = site.incidents(status.name, open_only=True)
        shares = good_nights(site.calendar(status, SHARE_NIGHTS), status.cells) if status.report else {}
        matrix = Grid.of(map(Tile.of, status.cells))
        return cls(status, matrix, typical_cell(status.cells), shares, incidents)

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
    context = {"boards": [Board.of(site, status) for status in statuses], "receivers": site.receivers()}
    return Page((), "overview.html", context)


def watch_page(site: Site, status: WatchStatus) -> Page:
    today = status.now.date()
    with site.database.read() as session:
        spans = finding_spans(session, status.name, today - timedelta(days=ENDED_DAYS), today)
    ended = sorted((span for span in spans if span.ended_at), key=lambda span: span.ended_at or status.now)
    context = {
        "status": status,
        "board": Board.of(site, status),
        "receivers": [receiver for receiver in site.receivers() if status.name in receiver.watches],
        "ended": ended[::-1][:ENDED_MOST],
        "days": ENDED_DAYS,
    }
    return Page(watch_route(status.name), "watch.html", context)
