"""Incidents and mutes as text and as Markdown."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from checks.engine.muting import covering_mutes
from checks.model.report import WatchReport
from checks.model.wording import count
from monitor.alerts.mutes import MuteView
from monitor.alerts.queries import IncidentView
from monitor.cli.options import Format
from monitor.cli.output.findings import COLOURS
from monitor.cli.output.terminal import paint, wrap
from monitor.receivers.wording import length, moment, status
from monitor.text import code_span, printable


def incidents(found: Sequence[IncidentView], now: datetime, format: Format, *, include_closed: bool) -> Iterator[str]:
    if not found:
        yield "No incidents." if include_closed else "No open incidents."
    for number, view in enumerate(found):
        yield from [""] * bool(number and format is Format.TEXT)
        yield from _incident(view, now, format)


def acknowledged(view: IncidentView, format: Format, *, is_new: bool) -> Iterator[str]:
    assert view.ack
    by = _quoted(view.ack.by, format)
    if is_new:
        yield f"{by} has incident {view.id}. Reminders stop, and its threads are told at the next delivery."
    else:
        yield f"{by} has had incident {view.id} since {moment(view.ack.at)}. Nothing has changed."


def mute_added(view: MuteView, reports: Sequence[WatchReport], format: Format) -> Iterator[str]:
    """Show a new mute with what it covers, so that a mistyped glob is noticed."""
    yield from mutes([view], format)
    covered = sum(
        bool(covering_mutes(report.name, finding, [view], report.due))
        for report in reports
        for finding in report.findings
    )
    yield from [""] * (format is Format.MARKDOWN)
    yield f"It applies to {count(covered, 'finding') if covered else 'no finding'} of the latest scans."


def mutes(found: Sequence[MuteView], format: Format) -> Iterator[str]:
    if not found:
        yield "No mutes."
    for view in found:
        name = "In the file" if view.id is None else f"Mute {view.id}"
        scope = " ".join(filter(None, (view.watch, view.check, view.package, *view.cells)))
        by = f", added by {_quoted(view.by, format)}" if view.by else ""
        if format is Format.MARKDOWN:
            yield f"- **{name}** {code_span(scope)} {_end(view)}{by}" + (
                f": {code_span(view.reason)}" * bool(view.reason)
            )
        else:
            yield f"{paint(name, bold=True)}: {printable(scope)}"
            yield from wrap(f"{_end(view)}{by}" + f": {view.reason}" * bool(view.reason), "  ")


def _incident(view: IncidentView, now: datetime, format: Format) -> Iterator[str]:
    standing = status(view, lambda name: _quoted(name, format))
    failures = [f"Not delivered to {failure.receiver}: {_quoted(failure.cause, format)}" for failure in view.failures]
    if format is Format.MARKDOWN:
        yield f"- **Incident {view.id}** {code_span(view.watch)} {view.check}: {code_span(view.title)}"
        issue = [code_span(view.issue_url)] if view.issue_url else []
        yield from (f"  - {line}" for line in (standing, *issue, *failures))
        return
    is_open = view.state == "open"
    label = paint(
        (view.severity if is_open else view.state).upper(), COLOURS[view.severity] if is_open else None, bold=True
    )
    age = "" if view.closed_at else f"  open for {length(view.episode.length(max(now, view.opened_at)))}"
    yield f"{paint(f'#{view.id}', bold=True)} {label} {printable(view.watch)} {view.check}{paint(age, dim=True)}"
    for line in filter(None, (view.title, f"{standing}.", view.issue_url, *failures)):
        yield from wrap(line, "  ")


def _end(view: MuteView) -> str:
    if view.removed_at:
        return f"removed {moment(view.removed_at)}"
    end = moment(view.expires_at) if view.expires_at else view.until and f"the end of {view.until}"
    return f"{'until' if view.active else 'expired at'} {end}" if end else "with no end"


def _quoted(text: str, format: Format) -> str:
    return code_span(text) if format is Format.MARKDOWN else printable(text)
