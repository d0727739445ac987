"""Incidents and mutes as text and as Markdown."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from checks.model.report import WatchReport
from checks.model.status import covering_mutes
from checks.model.wording import count
from monitor.alerts.mutes import MuteView
from monitor.alerts.queries import IncidentView
from monitor.cli.options import Format
from monitor.cli.output.findings import COLOURS
from monitor.cli.output.terminal import paint, show_as, spaced, wrap
from monitor.receivers.wording import length, moment, status
from monitor.text import code_span, printable


def show_incidents(found: Sequence[IncidentView], now: datetime, format: Format, include_closed: bool) -> None:
    listing = {"items": [view.to_json() for view in found], "total": len(found), "next": None}
    lines = spaced(_incident(view, now, format) for view in found)
    show_as(format, listing, lines or ["No incidents." if include_closed else "No open incidents."])


def show_ack(view: IncidentView | None, is_new: bool, format: Format) -> None:
    assert view and view.ack
    new = f"has incident {view.id}. Reminders stop, and its threads are told at the next delivery."
    old = f"has had incident {view.id} since {moment(view.ack.at)}. Nothing has changed."
    show_as(format, view.to_json(), [f"{_quoted(view.ack.by, format)} {new if is_new else old}"])


def show_mutes(found: Sequence[MuteView], format: Format) -> None:
    lines = [line for view in found for line in _mute(view, format)]
    show_as(format, {"items": [view.to_json() for view in found]}, lines or ["No mutes."])


def show_mute(view: MuteView, reports: Sequence[WatchReport] | None, format: Format) -> None:
    """With `reports`, also say what it covers, so that a mistyped glob is noticed."""
    lines = _mute(view, format)
    if reports is not None:
        covered = sum(bool(covering_mutes(one.name, it, [view], one.due)) for one in reports for it in one.findings)
        findings, gap = count(covered, "finding") if covered else "no finding", "\n" * (format is Format.MARKDOWN)
        lines.append(f"{gap}It applies to {findings} of the latest scans.")
    show_as(format, view.to_json(), lines)


def _mute(view: MuteView, format: Format) -> list[str]:
    name = "In the file" if view.id is None else f"Mute {view.id}"
    scope = " ".join(filter(None, (view.watch, view.check, view.package, *view.cells)))
    by = f", added by {_quoted(view.by, format)}" if view.by else ""
    terms = _end(view) + by + (f": {_quoted(view.reason, format)}" if view.reason else "")
    if format is Format.MARKDOWN:
        return [f"- **{name}** {code_span(scope)} {terms}"]
    return [f"{paint(name, bold=True)}: {printable(scope)}", *wrap(terms, "  ")]


def _incident(view: IncidentView, now: datetime, format: Format) -> Iterator[str]:
    standing = status(view, lambda name: _quoted(name, format))
    failures = [f"Not delivered to {failure.receiver}: {_quoted(failure.cause, format)}" for failure in view.failures]
    if format is Format.MARKDOWN:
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


def _end(view: MuteView) -> str:
    if view.removed_at:
        return f"removed {moment(view.removed_at)}"
    end = moment(view.expires_at) if view.expires_at else view.until and f"the end of {view.until}"
    return f"{'until' if view.active else 'expired at'} {end}" if end else "with no end"


def _quoted(text: str, format: Format) -> str:
    return code_span(text) if format is Format.MARKDOWN else printable(text)
