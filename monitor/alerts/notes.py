"""The words with which an incident opens and closes, for an incident's timeline and its threads."""

from collections.abc import Iterable

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.report import EndReason
from checks.model.status import Health
from checks.model.wording import listing
from monitor.alerts.scan_result import ScanResult, cells_of
from monitor.incident import AlertKey, Event, EventKind, Incident
from monitor.receivers.wording import clip

FLAPPING = "It is flapping, so it now stays open until it has been absent for six hours."
EDITED = Event(EventKind.EDITED, "")
WATCH_REMOVED = Event(
    EventKind.CLOSED, "Closed: its watch was renamed or removed from the configuration. The fault may still be there."
)


def opened(incident: Incident) -> Event:
    """Say that the latest episode has opened."""
    if incident.episode.number == 1:
        return Event(EventKind.OPENED, incident.title)
    return Event(EventKind.RETURNED, f"It is back: {incident.title}" + f". {FLAPPING}" * incident.flapping)


def closing_sentences(incident: Incident, scan: ScanResult) -> Iterable[str]:
    """Say why an incident has ended. It reads "Recovered" only if the check passed and all its cells are good."""

    def within(names: Iterable[str]) -> str:
        scope = scan.scope([AlertKey("", name) for name in names])
        return scope and f" in {scope}"

    cells: dict[Health, set[str]] = {health: set() for health in Health}
    for name in cells_of(incident.keys):
        cells[scan.statuses[name].health if name in scan.statuses else Health.RETIRED].add(name)
    if incident.end_reason is EndReason.UNCHECKED:
        judged = cells_of(incident.keys) - cells[Health.RETIRED]
        yield f"Closed: the watch no longer checks {incident.level}{within(judged)}. The fault may still be there."
    elif incident.episode.has_recovered and has_trait(incident.check, Trait.OUTAGE):
        yield "Recovered: the sources answer again."
    elif incident.episode.has_recovered:
        yield f"Recovered: {incident.check} is no longer found{within(key.cell for key in incident.keys)}."
    else:
        yield f"Closed: {incident.check} is no longer reported."
        if bad := cells[Health.BAD]:
            errors = {error.key: error for name in sorted(bad) for error in scan.statuses[name].held_back_by}
            causes = [f"{clip(error.summary, 200).rstrip('.')} ({error.check})" for error in errors.values()]
            yield f"The install is still bad{within(bad)}{f': {listing(causes, 3)}' if causes else ''}."
        if waiting := cells[Health.UNKNOWN]:
            yield f"Other checks have yet to pass{within(waiting)}."
        if retired := cells[Health.RETIRED]:
            yield f"Nothing is judged any more{within(retired)}: retired, or no longer watched."
        if good := cells[Health.GOOD]:
            yield f"The install is good{within(good)}."
