"""An incident as a plain value, shared by alerting, the receivers and the dashboard."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.report import EndReason, timestamp

RETURN_WITHIN = timedelta(days=7)


class IncidentState(StrEnum):
    OPEN = "open"
    MUTED = "muted"
    CLOSED = "closed"


class EventKind(StrEnum):
    """What happens to an incident, and what is sent about it."""

    OPENED = "opened"
    SPREAD = "spread"
    WORSENED = "worsened"
    REMINDER = "reminder"
    ACKNOWLEDGED = "acknowledged"
    CLOSED = "recovered"  # for any EndReason
    RETURNED = "returned"
    FLAPPING = "flapping"
    MUTED = "muted"
    UNMUTED = "unmuted"
    ADOPTED = "adopted"  # in the outbox: look for the threads of an earlier database
    FILED = "filed"
    DISMISSED = "dismissed"  # a person closed or deleted the thread
    EDITED = "edited"


class Event(NamedTuple):
    kind: EventKind
    text: str


class AlertKey(NamedTuple):
    """One package in one cell or gap. Either is empty if the finding names none."""

    package: str
    cell: str


class Streak(NamedTuple):
    """Scans in a row that agreed."""

    scans: int
    since: datetime

    def reaches(self, threshold: int | timedelta, now: datetime) -> bool:
        return self.scans >= threshold if isinstance(threshold, int) else now - self.since >= threshold

    def to_json(self) -> list[Any]:
        return [self.scans, self.since.isoformat()]

    @classmethod
    def from_json(cls, data: list[Any]) -> "Streak":
        return cls(data[0], datetime.fromisoformat(data[1]))


class Episode(NamedTuple):
    """One stretch for which an incident was open."""

    number: int
    started_at: datetime  # when a scan first saw the cause
    opened_at: datetime
    closed_at: datetime | None = None
    end_reason: EndReason | None = None

    def to_json(self, spell: Callable[[datetime], str] = timestamp) -> dict[str, Any]:
        return {name: spell(value) if isinstance(value, datetime) else value for name, value in self._asdict().items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Episode":
        started_at, opened_at = (datetime.fromisoformat(data[name]) for name in ("started_at", "opened_at"))
        reason = data["end_reason"] and EndReason(data["end_reason"])
        return cls(int(data["number"]), started_at, opened_at, _moment(data["closed_at"]), reason)


class Ack(NamedTuple):
    """Someone has taken the incident on."""

    by: str
    at: datetime


class AffectedCell(NamedTuple):
    name: str
    verdict: str
    gets: str
    last_good: str
    command: str  # kept only for the first cell of each finding


@dataclass(frozen=True)
class Incident:
    uid: str
    watch: str
    check: str
    episodes: tuple[Episode, ...]  # oldest first; at least one
    keys: frozenset[AlertKey]  # as of the last scan that had the cause
    title: str = ""
    state: IncidentState = IncidentState.OPEN
    severity: Severity = Severity.INFO
    findings: tuple[Finding, ...] = ()  # cut down to its own cells
    cells: tuple[AffectedCell, ...] = ()
    level: Level = Level.METADATA  # that finds the cause
    # The rest is of the latest episode.
    first_night: date | None = None
    peak: Severity = Severity.INFO
    has_spread: bool = False
    left: Mapping[AlertKey, datetime] = field(default_factory=dict)  # recovered ahead of the rest, and when
    clean: Streak | None = None  # scans without the cause
    flapping: bool = False
    ack: Ack | None = None
    reminders: int = 0
    announced_at: datetime | None = None  # of the last reminder, or rise in severity

    @property
    def episode(self) -> Episode:
        return self.episodes[-1]

    @property
    def started_at(self) -> datetime:
        return self.episodes[0].started_at

    @property
    def opened_at(self) -> datetime:
        return self.episode.opened_at

    @property
    def closed_at(self) -> datetime | None:
        return self.episode.closed_at

    @property
    def end_reason(self) -> EndReason | None:
        return self.episode.end_reason

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding.package for finding in self.findings if finding.package))

    @property
    def cell_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell for finding in self.findings for cell in finding.cells))

    def claims(self, now: datetime) -> frozenset[AlertKey]:
        """Tell where the cause, seen at `now`, would be this incident and no other."""
        if self.closed_at and now - self.closed_at > RETURN_WITHIN:
            return frozenset()
        return self.keys | {key for key, when in self.left.items() if now - when <= RETURN_WITHIN}

    def closed(self, now: datetime, reason: EndReason) -> "Incident":
        episodes = (*self.episodes[:-1], self.episode._replace(closed_at=now, end_reason=reason))
        return replace(self, state=IncidentState.CLOSED, episodes=episodes, clean=None, flapping=False)

    def to_json(self) -> dict[str, Any]:
        """Return the public form, as the API and webhooks give it."""
        return {
            "watch": self.watch,
            "check": self.check,
            "severity": self.severity.value,
            "title": self.title,
            "state": self.state.value,
            "packages": list(self.packages),
            "cells": list(self.cell_names),
            "findings": [finding.to_json() for finding in self.findings],
            "first_night": self.first_night and self.first_night.isoformat(),
            "started_at": timestamp(self.started_at),
            "opened_at": timestamp(self.opened_at),
            "closed_at": self.closed_at and timestamp(self.closed_at),
            "end_reason": self.end_reason,
            "episodes": [episode.to_json() for episode in self.episodes],
            "flapping": self.flapping,
            "ack": self.ack and {"by": self.ack.by, "at": timestamp(self.ack.at)},
        }


def progress_json(incident: Incident) -> dict[str, Any]:
    """Return the fields that the next scan needs, as the database and an issue's marker store them."""
    departures = defaultdict(list)
    for key, when in incident.left.items():
        departures[when.isoformat()].append(key)
    return {
        "episodes": [episode.to_json(datetime.isoformat) for episode in incident.episodes],
        "level": incident.level.value,
        "first_night": incident.first_night and incident.first_night.isoformat(),
        "peak": incident.peak.value,
        "has_spread": incident.has_spread,
        "spots": _grouped(incident.keys),
        "left": {when: _grouped(keys) for when, keys in sorted(departures.items())},
        "clean": incident.clean and incident.clean.to_json(),
        "flapping": incident.flapping,
        "ack": incident.ack and [incident.ack.by, incident.ack.at.isoformat()],
        "reminders": incident.reminders,
        "announced_at": incident.announced_at and incident.announced_at.isoformat(),
    }


