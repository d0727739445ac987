"""An incident, as a plain value."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

from checks.model.finding import Finding, Severity

JOIN_WITHIN = timedelta(days=1)
RETURN_WITHIN = timedelta(days=7)


class State(StrEnum):
    OPEN = "open"
    MUTED = "muted"
    CLOSED = "closed"


class Kind(StrEnum):
    """What happens to an incident, and what is sent about it."""

    OPENED = "opened"
    SPREAD = "spread"
    WORSENED = "worsened"
    RECOVERED = "recovered"
    RETURNED = "returned"
    MUTED = "muted"
    UNMUTED = "unmuted"
    ADOPTED = "adopted"  # as a message: look for what an earlier database sent
    FILED = "filed"
    DISMISSED = "dismissed"  # a person closed or deleted the issue
    EDITED = "edited"


class Spot(NamedTuple):
    """One package in one cell or gap: what an incident lays claim to. Either is empty if the finding names none."""

    package: str
    cell: str


class Streak(NamedTuple):
    """Scans in a row that agreed."""

    scans: int
    since: datetime

    def reaches(self, threshold: int | timedelta, now: datetime) -> bool:
        return self.scans >= threshold if isinstance(threshold, int) else now - self.since >= threshold


class Sighting(NamedTuple):
    """A finding, or its late cells, that no one has been told of yet."""

    check: str
    package: str
    cells: tuple[str, ...]
    streak: Streak

    @property
    def spots(self) -> frozenset[Spot]:
        return frozenset(Spot(self.package, cell) for cell in self.cells)


class CellFacts(NamedTuple):
    name: str
    verdict: str
    gets: str
    last_good: str
    command: str  # kept only for the first cell of each finding


class Event(NamedTuple):
    kind: Kind
    text: str


@dataclass(frozen=True)
class Incident:
    uid: str
    watch: str
    check: str
    started_at: datetime
    opened_at: datetime
    spots: frozenset[Spot]  # as of the last scan that had the cause
    title: str = ""
    state: State = State.OPEN
    severity: Severity = Severity.INFO
    closed_at: datetime | None = None
    episode: int = 1  # one more with each return
    peak: Severity = Severity.INFO  # the worst of this episode
    has_spread: bool = False
    left: Mapping[Spot, datetime] = field(default_factory=dict)  # recovered ahead of the rest, and when
    clean: Streak | None = None
    findings: tuple[Finding, ...] = ()  # cut down to its own cells
    cells: tuple[CellFacts, ...] = ()

    def claims(self, now: datetime) -> frozenset[Spot]:
        """Where the cause, seen at `now`, would be this incident and no other."""
        if self.closed_at and now - self.closed_at > RETURN_WITHIN:
            return frozenset()
        return self.spots | {spot for spot, when in self.left.items() if now - when <= RETURN_WITHIN}


class Step(NamedTuple):
    """An incident after a scan."""

    incident: Incident
    events: tuple[Event, ...] = ()
    confirmed: bool = False  # the scan had its cause, unmuted


def course_json(incident: Incident) -> dict[str, Any]:
    """The state machine's own fields, short enough for an issue's marker."""
    departures = defaultdict(list)
    for spot, when in incident.left.items():
        departures[when.isoformat()].append(spot)
    return {
        "episode": incident.episode,
        "peak": incident.peak.value,
        "has_spread": incident.has_spread,
        "spots": _grouped(incident.spots),
        "left": {when: _grouped(spots) for when, spots in sorted(departures.items())},
        "clean": incident.clean and streak_json(incident.clean),
    }


def read_course(data: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments for an Incident."""
    return {
        "episode": int(data["episode"]),
        "peak": Severity(data["peak"]),
        "has_spread": bool(data["has_spread"]),
        "spots": _ungrouped(data["spots"]),
        "left": {
            spot: datetime.fromisoformat(when) for when, spots in data["left"].items() for spot in _ungrouped(spots)
        },
        "clean": data["clean"] and read_streak(data["clean"]),
    }


def streak_json(streak: Streak) -> list[Any]:
    return [streak.scans, streak.since.isoformat()]


def read_streak(data: list[Any]) -> Streak:
    return Streak(data[0], datetime.fromisoformat(data[1]))


def _grouped(spots: Iterable[Spot]) -> list[list[list[str]]]:
    """Pairs of packages and the cells that they share."""
    cells, packages = defaultdict(list), defaultdict(list)
    for spot in sorted(spots):
        cells[spot.package].append(spot.cell)
    for package, names in cells.items():
        packages[tuple(names)].append(package)
    return [[group, list(names)] for names, group in packages.items()]


def _ungrouped(groups: list[list[list[str]]]) -> frozenset[Spot]:
    return frozenset(Spot(package, cell) for packages, cells in groups for package in packages for cell in cells)
