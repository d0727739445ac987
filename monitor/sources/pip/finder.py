"""One cell's view of the indexes: the files it can use, best first, and what each of them requires."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter

from packaging.version import Version

from checks.matrix.satisfiability import Satisfiability
from checks.model.build import Build, Fit, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Pins
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.metadata import MetadataReader
from monitor.sources.pip.requirements import PipRequirement
from monitor.sources.pip.tags import Machines

MAX_BATCH = 32


# Files by their tags, each with the rank of its version and its rank among equals. Lower is better.
Ranked = Mapping[Fit, Sequence[tuple[int, int, Build]]]


def rank_files(builds: Sequence[Build], installer: Installer) -> Ranked:
    """All of the order that is the same in every cell. Of equal files uv takes the first listed, and pip the last."""
    versions = sorted(
        {build.version: build.native.version for build in builds}.items(), key=itemgetter(1), reverse=True
    )
    ranks = {text: rank for rank, (_, same) in enumerate(groupby(versions, itemgetter(1))) for text, _ in same}
    in_turn = sorted(
        builds if installer.prefers_first_listed else reversed(builds), key=attrgetter("native.build_tag"), reverse=True
    )
    by_fit: dict[Fit, list[tuple[int, int, Build]]] = {}
    for place, build in enumerate(in_turn):
        by_fit.setdefault(build.fit, []).append((ranks[build.version], place, build))
    return by_fit


@dataclass(frozen=True)
class Catalogue:
    """What all the cells of a variant share."""

    read_ahead: Callable[[str], None]
    visible: Callable[[str], Ranked]
    linked: Callable[[str], Mapping[str, Sequence[Build]]]  # the file at a direct URL, by its project
    metadata: MetadataReader
    machines: Machines
    pre: bool


class Finder:
    def __init__(self, cell: Cell, catalogue: Catalogue, roots: Sequence[PipRequirement]) -> None:
        self.cell, self.roots, self.installer = cell, roots, catalogue.machines.installer
        self.read_ahead = catalogue.read_ahead
        self._catalogue = catalogue
        self._markers = catalogue.machines.markers(cell.platform, cell.python)
        self._usable: dict[str, list[Build]] = {}
        self._by_version: dict[str, dict[Version, list[Build]]] = {}

    def usable(self, name: str) -> Sequence[Build]:
        """Yanked files and pre-releases included."""
        if name not in self._usable:
            _, platform, python = self.cell
            ranked: list[tuple[int, int, int, Build]] = []
            for files in self._catalogue.visible(name).values():
                tags = files[0][-1].native.tags
                rank = tags.rank(platform, python)
                if rank is not None and self._catalogue.machines.admit_python(tags.requires_python, python):
                    ranked += [(version, rank, place, build) for version, place, build in files]
            self._usable[name] = [entry[-1] for entry in sorted(ranked)]
        return self._usable[name]

    def matches(self, requirement: PipRequirement, among: Sequence[Build] | None = None) -> Sequence[Build]:
        """Of the usable files, or of `among`, those whose version suits."""
        if requirement.url:
            linked = self._catalogue.linked(requirement.url).get(requirement.name, ())
            return [build for build in linked if build.fit.admits(*self.cell[1:]) and (among is None or build in among)]
        if among is None:
            among = self.usable(requirement.name)
            if requirement.pin and len(among) > 4:
                among = self._versions(requirement.name).get(requirement.pin, ())
        return [build for build in among if requirement.matches(build)] if requirement.specifier else among

    def choices(self, requirements: Sequence[PipRequirement], among: Sequence[Build] | None = None) -> Sequence[Build]:
        """What the installer would try for requirements on one project, in order."""
        found = among
        for requirement in (
            sorted(requirements, key=lambda each: (not each.url, not each.pin)) if requirements[1:] else requirements
        ):
            found = self.matches(requirement, found)
        found = found or ()
        if not (
            self._catalogue.pre
            or (not self.installer.prereleases_as_last_resort and any(each.names_prerelease for each in requirements))
        ):
            finished = [build for build in found if not build.native.version.is_prerelease]
            # pip turns to pre-releases if no release matches; uv if none works out, even where one is named.
            found = (
                list(dict.fromkeys([*finished, *found]))
                if self.installer.prereleases_as_last_resort
                else finished or found
            )
        if freshness := [build for build in found if not build.yanked]:
            return freshness
        # PEP 592 lets a pin have a yanked file; uv grants that to the command's own pins only.
        return (
            found
            if any(
                each.pinned and (self.installer.dependencies_may_pin_yanked or each in self.roots)
                for each in requirements
            )
            else ()
        )

    def satisfiability(self, pins: Pins) -> Satisfiability:
        def options(requirement: Requirement) -> Iterator[Build]:
            assert isinstance(requirement, PipRequirement)
            return self._in_batches(self.matches(requirement, pins.get(requirement.name)))

        return Satisfiability(options, self.needs_if_readable)

    def viable(
        self, builds: Sequence[Build], extras: frozenset[str], satisfiability: Satisfiability
    ) -> Iterator[Build]:
        """The best readable file of each version, unless it needs something that no viable file meets."""
        last = None
        for build in self._in_batches(builds):
            if build.version != last and self.needs(build, extras) is not None:
                last = build.version
                if satisfiability.of_file(build, extras):
                    yield build

    def _in_batches(self, builds: Sequence[Build]) -> Iterator[Build]:
        """The files in turn. Once the first has been turned down, ever more of the next are fetched ahead."""
        fetched = 1
        for position, build in enumerate(builds):
            if position == fetched:
                fetched += min(2 * position, MAX_BATCH)
                self.fetch_ahead(builds[position:fetched])
            yield build

    def fetch_ahead(self, builds: Sequence[Build]) -> None:
        for build in builds:
            if not build.sdist:
                self._catalogue.metadata.start(build)

    def needs(self, build: Build, extras: frozenset[str]) -> Sequence[PipRequirement] | None:
        """None if the installer skips the file. Raises BadFile if it stops at it."""
        if build.sdist:
            return ()
        reader = self._catalogue.metadata
        metadata, flaw = reader.read(build)
        if flaw and not reader.overlooks(build, metadata):
            if flaw.fatal:
                raise flaw
            return None
        if not self._catalogue.machines.admit_python(metadata.requires_python, self.cell.python):
            return None
        return metadata.needs(self._markers, extras)

    def needs_if_readable(self, build: Build, extras: frozenset[str]) -> Sequence[PipRequirement] | None:
        """For looking ahead: a file that would stop the installer must do so only when its turn comes."""
        try:
            needs = self.needs(build, extras)
        except BadFile:
            return ()
        for requirement in needs or ():
            self.read_ahead(requirement.name)
        return needs

    def _versions(self, name: str) -> Mapping[Version, Sequence[Build]]:
        if name not in self._by_version:
            by_version: dict[Version, list[Build]] = {}
            for build in self.usable(name):
                by_version.setdefault(build.native.public, []).append(build)
            self._by_version[name] = by_version
        return self._by_version[name]
