"""The outcome of one scan of one watch, and its JSON form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from checks.model import plain
from checks.model.cell import Cell, Verdict
from checks.model.finding import UNREACHABLE, Finding
from checks.model.level import Level, Skip
from checks.model.platform import parse_platform
from checks.model.project import Pin
from checks.model.resolution import Resolution, ResolvedFile

SCHEMA = 1

Reading = Literal["off", "waiting", "read"]
FileTable = dict[ResolvedFile, int]  # the files of a stored report's resolutions, each with its number


class EndReason(StrEnum):
    """Why a finding or an incident ended. Only the first means that the fault has gone."""

    RECOVERED = "recovered"
    RETIRED = "retired"  # its cells are no longer judged
    UNCHECKED = "unchecked"  # the watch no longer asks for its level
    MUTED = "muted"
    WATCH_REMOVED = "watch-removed"  # or renamed


class Got(NamedTuple):
    version: str
    file: str


class NightBuild(NamedTuple):
    """A night on which every tracked package has a file for a cell."""

    version: str  # of the first tracked package
    size: int | None  # of the tracked files together, where known


@dataclass(frozen=True, slots=True)
class Offer:
    """A set of tracked versions that installs and loads in a cell."""

    cell: Cell
    night: date | None
    install: Mapping[str, str]
    command: str  # with every tracked package pinned
    cuda: tuple[int, ...] = ()  # the CUDA version that it is for, as far as known
    gpus: tuple[str, ...] | None = None  # "sm_80", "gfx90a"; None when the binaries were not read
    ptx: tuple[str, ...] = ()  # "compute_90"
    nccl: str | None = None
    resolution: Resolution | None = None  # stored, but not part of the public JSON
    checked: tuple[Level, ...] = ()  # the levels that it passed
    not_run: tuple[Skip, ...] = ()  # levels that the watch asks for, and that have never run in its cell

    def to_json(self, table: FileTable | None = None) -> dict[str, Any]:
        return {
            **_stored(self.resolution, table),
            "night": _iso(self.night),
            "install": dict(self.install),
            "command": self.command,
            "cuda": list(self.cuda),
            "gpus": None if self.gpus is None else list(self.gpus),
            "ptx": list(self.ptx),
            "nccl": self.nccl,
        }

    @classmethod
    def from_json(cls, cell: Cell, data: Mapping[str, Any], table: Sequence[ResolvedFile] = ()) -> "Offer":
        gpus = None if data["gpus"] is None else tuple(data["gpus"])
        night, cuda, ptx = _day(data["night"]), tuple(data["cuda"]), tuple(data["ptx"])
        return cls(cell, night, data["install"], data["command"], cuda, gpus, ptx, data["nccl"], _restored(data, table))


@dataclass(frozen=True, slots=True)
class CellReport:
    cell: Cell
    verdict: Verdict
    command: str
    gets: Mapping[str, Got] | None = None
    tracked: tuple[str, ...] = ()
    night: date | None = None  # of the oldest tracked file that it gets
    # Newest first. The last is the last good build; one before it works, though it has dropped a GPU.
    offers: tuple[Offer, ...] = ()
    changes: tuple[str, ...] = ()  # how the newest build differs from the last good one
    binaries: Reading = "off"
    nights: Mapping[date, NightBuild] = field(default_factory=dict)  # for history; not part of the JSON
    checked: tuple[Level, ...] = ()  # the levels that ran
    skipped: tuple[Skip, ...] = ()
    unfinished: frozenset[str] = frozenset()  # checks that were asked for and did not run, so they end no finding
    resolution: Resolution | None = None  # of `gets`; stored, but not part of the public JSON
    last_good_unknown: bool = False  # the search for it waits, or met a source that did not answer; stored only
    earlier_good: Offer | None = None  # an earlier scan's last good build, if this scan could not tell; stored only
    waiting: tuple[Level, ...] = ()  # the levels that what it gets has yet to pass before it is good
    smoke_failed: bool = False  # the failure may have joined a finding of another level

    def asks_for(self, level: Level) -> bool:
        return level is Level.METADATA or level in self.checked or any(skip.level is level for skip in self.skipped)

    def installs(self, offer: Offer) -> bool:
        """Whether an offer is what the cell's command gets."""
        if offer.resolution and self.resolution:
            return offer.resolution.files == self.resolution.files
        gets = self.gets or {}
        return all(name in gets and gets[name].version == version for name, version in offer.install.items())

    @property
    def last_good(self) -> Offer | None:
        return self.offers[-1] if self.offers else None

    def to_json(self, table: FileTable | None = None) -> dict[str, Any]:
        gets = {name: {"version": version, "file": file} for name, (version, file) in (self.gets or {}).items()}
        return {
            **self.cell._asdict(),
            "verdict": self.verdict.value,
            "command": self.command,
            "gets": gets or None,
            "last_good": dict(self.last_good.install) if self.last_good else None,
            "tracked": list(self.tracked),
            "night": _iso(self.night),
            "offers": [offer.to_json(table) for offer in self.offers],
            "changes": list(self.changes),
            "binaries": self.binaries,
            "checked": [level.value for level in self.checked],
            "skipped": [skip.to_json() for skip in self.skipped],
            **({} if table is None else {"unfinished": sorted(self.unfinished)}),
            **({"last_good_unknown": True} if self.last_good_unknown and table is not None else {}),
            **_stored(self.resolution, table),
            **({"earlier_good": self.earlier_good.to_json(table)} if self.earlier_good and table is not None else {}),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], table: Sequence[ResolvedFile] = ()) -> "CellReport":
        cell = Cell(data["variant"], data["platform"], data["python"])
        return cls(
            cell,
            Verdict(data["verdict"]),
            data["command"],
            gets=data["gets"] and {name: Got(**got) for name, got in data["gets"].items()},
            tracked=tuple(data["tracked"]),
            night=_day(data["night"]),
            offers=tuple(Offer.from_json(cell, offer, table) for offer in data["offers"]),
            changes=tuple(data["changes"]),
            binaries=data["binaries"],
            checked=tuple(map(Level, data["checked"] if "checked" in data else _levels_of_old_cell(data))),
            skipped=tuple(map(Skip.from_json, data.get("skipped", ()))),
            unfinished=frozenset(data.get("unfinished", ())),
            resolution=_restored(data, table),
            last_good_unknown=data.get("last_good_unknown", False),
            earlier_good=Offer.from_json(cell, data["earlier_good"], table) if "earlier_good" in data else None,
        )


