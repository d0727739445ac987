"""Finding the night, and then the packages, that made a command fail. The caller installs and runs."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from datetime import date
from enum import StrEnum
from functools import cache, partial
from typing import NamedTuple

from checks.model.build import Install


class Outcome(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class Run(NamedTuple):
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


def find_culprits(good: Install, bad: Install, changed: Sequence[str], fails: Callable[[Install], bool]) -> list[str]:
    """Try the good install with some of the `changed` packages, which both have, taken from the bad one.

    Mixes that keep every requirement go first, since breaking a pin can fail for a reason of its own. Only among
    packages that such a mix cannot part are pins then ignored.
    """

    @cache
    def fails_with(taken: frozenset[str]) -> bool:
        return taken == frozenset(changed) or (bool(taken) and fails(mix(good, bad, taken)))

    with_needs = partial(_with_needs, good, bad, changed)
    suspects = with_needs(_minimal_causes(changed, fails_with, with_needs))
    culprits = _minimal_causes([name for name in changed if name in suspects], fails_with, lambda taken: taken)
    return [name for name in changed if name in (culprits or changed)]


def _minimal_causes(
    names: Sequence[str], fails: Callable[[frozenset[str]], bool], widen: Callable[[frozenset[str]], frozenset[str]]
) -> frozenset[str]:
    """Collect each smallest set of names that fails, until the other names together do not."""
    found: frozenset[str] = frozenset()
    while names and fails(widen(frozenset(names))):
        found |= _one_cause(names, lambda taken: fails(widen(taken)))
        names = [name for name in names if found.isdisjoint(widen(frozenset([name])))]
    return found


def _one_cause(names: Sequence[str], fails: Callable[[frozenset[str]], bool]) -> frozenset[str]:
    """The last name of the shortest run that fails is needed. If it does not fail alone, so is one before it."""
    cause: frozenset[str] = frozenset()
    while names and not (cause and fails(cause)):
        runs = [cause.union(names[: last + 1]) for last in range(len(names) - 1)]
        last = bisect_left(runs, True, key=fails)
        cause, names = cause | {names[last]}, names[:last]
    return cause


def mix(good: Install, bad: Install, taken: Collection[str]) -> Install:
    """Take some packages from the bad install. One that only either side has comes if something requires it."""
    sides = {name: bad if name in taken else good for name in good.builds if name in bad.builds}
    pending = list(sides)
    while pending:
        side = sides[name := pending.pop()]
        for required in side.requires.get(name, ()):
            if required.name not in sides and required.name in side.builds and not required.optional:
                sides[required.name] = side
                pending.append(required.name)
    return Install(
        {name: side.builds[name] for name, side in sides.items()},
        {name: side.requires.get(name, ()) for name, side in sides.items()},
    )


def _with_needs(good: Install, bad: Install, changed: Collection[str], taken: frozenset[str]) -> frozenset[str]:
    """Add the changed packages without which the mix would break a requirement."""
    while True:
        mixed = mix(good, bad, taken)
        at_odds = {
            party
            for name, requirements in mixed.requires.items()
            for required in requirements
            if required.name in mixed.builds and not required.matches(mixed.builds[required.name])
            for party in (name, required.name)
        }
        if not (more := at_odds.intersection(changed) - taken):
            return taken
        taken |= more
