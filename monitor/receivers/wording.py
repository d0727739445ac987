"""Words that all receivers share, and the means of keeping outside text inert in them."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from urllib.parse import quote

from checks.model.cell import DEFAULT
from checks.model.finding import Finding
from checks.model.report import EndReason
from checks.model.wording import count, listing
from monitor.incident import EventKind, Incident, IncidentState
from monitor.text import code_span, printable, redact

TEST_TITLE = "Test of nightly-monitor's alerts"
TEST_TEXT = "This is a test of nightly-monitor's alerts. Nothing is wrong."
_LONGEST_CAUSE = 160  # so that GitHub has room for the cells and the night
_WORD = re.compile(r"(\(?)(.*?)([),.;:]*)")
_PLAIN = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*|\d{1,6}(?:[.,]\d{1,6})*%?|\d{4}-\d\d-\d\d|")
_MENTION = r"@|<(?=[A-Za-z!/#])"
_LINK = r"#(?=\d)|\bGH(?=-\d)|:(?=//)|\bwww(?=\.)|\](?=\()"
_VERBS = {EventKind.WORSENED: "Worse", EventKind.RETURNED: "Back", EventKind.CLOSED: "Closed"}
_ENDINGS: dict[str | None, str] = {
    EndReason.RETIRED: ", because its cells were retired",
    EndReason.UNCHECKED: ", because it is no longer checked",
    EndReason.WATCH_REMOVED: ", because its watch was renamed or removed",
}


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def prose(text: str, code: Callable[[str], str] = code_span) -> str:
    """Set all but plain words and numbers as code, where no markup comes alive. The default is Markdown's."""

    def inert(word: re.Match[str]) -> str:
        parts = _WORD.fullmatch(word[0])
        assert parts
        return word[0] if _PLAIN.fullmatch(parts[2]) else f"{parts[1]}{code(parts[2])}{parts[3]}"

    return re.sub(r"\S+", inert, clip(printable(text), 1500).strip())


def defuse(text: str, *, links: bool = True) -> str:
    """Break up mentions, tags and `links` with zero-width spaces, for places that cannot hold code."""
    live = f"{_MENTION}|{_LINK}" if links else _MENTION
    return re.sub(live, "\\g<0>\u200b", printable(text).replace("`", "'"), flags=re.IGNORECASE)


def title(findings: Sequence[Finding], where: str) -> str:
    """Word an incident's title from its own findings: the cause, every package that fits, the cells and the night."""
    first = findings[0]
    others = [finding.package for finding in findings[1:] if finding.package]
    also = clip(f"; also {listing(others, 4)}", 100) if others else ""
    cause, room = (first.parts[0].headline if first.parts else first.summary).rstrip("."), _LONGEST_CAUSE - len(also)
    if first.package and first.package not in clip(cause, room):
        cause = f"{first.package}: {cause}"
    facts = [where] if where else []
    if starts := [(finding.since, not finding.since_or_earlier) for finding in findings if finding.since]:
        night, is_sure = min(starts)
        facts.append(f"since {night}" if is_sure else f"since {night} or earlier")
    return printable(clip(cause, room) + also + (f" ({', '.join(facts)})" if facts else ""))


def headline(incident: Incident, kind: EventKind | None = None) -> str:
    """Name an incident in a title, after what has happened to it."""
    verb = _VERBS.get(kind, kind.capitalize()) if kind else ""
    if kind is EventKind.CLOSED and has_recovered(incident):
        verb = "Recovered"
    return defuse(f"{verb and f'{verb}: '}[{incident.watch}] {incident.title}")


def has_recovered(incident: Incident) -> bool:
    """Tell how it last ended. It may have returned before that could be said."""
    return next((episode.has_recovered for episode in reversed(incident.episodes) if episode.closed_at), False)


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def length(span: timedelta) -> str:
    minutes, seconds = divmod(max(0, int(span.total_seconds())), 60)
    if seconds and not minutes:
        return count(seconds, "second")
    if minutes < 120:
        return count(minutes, "minute")
    return count(minutes // 60, "hour") if minutes < 48 * 60 else count(minutes // (24 * 60), "day")


def why_ended(reason: str | None, cells_good: bool = True) -> str:
    """Word what follows "ended", unless it is a plain recovery."""
    return _ENDINGS.get(reason, "" if cells_good else ", but its cells were still not good")


def status(incident: Incident, escape: Callable[[str], str]) -> str:
    """Say how an incident stands. `escape` is for the name of whoever acknowledged it."""
    episode, first_seen = incident.episode, f"first seen {moment(incident.started_at)}"
    if episode.closed_at:
        why = why_ended(episode.end_reason, episode.cells_good)
        earlier = f"; {first_seen}, {count(episode.number, 'episode')}" if episode.number > 1 else ""
        return f"Ended {moment(episode.closed_at)}, after {length(episode.length(episode.closed_at))}{why}{earlier}"
    parts = ["Muted" if incident.state is IncidentState.MUTED else incident.severity.capitalize(), first_seen]
    if episode.number > 1:
        parts.append(f"back since {moment(episode.started_at)}")
    if incident.flapping:
        parts.append("flapping")
    if incident.ack:
        parts.append(f"acknowledged by {escape(incident.ack.by)}")
    return ", ".join(parts) + (f". {absence(incident)}" if incident.flapping and incident.clean else "")


def absence(incident: Incident) -> str:
    """Say since when scans have not found an open incident's cause, and when that will close it."""
    assert incident.clean
    closes = f"at {moment(incident.closes_at)}" if incident.closes_at else "after enough scans in a row"
    return f"Not seen since {moment(incident.clean.since)}; closes {closes} unless it returns"


def since(finding: Finding) -> str:
    """Say when a finding began, as a sentence; empty if that is not known."""
    return f"Since {finding.since}{' or earlier' * finding.since_or_earlier}." if finding.since else ""


def finding_links(findings: Iterable[Finding]) -> list[tuple[str, str]]:
    """List the findings' links as label and address, with nothing in either that could end a link's markup."""
    links = {
        quote(redact(link.url), safe="/:#%?=+@~"): clip(re.sub(r"[^\w .,+-]", " ", link.label), 100)
        for finding in findings
        for link in finding.links
        if re.match("https?://", link.url) and len(link.url) <= 400
    }
    return [(label, url) for url, label in links.items()][:4]


def place(name: str) -> str:
    """Show a cell's name, or a glob over them. A watch with no variants has no word for one."""
    return "all cells" if name in ("*/*/*", f"{DEFAULT}/*/*") else name.removeprefix(f"{DEFAULT}/")


def by_platform(names: list[str]) -> list[str]:
    """Merge cell names that differ only in their Python, as in `cpu/linux-x86_64/{3.12,3.13}`."""
    merged = []
    for prefix, group in groupby(names, key=lambda name: name.rpartition("/")[0]):
        pythons = [name.rpartition("/")[2] for name in group]
        merged.append(f"{prefix}/{{{','.join(pythons)}}}" if len(pythons) > 1 else f"{prefix}/{pythons[0]}")
    return merged


def places(incident: Incident) -> list[str]:
    """List the affected cells by platform, then what is not built at all."""
    gaps = dict.fromkeys(gap for finding in incident.findings for gap in finding.gaps)
    return [*by_platform([cell.name for cell in incident.cells]), *gaps]
