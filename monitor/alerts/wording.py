"""Words that issues and Slack messages share, and the means of keeping outside text inert in both."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import groupby
from urllib.parse import quote

from checks.model.finding import Finding
from checks.model.wording import count
from monitor.alerts.model import Incident, State
from monitor.config.settings import Config
from monitor.text import printable, redact

_WORD = re.compile(r"(\(?)(.*?)([),.;:]*)")
_PLAIN = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*|\d{1,6}(?:[.,]\d{1,6})*%?|\d{4}-\d\d-\d\d|")
_LIVE = re.compile(r"@|#(?=\d)|\bGH(?=-\d)|:(?=//)|\bwww(?=\.)|<(?=[A-Za-z!/#])|\](?=\()", re.IGNORECASE)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def prose(text: str, code: Callable[[str], str]) -> str:
    """A sentence in which all but plain words and numbers is set as code, where no markup comes alive."""

    def inert(word: re.Match[str]) -> str:
        parts = _WORD.fullmatch(word[0])
        assert parts
        return word[0] if _PLAIN.fullmatch(parts[2]) else f"{parts[1]}{code(parts[2])}{parts[3]}"

    return re.sub(r"\S+", inert, clip(printable(text), 1500).strip())


def headline(incident: Incident) -> str:
    """For titles and notifications, which cannot hold code: zero-width spaces break up mentions and links."""
    return _LIVE.sub("\\g<0>\u200b", f"[{incident.watch}] {incident.title}".replace("`", "'"))


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def length(span: timedelta) -> str:
    minutes = int(span.total_seconds()) // 60
    if minutes < 120:
        return count(minutes, "minute")
    return count(minutes // 60, "hour") if minutes < 48 * 60 else count(minutes // (24 * 60), "day")


def status(incident: Incident) -> str:
    if incident.closed_at:
        return f"Ended {moment(incident.closed_at)}, after {length(incident.closed_at - incident.started_at)}"
    seen = f"{'first seen' if incident.episode == 1 else 'back since'} {moment(incident.started_at)}"
    return f"Muted, {seen}" if incident.state is State.MUTED else f"{incident.severity.capitalize()}, {seen}"


def reproduction(incident: Incident, finding: Finding) -> tuple[str, str] | None:
    """A cell of the finding, and its install command."""
    return next(((each.name, each.command) for each in incident.cells if each.name in finding.cells[:1]), None)


def by_platform(names: list[str]) -> list[str]:
    """Cell names that differ only in their Python as one, as in `cpu/linux-x86_64/{3.12,3.13}`."""
    merged = []
    for prefix, group in groupby(names, key=lambda name: name.rpartition("/")[0]):
        pythons = [name.rpartition("/")[2] for name in group]
        merged.append(f"{prefix}/{{{','.join(pythons)}}}" if len(pythons) > 1 else f"{prefix}/{pythons[0]}")
    return merged


def links(incident_id: int, incident: Incident, config: Config) -> dict[str, str]:
    """Addresses by their labels."""
    if base := redact(config.service.public_url or "").rstrip("/"):
        found = {
            "Incident": f"{base}/incidents/{incident_id}",
            "Dashboard": f"{base}/watches/{quote(incident.watch)}",
            "About this check": f"{base}/checks#{incident.check}",
        }
    else:
        page = next(filter(None, (finding.docs for finding in incident.findings)), "")
        found = {"About this check": page} if re.match("https?://", page) else {}
    return {label: quote(address, safe="/:#%?=") for label, address in found.items()}
