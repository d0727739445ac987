"""One cell: what its command gets, what to install, and its nights."""

from collections.abc import Iterable

from checks.model.status import CellStatus
from monitor.alerts.queries import IncidentView
from monitor.history.calendar import Calendar, Mark
from monitor.web.links import cell_route
from monitor.web.plot import size_plot
from monitor.web.render import Page
from monitor.web.status import WatchStatus
from monitor.web.strips import Strip


def cell_page(status: WatchStatus, shown: CellStatus, calendar: Calendar, incidents: Iterable[IncidentView]) -> Page:
    """Show one cell. `incidents` are the watch's open ones."""
    name = shown.cell.name
    rows, marks = calendar.rows.get(name, {}), calendar.marks(name)
    nights = zip(calendar.days, marks, map(rows.get, calendar.days), strict=True)
    context = {
        "status": status,
        "shown": shown,
        "incidents": [incident for incident in incidents if name in incident.cell_names],
        "siblings": status.groups[shown.cell.variant, shown.cell.platform],
        "calendar": calendar,
        "strip": Strip(marks),
        "size": next((row.size for row in rows.values() if row.size), None),
        "plot": size_plot(calendar.days, rows),
        "nights": [(night, mark, row) for night, mark, row in nights if mark is not Mark.BLANK][::-1],
    }
    return Page(cell_route(status.name, name), "cell.html", context)
