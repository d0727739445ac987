"""The outcome of one scan of one watch, and its JSON form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from checks.model.cell import Cell, Verdict
from checks.model.finding import BINARY_CHECKS, UNREACHABLE, Finding

SCHEMA = 1

Reading = Literal["off", "waiting", "read"]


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

    def to_json(self) -> dict[str, Any]:
        return {
            "night": _iso(self.night),
            "install": dict(self.install),
            "command": self.command,
            "cuda": list(self.cuda),
            "gpus": None if self.gpus is None else list(self.gpus),
            "ptx": list(self.ptx),
            "nccl": self.nccl,
        }

    @classmethod
    def from_json(cls, cell: Cell, data: Mapping[str, Any]) -> "Offer":
        gpus = None if data["gpus"] is None else tuple(data["gpus"])
        night, cuda, ptx = _day(data["night"]), tuple(data["cuda"]), tuple(data["ptx"])
        return cls(cell, night, data["install"], data["command"], cuda, gpus, ptx, data["nccl"])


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

    @property
    def last_good(self) -> Offer | None:
        return self.offers[-1] if self.offers else None

    def to_json(self) -> dict[str, Any]:
        gets = {name: {"version": version, "file": file} for name, (version, file) in (self.gets or {}).items()}
        return {
            **self.cell._asdict(),
            "verdict": self.verdict.value,
            "command": self.command,
            "gets": gets or None,
            "last_good": dict(self.last_good.install) if self.last_good else None,
            "tracked": list(self.tracked),
            "night": _iso(self.night),
            "offers": [offer.to_json() for offer in self.offers],
            "changes": list(self.changes),
            "binaries": self.binaries,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "CellReport":
        cell = Cell(data["variant"], data["platform"], data["python"])
        return cls(
            cell,
            Verdict(data["verdict"]),
            data["command"],
            gets=data["gets"] and {name: Got(**got) for name, got in data["gets"].items()},
            tracked=tuple(data["tracked"]),
            night=_day(data["night"]),
            offers=tuple(Offer.from_json(cell, offer) for offer in data["offers"]),
            changes=tuple(data["changes"]),
            binaries=data["binaries"],
        )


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

    @cached_property
    def by_name(self) -> Mapping[str, CellReport]:
        return {each.cell.name: each for each in self.cells}

    def undecided(self, check: str, cells: Iterable[str]) -> bool:
        """Whether this scan cannot tell if a finding of `check` that named `cells` has ended."""
        if check == UNREACHABLE:
            return False
        names = list(cells)
        if not names:
            return not self.complete
        return any(
            each.verdict in (Verdict.UNKNOWN, Verdict.PENDING)
            or (each.binaries == "waiting" and check in BINARY_CHECKS)
            for each in filter(None, map(self.by_name.get, names))
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "scanned_at": timestamp(self.scanned_at),
            "due": _iso(self.due),
            "target": _iso(self.target),
            "complete": self.complete,
            "seconds": round(self.seconds, 2),
            "requests": self.requests,
            "cells": [each.to_json() for each in self.cells],
            "findings": [each.to_json() for each in self.findings],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "WatchReport":
        return cls(
            data["name"],
            datetime.fromisoformat(data["scanned_at"]),
            date.fromisoformat(data["due"]),
            tuple(map(CellReport.from_json, data["cells"])),
            tuple(map(Finding.from_json, data["findings"])),
            target=_day(data["target"]),
            complete=data["complete"],
            seconds=data["seconds"],
            requests=data["requests"],
        )


def report_json(reports: Iterable[WatchReport]) -> dict[str, Any]:
    return {"schema": SCHEMA, "watches": [report.to_json() for report in reports]}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _iso(day: date | None) -> str | None:
    return day.isoformat() if day else None


def _day(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None
