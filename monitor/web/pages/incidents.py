"""The list of incidents, with receivers and mutes, and the page of one incident."""

import math
import statistics
from collections.abc import Iterable
from datetime import datetime, timedelta

from checks.model.report import EndReason
from monitor.alerts.mutes import list_mutes
from monitor.alerts.queries import IncidentView, TimelineEvent
from monitor.web.links import incidents_route
from monitor.web.related_incidents import incidents_of
from monitor.web.render import Page
from monitor.web.site import NotFound, Site
from monitor.web.status import WatchStatus
from monitor.web.wording import ENDINGS

INCIDENTS_A_PAGE = 50


def count_incident_pages(site: Site) -> int:
    return max(1, math.ceil(site.count_incidents() / INCIDENTS_A_PAGE))


def incidents_page(site: Site, statuses: list[WatchStatus], number: int = 1) -> Page:
    """Show a page of ended incidents. Every open one is on the first page, however old."""
    last = count_incident_pages(site)
    if not 1 <= number <= last:
        raise NotFound(f"There is no page {number} of incidents; the last is page {last}.")
    listed = site.incidents(limit=INCIDENTS_A_PAGE, offset=(number - 1) * INCIDENTS_A_PAGE)
    lasting = site.incidents(open_only=True) if number == 1 else []
    with site.database.read() as session:
        mutes = list_mutes(session, site.config, site.clock(), include_ended=True)
    context = {
        "statuses": statuses,
        "first": number == 1,
        "lasting": sorted(lasting, key=lambda incident: (incident.state == "muted", -incident.severity.rank)),
        "closed": [incident for incident in listed if incident.closed_at],
        "median": _median_recovery(listed),
        "receivers": site.receivers(),
        "mutes": [
            mute for mute in mutes if (mute.is_active or mute.source == "file") and mute.watch in (None, *site.names)
        ],
        "newer": incidents_route(number - 1) if number > 1 else None,
        "older": incidents_route(number + 1) if number < last else None,
    }
    return Page(incidents_route(number), "incidents.html", context)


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
    reasons = {episode.closed_at: episode.end_reason for episode in shown.episodes}

    def entry(event: TimelineEvent) -> tuple[str, datetime, str]:
        title = (ENDINGS[reasons.get(event.time)] if event.kind == "recovered" else event.kind).capitalize()
        return title, event.time, "" if event.text == shown.title else event.text.removeprefix(f"{title}: ")

    context = {
        "incident": shown,
        "timeline": list(map(entry, shown.timeline)),
        "is_reported": bool(status and any(incidents_of(finding, [shown]) for finding in status.findings)),
        "first_night": shown.first_night if status and shown.first_night in site.nights(status) else None,
    }
    return Page(("incidents", str(shown.id)), "incident.html", context | ({"status": status} if status else {}))
