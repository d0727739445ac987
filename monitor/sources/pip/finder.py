"""One cell's view of the indexes: the files it can use, best first, and what each of them requires."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain

from packaging.version import Version

from checks.model.build import Build, Fit, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Defect
from checks.model.groups import grouped
from monitor.sources.pip.indexes import Batch, PipIndexes
from monitor.sources.pip.metadata import is_overlooked
from monitor.sources.pip.requirements import PipRequirement
from monitor.text import redact

_SOURCE_URL = re.compile(r"(https?|(git|hg|svn|bzr)(\+\w+)?)://(?![^?#]+\.whl($|[?#]))", re.IGNORECASE)


class Finder:
    """Files come one at a time, so that a project's older versions are looked at only if the newer ones fail."""

    def __init__(
        self, indexes: PipIndexes, cell: Cell, roots: Sequence[PipRequirement], constraints: Sequence[PipRequirement]
    ) -> None:
        self._indexes, self.cell, self.roots, self.constraints = indexes, cell, roots, constraints
        self.installer, self.read_ahead = indexes.installer, partial(indexes.read_ahead, cell.variant)
        self.fetch_ahead = indexes.metadata.start
        self.by_url: dict[PipRequirement, None] = {}  # the requirements by URL that have been met with so far
        self._markers = indexes.machines.markers(cell.platform, cell.python)
        self._batches = cache(partial(indexes.batches, cell.variant))
        self._usable_in, self.needs = cache(self._find_usable), cache(self._read_needs)
        self._by_version, self._siblings = cache(self._group_by_version), cache(self._find_siblings)

    def usable(self, name: str) -> Iterator[Build]:
        """Yield the files that suit the cell, best first, yanked ones and pre-releases included."""
        return chain.from_iterable(self._usable_in(name, batch) for batch in self._batches(name))

    def _find_usable(self, name: str, batch: Batch) -> Sequence[Build]:
        _, platform, python = self.cell
        ranked: list[tuple[int, int, int, Build]] = []
        refused: set[Fit] = set()  # by `Requires-Python`
        for fit, files in batch().items():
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

    def _group_by_version(self, name: str, batch: Batch) -> Mapping[Version, Sequence[Build]]:
        return grouped((build.native.public, build) for build in self._usable_in(name, batch))

    def matches(self, requirement: PipRequirement, among: Iterable[Build] | None = None) -> Iterable[Build]:
        """Select those of the usable files, or of `among`, whose version suits."""
        name, pin = requirement.name, requirement.pin
        if requirement.url:
            linked = self._indexes.listings.linked(name, requirement.url)
            return [build for build in linked if build.fit.admits(*self.cell[1:]) and (among is None or build in among)]
        if among is None and pin:
            among = (build for batch in self._batches(name) for build in self._by_version(name, batch).get(pin, ()))
        among = self.usable(name) if among is None else among
        return filter(requirement.matches, among) if requirement.specifier else among

    def matches_by_url(self, requirement: PipRequirement) -> list[Build]:
        """List the files that other requirements name by URL, and that meet this one too."""
        others = (other for other in self.by_url if other.name == requirement.name and other is not requirement)
        return [build for other in others for build in self.matches(other) if requirement.matches(build)]

    def choices(self, requirements: Sequence[PipRequirement], among: Iterable[Build] | None = None) -> Iterator[Build]:
        """Yield what the installer would try for requirements on one project, in order."""
        first, *others = sorted(requirements, key=lambda requirement: (not requirement.url, not requirement.pin))
        found, indexes = self.matches(first, among), self._indexes
        for requirement in others:
            found = self.matches(requirement, found)
        if not indexes.session.watch.pre:
            found = self._releases_first(found, any(requirement.names_prerelease for requirement in requirements))
        pins = (requirement for requirement in requirements if requirement.pinned)
        if any(self.installer.dependencies_may_pin_yanked or pin in self.roots for pin in pins):
            found = _preferring(lambda build: not build.yanked, found)
        else:
            found = (build for build in found if not build.yanked)
        return _wheels(found) if indexes.wheels_only(self.cell.variant, first.name) and not first.url else iter(found)

    def _releases_first(self, builds: Iterable[Build], names_prerelease: bool) -> Iterable[Build]:
        def is_release(build: Build) -> bool:
            return not build.native.version.is_prerelease

        if not self.installer.prereleases_as_last_resort:
            return builds if names_prerelease else _preferring(is_release, builds)
        if not self._indexes.source_first:
            return _preferring(is_release, builds, then_others=True)
        builds = list(builds)
        origins = list(dict.fromkeys(build.origin for build in builds))
        return sorted(builds, key=lambda build: (origins.index(build.origin), not is_release(build)))

    def sibling(self, build: Build) -> Build:
        """Find the wheel of a file's version and platforms that every cell agrees on, whichever Python it is for."""
        key = build.version, build.origin, build.fit.platforms
        return build if build.sdist else self._siblings(build.name).get(key, build)

    def _find_siblings(self, name: str) -> Mapping[tuple[object, ...], Build]:
        ranked = (entry for batch in self._batches(name) for entry in sorted(chain(*batch().values()), reverse=True))
        wheels = (file for _, _, file in ranked if not (file.sdist or file.yanked))
        return {(file.version, file.origin, file.fit.platforms): file for file in wheels}

    def objection(self, build: Build) -> BadFile | None:
        """Return the flaw in a file's metadata, unless the installer overlooks it."""
        metadata, flaw = self._indexes.metadata.read(build)
        return flaw if flaw and not is_overlooked(build, metadata, self.installer) else None

    def _read_needs(self, build: Build, extras: frozenset[str]) -> Sequence[PipRequirement] | None:
        """List what a file requires here; None if the installer skips it. Raises BadFile if it stops at it."""
        if (flaw := self.objection(build)) and not flaw.fatal:
            return None
        metadata = self._indexes.metadata.read(build)[0]
        if not self._indexes.machines.admit_python(metadata.requires_python, self.cell.python):
            return None
        needs = metadata.needs(self._markers, extras)
        if (project := self._indexes.session.project) and (nightlies := project.stand_ins):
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
        for linked in self._indexes.listings.linked(requirement.name, url):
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


def _preferring(wanted: Callable[[Build], bool], builds: Iterable[Build], then_others: bool = False) -> Iterator[Build]:
    """Yield the wanted files. The others follow if there was none, or with `then_others`."""
    others, has_wanted = [], False
    for build in builds:
        if wanted(build):
            has_wanted = True
            yield build
        else:
            others.append(build)
    yield from others if then_others or not has_wanted else ()


def _wheels(builds: Iterable[Build]) -> Iterator[Build]:
    """A source archive is a choice only where it keeps the installer from a wheel."""
    builds, before = iter(builds), []
    for build in builds:
        before.append(build)
        if not build.sdist:
            return chain(before, (build for build in builds if not build.sdist))
    return builds
