"""The hidden comment at the top of an issue, which holds enough of its incidents to carry on without a database."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from checks.model.finding import Severity
from monitor.alerts.model import Incident, State, course_json, read_course

LONGEST = 16_000
_LONGEST_INFLATED = 4 << 20
PATTERN = re.compile(r"^<!-- nightly-monitor:1 ([A-Za-z0-9+/=]+) -->", re.MULTILINE)


class Marker(NamedTuple):
    title: str  # as the bot last set it; any other title is a person's
    incidents: Sequence[Incident]


def write(marker: Marker) -> str:
    text = _encode(marker.title, marker.incidents)
    if len(text) > LONGEST:  # with no spots, an adopted incident claims all findings of its check
        text = _encode(marker.title, [replace(each, spots=frozenset(), left={}) for each in marker.incidents])
    return text


def read(body: str | None) -> Marker | None:
    """None for a body with no marker, or with one that an edit has damaged."""
    if not (found := PATTERN.search(body or "")):
        return None
    try:
        data = json.loads(zlib.decompressobj().decompress(base64.b64decode(found[1]), _LONGEST_INFLATED))
        return Marker(data["title"], list(map(_incident, data["incidents"])))
    except (ValueError, LookupError, TypeError, zlib.error):
        return None


def note(key: str) -> str:
    """The same for a comment, so that it is posted once."""
    return f"<!-- nightly-monitor:note {key} -->"


def _encode(title: str, incidents: Sequence[Incident]) -> str:
    packed = zlib.compress(json.dumps({"title": title, "incidents": list(map(_entry, incidents))}).encode(), 9)
    return f"<!-- nightly-monitor:1 {base64.b64encode(packed).decode()} -->"


def _entry(incident: Incident) -> dict[str, Any]:
    return course_json(replace(incident, clean=None)) | {
        "uid": incident.uid,
        "watch": incident.watch,
        "check": incident.check,
        "title": incident.title[:300],
        "state": incident.state.value,
        "severity": incident.severity.value,
        "started_at": incident.started_at.isoformat(),
        "opened_at": incident.opened_at.isoformat(),
        "closed_at": incident.closed_at and incident.closed_at.isoformat(),
    }


def _incident(entry: dict[str, Any]) -> Incident:
    return Incident(
        uid=entry["uid"],
        watch=entry["watch"],
        check=entry["check"],
        title=entry["title"],
        state=State(entry["state"]),
        severity=Severity(entry["severity"]),
        started_at=datetime.fromisoformat(entry["started_at"]),
        opened_at=datetime.fromisoformat(entry["opened_at"]),
        closed_at=entry["closed_at"] and datetime.fromisoformat(entry["closed_at"]),
        **read_course(entry),
    )
