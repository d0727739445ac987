"""Sparing the resolver: a walk that answers most cells, and ruling out files with as few requests as will do."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from checks.matrix.satisfiability import MAX_DEPTH, Satisfiability
from checks.model.build import Build, Install, Requirement
from checks.model.evidence import BadFile, Pins, Unknown
from monitor.sources.pip.finder import Finder
from monitor.sources.pip.requirements import PipRequirement

MAX_PACKAGES = 2000
MAX_BATCH = 32
READ_ONE_BY_ONE = 9  # files turned down before a sibling's metadata may speak for the next
SIBLINGS_COMPARED = 3


class Lookahead:
    """For one resolution of one cell. `pins` gives, for some packages, the only files that may be chosen."""

    def __init__(self, finder: Finder, pins: Pins) -> None:
        self.finder, self.pins = finder, pins
        self._satisfiability = Satisfiability(self._options, self._needs, self._matches)

    def viable(self, builds: Iterable[Build], extras: frozenset[str]) -> Iterator[Build]:
        """Yield the best readable file of each version, unless it needs something that no viable file meets."""
        last = None
        for build in self._worth_reading(builds, extras):
            if build.version == last:
                continue
            readable = self.finder.needs(build, extras) is not None
            if readable or not self.finder.installer.tries_other_files_of_a_version:
                last = build.version
            if readable and self._satisfiability.of_file(build, extras):
                yield build

    def _matches(self, requirement: Requirement) -> Iterable[Build]:
        assert isinstance(requirement, PipRequirement)
        listed = self.finder.matches(requirement, self.pins.get(requirement.name))
        return chain(self.finder.matches_by_url(requirement), listed) if self.finder.by_url else listed

    def _options(self, requirement: Requirement) -> Iterator[Build]:
        return self._worth_reading(self._matches(requirement), requirement.extras)

    def _needs(self, build: Build, extras: frozenset[str]) -> Sequence[PipRequirement] | None:
        """List what a file requires. One that would stop the installer must do so only when its turn comes."""
        try:
            needs = self.finder.needs(build, extras)
        except BadFile:
            return ()
        for requirement in needs or ():
            self.finder.read_ahead(requirement.name)
        return needs

    def _worth_reading(self, builds: Iterable[Build], extras: frozenset[str]) -> Iterator[Build]:
        """Yield the files in turn, less those that a sibling rules out.

        A fault that has lasted for months would have every Python's wheel of every night read. So once a project's
        wheels are seen to require the same whatever their Python, one wheel a version and platform is read for all
        cells. It can only rule a file out: one that is chosen has had its own metadata read.
        """
        builds, newest = iter(builds), []
        for build in self._fetched_ahead(islice(builds, READ_ONE_BY_ONE)):
            newest.append(build)
            yield build
        if not (older := list(builds)):
            return
        pairs = ((build, self.finder.sibling(build)) for build in newest[:SIBLINGS_COMPARED])
        if any(self._needs(build, extras) != self._needs(sibling, extras) for build, sibling in pairs):
            yield from self._fetched_ahead(older, MAX_BATCH)
            return
        siblings = self._fetched_ahead(map(self.finder.sibling, older), READ_ONE_BY_ONE)
        for build, sibling in zip(older, siblings, strict=True):
            if not self._needs(sibling, extras) or self._satisfiability.of_file(sibling, extras):
                yield build

    def _fetched_ahead(self, builds: Iterable[Build], size: int = 1) -> Iterator[Build]:
        """Yield the files in turn, and fetch the metadata of ever more of them at once."""
        builds, count = iter(builds), 0
        while batch := list(islice(builds, size)):
            for build in batch:
                self.finder.fetch_ahead(build)
            yield from batch
            size = min(2 * (count := count + size), MAX_BATCH)


def walk(finder: Finder, pins: Pins, lookahead: Lookahead | None = None) -> Install | None:
    """Give each requirement its own best file; None if two disagree, which only a resolver can settle.

    With `lookahead`, best means best that is viable. Each level's requests are all started before any is awaited.
    """

    def best_for(requirement: PipRequirement) -> Build | None:
        known = [other for other in known_first if other.name == requirement.name]
        choices = finder.choices([requirement, *known], pins.get(requirement.name))
        with suppress(BadFile):
            if best := next(lookahead.viable(choices, requirement.extras) if lookahead else choices, None):
                finder.fetch_ahead(best)
                return best
        return None

    builds: dict[str, Build] = {}
    chosen: dict[tuple[Build, frozenset[str]], None] = {}
    level, seen = list(finder.roots), set(finder.roots)
    names = {root.name for root in level}
    known_first: list[PipRequirement] = []  # the roots and a lone root's needs: installers see them before all others
    certain = True  # once it is not, the walk goes on for the sake of the requests that it starts
    for depth in range(MAX_DEPTH):
        for requirement in level:
            finder.read_ahead(requirement.name)
        best = [(wanted, build) for wanted in level if (build := best_for(wanted))]
        certain &= len(best) == len(level)
        known_first += level if depth == 0 or depth == len(finder.roots) == 1 else ()
        level = []
        for requirement, build in best:
            needs = None
            with suppress(BadFile):
                if builds.setdefault(build.name, build) is build:
                    needs = finder.needs(build, requirement.extras)
            certain &= needs is not None
            chosen[build, requirement.extras] = None
            level += [need for need in needs or () if need not in seen]
            seen.update(needs or ())
            names.update(need.name for need in needs or ())
            if len(names) > MAX_PACKAGES:
                raise Unknown(finder.cell.name, f"the install has more than the limit of {MAX_PACKAGES:,} packages")
        if not level:
            return finder.install(chosen) if certain else None
    raise Unknown(finder.cell.name, f"requirements nest deeper than the limit of {MAX_DEPTH}")
