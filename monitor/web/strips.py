"""Nights as rows of marks, and each variant's share of good ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from markupsafe import Markup

from checks.model.cell import Verdict
from checks.model.status import CellStatus, Health
from monitor.history.calendar import Calendar, Mark, worst
from monitor.web.links import Links
from monitor.web.wording import day

SHARE_NIGHTS = 30


@dataclass(frozen=True)
class Strip:
    marks: tuple[Mark, ...]  # oldest first

    @classmethod
    def worst_of(cls, strips: Iterable["Strip"]) -> "Strip":
        return cls(tuple(map(worst, zip(*(strip.marks for strip in set(strips)), strict=True))))

    @property
    def summary(self) -> str:
        missed = self.marks.count(Mark.MISSING) + self.marks.count(Mark.PARTLY)
        numbers = {"missed": missed, "bad": self.marks.count(Mark.BAD), "unknown": self.marks.count(Mark.UNKNOWN)}
        return ", ".join(f"{number} {word}" for word, number in numbers.items() if number)


class _MarksOfNight(dict[Mark, Markup]):
    """A page has ten thousand marks but few different ones, so each is written once."""

    def __init__(self, address: str, label: str) -> None:
        self._address, self._label = address, label

    def __missing__(self, mark: Mark) -> Markup:
        link = Markup('<a class="n-{}" href="{}" title="{}: {}" tabindex="-1"></a>')
        return self.setdefault(mark, link.format(mark.name.lower(), self._address, self._label, mark))


def night_links(days: Sequence[date], links: Links, watch: str) -> list[dict[Mark, Markup]]:
    """Make for each night the link that each mark would be. The keyboard reaches every night by the axis."""
    return [_MarksOfNight(links.night(watch, night), day(night, days[-1])) for night in days]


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
    rows = (row for of_cell in calendar.rows.values() for row in of_cell.values())
    first_judged = min((row.night for row in rows if row.verdict not in (None, Verdict.UNKNOWN)), default=date.max)
    shares = {}
    for variant, of_variant in strips.items():
        recent = list(zip(calendar.days, Strip.worst_of(of_variant).marks, strict=True))[-SHARE_NIGHTS:]
        marks = [mark for night, mark in recent if night >= first_judged]
        good = marks.count(Mark.GOOD)
        shares[variant] = Share(good, good + sum(map(marks.count, (Mark.BAD, Mark.MISSING, Mark.PARTLY))))
    return shares
