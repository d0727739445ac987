"""What a scan would send, for `scan --dry-run`."""

from collections.abc import Iterator, Sequence

from sqlmodel import Session

from checks.model.report import WatchReport
from checks.model.wording import count
from monitor.alerts import issue_text, slack_text, store, wording
from monitor.alerts.model import Kind
from monitor.alerts.outbox import is_for_github
from monitor.alerts.parcels import Parcel, Round, parcels, withdraw_muted
from monitor.alerts.tables import GITHUB, SLACK
from monitor.alerts.tracking import track
from monitor.config.alerts import GitHub, Slack
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.history.database import Database
from monitor.history.store import last_scanned
from monitor.text import printable


def preview(database: Database, reports: Sequence[WatchReport], config: Config) -> str:
    """Tracks the reports in a transaction that is rolled back, and prints the outbox as it then stood."""
    watches = {watch.name: watch for watch in config.watch}
    with database.write() as session:
        parts = [
            part
            for report in reports
            for part in _watch(session, report, Round(database, config, watches[report.name], report.scanned_at))
        ]
        session.rollback()
    return "\n".join(map(printable, "\n\n".join(parts).split("\n")))


def _watch(session: Session, report: WatchReport, round: Round) -> Iterator[str]:
    watch, config = round.watch, round.config
    if (last := last_scanned(session, watch.name)) and report.scanned_at < last:
        yield f"{watch.name}: nothing would be sent: the clock is before the latest stored scan."
        return
    if not (watch.github or watch.slack):
        yield f"{watch.name}: nothing would be sent: it has no [github] or [slack]."
        return
    track(session, report, watch, config)
    sent = []
    if watch.github:
        sent += [part for parcel in _owed(session, round, GITHUB) for part in _github(parcel, watch.github, config)]
    if watch.slack:
        for parcel in _owed(session, round, SLACK):
            sent += _slack(parcel, store.issue_url(session, parcel.thread.incident_id), watch.slack, config)
    yield from sent or [f"{watch.name}: nothing would be sent."]
    yield from _waiting(session, report, watch)


def _owed(session: Session, round: Round, receiver: str) -> list[Parcel]:
    for parcel in parcels(session, round, receiver):
        if parcel.muted and parcel.thread.ref is None and parcel.first(Kind.OPENED):
            withdraw_muted(session, parcel)
    return parcels(session, round, receiver)


def _github(parcel: Parcel, settings: GitHub, config: Config) -> Iterator[str]:
    if not parcel.incidents:
        return
    title, body = issue_text.issue(parcel.incidents, config)
    place = f"{parcel.thread.address}#{parcel.thread.ref}" if parcel.thread.ref else "that issue"
    if parcel.thread.ref is None:
        labels = f"Labels: {', '.join(settings.labels)}\n" if settings.labels else ""
        heading = f"GitHub: new issue in {settings.repo}, unless the bot finds its own for this cause"
        yield _item(heading, f"Title: {title}\n{labels}\n{body}")
    for message, incident in parcel.notes:
        yield _item(
            f"GitHub: comment on {place}", issue_text.comment(message, incident, shared=len(parcel.incidents) > 1)
        )
    if parcel.has_ended and parcel.first(Kind.RECOVERED):
        verb = "edit and close"
    else:
        verb = "edit and reopen" if parcel.first(Kind.RETURNED) and not parcel.has_ended else "edit"
    if parcel.thread.ref or verb == "edit and close":
        yield _item(f"GitHub: {verb} {place}", f"Title: {title}\n\n{body}")


def _slack(parcel: Parcel, issue_url: str | None, settings: Slack, config: Config) -> Iterator[str]:
    thread, place = parcel.thread, f"in {settings.channel}" if settings.channel else "through the webhook"
    is_new = parcel.first(Kind.OPENED) is not None
    threaded = bool(settings.channel and (is_new or thread.ref))
    if is_new or threaded:
        payload = slack_text.parent(thread.incident_id, parcel.incidents[thread.incident_id], issue_url, config)
        yield _item(f"Slack: {'new message' if is_new else 'edit of the message'} {place}", slack_text.as_text(payload))
    for message, incident in parcel.notes:
        payload = slack_text.note(message, incident, threaded=threaded)
        yield _item(f"Slack: {'reply' if threaded else 'message'} {place}", slack_text.as_text(payload))


def _waiting(session: Session, report: WatchReport, watch: Watch) -> Iterator[str]:
    lines, limit = [], watch.alerts.open_after
    for each in store.waiting(store.lock_watch(session, watch.name)):
        if isinstance(limit, int):
            progress = f"seen in {each.streak.scans} of {count(limit, 'scan')}"
        else:
            progress = f"reported from {wording.moment(each.streak.since + limit)} if it lasts"
        lines.append(f"{' '.join(filter(None, (each.check, each.package)))}: {progress}")
    if lines:
        yield _item(f"{watch.name}: waiting for open_after", "\n".join(lines))
    if watch.github:
        lines = [
            f"{incident.title}: filed from {wording.moment(incident.started_at + watch.github.after)} if it lasts"
            for incident in map(store.load, store.recent_rows(session, watch.name, report.scanned_at))
            if not incident.closed_at
            and incident.episode == 1
            and is_for_github(watch.github, incident)
            and report.scanned_at < incident.started_at + watch.github.after
        ]
        if lines:
            yield _item(f"{watch.name}: waiting for GitHub's after", "\n".join(lines))


def _item(heading: str, text: str) -> str:
    return f"=== {heading} ===\n{text}"
