"""Ruling out files before the resolver gets to them, with as few requests as will do."""

from collections.abc import Iterator, Sequence

from checks.matrix.satisfiability import Satisfiability
from checks.model.build import Build, Requirement
from checks.model.evidence import BadFile, Pins
from monitor.sources.pip.finder import Finder
from monitor.sources.pip.requirements import PipRequirement

MAX_BATCH = 32
READ_ONE_BY_ONE = 9  # files turned down before a sibling's metadata may speak for the next
SIBLINGS_COMPARED = 3


class Lookahead:
    """For one resolution of one cell. `pins` gives, for some packages, the only files that may be chosen."""

    def __init__(self, finder: Finder, pins: Pins) -> None:
        self.finder, self.pins = finder, pins
        self._satisfiability = Satisfiability(self._options, self._needs, self._matches)

    def viable(self, builds: Sequence[Build], extras: frozenset[str]) -> Iterator[Build]:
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

    def _matches(self, requirement: Requirement) -> Sequence[Build]:
        assert isinstance(requirement, PipRequirement)
        listed = self.finder.matches(requirement, self.pins.get(requirement.name))
        return [*self.finder.matches_by_url(requirement), *listed] if self.finder.by_url else listed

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

    def _worth_reading(self, builds: Sequence[Build], extras: frozenset[str]) -> Iterator[Build]:
        """Yield the files in turn, less those that a sibling rules out.

        A fault that has lasted for months would have every Python's wheel of every night read. So once a project's
        wheels are seen to require the same whatever their Python, one wheel a version and platform is read for all
        cells. It can only rule a file out: one that is chosen has had its own metadata read.
        """
        yield from self._fetched_ahead(builds[:READ_ONE_BY_ONE])
        if not (older := builds[READ_ONE_BY_ONE:]):
            return
        pairs = ((build, self.finder.sibling(build)) for build in builds[:SIBLINGS_COMPARED])
        if any(self._needs(build, extras) != self._needs(sibling, extras) for build, sibling in pairs):
            yield from self._fetched_ahead(older, MAX_BATCH)
            return
        siblings = self._fetched_ahead(list(map(self.finder.sibling, older)), READ_ONE_BY_ONE)
        for build, sibling in zip(older, siblings, strict=True):
            if not self._needs(sibling, extras) or self._satisfiability.of_file(sibling, extras):
                yield build

    def _fetched_ahead(self, builds: Sequence[Build], batch: int = 1) -> Iterator[Build]:
        """Yield the files in turn, and fetch the metadata of ever more of them at once."""
        start = 0
        while start < len(builds):
            self.finder.fetch_ahead(builds[start : start + batch])
            yield from builds[start : start + batch]
            start += batch
            batch = min(2 * start, MAX_BATCH)
