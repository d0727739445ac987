"""The words of each event, for an incident's timeline and its threads."""

from collections.abc import Iterable
from datetime import datetime

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.cell import Verdict
from checks.model.finding import Severity
from checks.model.report import EndReason
from checks.model.wording import listing
from monitor.alerts.scan_result import ScanResult
from monitor.incident import AlertKey, Event, EventKind, Incident
from monitor.receivers.wording import length

FLAPPING = "It is flapping, so it now stays open until it has been absent for six hours."
UNMUTED = Event(EventKind.UNMUTED, "The mute has ended.")
EDITED = Event(EventKind.EDITED, "")
WATCH_REMOVED = Event(
    EventKind.CLOSED, "Closed: its watch was renamed or removed from the configuration. The fault may still be there."
)


def opened(incident: Incident) -> Event:
    """Say that the latest episode has opened."""
    if incident.episode.number == 1:
        return Event(EventKind.OPENED, incident.title)
    return Event(EventKind.RETURNED, f"It is back: {incident.title}" + f". {FLAPPING}" * incident.flapping)


def spread(scope: str) -> Event:
    return Event(EventKind.SPREAD, f"It has spread to {scope or 'the whole watch'}.")


def worsened(incident: Incident, earlier: Severity) -> Event:
    return Event(EventKind.WORSENED, f"The severity rose from {earlier} to {incident.peak}: {incident.title}")


def muted(incident: Incident) -> Event:
    reason = next(filter(None, (finding.muted for finding in incident.findings)), None)
    return Event(EventKind.MUTED, f"Muted: {reason}" if reason else "Muted.")


def reminder(incident: Incident, now: datetime) -> Event:
    age = length(now - incident.episode.started_at)
    return Event(EventKind.REMINDER, f"Reminder: open for {age}, and no one has acknowledged it: {incident.title}")


def acknowledged(by: str) -> Event:
    return Event(EventKind.ACKNOWLEDGED, f"Acknowledged by {by}: reminders stop.")


def closed(incident: Incident, reason: EndReason, scan: ScanResult) -> Event:
    """Say why an incident has ended. It reads "Recovered" only if the check passed and all its cells are good."""
    return Event(EventKind.CLOSED, " ".join(_closing_sentences(incident, reason, scan)))


def _closing_sentences(incident: Incident, reason: EndReason, scan: ScanResult) -> Iterable[str]:
    def within(names: Iterable[str]) -> str:
        scope = scan.scope([AlertKey("", name) for name in names])
        return scope and f" in {scope}"

    names = {key.cell for key in incident.keys}
    cells = scan.cells(names)
    bad = {cell.cell.name for cell in cells if cell.verdict.is_bad}
    judged = {cell.cell.name for cell in cells if cell.verdict is not Verdict.RETIRED}
    retired = {name for name in names if name and "*" not in name} - judged
    if reason is EndReason.UNCHECKED:
        yield f"Closed: the watch no longer checks {incident.level}{within(judged)}. The fault may still be there."
    elif has_trait(incident.check, Trait.OUTAGE) and reason is EndReason.RECOVERED:
        yield "Recovered: the sources answer again."
    elif not (bad or retired):
        yield f"Recovered: {incident.check} is no longer found{within(names)}."
    else:
        yield f"Closed: {incident.check} is no longer reported."
        if bad:
            causes = dict.fromkeys(finding.check for finding in scan.report.findings if bad.intersection(finding.cells))
            yield f"The install is still wrong{within(bad)}{f': see {listing(causes)}' if causes else ''}."
        if retired:
            yield f"Nothing is judged any more{within(retired)}: retired, or no longer watched."
        if good := judged - bad:
            yield f"The install is good{within(good)}."
