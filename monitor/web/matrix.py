"""What pages draw of many cells: a matrix of tiles for one night, and strips of marks for many."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

from markupsafe import Markup, escape

from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, Verdict, parse_variant, python_order, variant_of
from checks.model.groups import grouped
from checks.model.report import CellReport
from checks.model.status import CellStatus, Health
from monitor.history.calendar import Calendar, Mark, worst
from monitor.web.wording import SIGNS

SHARE_NIGHTS = 30
TROUBLE = Mark.BAD, Mark.MENDED, Mark.MISSING, Mark.UNKNOWN

Strip = tuple[Mark, ...]  # oldest first


class Tile(NamedTuple):
    cell: Cell
    sign: str  # a key of SIGNS
    report: CellReport | None = None
    check: str | None = None  # that makes it bad, where its verdict does not

    @classmethod
    def of(cls, status: CellStatus) -> "Tile":
        check = status.errors[0].check if status.label == "error" else None
        return cls(status.cell, status.label, status.report, check)

    @property
    def word(self) -> str:
        return SIGNS[self.sign].word + (f" ({self.check})" if self.check else "")

    @property
    def is_bad(self) -> bool:
        return self.sign == "error" or any(self.sign == verdict and verdict.is_bad for verdict in Verdict)

    def levels(self, partly: str) -> list[str]:
        """List the levels that ran. `partly` follows each that left something out."""
        if self.report is None:
            return []
        skipped = {skip.level for skip in self.report.skipped}
        return [level + partly * (level in skipped) for level in self.report.checked]


class Axes(NamedTuple):
    variants: list[str]
    platforms: list[str]
    pythons: list[str]

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "Axes":
        return cls(
            sorted({cell.variant for cell in cells}, key=parse_variant),
            sorted({cell.platform for cell in cells}, key=PLATFORMS.index),
            sorted({cell.python for cell in cells}, key=python_order),
        )


class Grid:
    """A block for each platform. Each has a row for every variant, so that they line up side by side."""

    def __init__(self, tiles: Iterable[Tile]) -> None:
        self.at = {tile.cell: tile for tile in tiles}
        self.axes = Axes.of(list(self.at))
        self.blocks = {  # the Pythons of each platform
            platform: Axes.of([cell for cell in self.at if cell.platform == platform]).pythons
            for platform in self.axes.platforms
        }
        numbers = Counter((tile.sign, tile.word) for tile in self.at.values())
        self.legend = [(*key, numbers[key]) for sign in SIGNS for key in numbers if key[0] == sign]
        self.is_narrow = sum(map(len, self.blocks.values())) <= 16  # it leaves room for other cards on a laptop

    def row(self, variant: str, platform: str) -> list[Tile | None]:
        return [self.at.get(Cell(variant, platform, python)) for python in self.blocks[platform]]


def typical_cell(statuses: Iterable[CellStatus]) -> Cell | None:
    """Choose the cell that is shown at first: the first platform, a middling Python, the newest good CUDA."""
    live = {status.cell: status for status in statuses if status.health is not Health.RETIRED}
    if not live:
        return None
    platform = Axes.of(list(live)).platforms[0]
    cells = [cell for cell in live if cell.platform == platform]
    pythons = Axes.of(cells).pythons
    pythons = [python for python in pythons if python != ANY_PYTHON and not python.endswith("t")] or pythons
    return max(
        (cell for cell in cells if cell.python == pythons[len(pythons) // 2]),
        key=lambda cell: (bool(live[cell].recommended), live[cell].is_good, variant_of(cell).cuda),
    )


def worst_of(strips: Iterable[Strip]) -> Strip:
    return tuple(map(worst, zip(*set(strips), strict=True)))


def summary(strip: Strip) -> str:
    numbers = Counter[Mark](Mark.MISSING if mark is Mark.PARTLY else mark for mark in strip)
    return ", ".join(f"{numbers[mark]} {mark}" for mark in TROUBLE if numbers[mark])


def strip_writer(days: Sequence[date], address: Callable[[str, date], str], watch: str) -> Callable[[Strip], Markup]:
    """Write each mark as a link to its night. The keyboard reaches the nights by the axis instead."""
    addresses = {night: escape(address(watch, night)) for night in days}

    def link(mark: Mark, night: date) -> str:
        if mark is Mark.BLANK:
            return "<i></i>"
        return f'<a class="n-{mark.name.lower()}" href="{addresses[night]}" title="{night}: {mark}" tabindex="-1"></a>'

    # A page has ten thousand marks, but few different strips.
    return cache(lambda strip: Markup("".join(map(link, strip, days))))


class Share(NamedTuple):
    good: int
    judged: int

    @property
    def percent(self) -> int:
        """Rounded down, so that only a clean record reads 100."""
        return 100 * self.good // self.judged


def good_nights(calendar: Calendar, cells: Iterable[CellStatus]) -> dict[str, Share]:
    """Count for each variant the recent nights on which all its cells were good, among those known good or bad.

    Nights before the first scan are left out: only their misses are known, which would make the share too low.
    """
    live = (status.cell for status in cells if status.health is not Health.RETIRED)
    strips = grouped((cell.variant, calendar.marks(cell.name)) for cell in live)
    shares = {}
    for variant, of_variant in strips.items():
        recent = list(zip(calendar.days, worst_of(of_variant), strict=True))[-SHARE_NIGHTS:]
        marks = [mark for night, mark in recent if night >= calendar.first_scanned]
        good = marks.count(Mark.GOOD)
        shares[variant] = Share(good, good + sum(map(marks.count, (Mark.BAD, Mark.MENDED, Mark.MISSING, Mark.PARTLY))))
    return shares
