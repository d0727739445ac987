"""An incident as a Block Kit message, and its notes as replies."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from checks.model.finding import Finding, Severity
from checks.model.wording import count, listing
from monitor.incident import EventKind, Incident, IncidentState
from monitor.receivers import wording
from monitor.receivers.interface import Notification
from monitor.receivers.wording import clip
from monitor.text import printable

Payload = dict[str, Any]

# Slack takes 3,000 characters in a section, and about 13,000 in all blocks together.
_FINDINGS = 3
_EVIDENCE_LINES = 8
_SIGNS = {Severity.ERROR: ":red_circle:", Severity.WARNING: ":warning:", Severity.INFO: ":information_source:"}
# The top-level text is only the notification, so nothing in it is read as markup or made a link.
INERT: Payload = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def parent(incident: Incident, links: Mapping[str, str], mention: Iterable[str]) -> Payload:
    """Write the `text` and `blocks` of the message that heads a thread."""
    mentions = _mentions(mention)
    heading = f"{_sign(incident)} *{incident.check}* in {_code(incident.watch)}{mentions}"
    blocks = [_section(f"{heading}\n{_within(900, _prose, incident.title)}")]
    for finding in incident.findings[:_FINDINGS]:
        if details := _details(incident, finding):
            blocks.append(_section(details))
    if rest := len(incident.findings[_FINDINGS:]):
        blocks.append(_section(f"And {count(rest, 'more finding')}."))
    if places := wording.places(incident):
        label = count(len(incident.cells), "cell") if incident.cells else "Not built"
        blocks.append(_section(f"*{label}:* {listing(_within(120, _code, place) for place in places)}"))
    if commits := wording.finding_links(incident.findings)[:2]:
        blocks.append(_section(_links(commits)))
    helpful = next((finding for finding in incident.findings if finding.workaround), None)
    if helpful and helpful.workaround and not incident.closed_at:
        cell = f" on {_code(helpful.workaround_cell)}" if helpful.workaround_cell else ""
        blocks.append(_section(f"*Workaround*{cell}\n{_within(1500, _block, helpful.workaround)}"))
    context = " · ".join(filter(None, [wording.status(incident, _prose), _links(links.items())]))
    blocks.append({"type": "context", "elements": [_mrkdwn(context)]})
    ended = "Ended: " if incident.closed_at else ""
    return {"text": _notification(ended + wording.headline(incident)) + mentions, "blocks": blocks}


def note(notification: Notification, incident: Incident, mention: Iterable[str], *, threaded: bool) -> Payload:
    """Write a note. Outside a thread, it must say which incident it is about."""
    mentions = _mentions(mention) if notification.kind in (EventKind.REMINDER, EventKind.RETURNED) else ""
    text = _within(1600, _prose, notification.text) + mentions
    if not threaded:
        subject = "" if incident.title in notification.text else f"\n{_within(800, _prose, incident.title)}"
        text = f"*{incident.check}* in {_code(incident.watch)}{subject}\n{text}"
    return {"text": _notification(wording.headline(incident, notification.kind)) + mentions, "blocks": [_section(text)]}


def as_text(payload: Payload) -> str:
    parts = [element for block in payload["blocks"] for element in block.get("elements") or [block["text"]]]
    return "\n\n".join([f"Notification: {payload['text']}", *(part["text"] for part in parts)])


def _sign(incident: Incident) -> str:
    if incident.closed_at:
        return ":white_check_mark:" if incident.episode.has_recovered else ":heavy_minus_sign:"
    return ":mute:" if incident.state is IncidentState.MUTED else _SIGNS[incident.severity]


def _mentions(names: Iterable[str]) -> str:
    """Write each mention after a space. The ID of a group starts with S."""
    return "".join(
        f" <!{name}>" if name.islower() else f" <!subteam^{name}>" if name.startswith("S") else f" <@{name}>"
        for name in names
    )


def _links(links: Iterable[tuple[str, str]]) -> str:
    return " · ".join(f"<{url}|{_escape(label)}>" for label, url in links)


def _details(incident: Incident, finding: Finding) -> str:
    lines = [] if finding.summary.rstrip(".") in incident.title else [_within(500, _prose, finding.summary)]
    if finding.evidence:
        evidence = [clip(printable(line), 300) for line in finding.evidence[:_EVIDENCE_LINES]]
        lines.append(_within(1200, _block, "\n".join(evidence + ["…"] * bool(finding.evidence[_EVIDENCE_LINES:]))))
    if finding.fix and finding is incident.findings[0]:
        lines.append(f"*Fix:* {_within(600, _prose, finding.fix)}")
    return "\n".join(lines)


def _notification(headline: str) -> str:
    return _escape(clip(headline, 500))


def _within(most: int, render: Callable[[str], str], text: str) -> str:
    """Render text within a limit. Cutting it before escaping leaves no entity or code span half closed."""
    while len(rendered := render(text)) > most:
        text = clip(text, min(len(text) - 1, len(text) * most // len(rendered)))
    return rendered


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _literal(text: str) -> str:
    """Escape text for a code span. Slack has no way to escape a backtick."""
    return _escape(printable(text)).replace("`", "'")


def _code(text: str) -> str:
    return f"`{_literal(text)}`"


def _block(text: str) -> str:
    return "```" + "\n".join(map(_literal, text.split("\n"))) + "```"


def _prose(text: str) -> str:
    return wording.prose(text, _code)


def _mrkdwn(text: str) -> Payload:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # else a bare @here is a mention


def _section(text: str) -> Payload:
    return {"type": "section", "text": _mrkdwn(text)}
