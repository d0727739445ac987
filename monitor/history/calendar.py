"""What became of each night of each cell, and a watch's history narrowed to some nights, cells and findings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from sqlmodel import Session

from checks.model.cell import Cell, Verdict, cell_order, matches_any
from checks.model.report import WatchReport, timestamp
from checks.model.status import Health, cell_statuses
from monitor.config.watch import Watch
from monitor.history import queries
from monitor.history.nights import DAY, NOT_JUDGED, night_judged
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan

WEEK = 7 * DAY
KEPT_WHOLE = 30 * DAY  # further back, an index may have thinned its nights out, so a gap in a listing proves nothing


class Mark(StrEnum):
    """Mildest first."""

    BLANK = "no record"
    QUIET = "not due"
    GOOD = "good"
    BUILT = "not judged"
    UNKNOWN = "unknown"
    MENDED = "bad for a while"
    PARTLY = "not built for some Pythons"
    BAD = "bad"
    MISSING = "not built"


_RANK = {mark: rank for rank, mark in enumerate(Mark)}
_OF_HEALTH: dict[str | None, Mark] = {Health.GOOD: Mark.GOOD, Health.BAD: Mark.BAD, Health.UNKNOWN: Mark.UNKNOWN}


def is_nightly(watch: Watch) -> bool:
    """Tell whether a night with no build is a miss. It is not where a week may pass without one."""
    return (watch.max_age or watch.max_age_days * DAY) < WEEK


def last_night(report: WatchReport) -> date:
    """Return the newest night that a scan can say anything of."""
    return max([report.scanned_at.date(), *(night_judged(report, cell) for cell in report.cells)])


@dataclass(frozen=True)
class Calendar:
    report: WatchReport  # the latest
    is_nightly: bool
    days: list[date]
    rows: Mapping[str, Mapping[date, Night]]  # by cell, newest night first
    first_nights: Mapping[str, date]
    last_judged: Mapping[str, date]  # of the cells that the latest scan did not judge
    first_scanned: date

    @classmethod
    def read(
        cls, session: Session, report: WatchReport, nightly: bool, first: date, last: date, cell: str | None = None
    ) -> "Calendar":
        """Read the nights from `first`, or from the first on record, to `last`.

        The nights that `report` judged take their health from it, so that they follow today's mutes.
        """
        rows = queries.nights_by_cell(session, report.name, first, last, cell)
        judged = set()
        for name, status in cell_statuses(report).items():
            if status.report.verdict not in NOT_JUDGED:
                judged.add(name)
                if current := rows.get(name, {}).get(night_judged(report, status.report)):
                    rows[name][current.night] = current._replace(health=status.health.value)
        first_nights = queries.first_nights(session, report.name, cell)
        last_judged = queries.last_judged_nights(session, report.name, sorted(first_nights.keys() - judged))
        first = min(max(first, min(first_nights.values(), default=last)), last)
        days = [first + offset * DAY for offset in range((last - first).days + 1)]
        first_scanned = queries.first_night(session, report.name, scanned=True) or report.due
        return cls(report, nightly, days, rows, first_nights, last_judged, first_scanned)

    def marks(self, name: str) -> tuple[Mark, ...]:
        cell, rows, first = self.report.by_name.get(name), self.rows.get(name, {}), self.first_nights.get(name)
        is_retired = cell is None or cell.verdict is Verdict.RETIRED
        is_judged = cell is not None and cell.verdict not in NOT_JUDGED
        judged_until = date.max if is_judged else self.last_judged.get(name, date.min)

        def mark(day: date) -> Mark:
            row = rows.get(day)
            if row and row.version:
                is_mended = row.mended and row.health != Health.BAD
                return Mark.MENDED if is_mended else _OF_HEALTH.get(row.health, Mark.BUILT)
            if first is None or day < first or (is_retired and day > judged_until):
                return Mark.BLANK
            if day > self.report.due:
                return Mark.QUIET
            if day > judged_until or (row and row.verdict == Verdict.UNKNOWN):
                return Mark.UNKNOWN
            if self.is_nightly:
                return Mark.MISSING if day >= self.first_scanned - KEPT_WHOLE else Mark.UNKNOWN
            if row and row.health == Health.BAD:
                return Mark.BAD
            return Mark.MENDED if row and row.mended else Mark.QUIET

        return tuple(map(mark, self.days))


def worst(marks: Iterable[Mark]) -> Mark:
    found = set(marks)
    if Mark.MISSING in found and found & {Mark.GOOD, Mark.BUILT, Mark.MENDED, Mark.BAD}:
        found = found - {Mark.MISSING} | {Mark.PARTLY}
    return max(found, key=_RANK.__getitem__, default=Mark.BLANK)


@dataclass(frozen=True)
class Extract:
    calendar: Calendar
    cells: Sequence[Cell]
    findings: Sequence[FindingSpan]  # newest first

    @classmethod
    def read(
        cls, session: Session, calendar: Calendar, period: tuple[date, date], globs: Sequence[str], **only: str | None
    ) -> "Extract":
        """`globs` choose cells, and `only` may name a check and a package. Either takes all if it is empty."""

        def admit(*places: str) -> bool:
            return not globs or any(matches_any(place, globs) for place in places)

        query = queries.select_finding_spans(calendar.report.name, *period)
        spans = session.exec(query.filter_by(**{key: value for key, value in only.items() if value is not None}))
        cells = map(Cell.parse, filter(admit, {*calendar.report.by_name, *calendar.rows}))
        findings = [span for span in spans if admit(*span.finding["cells"], *span.finding["gaps"])]
        return cls(calendar, sorted(cells, key=cell_order), findings)

    @property
    def report(self) -> WatchReport:
        return self.calendar.report

    def to_json(self) -> dict[str, Any]:
        cells = ((cell, self.calendar.rows.get(cell.name, {}).values()) for cell in self.cells)
        return {
            "name": self.report.name,
            "scanned_at": timestamp(self.report.scanned_at),
            "cells": [cell._asdict() | {"nights": list(map(Night.to_json, nights))[::-1]} for cell, nights in cells],
            "findings": list(map(FindingSpan.to_json, self.findings)),
        }
