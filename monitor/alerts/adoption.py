"""Taking over a tracker's threads that the database does not know: after a lost reply, or a lost database."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from sqlmodel import Session, select

from checks.model.status import apply_mutes
from monitor.alerts import store
from monitor.alerts.batches import Route, link_thread
from monitor.alerts.incidents import merge
from monitor.alerts.mutes import mutes_in_force
from monitor.alerts.scan_result import ScanResult
from monitor.config.alerts import ReceiverSettings
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.history.queries import latest_reports
from monitor.history.tables import IncidentRow, ThreadRow
from monitor.incident import RETURN_WITHIN, EventKind, Incident
from monitor.receivers.interface import Thread, connect, explain


def cells_of_open_issues(config: Config, watch: Watch) -> list[str]:
    """List the cells and gaps that the watch's open issues name. Raises MonitorError if a tracker cannot be read."""
    incidents = []
    for settings in config.receivers(watch):
        if settings.is_tracker:
            try:
                with connect(settings) as receiver:
                    incidents += [incident for incident, _ in receiver.list_threads()]
            except Exception as error:
                raise MonitorError(f"{settings.label} could not be read: {explain(error, settings)}") from None
    own = [incident for incident in incidents if incident.watch == watch.name and not incident.closed_at]
    return sorted({key.cell for incident in own for key in incident.keys if key.cell})


def adopt(route: Route, threads: Iterable[tuple[Incident, Thread]]) -> None:
    """Link or restore the incidents of a tracker's threads. Of two threads with one incident, the later is a copy."""
    config, name, now = route.config, route.watch, route.now
    originals: dict[str, tuple[Incident, Thread]] = {}
    for incident, thread in threads:
        if incident.watch == name:
            originals.setdefault(incident.uid, (incident, thread))
    with route.write() as session:
        for uid, incident_id in session.exec(select(IncidentRow.uid, IncidentRow.id).where(IncidentRow.watch == name)):
            if known := originals.pop(uid, None):
                (incident, thread), row = known, route.thread(session, incident_id)
                if row and row.ref is None:
                    link_thread(session, route, row, thread, incident, EventKind.FILED)
    unknown = [(old, thread) for old, thread in originals.values() if (old.closed_at or now) >= now - RETURN_WITHIN]
    watch = next((watch for watch in config.watch if watch.name == name), None)
    if unknown and watch:
        with ExitStack() as locks:
            for receiver in config.receivers(watch):  # their threads may pass to another incident
                if not receiver.is_tracker:  # two trackers would each wait for the other's lock
                    locks.enter_context(route.lock(receiver.name, wait=True))
            with route.write() as session:
                _restore(session, route, watch, unknown)


def _restore(session: Session, route: Route, watch: Watch, unknown: list[tuple[Incident, Thread]]) -> None:
    """Leave things as they would be had the latest scan known these incidents."""
    [report] = latest_reports(session, [watch.name])
    now, receivers = report.scanned_at, route.config.receivers(watch)
    rows = {row.uid: row for row in store.recent_rows(session, watch.name, now)}
    filed, unfiled = list[Incident](), list[Incident]()
    for row in rows.values():
        thread = route.thread(session, row.id)
        (filed if thread and thread.ref else unfiled).append(store.load(row))
    mutes = mutes_in_force(session, route.config, now)
    scan = ScanResult(apply_mutes(report, mutes, now.date()), mutes)
    transitions, duplicates = merge([old for old, _ in unknown], unfiled, filed, scan, watch.alerts)
    for old, its_thread in unknown:
        rows[old.uid] = _add(session, route, old, its_thread, receivers)
    for uid, original in duplicates.items():
        _remove_duplicate(session, rows.pop(uid), rows[original])
    store.apply(session, receivers, transitions, rows.values(), now)
    store.cap_new_threads(session, watch.name, receivers)


def _add(
    session: Session, route: Route, incident: Incident, thread: Thread, receivers: Sequence[ReceiverSettings]
) -> IncidentRow:
    """Store an incident from its thread. Other receivers get no opening: they were told already."""
    tracker = route.receiver.name
    row, _ = store.save(session, None, incident, route.now)
    age = (incident.closed_at or route.now) - incident.started_at
    at_its_worst = replace(incident, severity=incident.peak)
    told = (one.name for one in receivers if age >= one.delay and store.is_routed(one, at_its_worst))
    for name in dict.fromkeys([tracker, *told]):
        session.add(ThreadRow(incident_id=row.id, receiver=name, key=incident.uid, episode=incident.episode.number))
    link_thread(session, route, session.get_one(ThreadRow, (row.id, tracker)), thread, incident, EventKind.ADOPTED)
    return row


def _remove_duplicate(session: Session, duplicate: IncidentRow, original: IncidentRow) -> None:
    """Forget an incident that was another all along. The original carries on the threads that it has started."""
    episode = store.load(original).episode.number
    for thread in store.threads_of(session, duplicate.id).values():
        own = session.get(ThreadRow, (original.id, thread.receiver))
        if thread.address is not None and not (own and own.ref):
            session.merge(ThreadRow.model_validate(thread, update={"incident_id": original.id, "episode": episode}))
    session.delete(duplicate)
    session.flush()
