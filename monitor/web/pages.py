"""What each page shows. The service and the export both draw on these."""

import math
import shlex
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from pydantic import ValidationError

from checks.cuda.gpus import GPUS
from checks.model.report import CellReport
from monitor.alerts.queries import IncidentView, count_incidents, list_incidents, undelivered
from monitor.history.queries import finding_spans
from monitor.web.advice import Question, answer
from monitor.web.faults import named_faults
from monitor.web.gpus import support_tables
from monitor.web.links import cell_route, incidents_route, watch_route
from monitor.web.manual import checks_manual
from monitor.web.matrix import Axes, Block, blocks, by_variant_and_platform, typical_cell
from monitor.web.nights import NIGHTS, Calendar
from monitor.web.plot import size_plot
from monitor.web.render import Page
from monitor.web.site import NotFound, Site
from monitor.web.status import Status

INCIDENTS_A_PAGE = 50
ENDED_DAYS = 14
ENDED_MOST = 10


@dataclass(frozen=True)
class Board:
    """One watch at a glance."""

    status: Status
    blocks: list[Block]
    axes: Axes
    typical: CellReport | None
    incidents: int

    @classmethod
    def of(cls, site: Site, status: Status) -> "Board":
        with site.database.read() as session:
            incidents = count_incidents(session, watches=[status.name], open_only=True)
        return cls(status, blocks(status.cells), Axes.of(status.cells), typical_cell(status.cells), incidents)

    @property
    def columns(self) -> int:
        return sum(len(block.pythons) for block in self.blocks)

    def binaries(self, reading: str) -> int:
        return sum(each.binaries == reading for each in self.status.cells)


def overview(site: Site, statuses: list[Status]) -> Page:
    return Page((), "overview.html", {"boards": [Board.of(site, status) for status in statuses]})


def watch(site: Site, status: Status) -> Page:
    today = status.now.date()
    with site.database.read() as session:
        spans = finding_spans(session, status.name, today - timedelta(days=ENDED_DAYS), today)
    ended = sorted((span for span in spans if span.ended_at), key=lambda span: span.ended_at or status.now)
    context = {"status": status, "board": Board.of(site, status), "ended": ended[::-1][:ENDED_MOST], "days": ENDED_DAYS}
    return Page(watch_route(status.name), "watch.html", context)


def nights(site: Site, status: Status) -> Page:
    with site.database.read() as session:
        calendar = Calendar.read(session, status.report) if status.report else None
    groups = calendar.groups() if calendar else []
    marks = {mark for group in groups for mark in group.marks}
    context = {"status": status, "span": NIGHTS, "calendar": calendar, "groups": groups, "marks": marks}
    return Page(watch_route(status.name, "nights"), "nights.html", context)


def cell(site: Site, status: Status, shown: CellReport) -> Page:
    assert status.report  # a cell comes from one
    name = shown.cell.name
    with site.database.read() as session:
        calendar = Calendar.read(session, status.report, name)
    rows, route = calendar.rows.get(name, {}), cell_route(status.name, name)
    context = {
        "status": status,
        "cell": shown,
        "siblings": by_variant_and_platform(status.cells)[shown.cell.variant, shown.cell.platform],
        "findings": [finding for finding in status.findings if name in finding.cells],
        "calendar": calendar,
        "strip": calendar.strip(shown),
        "plot": size_plot(calendar.days, rows),
        "nights": list(rows.values()),
        "badge_route": (*route, "badge.svg"),
    }
    return Page(route, "cell.html", context)


def gpus(status: Status, query: Mapping[str, str]) -> Page:
    """`query` holds the form's fields, once it was sent. One that is left out has the value that the form shows."""
    typical = typical_cell(status.cells)
    given = {name: query[name] for name in Question.model_fields if name in query}
    asked = {"gpu": "", "driver": ""} | (typical.cell._asdict() if typical else {}) | given
    found, faults = None, {}
    if given and status.report:
        try:
            question = Question.model_validate(asked)
        except ValidationError as error:
            faults = named_faults(error.errors())
        else:
            asked, found = question.model_dump(), answer(status.report, question)
    context = {
        "status": status,
        "tables": support_tables(status.cells),
        "axes": Axes.of(status.cells),
        "known_gpus": GPUS,
        "asked": asked,
        "found": found,
        "faults": faults,
        "advise_command": shlex.join(["nightly-monitor", "advise", "--watch", status.name]),
    }
    return Page(watch_route(status.name, "gpus"), "gpus.html", context, 400 if faults else 200)


def incident_pages(site: Site) -> int:
    with site.database.read() as session:
        return max(1, math.ceil(count_incidents(session, watches=site.names) / INCIDENTS_A_PAGE))


def incidents(site: Site, number: int = 1) -> Page:
    """Every open incident is on the first page, however old."""
    last = incident_pages(site)
    if not 1 <= number <= last:
        raise NotFound(f"There is no page {number} of incidents; the last is page {last}.")
    with site.database.read() as session:
        offset = (number - 1) * INCIDENTS_A_PAGE
        listed = list_incidents(session, watches=site.names, limit=INCIDENTS_A_PAGE, offset=offset)
        lasting = list_incidents(session, watches=site.names, open_only=True, limit=None) if number == 1 else []
        waiting = undelivered(session)
    recoveries = [(each.closed_at - each.started_at).total_seconds() for each in listed if each.closed_at]
    context = {
        "statuses": site.statuses(),
        "first": number == 1,
        "lasting": sorted(lasting, key=lambda each: (each.state == "muted", -each.severity.rank)),
        "closed": [each for each in listed if each.closed_at],
        "median": timedelta(seconds=statistics.median(recoveries)) if recoveries else None,
        "waiting": {receiver: messages for receiver, messages in waiting.items() if messages},
        "mutes": site.config.mutes,
        "newer": incidents_route(number - 1) if number > 1 else None,
        "older": incidents_route(number + 1) if number < last else None,
    }
    return Page(incidents_route(number), "incidents.html", context)


def incident(shown: IncidentView, status: Status | None) -> Page:
    """`status` is None for a watch that has left the configuration."""
    context = {"incident": shown} | ({"status": status} if status else {})
    return Page(("incidents", str(shown.id)), "incident.html", context)


def checks() -> Page:
    manual, sections = checks_manual()
    return Page(("checks",), "checks.html", {"manual": manual, "sections": sections})
