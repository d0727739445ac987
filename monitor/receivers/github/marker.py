"""The hidden comment at the top of an issue, which holds enough of its incidents to carry on without a database."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from checks.model.report import EndReason
from monitor.incident import Incident

LONGEST = 16_000
_LONGEST_INFLATED = 4 << 20
PATTERN = re.compile(r"^<!-- nightly-monitor:1 ([A-Za-z0-9+/=]+) -->", re.MULTILINE)


class Marker(NamedTuple):
    title: str  # as the bot last set it; any other title is a person's
    incidents: Sequence[Incident]


def write(marker: Marker) -> str:
    text = _encode(marker.title, marker.incidents)
    if len(text) > LONGEST:  # with no keys, an adopted incident claims all findings of its check
        text = _encode(marker.title, [replace(incident, keys=frozenset(), left={}) for incident in marker.incidents])
    return text


def read(body: str | None) -> Marker | None:
    """Read the marker of an issue's body; None if it has none, or if an edit has damaged it."""
    if not (found := PATTERN.search(body or "")):
        return None
    try:
        data = json.loads(zlib.decompressobj().decompress(base64.b64decode(found[1]), _LONGEST_INFLATED))
        return Marker(data["title"], list(map(_incident, data["incidents"])))
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        return None


def note(key: str) -> str:
    """Write the marker of a comment, by which it is posted once."""
    return f"<!-- nightly-monitor:note {key} -->"


def _encode(title: str, incidents: Sequence[Incident]) -> str:
    packed = zlib.compress(json.dumps({"title": title, "incidents": list(map(_entry, incidents))}).encode(), 9)
    return f"<!-- nightly-monitor:1 {base64.b64encode(packed).decode()} -->"


def _entry(incident: Incident) -> dict[str, Any]:
    """Leave out what changes with every scan, and the episodes that no rule looks back to."""
    if not (incident.flapping and incident.clean):
        incident = replace(incident, clean=None, closes_at=None)
    clean = incident.clean and incident.clean._replace(scans=1)
    episodes = (incident.episodes[0], *incident.episodes[1:][-2:])
    return replace(incident, clean=clean, episodes=episodes, title=incident.title[:300]).course()


def _incident(entry: dict[str, Any]) -> Incident:
    if "episodes" not in entry:  # written with format 0003, which kept only the latest
        reason = entry["closed_at"] and EndReason.RECOVERED
        entry["episodes"] = [entry | {"number": entry["episode"], "end_reason": reason}]
    return Incident.from_course(entry)
