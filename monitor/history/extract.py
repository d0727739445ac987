"""A watch's history, narrowed to some nights, cells and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlmodel import Session

from checks.model.cell import Cell, cell_order, matches_any
from checks.model.report import WatchReport, timestamp
from monitor.history import queries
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
    report: WatchReport  # the latest
    last: date
    cells: Mapping[Cell, Sequence[Night]]  # oldest night first
    findings: Sequence[FindingSpan]  # newest first

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.report.name,
            "scanned_at": timestamp(self.report.scanned_at),
            "cells": [
                cell._asdict() | {"nights": [each.to_json() for each in nights]} for cell, nights in self.cells.items()
            ],
            "findings": list(map(queries.span_json, self.findings)),
        }


def extract(session: Session, report: WatchReport, first: date, last: date, filters: Filters) -> Extract:
    by_name: dict[str, list[Night]] = {name: [] for name in report.by_name}
    for night in reversed(queries.nights(session, report.name, first, last)):
        by_name.setdefault(night.cell, []).append(night)
    cells = sorted((Cell.parse(name) for name in by_name if filters.admit_cell(name)), key=cell_order)
    findings = list(filter(filters.admit_finding, queries.finding_spans(session, report.name, first, last)))
    return Extract(report, last, {cell: by_name[cell.name] for cell in cells}, findings)