def read_progress(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return keyword arguments for an Incident. What format 0003 did not store, `episodes` aside, may be lacking."""
    return {
        "episodes": tuple(map(Episode.from_json, data["episodes"])),
        "level": Level(data.get("level", Level.METADATA)),
        "first_night": date.fromisoformat(data["first_night"]) if data.get("first_night") else None,
        "peak": Severity(data["peak"]),
        "has_spread": bool(data["has_spread"]),
        "keys": _ungrouped(data["spots"]),
        "left": {key: datetime.fromisoformat(when) for when, keys in data["left"].items() for key in _ungrouped(keys)},
        "clean": data["clean"] and Streak.from_json(data["clean"]),
        "flapping": bool(data.get("flapping")),
        "ack": Ack(data["ack"][0], datetime.fromisoformat(data["ack"][1])) if data.get("ack") else None,
        "reminders": int(data.get("reminders", 0)),
        "announced_at": _moment(data.get("announced_at")),
    }


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _grouped(keys: Iterable[AlertKey]) -> list[list[list[str]]]:
    """Pair packages with the cells that they share."""
    cells, packages = defaultdict(list), defaultdict(list)
    for key in sorted(keys):
        cells[key.package].append(key.cell)
    for package, names in cells.items():
        packages[tuple(names)].append(package)
    return [[group, list(names)] for names, group in packages.items()]


def _ungrouped(groups: list[list[list[str]]]) -> frozenset[AlertKey]:
    return frozenset(AlertKey(package, cell) for packages, cells in groups for package in packages for cell in cells)
