"""What the commands on incidents and mutes do, and what they answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session

from checks.model.status import covering_mutes
from checks.model.wording import count
from monitor.alerts import mutes
from monitor.alerts.queries import IncidentView, get_incident, known_watches, list_incidents
from monitor.alerts.store import acknowledge
from monitor.cli.output.reports import COLOURS
from monitor.cli.terminal import Format, paint, spaced, wrap
from monitor.config.settings import Config
from monitor.receivers.wording import length, moment, status
from monitor.text import code_span, printable

Answer = tuple[object, list[str]]  # as JSON, and as lines


@dataclass(frozen=True)
class Desk:
    session: Session
    config: Config
    now: datetime
    format: Format

    def incidents(self, watches: list[str] | None, include_closed: bool) -> Answer:
        session, config = self.session, self.config
        names = [watch.name for watch in config.select(watches)] if watches else known_watches(session, config)
        in_force = mutes.mutes_in_force(session, config, self.now)
        found = list_incidents(session, watches=names, open_only=not include_closed, limit=None, mutes=in_force)
        listing = {"items": [view.to_json() for view in found], "total": len(found), "next": None}
        lines = spaced(_incident(view, self.now, self.format) for view in found)
        return listing, lines or ["No incidents." if include_closed else "No open incidents."]

    def ack(self, number: int, by: str) -> Answer:
        is_new = acknowledge(self.session, number, by, self.now)
        view = get_incident(self.session, number, mutes.mutes_in_force(self.session, self.config, self.now))
        assert view and view.ack
        new = f"has incident {view.id}. Reminders stop, and its threads are told at the next delivery."
        old = f"has had incident {view.id} since {moment(view.ack.at)}. Nothing has changed."
        return view.to_json(), [f"{_quoted(view.ack.by, self.format)} {new if is_new else old}"]

    def add_mute(self, request: mutes.MuteRequest) -> Answer:
        """Also say what it covers, so that a mistyped glob is noticed."""
        view = mutes.add_mute(self.session, self.config, request, self.now)
        reports = mutes.current_reports(self.session, self.config, [one.name for one in self.config.watch], self.now)
        covered = sum(bool(covering_mutes(one.name, it, [view], one.due)) for one in reports for it in one.findings)
        findings, gap = count(covered, "finding") if covered else "no finding", "\n" * (self.format == "markdown")
        return view.to_json(), [*_mute(view, self.format), f"{gap}It applies to {findings} of the latest scans."]

    def list_mutes(self, include_ended: bool) -> Answer:
        found = mutes.list_mutes(self.session, self.config, self.now, include_ended=include_ended)
        lines = [line for view in found for line in _mute(view, self.format)]
        return {"items": [view.to_json() for view in found]}, lines or ["No mutes."]

    def remove_mute(self, number: int) -> Answer:
        view = mutes.remove_mute(self.session, number, self.now)
        return view.to_json(), _mute(view, self.format)


def _mute(view: mutes.MuteView, format: Format) -> list[str]:
    name = "In the file" if view.id is None else f"Mute {view.id}"
    scope = " ".join(filter(None, (view.watch, view.check, view.package, *view.cells)))
    by = f", added by {_quoted(view.by, format)}" if view.by else ""
    terms = _end(view) + by + (f": {_quoted(view.reason, format)}" if view.reason else "")
    if format == "markdown":
        return [f"- **{name}** {code_span(scope)} {terms}"]
    return [f"{paint(name, bold=True)}: {printable(scope)}", *wrap(terms, "  ")]


def _incident(view: IncidentView, now: datetime, format: Format) -> Iterator[str]:
    standing = status(view, lambda name: _quoted(name, format))
    failures = [f"Not delivered to {failure.receiver}: {_quoted(failure.cause, format)}" for failure in view.failures]
    if format == "markdown":
        yield f"- **Incident {view.id}** {code_span(view.watch)} {view.check}: {code_span(view.title)}"
        issue = [code_span(view.issue_url)] if view.issue_url else []
        yield from (f"  - {line}" for line in (standing, *issue, *failures))
        return
    label, colour = (view.severity, COLOURS[view.severity]) if view.state == "open" else (view.state, None)
    head = f"{paint(f'#{view.id}', bold=True)} {paint(label.upper(), colour, bold=True)}"
    age = "" if view.closed_at else f"  open for {length(view.episode.length(max(now, view.opened_at)))}"
    yield f"{head} {printable(view.watch)} {view.check}{paint(age, dim=True)}"
    for line in filter(None, (view.title, f"{standing}.", view.issue_url, *failures)):
        yield from wrap(line, "  ")


def _end(view: mutes.MuteView) -> str:
    if view.removed_at:
        return f"removed {moment(view.removed_at)}"
    end = moment(view.expires_at) if view.expires_at else view.until and f"the end of {view.until}"
    return f"{'until' if view.active else 'expired at'} {end}" if end else "with no end"


def _quoted(text: str, format: Format) -> str:
    return code_span(text) if format == "markdown" else printable(text)
