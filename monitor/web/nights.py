"""Cells by night, as strips of runs in which a gap stands out."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from sqlmodel import Session

from checks.model.cell import Verdict
from checks.model.report import CellReport, WatchReport
from monitor.history import queries
from monitor.history.queries import Night
from monitor.web.matrix import by_variant_and_platform

NIGHTS = 60


class Mark(StrEnum):
    """What became of one night of one cell, mildest first."""

    BLANK = "no record"
    QUIET = "no build due"
    GOOD = "good"
    BUILT = "built, not judged"
    UNKNOWN = "could not be judged"
    PARTLY = "no build for some Pythons"
    BAD = "built, but bad"
    MISSING = "no build"


_RANK = {mark: rank for rank, mark in enumerate(Mark)}
_OF_VERDICT: dict[str | None, Mark] = {
    None: Mark.BUILT,
    **{verdict: Mark.BAD if verdict.is_bad else Mark.GOOD for verdict in Verdict},
    Verdict.UNKNOWN: Mark.UNKNOWN,
}


class Run(NamedTuple):
    mark: Mark
    start: int
    length: int


@dataclass(frozen=True)
class Strip:
    marks: tuple[Mark, ...]  # oldest first

    @property
    def runs(self) -> list[Run]:
        runs, start = [], 0
        for mark, same in groupby(self.marks):
            runs.append(Run(mark, start, len(list(same))))
            start += runs[-1].length
        return [run for run in runs if run.mark is not Mark.BLANK]

    @property
    def summary(self) -> str:
        missed = self.marks.count(Mark.MISSING) + self.marks.count(Mark.PARTLY)
        numbers = {"missed": missed, "bad": self.marks.count(Mark.BAD), "unknown": self.marks.count(Mark.UNKNOWN)}
        return ", ".join(f"{number} {word}" for word, number in numbers.items() if number)


class Group(NamedTuple):
    """The Pythons of one variant and platform, under a strip of each night's worst."""

    variant: str
    platform: str
    strip: Strip
    cells: list[tuple[CellReport, Strip]]

    @property
    def marks(self) -> set[Mark]:
        return set(self.strip.marks).union(*(strip.marks for _, strip in self.cells))


@dataclass(frozen=True)
class Calendar:
    report: WatchReport
    days: list[date]
    rows: dict[str, dict[date, Night]]
    first_nights: dict[str, date]

    @classmethod
    def read(cls, session: Session, report: WatchReport, cell: str | None = None) -> "Calendar":
        """The nights up to that of the report's scan."""
        days = [report.scanned_at.date() - timedelta(days=back) for back in reversed(range(NIGHTS))]
        rows: dict[str, dict[date, Night]] = {}
        for row in queries.nights(session, report.name, days[0], days[-1], cell):
            rows.setdefault(row.cell, {})[row.night] = row
        return cls(report, days, rows, queries.first_nights(session, report.name, cell))

    @property
    def ticks(self) -> list[tuple[int, date]]:
        """The nights to label, with their places: the last, and every seventh before it."""
        return list(enumerate(self.days))[::-7]

    def strip(self, cell: CellReport) -> Strip:
        rows, first = self.rows.get(cell.cell.name, {}), self.first_nights.get(cell.cell.name, date.max)
        last = max(rows, default=date.min) if cell.verdict is Verdict.RETIRED else date.max
        due = self.report.due
        marks = (_mark(rows.get(day), day <= due) if first <= day <= last else Mark.BLANK for day in self.days)
        return Strip(tuple(marks))

    def groups(self) -> list[Group]:
        groups = []
        for (variant, platform), cells in by_variant_and_platform(self.report.cells).items():
            strips = [self.strip(cell) for cell in cells]
            worst = Strip(tuple(map(_worst, zip(*(strip.marks for strip in strips), strict=True))))
            groups.append(Group(variant, platform, worst, list(zip(cells, strips, strict=True))))
        return groups


def _mark(row: Night | None, due: bool) -> Mark:
    judged = _OF_VERDICT[row and row.verdict]
    if (row and row.version) or judged is Mark.UNKNOWN:
        return judged
    return Mark.MISSING if due and judged is not Mark.GOOD else Mark.QUIET


def _worst(night: Iterable[Mark]) -> Mark:
    marks = set(night)
    if Mark.MISSING in marks and marks & {Mark.GOOD, Mark.BUILT, Mark.BAD}:
        marks = marks - {Mark.MISSING} | {Mark.PARTLY}
    return max(marks, key=_RANK.__getitem__)
