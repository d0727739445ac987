"""Nights as rows of marks, and each variant's share of good ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from markupsafe import Markup, escape

from checks.model.status import CellStatus, Health
from monitor.history.calendar import Calendar, Mark, worst
from monitor.web.links import Links

SHARE_NIGHTS = 30
TROUBLE = Mark.BAD, Mark.MENDED, Mark.MISSING, Mark.UNKNOWN


@dataclass(frozen=True)
class Strip:
    marks: tuple[Mark, ...]  # oldest first

    @classmethod
    def worst_of(cls, strips: Iterable["Strip"]) -> "Strip":
        return cls(tuple(map(worst, zip(*(strip.marks for strip in set(strips)), strict=True))))

    @property
    def summary(self) -> str:
        numbers = Counter[Mark](Mark.MISSING if mark is Mark.PARTLY else mark for mark in self.marks)
        return ", ".join(f"{numbers[mark]} {mark}" for mark in TROUBLE if numbers[mark])


class StripWriter:
    """Writes each mark as a link to its night. The keyboard reaches the nights by the axis instead.

    A page has ten thousand marks but few different strips, so each strip is written once.
    """

    def __init__(self, days: Sequence[date], links: Links, watch: str) -> None:
        self._nights = [(escape(links.night(watch, night)), night) for night in days]
        self._written: dict[Strip, Markup] = {}

    def __call__(self, strip: Strip) -> Markup:
        if strip not in self._written:
            self._written[strip] = Markup("".join(map(self._mark, strip.marks, self._nights)))
        return self._written[strip]

    @staticmethod
    def _mark(mark: Mark, night: tuple[Markup, date]) -> str:
        if mark is Mark.BLANK:
            return "<i></i>"
        address, label = night
        return f'<a class="n-{mark.name.lower()}" href="{address}" title="{label}: {mark}" tabindex="-1"></a>'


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
    strips: dict[str, list[Strip]] = {}
    for status in cells:
        if status.health is not Health.RETIRED:
            strips.setdefault(status.cell.variant, []).append(Strip(calendar.marks(status.cell.name)))
    shares = {}
    for variant, of_variant in strips.items():
        recent = list(zip(calendar.days, Strip.worst_of(of_variant).marks, strict=True))[-SHARE_NIGHTS:]
        marks = [mark for night, mark in recent if night >= calendar.first_scanned]
        good = marks.count(Mark.GOOD)
        shares[variant] = Share(good, good + sum(map(marks.count, (Mark.BAD, Mark.MENDED, Mark.MISSING, Mark.PARTLY))))
    return shares
