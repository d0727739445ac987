"""An incident as a plain value, shared by alerting, the receivers and the dashboard."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainSerializer

from checks.model import plain
from checks.model.finding import Finding, Level, Severity
from checks.model.groups import grouped
from checks.model.report import EndReason, timestamp

RETURN_WITHIN = timedelta(days=7)


class IncidentState(StrEnum):
    OPEN = "open"
    MUTED = "muted"
    CLOSED = "closed"


class EventKind(StrEnum):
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


@dataclass(frozen=True)
class Episode:
    """One stretch for which an incident was open."""

    number: int
    started_at: datetime  # when a scan first saw the cause
    opened_at: datetime
    closed_at: datetime | None = None
    end_reason: EndReason | None = None
    cells_good: bool = True  # when it ended; another fault may keep them bad

    @property
    def has_recovered(self) -> bool:
        return self.end_reason is EndReason.RECOVERED and self.cells_good

    def length(self, now: datetime) -> timedelta:
        return max((self.closed_at or now) - self.started_at, timedelta())


class Ack(NamedTuple):
    by: str
    at: datetime


class AffectedCell(NamedTuple):
    name: str
    verdict: str
    gets: str
    last_good: str
    command: str  # kept only for the first cell of each finding


def _grouped(keys: Iterable[AlertKey]) -> list[list[list[str]]]:
    """Pair packages with the cells that they share."""
    packages = grouped((tuple(cells), package) for package, cells in grouped(sorted(keys)).items())
    return [[group, list(names)] for names, group in packages.items()]


def _ungrouped(groups: list[list[list[str]]]) -> list[AlertKey]:
    return [AlertKey(package, cell) for packages, cells in groups for package in packages for cell in cells]


def _by_time(left: Mapping[AlertKey, datetime]) -> dict[str, Any]:
    return {when.isoformat(): _grouped(key for key in left if left[key] == when) for when in sorted({*left.values()})}


def _by_key(left: Mapping[str, Any]) -> dict[AlertKey, str]:
    return {key: when for when, groups in left.items() for key in _ungrouped(groups)}


# Grouped in JSON, so that hundreds of cells fit in an issue's marker.
_Keys = Annotated[frozenset[AlertKey], BeforeValidator(_ungrouped), PlainSerializer(_grouped), Field(alias="spots")]
_Departures = Annotated[Mapping[AlertKey, datetime], BeforeValidator(_by_key), PlainSerializer(_by_time)]


@dataclass(frozen=True)
class Course:
    """What the next scan needs of an incident. The database and an issue's marker both hold it as JSON."""

    uid: str
    watch: str
    check: str
    episodes: tuple[Episode, ...]  # oldest first; at least one
    keys: _Keys  # as of the last scan that had the cause
    title: str = ""
    state: IncidentState = IncidentState.OPEN
    severity: Severity = Severity.INFO
    level: Level = Level.METADATA  # that finds the cause
    # The rest is of the latest episode.
    first_night: date | None = None
    peak: Severity = Severity.INFO
    has_spread: bool = False
    left: _Departures = field(default_factory=dict)  # recovered ahead of the rest, and when
    clean: Streak | None = None  # scans without the cause
    closes_at: datetime | None = None  # if it stays clean, and a time rather than a number of scans decides
    flapping: bool = False
    ack: Ack | None = None
    reminders: int = 0
    announced_at: datetime | None = None  # of the last reminder, or rise in severity


@dataclass(frozen=True)
class Incident(Course):
    findings: tuple[Finding, ...] = ()  # cut down to its own cells
    cells: tuple[AffectedCell, ...] = ()

    @classmethod
    def from_course(cls, course: Mapping[str, Any], **evidence: Any) -> Self:
        """Raises ValueError, or TypeError for keys of the wrong shape."""
        return cls(**vars(plain.load(Course, course)), **evidence)

    def course(self) -> dict[str, Any]:
        course: dict[str, Any] = plain.dump(self, Course, by_alias=True)
        return course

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
    def cell_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell for finding in self.findings for cell in finding.cells))

    def length(self, now: datetime) -> timedelta:
        return sum((episode.length(now) for episode in self.episodes), timedelta())

    def claims(self, now: datetime) -> frozenset[AlertKey]:
        """Tell where the cause, seen at `now`, would be this incident and no other."""
        if self.closed_at and now - self.closed_at > RETURN_WITHIN:
            return frozenset()
        return self.keys | {key for key, when in self.left.items() if now - when <= RETURN_WITHIN}

    def closed(self, now: datetime, reason: EndReason, *, cells_good: bool = False) -> "Incident":
        episodes = (*self.episodes[:-1], replace(self.episode, closed_at=now, end_reason=reason, cells_good=cells_good))
        return replace(self, state=IncidentState.CLOSED, episodes=episodes, clean=None, closes_at=None, flapping=False)

    def to_json(self) -> dict[str, Any]:
        """Return the public form, as the API and webhooks give it."""
        same = "watch", "check", "severity", "title", "state", "started_at", "opened_at", "closed_at", "end_reason"
        return with_timestamps({name: getattr(self, name) for name in (*same, "flapping", "closes_at")}) | {
            "packages": list(dict.fromkeys(finding.package for finding in self.findings if finding.package)),
            "cells": list(self.cell_names),
            "findings": [finding.to_json() for finding in self.findings],
            "first_night": self.first_night and self.first_night.isoformat(),
            "episodes": [
                with_timestamps(vars(episode)) | ({} if episode.closed_at else {"cells_good": None})
                for episode in self.episodes
            ],
            "ack": self.ack and with_timestamps(self.ack._asdict()),
        }


def pager_key(uid: str) -> str:
    """The part of a uid that follows from the watch, check and first cells alone, so a new database finds it again."""
    return uid.partition("_")[0]


def with_timestamps(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Spell the times among some fields as the public JSON has them, in whole seconds."""
    return {name: timestamp(value) if isinstance(value, datetime) else value for name, value in fields.items()}
