"""A watch's history, narrowed to some nights, cells and findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlmodel import Session

from checks.model.cell import Cell, cell_order, matches_any
from checks.model.report import WatchReport, timestamp
from monitor.history import queries
from monitor.history.calendar import Calendar, Pace
from monitor.history.queries import Night
from monitor.history.tables import FindingSpan


@dataclass(frozen=True)
class Filters:
    cells: tuple[str, ...] = ()  # globs
    check: str | None = None
    package: str | None = None

    def admit_cell(self, name: str) -> bool:
        return not self.cells or matches_any(name, self.cells)

    def admit_finding(self, span: FindingSpan) -> bool:
        places = [*span.finding["cells"], *span.finding["gaps"]]
        concerns = not self.cells or any(map(self.admit_cell, places))
        return concerns and self.check in (None, span.check) and self.package in (None, span.package)


@dataclass(frozen=True)
class Extract:
    calendar: Calendar
    cells: Sequence[Cell]
    findings: Sequence[FindingSpan]  # newest first

    @property
    def report(self) -> WatchReport:
        return self.calendar.report

    def nights(self, cell: Cell) -> list[Night]:
        """List a cell's nights, oldest first."""
        return list(self.calendar.rows.get(cell.name, {}).values())[::-1]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.report.name,
            "scanned_at": timestamp(self.report.scanned_at),
            "cells": [cell._asdict() | {"nights": list(map(Night.to_json, self.nights(cell)))} for cell in self.cells],
            "findings": list(map(FindingSpan.to_json, self.findings)),
        }


def extract(session: Session, report: WatchReport, pace: Pace, first: date, last: date, filters: Filters) -> Extract:
    calendar = Calendar.read(session, report, pace, first, last)
    cells = sorted(map(Cell.parse, filter(filters.admit_cell, {*report.by_name, *calendar.rows})), key=cell_order)
    findings = list(filter(filters.admit_finding, queries.finding_spans(session, report.name, first, last)))
    return Extract(calendar, cells, findings)
