"""Searching nights for the first bad one."""

from collections.abc import Callable, Sequence
from datetime import date
from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class Run(NamedTuple):
    """How a command did in one install."""

    outcome: Outcome
    remark: str  # a few words
    output: tuple[str, ...] = ()  # its last lines


# Tries a night. It is also told about how many tries will follow, or None while no good night is known.
Trial = Callable[[date, int | None], Outcome]


class NotAsStated(Exception):
    """An end of the range is not good, or not bad, so there is nothing to search between."""


class Boundary(NamedTuple):
    last_good: date
    first_bad: date
    skipped: tuple[date, ...]  # the nights between them, any of which may be the first bad one


def find_boundary(nights: Sequence[date], trial: Trial, good: date | None, bad: date | None) -> Boundary:
    """Check both ends, then halve the nights between them. `nights` ascend, and no night is tried twice.

    Without `bad`, it is the newest night that can be tried. Without `good`, one is sought in doubling steps.
    """
    nights = [night for night in nights if (good or date.min) <= night <= (bad or date.max)]
    untried = list(nights)

    def attempt(night: date, steps: int | None) -> Outcome:
        untried.remove(night)
        return trial(night, steps)

    steps = _steps(len(nights) - 2)
    if good and (outcome := attempt(good, steps + 1)) is not Outcome.GOOD:
        raise NotAsStated(f"{good} was given as good, and it {_IS[outcome]}")
    outcome = Outcome.SKIPPED
    for night in [bad] if bad else untried[::-1]:
        if (outcome := attempt(night, steps if good else None)) is not Outcome.SKIPPED:
            break
    if outcome is not Outcome.BAD:
        subject = f"{bad} was given as bad, and it" if bad else "the newest night that can be tried"
        raise NotAsStated(f"{subject} {_IS[outcome]}" if bad or outcome is Outcome.GOOD else "no night can be tried")
    bad, stride = night, 1

    while good is None:
        if not (earlier := [night for night in untried if night < bad]):
            raise NotAsStated(f"no listed night is good; the oldest that could be tried is {bad}")
        night = earlier[max(0, len(earlier) - stride)]
        outcome = attempt(night, None)
        if outcome is Outcome.GOOD:
            good = night
        elif outcome is Outcome.BAD:
            bad, stride = night, 2 * stride

    while between := [night for night in untried if good < night < bad]:
        night = between[len(between) // 2]
        outcome = attempt(night, _steps(len(between)) - 1)
        good = night if outcome is Outcome.GOOD else good
        bad = night if outcome is Outcome.BAD else bad
    return Boundary(good, bad, tuple(night for night in nights if good < night < bad))


_IS = {Outcome.GOOD: "is good", Outcome.BAD: "is bad", Outcome.SKIPPED: "cannot be tried"}


def _steps(nights_between: int) -> int:
    return max(0, nights_between).bit_length()
