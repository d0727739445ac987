"""A scan's part in alerting. It touches only the database, so it belongs in the scan's own transaction."""

from sqlmodel import Session

from checks.model.report import WatchReport
from monitor.alerts import outbox, store
from monitor.alerts.incidents import advance
from monitor.alerts.model import Kind
from monitor.alerts.reading import Reading
from monitor.alerts.tables import GITHUB, Message
from monitor.config.settings import Config
from monitor.config.watch import Watch


def track(session: Session, report: WatchReport, watch: Watch, config: Config) -> None:
    """Moves the watch's incidents on by one scan, and fills the outbox. The caller holds the watch's lock."""
    now, state = report.scanned_at, store.lock_watch(session, watch.name)
    if watch.github and state.repo != watch.github.repo:
        state.repo = watch.github.repo
        session.add(Message(watch=watch.name, receiver=GITHUB, kind=Kind.ADOPTED.value, created_at=now))
    waiting = store.waiting(state)
    rows = store.recent_rows(session, watch.name, min((each.streak.since for each in waiting), default=now))
    steps, waiting = advance(list(map(store.load, rows)), waiting, Reading(report, config.mutes), watch.alerts)
    store.set_waiting(state, waiting)
    outbox.apply(session, watch, steps, rows, now)
    outbox.cap_new_issues(session, watch, now)
