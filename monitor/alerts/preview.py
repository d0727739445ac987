"""What a scan would send, for `scan --dry-run`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlmodel import Session

from checks.model import plain
from checks.model.report import WatchReport
from checks.model.wording import count
from monitor.alerts import store
from monitor.alerts.batches import Route, list_routes, muted_openings
from monitor.alerts.incidents import PendingAlert
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.history.database import Database
from monitor.history.store import last_scanned
from monitor.receivers.interface import AlertBatch, DeliveryError, connect, explain
from monitor.receivers.wording import moment
from monitor.text import printable


def preview(database: Database, reports: Sequence[WatchReport], config: Config, whole_file: bool = False) -> str:
    """Track the reports in a transaction that is rolled back, and show the outbox as it then stood.

    A scan of the `whole_file` also closes the incidents of the watches that have left it.
    """
    with database.write() as session:
        parts = [part for report in reports for part in _of_scan(session, database, config, report)]
        if whole_file and reports:
            now = reports[-1].scanned_at
            for name in store.close_removed_watches(session, config, now):
                parts += _queued(session, database, config, name, now)
        session.rollback()
    return "\n".join(map(printable, "\n\n".join(parts).split("\n")))


def _of_scan(session: Session, database: Database, config: Config, report: WatchReport) -> Iterator[str]:
    [watch] = config.select([report.name])
    if (last := last_scanned(session, watch.name)) and report.scanned_at < last:
        yield f"{watch.name}: nothing would be sent: the clock is before the latest stored scan."
    elif not config.receivers(watch):
        yield f"{watch.name}: nothing would be sent: it has no [github], [slack] or [[receiver]]."
    else:
        store.track(session, report, watch, config)
        sent = list(_queued(session, database, config, watch.name, report.scanned_at))
        yield from sent or [f"{watch.name}: nothing would be sent."]
        yield from _waiting(session, config, watch, report.scanned_at)


def _queued(session: Session, database: Database, config: Config, watch: str, now: datetime) -> Iterator[str]:
    def batches(route: Route) -> list[AlertBatch]:
        return [batch for rows in route.waiting(session) if (batch := route.batch(session, rows))]

    routes = [route for route in list_routes(session, database, config, now) if route.watch == watch]
    for route in sorted(routes, key=lambda route: not route.receiver.is_tracker):
        while unsent := [note for batch in batches(route) for note in muted_openings(batch)]:
            route.withdraw(session, unsent[0])
        for batch in batches(route):
            try:
                with connect(route.receiver) as receiver:
                    yield from (_part(*part) for part in receiver.preview(batch))
            except DeliveryError as error:
                yield _part(f"{route.receiver.label}: would fail", str(explain(error, route.receiver)))


def _waiting(session: Session, config: Config, watch: Watch, now: datetime) -> Iterator[str]:
    lines, limit = [], watch.alerts.open_after
    for alert in plain.load(list[PendingAlert], store.lock_watch(session, watch.name).waiting):
        if isinstance(limit, int):
            progress = f"seen in {alert.streak.scans} of {count(limit, 'scan')}"
        else:
            progress = f"reported from {moment(alert.streak.since + limit)} if it lasts"
        lines.append(f"{' '.join(filter(None, (alert.check, alert.package)))}: {progress}")
    if lines:
        yield _part(f"{watch.name}: waiting for open_after", "\n".join(lines))
    incidents = {row.id: store.load(row) for row in store.recent_rows(session, watch.name, now) if not row.closed_at}
    for receiver in config.receivers(watch):
        lines = [
            f"{incident.title}: sent from {moment(incident.episode.started_at + receiver.delay)} if it lasts"
            for number, incident in incidents.items()
            if store.is_routed(receiver, incident)
            and now < incident.episode.started_at + receiver.delay
            and receiver.name not in store.threads_of(session, number)
        ]
        if lines:
            yield _part(f"{watch.name}: waiting for the `after` of {receiver.label}", "\n".join(lines))


def _part(heading: str, text: str) -> str:
    return f"=== {heading} ===\n{text}"
