"""What was checked, and what was not, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from checks.model.cell import Verdict
from checks.model.level import Level, Skip
from checks.model.report import WatchReport
from checks.model.wording import count, listing

MOST_SKIPS = 8


def checked_line(levels: Iterable[str]) -> str:
    return f"Checked: {listing(levels) or 'nothing'}."


def _skip_line(skip: Skip, where: str = "") -> str:
    return f"Not checked ({skip.level}{where}): {skip.reason}"


def depth_of_scan(report: WatchReport) -> str:
    """Say in how many cells each level ran."""
    cells = [cell for cell in report.cells if cell.verdict is not Verdict.RETIRED]
    ran = Counter(level for cell in cells for level in cell.checked)
    levels = (
        level if ran[level] == len(cells) else f"{level} in {count(ran[level], 'cell')}"
        for level in Level
        if ran[level]
    )
    hint = (
        " --inspect also checks imports and libraries."
        if ran and not any(cell.asks_for(Level.IMPORTS) or cell.asks_for(Level.LIBRARIES) for cell in cells)
        else ""
    )
    return checked_line(levels) + hint


def skips_of_scan(report: WatchReport) -> Iterator[str]:
    skips = Counter(skip for cell in report.cells for skip in cell.skipped)
    return _first_of([_skip_line(skip, f", {count(cells, 'cell')}") for skip, cells in skips.most_common()])


def skips_of_inspection(skips: Sequence[Skip]) -> Iterator[str]:
    return _first_of([_skip_line(skip) for skip in skips])


def _first_of(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:MOST_SKIPS]
    if lines[MOST_SKIPS:]:
        yield f"… and {len(lines) - MOST_SKIPS} more, which --format json lists"