def _levels_of_old_cell(data: Mapping[str, Any]) -> list[str]:
    """Tell what was checked in a cell that format 0003 stored. It read no macOS libraries."""
    if data["verdict"] in (Verdict.UNKNOWN, Verdict.RETIRED):
        return []
    has_libraries = data["binaries"] == "read" and parse_platform(data["platform"]).system != "macos"
    return ["metadata", "libraries"] if has_libraries else ["metadata"]


def _stored(resolution: Resolution | None, table: FileTable | None) -> dict[str, Any]:
    return {"resolution": resolution.to_json(table)} if resolution and table is not None else {}


def _restored(data: Mapping[str, Any], table: Sequence[ResolvedFile]) -> Resolution | None:
    return Resolution.from_json(data["resolution"], table) if "resolution" in data else None


@dataclass(frozen=True)
class WatchReport:
    name: str
    scanned_at: datetime
    due: date  # the newest night whose `ready_by` has passed
    cells: tuple[CellReport, ...]
    findings: tuple[Finding, ...]  # worst first
    target: date | None = None  # the newest due night that was built
    complete: bool = True  # every listing of the tracked packages could be read
    seconds: float = 0.0
    requests: int = 0
    listed_nights: tuple[date, ...] = ()  # those that the own source lists, oldest first; stored only
    unfinished: frozenset[str] = frozenset()  # checks of the whole watch that could not run; not stored
    unchecked: tuple[Finding, ...] = ()  # open findings that this scan could neither confirm nor end
    pin: Pin | None = None

    @cached_property
    def by_name(self) -> Mapping[str, CellReport]:
        return {report.cell.name: report for report in self.cells}

    def undecided(self, check: str, cells: Iterable[str]) -> bool:
        """Whether this scan cannot tell if a finding of `check` that named `cells` has ended."""
        if check == UNREACHABLE:
            return False
        names = list(cells)
        if check in self.unfinished or not names:
            return check in self.unfinished or not self.complete
        return any(
            cell.verdict in (Verdict.UNKNOWN, Verdict.PENDING) or check in cell.unfinished
            for cell in filter(None, map(self.by_name.get, names))
        )

    def end_reason(self, level: Level, cells: Iterable[str]) -> EndReason:
        """Say why a finding of `level` that named `cells` is no longer in this scan, unless that is `undecided`."""
        names = list(cells)
        found = filter(None, map(self.by_name.get, names))
        judged = [cell for cell in found if cell.verdict is not Verdict.RETIRED]
        if names and not judged:
            return EndReason.RETIRED
        if judged and not any(cell.asks_for(level) for cell in judged):
            return EndReason.UNCHECKED
        return EndReason.RECOVERED

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON with what only history needs: resolutions, and the checks that did not run."""
        table: FileTable = {}
        return self.to_json(table) | {"files": list(table), "listed_nights": list(map(_iso, self.listed_nights))}

    def to_json(self, table: FileTable | None = None) -> dict[str, Any]:
        return {
            "name": self.name,
            "scanned_at": timestamp(self.scanned_at),
            "due": _iso(self.due),
            "target": _iso(self.target),
            "complete": self.complete,
            "seconds": round(self.seconds, 2),
            "requests": self.requests,
            "cells": [cell.to_json(table) for cell in self.cells],
            "findings": [finding.to_json() for finding in self.findings],
            **({"pin": plain.dump(self.pin)} if self.pin else {}),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "WatchReport":
        table = list(map(ResolvedFile.from_json, data.get("files", ())))
        return cls(
            data["name"],
            datetime.fromisoformat(data["scanned_at"]),
            date.fromisoformat(data["due"]),
            tuple(CellReport.from_json(cell, table) for cell in data["cells"]),
            tuple(map(Finding.from_json, data["findings"])),
            target=_day(data["target"]),
            complete=data["complete"],
            seconds=data["seconds"],
            requests=data["requests"],
            listed_nights=tuple(map(date.fromisoformat, data.get("listed_nights", ()))),
            pin=plain.load(Pin, data["pin"]) if "pin" in data else None,
        )


def report_json(reports: Iterable[WatchReport]) -> dict[str, Any]:
    return {"schema": SCHEMA, "watches": [report.to_json() for report in reports]}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _iso(day: date | None) -> str | None:
    return day.isoformat() if day else None


def _day(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None
