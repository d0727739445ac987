"""Taking over issues that the database does not know: those whose reply was lost, and those of a lost database."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlmodel import Session, select

from monitor.alerts import outbox, store
from monitor.alerts.incidents import merge
from monitor.alerts.model import RETURN_WITHIN, Event, Incident, Kind
from monitor.alerts.parcels import Round
from monitor.alerts.reading import Reading
from monitor.alerts.tables import GITHUB, SLACK, IncidentRow, Thread
from monitor.history.queries import latest_reports


class Filed(NamedTuple):
    """An incident, and the issue that holds it."""

    incident: Incident
    key: str
    repo: str
    number: int
    url: str


def adopt(round: Round, filed: Iterable[Filed]) -> None:
    """`filed` is oldest first. Of two issues with one marker the later is a copy."""
    originals: dict[str, Filed] = {}
    for each in filed:
        if each.incident.watch == round.watch.name:
            originals.setdefault(each.incident.uid, each)
    with round.write() as session:
        known = select(IncidentRow.uid, IncidentRow.id).where(IncidentRow.watch == round.watch.name)
        for uid, incident_id in session.exec(known).all():
            thread = session.get(Thread, (incident_id, GITHUB)) if uid in originals else None
            if (issue := originals.pop(uid, None)) and thread and thread.ref is None:
                link(session, round, thread, issue, Event(Kind.FILED, f"Filed as {issue.repo}#{issue.number}."))
    oldest = round.now - RETURN_WITHIN
    if strangers := [each for each in originals.values() if (each.incident.closed_at or round.now) >= oldest]:
        with round.lock(SLACK, wait=True), round.write() as session:  # Slack threads may change hands
            _restore(session, round, strangers)


def link(session: Session, round: Round, thread: Thread, issue: Filed, event: Event) -> None:
    thread.key, thread.address, thread.ref, thread.url = issue.key, issue.repo, str(issue.number), issue.url
    store.add_event(session, thread.incident_id, event, round.now)
    slack = session.get(Thread, (thread.incident_id, SLACK))
    if slack and slack.ref:  # its message gains the link
        outbox.enqueue(session, SLACK, thread.incident_id, issue.incident, Event(Kind.EDITED, ""), round.now)


def _restore(session: Session, round: Round, strangers: list[Filed]) -> None:
    """Leaves things as they would be had the latest scan known these incidents."""
    [report] = latest_reports(session, [round.watch.name])
    rows = {row.uid: row for row in store.recent_rows(session, round.watch.name, report.scanned_at)}
    filed, unfiled = list[Incident](), list[Incident]()
    for row in rows.values():
        thread = session.get(Thread, (row.id, GITHUB))
        (filed if thread and thread.ref else unfiled).append(store.load(row))
    found = [each.incident for each in strangers]
    steps, heirs = merge(found, unfiled, filed, Reading(report, round.config.mutes), round.watch.alerts)
    for issue in strangers:
        rows[issue.incident.uid] = _add(session, round, issue)
    for uid, heir in heirs.items():
        _hand_over(session, rows.pop(uid), rows[heir])
    outbox.apply(session, round.watch, steps, rows.values(), report.scanned_at)
    outbox.cap_new_issues(session, round.watch)


def _add(session: Session, round: Round, issue: Filed) -> IncidentRow:
    incident, slack = issue.incident, round.watch.slack
    row, _ = store.save(session, None, incident, round.now)
    session.add(thread := Thread(incident_id=row.id, receiver=GITHUB, key=issue.key, episode=incident.episode))
    link(session, round, thread, issue, Event(Kind.ADOPTED, f"Taken over from {issue.repo}#{issue.number}."))
    if slack and incident.peak.rank >= slack.min_severity.rank:  # with no opening message: Slack was told already
        session.add(Thread(incident_id=row.id, receiver=SLACK, key=incident.uid, episode=incident.episode))
    return row


def _hand_over(session: Session, row: IncidentRow, heir: IncidentRow) -> None:
    """Forgets an incident that was another all along. If Slack has a message for it, the heir carries that on."""
    thread, inherited = (session.get(Thread, (each.id, SLACK)) for each in (row, heir))
    if thread and thread.ref and not (inherited and inherited.ref):
        episode = store.load(heir).episode
        session.merge(Thread.model_validate(thread.model_dump() | {"incident_id": heir.id, "episode": episode}))
    session.delete(row)
    session.flush()
