"""An incident as a Block Kit message, and its notes as replies."""

import html
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from checks.model.finding import Finding, Severity
from checks.model.wording import count, listing
from monitor.alerts import wording
from monitor.alerts.model import Incident, Kind, State
from monitor.alerts.tables import Message
from monitor.alerts.wording import clip
from monitor.config.settings import Config
from monitor.text import printable

Payload = dict[str, Any]

# Slack takes 3,000 characters in a section, and about 13,000 in all blocks together.
_FINDINGS = 3
_EVIDENCE_LINES = 8
_SIGNS = {Severity.ERROR: ":red_circle:", Severity.WARNING: ":warning:", Severity.INFO: ":information_source:"}
_STATE_SIGNS = {State.CLOSED: ":white_check_mark:", State.MUTED: ":mute:"}
# The top-level text is only the notification, so nothing in it is read as markup or made a link.
INERT: Payload = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def parent(incident_id: int, incident: Incident, issue_url: str | None, config: Config) -> Payload:
    """The `text` and `blocks` of the message that heads a thread."""
    sign = _STATE_SIGNS.get(incident.state, _SIGNS[incident.severity])
    blocks = [_section(f"{sign} *{incident.check}* in {_code(incident.watch)}\n{_within(900, _prose, incident.title)}")]
    for finding in incident.findings[:_FINDINGS]:
        if details := _details(incident, finding):
            blocks.append(_section(details))
    if rest := len(incident.findings[_FINDINGS:]):
        blocks.append(_section(f"And {count(rest, 'more finding')}."))
    gaps = dict.fromkeys(gap for finding in incident.findings for gap in finding.gaps)
    if places := [*wording.by_platform([cell.name for cell in incident.cells]), *gaps]:
        label = count(len(incident.cells), "cell") if incident.cells else "Not built"
        blocks.append(_section(f"*{label}:* {listing(_within(120, _code, place) for place in places)}"))
    workaround = next(filter(None, (finding.workaround for finding in incident.findings)), None)
    if workaround and not incident.closed_at:
        blocks.append(_section(f"*Workaround*\n{_within(1500, _block, workaround)}"))
    links = {"Issue": quote(issue_url, safe="/:%")} if issue_url else {}
    links |= wording.links(incident_id, incident, config)
    context = [wording.status(incident), *(f"<{url}|{label}>" for label, url in links.items())]
    blocks.append({"type": "context", "elements": [_mrkdwn(" · ".join(context))]})
    return {"text": _notification("Ended: " if incident.closed_at else "", incident), "blocks": blocks}


def note(message: Message, incident: Incident, *, threaded: bool) -> Payload:
    """Outside a thread, a note must say which incident it is about."""
    text = _within(1800, _prose, message.text)
    if not threaded:
        subject = "" if incident.title in message.text else f"\n{_within(900, _prose, incident.title)}"
        text = f"*{incident.check}* in {_code(incident.watch)}{subject}\n{text}"
    verb = {Kind.SPREAD: "Spread", Kind.WORSENED: "Worse", Kind.RETURNED: "Back"}.get(Kind(message.kind))
    return {"text": _notification(f"{verb or message.text.partition(':')[0]}: ", incident), "blocks": [_section(text)]}


def as_text(payload: Payload) -> str:
    """For a dry run."""
    parts = [element for block in payload["blocks"] for element in block.get("elements") or [block["text"]]]
    return "\n\n".join([f"Notification: {payload['text']}", *(part["text"] for part in parts)])


def _details(incident: Incident, finding: Finding) -> str:
    lines = [] if finding.summary in incident.title else [_within(500, _prose, finding.summary)]
    if finding.evidence:
        evidence = [clip(printable(line), 300) for line in finding.evidence[:_EVIDENCE_LINES]]
        lines.append(_within(1200, _block, "\n".join(evidence + ["…"] * bool(finding.evidence[_EVIDENCE_LINES:]))))
    if finding.fix and finding is incident.findings[0]:
        lines.append(f"*Fix:* {_within(600, _prose, finding.fix)}")
    return "\n".join(lines)


def _notification(prefix: str, incident: Incident) -> str:
    return _escape(prefix + clip(wording.headline(incident), 500))


def _within(most: int, render: Callable[[str], str], text: str) -> str:
    """Limits count the text as escaped; cutting it before that leaves no entity or code span half closed."""
    while len(rendered := render(text)) > most:
        text = clip(text, min(len(text) - 1, len(text) * most // len(rendered)))
    return rendered


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _literal(text: str) -> str:
    """Slack has no way to escape a backtick."""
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
