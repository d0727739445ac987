from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.bisection import NotAsStated, Outcome, find_boundary, find_culprits
from checks.model.build import Install

NIGHTS = [date(2026, 1, 1) + timedelta(number) for number in range(60)]


def search(first_bad, skipped=(), good=None, bad=None):
    tried = []

    def trial(night, steps):
        tried.append((number := NIGHTS.index(night), steps))
        return Outcome.SKIPPED if number in skipped else Outcome.BAD if number >= first_bad else Outcome.GOOD

    return find_boundary(NIGHTS, trial, *(None if end is None else NIGHTS[end] for end in (good, bad))), tried


@given(st.integers(1, 59), st.sets(st.integers(1, 58)), st.sampled_from([0, None]))
def test_the_boundary_is_as_tight_as_the_skipped_nights_allow(first_bad, skipped, good):
    found, tried = search(first_bad, skipped, good)
    last = max(number for number in range(first_bad) if number not in skipped)
    first = min(number for number in range(first_bad, 60) if number not in skipped)
    assert (found.last_good, found.first_bad) == (NIGHTS[last], NIGHTS[first])
    assert found.skipped == tuple(NIGHTS[last + 1 : first])
    assert len({number for number, _ in tried}) == len(tried)


@pytest.mark.parametrize("first_bad", range(1, 60, 7))
def test_no_more_steps_follow_than_were_announced(first_bad):
    _, tried = search(first_bad, good=0)
    assert len(tried) <= 8
    assert all(len(tried) - position - 1 <= steps for position, (_, steps) in enumerate(tried))


def test_without_a_good_night_it_goes_back_in_doubling_steps():
    assert [number for number, _ in search(50)[1]][:5] == [59, 58, 56, 52, 44]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((5, (), 10, 20), "2026-01-11 was given as good, and it is bad"),
        ((30, (), 10, 20), "2026-01-21 was given as bad, and it is good"),
        ((15, {20}, 10, 20), "given as bad, and it cannot be tried"),
        ((60,), "the newest night that can be tried is good"),
        ((0,), "no listed night is good; the oldest that could be tried is 2026-01-01"),
        ((0, range(60)), "no night can be tried"),
    ],
)
def test_ends_that_are_not_as_stated(arguments, says):
    with pytest.raises(NotAsStated, match=says):
        search(*arguments)


def install(generation, names, pins=()):
    """Every package has the version `generation`. Each pin is a requirer and the package that it pins exactly."""
    requires = {}
    for requirer, name in pins:
        pin = SimpleNamespace(name=name, optional=False, matches=lambda build: build == generation)
        requires.setdefault(requirer, []).append(pin)
    return Install(dict.fromkeys(names, generation), requires)


def new_in(mixed):
    return {name for name, generation in mixed.builds.items() if generation == "new"}


NAMES = list("abcdefghijkl")


@given(st.sets(st.sampled_from(NAMES), min_size=1, max_size=3), st.sampled_from([all, any]))
def test_culprits_that_fail_together_or_each_alone(guilty, how):
    def fails(mixed):
        return how(name in new_in(mixed) for name in guilty)

    assert find_culprits(install("old", NAMES), install("new", NAMES), NAMES, fails) == sorted(guilty)


def test_a_broken_pin_does_not_get_an_innocent_pair_blamed():
    def fails(mixed):
        return "c" in new_in(mixed) or mixed.builds["a"] != mixed.builds["b"]

    good, bad = (install(generation, "abc", ["ba"]) for generation in ("old", "new"))
    assert find_culprits(good, bad, list("abc"), fails) == ["c"]


def test_packages_that_pin_each_other_are_still_told_apart():
    good, bad = (install(generation, "abc", ["ab"]) for generation in ("old", "new"))
    assert find_culprits(good, bad, list("abc"), lambda mixed: "b" in new_in(mixed)) == ["b"]


def test_a_package_that_went_is_blamed_on_the_one_that_stopped_requiring_it():
    good, bad = install("old", "abx", ["bx"]), install("new", "ab")
    assert find_culprits(good, bad, list("ab"), lambda mixed: "x" not in mixed.builds) == ["b"]
