"""The boundary at which secrets and control characters leave a report, before it is stored, shown or sent."""

from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from typing import Any, TypeVar

from checks.model.report import CellReport, Offer, WatchReport
from checks.model.resolution import Resolution, ResolvedFile
from monitor.text import printable, redact

T = TypeVar("T")

LONGEST_TEXT = 1000
_OWN = ("cells",)  # they hold only names of cells, and may hold thousands
_UNCUT = ("command", "workaround", "url")  # they must still work


def clean_report(report: WatchReport) -> WatchReport:
    """Clean all that quotes an index, a host or an install: findings, changes, skips and resolutions."""
    clean_file, clean_line = cache(_clean_file), cache(_clean_text)  # cells share most of their files and changes

    def clean_resolution(resolution: Resolution | None) -> Resolution | None:
        return resolution and replace(resolution, files=tuple(map(clean_file, resolution.files)))

    def clean_offer(offer: Offer) -> Offer:
        return replace(offer, resolution=clean_resolution(offer.resolution), not_run=clean(offer.not_run))

    def clean_cell(cell: CellReport) -> CellReport:
        return replace(
            cell,
            changes=tuple(map(clean_line, cell.changes)),
            skipped=clean(cell.skipped),
            resolution=clean_resolution(cell.resolution),
            offers=tuple(map(clean_offer, cell.offers)),
            if_muted=cell.if_muted and clean_offer(cell.if_muted),
        )

    return replace(report, findings=clean(report.findings), cells=tuple(map(clean_cell, report.cells)))


def clean(value: T, longest: int | None = LONGEST_TEXT) -> T:
    """Clean every string in a value made of dataclasses, tuples, lists and dicts."""
    cleaned: Any = value
    if isinstance(value, str) and not isinstance(value, Enum):
        cleaned = _clean_text(value, longest)
    elif is_dataclass(value) and not isinstance(value, type):
        parts = {part.name: getattr(value, part.name) for part in fields(value) if part.init}
        cleaned = replace(value, **{name: _clean_field(name, part) for name, part in parts.items()})
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        cleaned = type(value)(*map(_clean_field, value._fields, value))
    elif isinstance(value, tuple | list):
        cleaned = type(value)(map(clean, value))
    elif isinstance(value, dict):
        cleaned = {key: clean(item) for key, item in value.items()}
    result: T = cleaned
    return result


def _clean_text(text: str, longest: int | None = LONGEST_TEXT) -> str:
    return printable(redact(text))[:longest]


def _clean_field(name: str, value: T) -> T:
    if name in _OWN:
        return value
    return clean(value, None if name in _UNCUT else LONGEST_TEXT)


def _clean_file(file: ResolvedFile) -> ResolvedFile:
    requires = tuple(clean(line) if "://" in line else line for line in file.requires)
    return file._replace(url=clean(file.url, None), requires=requires)
