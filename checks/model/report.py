"""The outcome of one scan of one watch, and its JSON form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PlainSerializer

from checks.model import plain
from checks.model.build import NamedCell, Resolution, ResolvedFile
from checks.model.cell import Verdict
from checks.model.finding import Finding, Level, Skip
from checks.model.memory import Pin

SCHEMA = 1

Reading = Literal["off", "waiting", "read"]
_CheckNames = Annotated[frozenset[str], PlainSerializer(sorted)]
_Skips = tuple[Annotated[Skip, plain.BY_NAME], ...]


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

    cell: NamedCell
    night: date | None
    install: Mapping[str, str]
    command: str  # with every tracked package pinned
    cuda: tuple[int, ...] = ()  # the CUDA version that it is for, as far as known
    gpus: tuple[str, ...] | None = None  # "sm_80", "gfx90a"; None when the binaries were not read
    ptx: tuple[str, ...] = ()  # "compute_90"
    nccl: str | None = None
    resolution: Resolution | None = None
    checked: tuple[Level, ...] = ()  # the levels that it passed
    not_run: _Skips = ()  # levels that the watch asks for, and that have never run in its cell
    identity: str | None = None  # changes if its tracked files are uploaded again
    despite: tuple[tuple[str, str | None], ...] = ()  # check and package of the muted errors that it has


@dataclass(frozen=True, slots=True)
class CellReport:
    cell: NamedCell
    verdict: Verdict
    command: str
    gets: Mapping[str, Annotated[Got, plain.BY_NAME]] | None = None
    tracked: tuple[str, ...] = ()
    night: date | None = None  # of the oldest tracked file that it gets
    # Newest first. The last is the last good build; one before it works, though it has dropped a GPU.
    offers: tuple[Offer, ...] = ()
    changes: tuple[str, ...] = ()  # how the newest build differs from the last good one
    binaries: Reading = "off"
    nights: Annotated[Mapping[date, NightBuild], Field(exclude=True)] = field(default_factory=dict)  # for history
    checked: tuple[Level, ...] = ()  # the levels that ran
    skipped: _Skips = ()
    waiting: tuple[Level, ...] = ()  # the levels that what it gets has yet to pass before it is good
    smoke_failed: bool = False  # the failure may have joined a finding of another level
    # The rest is stored, and is no part of the public JSON.
    unfinished: _CheckNames = frozenset()  # checks that were asked for and did not run, so they end no finding
    resolution: Resolution | None = None  # of `gets`
    last_good_unknown: bool = False  # the search for it waits, or met a source that did not answer
    earlier_good: Offer | None = None  # what an earlier scan recommended, if this one could not tell
    last_worked: Resolution | None = None  # the last that was recommended, while no listed build works
    if_muted: Offer | None = None  # what it gets, if no listed build is free of errors

    def asks_for(self, level: Level) -> bool:
        return level is Level.METADATA or level in self.checked or any(skip.level is level for skip in self.skipped)

    def installs(self, offer: Offer) -> bool:
        """Whether an offer is what the cell's command gets."""
        if offer.resolution and self.resolution:
            offered, got = ([(f.file, f.digest) for f in one.files] for one in (offer.resolution, self.resolution))
            return offered == got
        gets = self.gets or {}
        return all(name in gets and gets[name].version == version for name, version in offer.install.items())

    @property
    def last_good(self) -> Offer | None:
        """The newest build that passed with no error. `CellStatus.recommended` also heeds mutes and other cells."""
        if self.offers:
            return self.offers[-1]
        return None if self.earlier_good and self.earlier_good.despite else self.earlier_good

    def to_json(self) -> dict[str, Any]:
        public = "verdict command gets tracked night changes binaries checked skipped waiting smoke_failed"
        offers = self.offers or filter(None, [self.last_good])
        return {
            **self.cell._asdict(),
            **plain.dump(self, include=set(public.split())),
            "last_good": dict(self.last_good.install) if self.last_good else None,
            "offers": [plain.dump(offer, exclude={"cell", "resolution", "identity", "despite"}) for offer in offers],
        }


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
    listed_nights: tuple[date, ...] = ()  # those that the own source lists, oldest first
    unfinished: _CheckNames = frozenset()  # checks of the whole watch that could not run
    always_run: _CheckNames = frozenset()  # checks that need no answer from any source
    unchecked: tuple[Finding, ...] = ()  # open findings that this scan could neither confirm nor end
    pin: Pin | None = None

    @cached_property
    def by_name(self) -> Mapping[str, CellReport]:
        return {report.cell.name: report for report in self.cells}

    @property
    def levels(self) -> set[Level]:
        """Those that were asked for in any cell."""
        return {Level.METADATA, *(level for level in Level if any(cell.asks_for(level) for cell in self.cells))}

    def undecided(self, check: str, cells: Iterable[str]) -> bool:
        """Whether this scan cannot tell if a finding of `check` that named `cells` has ended."""
        if check in self.always_run:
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

    def to_json(self) -> dict[str, Any]:
        return {
            **plain.dump(self, include={"name", "due", "target", "complete", "requests"}),
            "scanned_at": timestamp(self.scanned_at),
            "seconds": round(self.seconds, 2),
            "cells": [cell.to_json() for cell in self.cells],
            "findings": [finding.to_json() for finding in self.findings],
            "unchecked": [finding.to_json() for finding in self.unchecked],
            **({"pin": plain.dump(self.pin)} if self.pin else {}),
        }

    def to_stored(self) -> dict[str, Any]:
        """Return every field as JSON. Cells share most of their files, so those are written once, in `files`."""
        files: dict[ResolvedFile, int] = {}
        return {**plain.dump(self, context=files), "files": list(files)}

    @classmethod
    def from_stored(cls, data: Mapping[str, Any]) -> "WatchReport":
        return plain.load(cls, data, context=plain.load(list[ResolvedFile], data["files"]))


def report_json(reports: Iterable[WatchReport]) -> dict[str, Any]:
    return {"schema": SCHEMA, "watches": [report.to_json() for report in reports]}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
