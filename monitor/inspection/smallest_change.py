"""Resolving a few wishes into an installed environment, so that all else stays as it is where it can."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver

from checks.model.build import Build, Install, Requirement
from monitor.inspection.owners_index import OwnersIndex
from monitor.inspection.packages import Need

MOST_ROUNDS = 300
MOST_SERIES = 16  # of one package; each costs a request for its metadata


def other_than(installed: Build) -> Need:
    return Need(installed.name, lambda build: build is not installed)


def series_of(build: Build) -> list[str]:
    return re.findall(r"\d+", build.version)[:2]


def by_series(builds: Iterable[Build]) -> list[list[Build]]:
    """Keep the files of the newest release in each minor series, such as 1.26.4 of 1.26."""
    series = (list(group) for _, group in groupby(builds, series_of))
    return [[build for build in group if build.version == group[0].version] for group in series]


def smallest_change(installed: Install, index: OwnersIndex, wishes: Sequence[Requirement]) -> Install | None:
    """Grant the wishes, and keep each requirement that holds now. None if that cannot be done."""
    provider = _KeepingInstalled(installed, index)
    while True:
        try:
            result = Resolver(provider, BaseReporter()).resolve(wishes, max_rounds=MOST_ROUNDS)
        except (ResolutionImpossible, ResolutionTooDeep):
            return None
        asked = (wish for criterion in result.criteria.values() for wish in criterion.iter_requirement())
        if not provider.learn_extras(asked):
            break
    builds = {**installed.builds, **result.mapping}
    listed = (build for name, build in builds.items() if build is not installed.builds.get(name))
    # Removing a package deletes the files that it shares, so it goes before the other comes, and only if unneeded.
    gone = {name for build in listed for name in index.overwrites(build) if builds[name] is installed.builds[name]}
    kept = {name: build for name, build in builds.items() if name not in gone}
    changed = Install(kept, {name: provider.requirements(build) or () for name, build in kept.items()})
    return None if any(map(changed.dependents, gone)) else changed


class _KeepingInstalled(AbstractProvider[Requirement, Build, str]):
    """Offers the installed build first, so that the index is asked only about the packages that must move."""

    def __init__(self, installed: Install, index: OwnersIndex) -> None:
        self._installed, self._index = installed, index
        self._extras: dict[str, frozenset[str]] = {}
        self.learn_extras(chain(*installed.requires.values()))
        self._had_extras = dict(self._extras)

    def learn_extras(self, wishes: Iterable[Requirement]) -> bool:
        """Note the extras that were asked for, and tell whether any is new."""
        before = dict(self._extras)
        for wish in wishes:
            if wish.extras:
                self._extras[wish.name] = wish.extras | self._extras.get(wish.name, frozenset())
        return self._extras != before

    def requirements(self, build: Build) -> Sequence[Requirement] | None:
        name, extras = build.name, self._extras.get(build.name, frozenset())
        if build is not self._installed.builds.get(name):
            return self._index.requirements(build, extras)
        if extras <= self._had_extras.get(name, frozenset()):
            return self._installed.requires[name]
        _, same, _ = self._index.around(build)
        return self._index.requirements(same[0], extras) if same else None

    def identify(self, requirement_or_candidate: Requirement | Build) -> str:
        return requirement_or_candidate.name

    def get_preference(self, identifier: str, *arguments: Any, **options: Any) -> bool:
        """Take the installed packages last, so that one moves only once all that is asked of it is known."""
        return identifier in self._installed.builds

    def is_satisfied_by(self, requirement: Requirement, candidate: Build) -> bool:
        return requirement.matches(candidate)

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[Build]],
    ) -> Callable[[], Iterator[Build]]:
        wishes, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        nearest = partial(self._nearest_first, identifier, lambda build: all(wish.matches(build) for wish in wishes))
        return lambda: (build for build in nearest() if build not in refused and self.requirements(build) is not None)

    def _nearest_first(self, name: str, admits: Callable[[Build], bool]) -> Iterator[Build]:
        current = self._installed.builds.get(name)
        if current and admits(current):
            yield current
        if current and not self._index.holds(current):
            return
        listed = list(filter(admits, self._index.releases(name)))
        newer, same, older = self._index.around(current, listed) if current else ([], [], listed)
        ranked = sorted([*enumerate(reversed(by_series(newer))), *enumerate(by_series(older))], key=itemgetter(0))
        yield from same
        yield from (build for _, builds in ranked[:MOST_SERIES] for build in builds)

    def get_dependencies(self, candidate: Build) -> Iterator[Requirement]:
        """An installed build asks for nothing new. Any other makes the packages that it would break move too."""
        installed, name = self._installed, candidate.name
        current = installed.builds.get(name)
        tolerated = set(map(str, installed.requires[name])) if candidate is current else ()
        for requirement in self.requirements(candidate) or ():
            if str(requirement) not in tolerated and (requirement.name in installed.builds or not requirement.optional):
                yield requirement
        for parent, requirements in installed.requires.items() if candidate is not current else ():
            held = (need for need in requirements if need.name == name and (not current or need.matches(current)))
            if parent != name and not all(need.matches(candidate) for need in held):
                yield other_than(installed.builds[parent])
