"""The list of incidents, with receivers and mutes; the page of one incident; and their Atom feed."""

import math
import statistics
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

from checks.model.policy import Policy
from checks.model.report import EndReason, timestamp
from monitor.alerts.mutes import list_mutes
from monitor.alerts.queries import IncidentView
from monitor.history.queries import finding_spans
from monitor.web.render import Links, Page, numbered_routes
from monitor.web.site import Site
from monitor.web.status import WatchStatus

INCIDENTS_A_PAGE = 50
ENTRIES = 50


def count_incident_pages(site: Site) -> int:
    return max(1, math.ceil(site.count_incidents() / INCIDENTS_A_PAGE))


def incidents_page(site: Site, statuses: list[WatchStatus], number: int = 1) -> Page:
    """Show a page of ended incidents. Every open one is on the first page, however old."""
    newer, route, older = numbered_routes(("incidents",), number, count_incident_pages(site))
    listed = site.incidents(limit=INCIDENTS_A_PAGE, offset=(number - 1) * INCIDENTS_A_PAGE)
    lasting = site.incidents(open_only=True) if number == 1 else []
    with site.database.read() as session:
        mutes = list_mutes(session, site.config, site.clock(), include_ended=True)
    context = {
        "statuses": statuses,
        "lasting": sorted(lasting, key=lambda incident: (incident.state == "muted", -incident.severity.rank)),
        "closed": [incident for incident in listed if incident.closed_at],
        "median": _median_recovery(listed),
        "receivers": site.receivers(),
        "mutes": [mute for mute in mutes if (mute.active or mute.id is None) and mute.watch in (None, *site.names)],
        "newer": newer,
        "older": older,
    }
    return Page(route, "incidents.html", context)


def _median_recovery(incidents: Iterable[IncidentView]) -> timedelta | None:
    """Count each time that a fault went away. An incident that ended for another reason did not recover."""
    seconds = [
        (episode.closed_at - episode.started_at).total_seconds()
        for incident in incidents
        for episode in incident.episodes
        if episode.closed_at and episode.end_reason is EndReason.RECOVERED
    ]
    return timedelta(seconds=statistics.median(seconds)) if seconds else None


def incident_page(site: Site, shown: IncidentView, status: WatchStatus | None) -> Page:
    """Show one incident. `status` is None for a watch that has left the configuration."""
    context = {
        "incident": shown,
        "is_reported": bool(status and any(map(shown.holds, status.findings))),
        "night": status and _first_seen_in(site, shown, status),
    }
    return Page(("incidents", str(shown.id)), "incident.html", context | ({"status": status} if status else {}))


def _first_seen_in(site: Site, shown: IncidentView, status: WatchStatus) -> date | None:
    """Find the night that scans were judging when the latest episode began. Its page shows the fault."""
    start = shown.episode.started_at
    with site.database.read() as session:
        spans = finding_spans(session, status.name, start.date(), shown.opened_at.date())
    own = [span for span in spans if any(finding.key == (span.check, span.package) for finding in shown.findings)]
    due = Policy(status.name, start, ready_by=status.watch.ready_by).due
    nights = [max(span.first_night, due) for span in own if not span.ended_at or span.ended_at > start]
    return min((night for night in nights if night in status.nights), default=None)


def feed(site: Site, *, static: bool = False) -> Page:
    """Make the feed. Without a `public_url` its links are relative to its own address."""
    incidents = site.incidents(limit=ENTRIES)
    public = site.config.service.public_url
    context = {
        "id": _urn(public or "", *site.names),
        "updated": max((incident.updated_at for incident in incidents), default=datetime.fromtimestamp(0, UTC)),
        # An incident that returns is a new entry, so that readers show it again.
        "entries": [(_urn(one.watch, one.check, str(one.id), timestamp(one.opened_at)), one) for one in incidents],
    }
    absolute = {"links": Links(public.rstrip("/") + "/", static)} if public else {}
    return Page(("incidents.atom",), "feed.xml", context | absolute)


def _urn(*parts: str) -> str:
    return uuid5(NAMESPACE_URL, "/".join(("nightly-monitor", *parts))).urn
