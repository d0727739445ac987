"""Nights as rows of marks, and each variant's share of good ones."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

from markupsafe import Markup, escape

from checks.model.status import CellStatus, Health
from monitor.history.calendar import Calendar, Mark, worst
from monitor.web.links import Links

SHARE_NIGHTS = 30
TROUBLE = Mark.BAD, Mark.MENDED, Mark.MISSING, Mark.UNKNOWN


class Strip(NamedTuple):
    marks: tuple[Mark, ...]  # oldest first

    @classmethod
    def worst_of(cls, strips: Iterable["Strip"]) -> "Strip":
        return cls(tuple(map(worst, zip(*(strip.marks for strip in set(strips)), strict=True))))

    @property
    def summary(self) -> str:
        numbers = Counter[Mark](Mark.MISSING if mark is Mark.PARTLY else mark for mark in self.marks)
        return ", ".join(f"{numbers[mark]} {mark}" for mark in TROUBLE if numbers[mark])


def strip_writer(days: Sequence[date], links: Links, watch: str) -> Callable[[Strip], Markup]:
    """Write each mark as a link to its night. The keyboard reaches the nights by the axis instead."""
    addresses = {night: escape(links.night(watch, night)) for night in days}

    def link(mark: Mark, night: date) -> str:
        if mark is Mark.BLANK:
            return "<i></i>"
        return f'<a class="n-{mark.name.lower()}" href="{addresses[night]}" title="{night}: {mark}" tabindex="-1"></a>'

    # A page has ten thousand marks, but few different strips.
    return cache(lambda strip: Markup("".join(map(link, strip.marks, days))))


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
