"""Which of the packages that changed between a good and a bad install make it bad."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import cache

from checks.model.build import Install


def find_culprits(good: Install, bad: Install, changed: Sequence[str], fails: Callable[[Install], bool]) -> list[str]:
    """Try the good install with some of the `changed` packages, which both have, taken from the bad one.

    Mixes that keep every requirement go first, since breaking a pin can fail for a reason of its own. Only among
    packages that such a mix cannot part are pins then ignored.
    """

    @cache
    def fails_with(taken: frozenset[str]) -> bool:
        return taken == frozenset(changed) or (bool(taken) and fails(mix(good, bad, taken)))

    def with_needs(taken: frozenset[str]) -> frozenset[str]:
        return _with_needs(good, bad, taken, changed)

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


def _with_needs(good: Install, bad: Install, taken: frozenset[str], changed: Collection[str]) -> frozenset[str]:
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
