"""One cell's view of the indexes: the files it can use, best first, and what each of them requires."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from packaging.version import Version

from checks.model.build import Build, Fit, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Defect
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.metadata import MetadataReader, is_overlooked
from monitor.sources.pip.requirements import PipRequirement
from monitor.sources.pip.tags import Machines
from monitor.text import redact

_SOURCE_URL = re.compile(r"(https?|(git|hg|svn|bzr)(\+\w+)?)://(?![^?#]+\.whl($|[?#]))", re.IGNORECASE)

# Files by their tags, each with the rank of its version and its rank among equals. Lower is better.
Ranked = Mapping[Fit, Sequence[tuple[int, int, Build]]]


def rank_files(sources: Sequence[Sequence[Build]], installer: Installer, source_first: bool = False) -> Ranked:
    """Work out all of the installer's order that is the same in every cell.

    Of one version, the files of an earlier source come first. With `source_first`, all its versions do, and a version
    that it has is not looked for in a later one, even if none of its files suits.
    """
    versions = sorted(
        {build.version: build.native.version for builds in sources for build in builds}.items(),
        key=itemgetter(1),
        reverse=True,
    )
    ranks = {text: rank for rank, (_, same) in enumerate(groupby(versions, itemgetter(1))) for text, _ in same}
    by_fit: dict[Fit, list[tuple[int, int, Build]]] = {}
    taken: set[str] = set()
    for position, builds in enumerate(sources):
        if source_first:
            builds = [build for build in builds if build.version not in taken]
            taken.update(build.version for build in builds)
        offset, step = (position * len(versions), 1) if source_first else (position, len(sources))
        listed = builds if installer.prefers_first_listed else reversed(builds)
        for place, build in enumerate(sorted(listed, key=attrgetter("native.build_tag"), reverse=True)):
            by_fit.setdefault(build.fit, []).append((offset + step * ranks[build.version], place, build))
    return by_fit


class VariantIndexes(NamedTuple):
    """What all the cells of a variant share."""

    read_ahead: Callable[[str], None]
    visible: Callable[[str], Ranked]
    linked: Callable[[str, str], Sequence[Build]]  # a project's file at a direct URL
    metadata: MetadataReader
    machines: Machines
    pre: bool
    source_first: bool  # an index's versions are all tried before the next index's
    wheels_only: Callable[[str], bool]  # whether a project's source archives are no builds of it
    stand_ins: Mapping[str, str]  # release -> the nightly that is installed in its place


class Finder:
    def __init__(
        self,
        cell: Cell,
        indexes: VariantIndexes,
        roots: Sequence[PipRequirement],
        constraints: Sequence[PipRequirement],
    ) -> None:
        self.cell, self.roots, self.constraints = cell, roots, constraints
        self.installer, self.read_ahead = indexes.machines.installer, indexes.read_ahead
        self.by_url: dict[PipRequirement, None] = {}  # the requirements by URL that have been met with so far
        self._indexes = indexes
        self._refused_at_install: dict[Build, BadFile] = {}  # uv resolves with these, and fails if it chooses one
        self._markers = indexes.machines.markers(cell.platform, cell.python)
        self.usable, self.needs = cache(self._find_usable), cache(self._read_needs)
        self._by_version, self._siblings = cache(self._group_by_version), cache(self._find_siblings)
        self._choices_for = cache(lambda requirement: self._find_choices([requirement], None))

    def _find_usable(self, name: str) -> Sequence[Build]:
        """List the files that suit the cell, best first, yanked ones and pre-releases included."""
        _, platform, python = self.cell
        ranked: list[tuple[int, int, int, Build]] = []
        refused: set[Fit] = set()  # by `Requires-Python`
        for fit, files in self._indexes.visible(name).items():
            tags = files[0][-1].native.tags
            if (rank := tags.rank(platform, python)) is not None:
                ranked += [(version, rank, place, build) for version, place, build in files]
                if not self._indexes.machines.admit_python(tags.requires_python, python):
                    refused.add(fit)
        builds = [entry[-1] for entry in sorted(ranked)]
        if refused and not self.installer.tries_other_files_of_a_version:
            best = {build.version: build.fit for build in reversed(builds) if not build.yanked}
            builds = [build for build in builds if best.get(build.version) not in refused]
        for constraint in (constraint for constraint in self.constraints if constraint.name == name):
            builds = list(filter(constraint.matches, builds))
        return [build for build in builds if build.fit not in refused] if refused else builds

    def matches(self, requirement: PipRequirement, among: Sequence[Build] | None = None) -> Sequence[Build]:
        """Select those of the usable files, or of `among`, whose version suits."""
        if requirement.url:
            linked = self._indexes.linked(requirement.name, requirement.url)
            return [build for build in linked if build.fit.admits(*self.cell[1:]) and (among is None or build in among)]
        if among is None:
            among = self.usable(requirement.name)
            if requirement.pin and len(among) > 4:
                among = self._by_version(requirement.name).get(requirement.pin, ())
        return [build for build in among if requirement.matches(build)] if requirement.specifier else among

    def matches_by_url(self, requirement: PipRequirement) -> list[Build]:
        """List the files that other requirements name by URL, and that meet this one too."""
        others = (other for other in self.by_url if other.name == requirement.name and other is not requirement)
        return [build for other in others for build in self.matches(other) if requirement.matches(build)]

    def choices(self, requirements: Sequence[PipRequirement], among: Sequence[Build] | None = None) -> Sequence[Build]:
        """List what the installer would try for requirements on one project, in order."""
        if among is None and len(requirements) == 1:
            return self._choices_for(requirements[0])
        return self._find_choices(requirements, among)

    def _find_choices(self, requirements: Sequence[PipRequirement], among: Sequence[Build] | None) -> Sequence[Build]:
        requirements = sorted(requirements, key=lambda requirement: (not requirement.url, not requirement.pin))
        found = among
        for requirement in requirements:
            found = self.matches(requirement, found)
        if not found:
            return ()
        if not self._indexes.pre:
            finished = [build for build in found if not build.native.version.is_prerelease]
            if self.installer.prereleases_as_last_resort:
                origins = list(dict.fromkeys(build.origin for build in found))
                found = list(dict.fromkeys([*finished, *found]))
                if self._indexes.source_first:
                    found.sort(key=lambda build: origins.index(build.origin))
            elif not any(requirement.names_prerelease for requirement in requirements):
                found = finished or found
        pins = (requirement for requirement in requirements if requirement.pinned)
        if not_yanked := [build for build in found if not build.yanked]:
            found = not_yanked
        elif not any(self.installer.dependencies_may_pin_yanked or pin in self.roots for pin in pins):
            return ()
        if self._indexes.wheels_only(requirements[0].name) and not requirements[0].url:
            # A source archive is a choice only where it keeps the installer from a wheel.
            first = next((place for place, build in enumerate(found) if not build.sdist), 0)
            return [build for place, build in enumerate(found) if place < first or not build.sdist]
        return found

    def sibling(self, build: Build) -> Build:
        """Find the wheel of a file's version and platforms that every cell agrees on, whichever Python it is for."""
        key = build.version, build.origin, build.fit.platforms
        return build if build.sdist else self._siblings(build.name).get(key, build)

    def _find_siblings(self, name: str) -> Mapping[tuple[object, ...], Build]:
        ranked = sorted(chain.from_iterable(self._indexes.visible(name).values()), reverse=True)
        wheels = (file for _, _, file in ranked if not (file.sdist or file.yanked))
        return {(file.version, file.origin, file.fit.platforms): file for file in wheels}

    def fetch_ahead(self, builds: Sequence[Build]) -> None:
        for build in builds:
            if not build.sdist:
                self._indexes.metadata.wheels.start(build)

    def _read_needs(self, build: Build, extras: frozenset[str]) -> Sequence[PipRequirement] | None:
        """List what a file requires here; None if the installer skips it. Raises BadFile if it stops at it."""
        metadata, flaw = self._indexes.metadata.read(build)
        if flaw and not is_overlooked(build, metadata, self.installer):
            if not flaw.fatal:
                return None
            self._refused_at_install[build] = flaw
        if not self._indexes.machines.admit_python(metadata.requires_python, self.cell.python):
            return None
        needs = metadata.needs(self._markers, extras)
        if nightlies := self._indexes.stand_ins:
            needs = [need.on(nightlies[need.name]) if need.name in nightlies else need for need in needs]
        if by_url := [requirement for requirement in needs if requirement.url]:
            if not self.installer.follows_urls_of_dependencies:
                problem = f"requires {by_url[0].name} by URL, which {self.installer.name} refuses of a dependency"
                raise BadFile(build, Defect.MALFORMED, problem, *(f"Requires-Dist: {line}" for line in by_url[:5]))
            for requirement in by_url:
                self._check_address(build, requirement)
            self.by_url.update(dict.fromkeys(by_url))
        return needs

    def _check_address(self, dependent: Build, requirement: PipRequirement) -> None:
        """Raise BadFile for a URL at which pip stops: a local path, or a wheel of another project or system."""
        url = requirement.url or ""
        for linked in self._indexes.linked(requirement.name, url):
            if url.lower().partition(":")[0].endswith("file"):
                problem = "a path on its publisher's machine"
            elif linked.sdist and not _SOURCE_URL.match(url):
                problem = "an address that is not one of its files"
            elif not linked.fit.admits(self.cell.platform, self.cell.python):
                problem = "a wheel that these cells cannot use"
            else:
                continue
            chain = redact(f"{dependent} → {requirement}")
            raise BadFile(linked, Defect.WRONG_LINK, f"is required by {dependent.name} as {problem}", chain)

    def install(self, chosen: Iterable[tuple[Build, frozenset[str]]]) -> Install:
        """Make the Install of these files. A file comes once for each set of extras that is asked of it."""
        builds: dict[str, Build] = {}
        requires: dict[str, list[PipRequirement]] = {}
        for build, extras in chosen:
            builds[build.name], needs = build, self.needs(build, extras) or ()
            requires[build.name] = list(dict.fromkeys([*requires.get(build.name, ()), *needs]))
        read = {build: self._indexes.metadata.read(build)[0] for build in builds.values()}
        incomplete = frozenset(build.name for build in read if build.sdist and not read[build].is_complete)
        provided = {build.name: read[build].extras for build in read if not build.sdist}
        return Install(builds, requires, incomplete, provided)

    def check_chosen(self, install: Install) -> None:
        """Raise BadFile if the installer would refuse one of the files once it has chosen them."""
        for build, flaw in self._refused_at_install.items():
            if install.builds.get(build.name) is build:
                raise flaw

    def _group_by_version(self, name: str) -> Mapping[Version, Sequence[Build]]:
        by_version: dict[Version, list[Build]] = {}
        for build in self.usable(name):
            by_version.setdefault(build.native.public, []).append(build)
        return by_version
