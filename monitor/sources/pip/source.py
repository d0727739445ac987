"""Evidence from pip indexes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from urllib.parse import urlsplit

from checks.cuda.packages import is_nvidia_wheel
from checks.matrix.nights import has_given_up_nightlies
from checks.model.build import Build, Install, RefusedFile, Requirement
from checks.model.cell import Cell, dotted
from checks.model.evidence import BadFile, Pins
from monitor.config.watch import PYPI, fill
from monitor.sources.base import Source, SourceSession
from monitor.sources.files import faults_among
from monitor.sources.pip import requirements
from monitor.sources.pip.command import indexes_as_typed, install_command
from monitor.sources.pip.finder import Finder, Ranked, VariantIndexes, rank_files
from monitor.sources.pip.installers import INSTALLERS, UV, Installer
from monitor.sources.pip.listings import Listings, Location
from monitor.sources.pip.lookahead import Lookahead
from monitor.sources.pip.metadata import MetadataReader, python_flaw
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement
from monitor.sources.pip.tags import Machines
from monitor.sources.pip.walk import walk
from monitor.sources.pip.wheels import sidecar_url
from monitor.text import redact


def _backtrack(lookahead: Lookahead, installer: Installer) -> Install | None:
    from monitor.sources.pip import pip_resolver, uv_resolver  # most scans need neither

    return (uv_resolver.backtrack if installer is UV else pip_resolver.backtrack)(lookahead)


class PipSource(Source):
    def __init__(self, session: SourceSession) -> None:
        super().__init__(session)
        watch = session.watch
        self._installer = INSTALLERS[watch.installer]
        self._stops_at_first_index = self._installer.ranks_indexes and watch.index_strategy == "first-index"
        self._source_first = watch.index_strategy == "unsafe-first-match"
        self._machines = Machines(watch.glibc, watch.macos, self._installer)
        self._listings = Listings(session.http, session.once, self._machines, session.health)
        self._metadata = MetadataReader(session.files, self._installer)
        self._given = [self._listings.given(session.overlay.files)] if session.overlay.files else []
        self._places_with = cache(self._find_places)
        self._finder = cache(self._new_finder)
        self._started: set[tuple[str, str]] = set()

    def _parse(self, entry: str) -> PipRequirement:
        declared = requirements.parse(entry)
        assert declared  # the configuration has checked it
        return declared.requirement

    def _is_bare(self, entry: str) -> bool:
        return not self._parse(entry).specifier

    # Listings

    def _places(self, variant: str, name: str | None) -> list[Location]:
        """List the sources of a project in the order in which the installer looks."""
        return self._places_with(variant, self.session.addresses.source_for(variant, name))

    def _find_places(self, variant: str, source: str | None) -> list[Location]:
        of, watch = partial(self.session.addresses.of, variant), self._watch
        if source and self._installer.asks_only_own_source:
            return [*self._given, *(Location(url, own=True) for url in of(source))]
        flat = [*self._given, *(Location(url, own=not source, flat=True) for url in of(*watch.find_links))]
        others = () if self._installer.asks_only_own_source else watch.sources.values()
        own = of(source or watch.index)
        indexes = [Location(url, url in own) for url in dict.fromkeys(of(*indexes_as_typed(watch), *others))]
        return [*flat, *indexes[1:], *indexes[:1]] if self._installer.ranks_indexes else [*flat, *indexes]

    def _own_places(self, variant: str, name: str | None) -> list[Location]:
        return [place for place in self._places(variant, name) if place.own]

    def read_ahead(self, variant: str, name: str) -> None:
        if (variant, name) not in self._started:
            self._started.add((variant, name))
            for place in self._places(variant, name):
                self._listings.start(place, name)

    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        """List a project's files. Without `--pre`, one that gave up nightlies for releases is judged on those."""
        builds = [file for place in self._own_places(variant, name) for file in self._listings.files(place, name)]
        until_today = self.session.build_dates.until_today
        if not self._admits_prereleases(variant, name) and has_given_up_nightlies(until_today(builds)):
            return [build for build in builds if not build.dated]
        return builds

    def refused(self, variant: str, name: str) -> Sequence[RefusedFile]:
        return [file for place in self._own_places(variant, name) for file in self._listings.refused(place, name)]

    def _admits_prereleases(self, variant: str, name: str) -> bool:
        roots = map(self._parse, self._requested(variant))
        return self._watch.pre or any(root.name == name and root.names_prerelease for root in roots)

    def _files(self, variant: str, name: str, places: Sequence[Location]) -> list[Build]:
        files: list[Build] = []
        for place in places:
            if name not in self.tracked(variant):
                files += self._listings.files(place, name)
            elif place.own:
                page = self._listings.files(place, name)
                files += (build for build in self._dated(variant, name) if page and build.origin is page[0].origin)
            else:
                files += self.session.build_dates.until_today(self._listings.files(place, name))
        return list(self.session.overlay.apply(variant, files)) if self._given else files

    def _searched(self, variant: str, name: str) -> list[Location]:
        """List the sources that count: pip merges all; uv stops at the first that has the name or answers 403."""
        places = self._places(variant, name)
        for count, place in enumerate(places[:-1] if self._stops_at_first_index else (), 1):
            listing = self._listings.start(place, name).result()
            forbidden = listing.status == 403 and urlsplit(place.url).hostname not in self._installer.ignores_403_from
            if not place.flat and (listing.status == 200 or forbidden):
                return places[:count]
        return places

    def _visible(self, variant: str, name: str) -> Ranked:
        self.read_ahead(variant, name)
        places = self._searched(variant, name)
        builds = self._files(variant, name, places)
        if self._stops_at_first_index or not self._installer.ranks_indexes:
            return rank_files([builds], self._installer)
        later = [redact(place.url) for place in places if not place.flat][1:]  # find-links count as part of the first
        sources = [[build for build in builds if build.origin.label not in later]]
        sources += ([build for build in builds if build.origin.label == label] for label in later)
        return rank_files(sources, self._installer, self._source_first)

    def _wheels_only(self, variant: str, name: str) -> bool:
        return name in self.tracked(variant) or is_nvidia_wheel(name)

    def published(self, variant: str, name: str) -> Sequence[Build]:
        """List a tracked package's files. Without `--pre`, a pre-release beside finished releases is no target."""
        builds = self._pinned_and_yanked(variant, name) or super().published(variant, name)
        if self._admits_prereleases(variant, name) or any(build.dated for build in builds):
            return builds
        return [build for build in builds if not build.native.version.is_prerelease] or builds

    def _pinned_and_yanked(self, variant: str, name: str) -> Sequence[Build]:
        """List the files of a release that the command pins, if all are yanked: installers take them all the same."""
        roots = map(self._parse, fill(self._watch.install, variant))
        pin = next((root for root in roots if root.name == name and root.pinned), None)
        files = [build for build in self._dated(variant, name) if not build.sdist and pin.matches(build)] if pin else []
        return files if all(build.yanked for build in files) else ()

    def own_source(self, variant: str, name: str | None = None) -> str:
        return ", ".join(redact(place.url) for place in self._own_places(variant, name) if place not in self._given)

    def lists_other_projects(self, variant: str, name: str | None = None) -> bool:
        tracked, source_for = self.tracked(variant), partial(self.session.addresses.source_for, variant)
        if (source_for(name) or self._watch.index) == PYPI:  # its list of names is tens of megabytes, and never empty
            return True
        neighbours = (other for other in tracked if source_for(other) == source_for(name))
        if self.session.health.has_been_empty_too_long or any(self.refused(variant, other) for other in neighbours):
            return True
        return any(self._listings.projects(place) - set(tracked) for place in self._own_places(variant, name))

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        places = self._places(cell.variant, name)
        return self.session.once.here(("listed", cell.variant, name), self._files, cell.variant, name, places)

    # One cell

    def _new_finder(self, cell: Cell) -> Finder:
        def visible(name: str) -> Ranked:
            return self.session.once.here(("visible", cell.variant, name), self._visible, cell.variant, name)

        project = self.session.project
        indexes = VariantIndexes(
            partial(self.read_ahead, cell.variant),
            visible,
            self._listings.linked,
            self._metadata,
            self._machines,
            self._watch.pre,
            self._source_first,
            partial(self._wheels_only, cell.variant),
            project.stand_ins if project else {},
        )
        return Finder(cell, indexes, self.roots(cell), self._that_apply(cell, project.constraints if project else ()))

    def roots(self, cell: Cell) -> Sequence[PipRequirement]:
        return self._that_apply(cell, self.install_entries(cell))

    def _that_apply(self, cell: Cell, lines: Sequence[str]) -> list[PipRequirement]:
        markers = self._machines.markers(cell.platform, cell.python)
        entries = filter(None, map(requirements.parse, lines))
        return [entry.requirement for entry in entries if entry.applies(markers, NO_EXTRAS)]

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        usable = self._builds_among(cell, name, self._finder(cell).usable(name))
        pinned = self._pinned_and_yanked(cell.variant, name) if name in self.tracked(cell.variant) else ()
        return [build for build in usable if not build.yanked or build in pinned]

    def matching(self, cell: Cell, requirement: Requirement) -> Sequence[Build]:
        assert isinstance(requirement, PipRequirement)
        finder = self._finder(cell)
        choices = finder.choices([requirement])
        listed = choices if requirement.url else self._builds_among(cell, requirement.name, choices)
        return [*finder.matches_by_url(requirement), *listed]

    def _builds_among(self, cell: Cell, name: str, files: Sequence[Build]) -> Sequence[Build]:
        return [file for file in files if not file.sdist] if self._wheels_only(cell.variant, name) else files

    def requirements(
        self, cell: Cell, build: Build, extras: frozenset[str] = NO_EXTRAS
    ) -> Sequence[Requirement] | None:
        needs = self._finder(cell).needs(build, extras)
        for requirement in needs or ():
            self.read_ahead(cell.variant, requirement.name)
        return needs

    def declared(self, build: Build) -> Sequence[tuple[str, str]]:
        return [(line.name, line.text) for line in self._metadata.read(build)[0].declared]

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        try:
            self._finder(cell).needs(build, NO_EXTRAS)
            if build.sdist:
                return None
            metadata, flaw = self._metadata.read(build)
        except BadFile as unreadable:
            return unreadable
        for wanted in (build.native.tags.requires_python, metadata.requires_python):
            flaw = flaw or python_flaw(build, cell.python, wanted, self._machines)
        return flaw

    def passed_over(self, cell: Cell, build: Build) -> str | None:
        tags = build.native.tags
        if tags.rank(cell.platform, cell.python) is None:
            if cell.platform in tags.platforms and (not tags.pythons or cell.python in tags.pythons):
                glibc, macos = dotted(self._watch.glibc), dotted(self._watch.macos)
                system = {"linux": f" with glibc {glibc}", "macos": f" {macos}"}.get(cell.system, "")
                return f"has tags that do not suit Python {cell.python} on {cell.platform}{system}"
            return "has tags for another platform or Python"
        if build.yanked:
            return "is yanked"
        if build.sdist and self._wheels_only(cell.variant, build.name):
            return "is a source distribution"
        if not self._machines.admit_python(tags.requires_python, cell.python):
            return f"has Requires-Python {tags.requires_python}"
        for constraint in self._finder(cell).constraints:
            if constraint.name == build.name and not constraint.matches(build):
                return f"is ruled out by the project's constraint {constraint}"
        if build not in self._finder(cell).usable(build.name):
            if any(redact(place.url) == build.origin.label for place in self._searched(cell.variant, build.name)):
                return f"loses to a file of the same version whose Requires-Python leaves out {cell.python}"
            return f"is on {build.origin.label}, and {self._installer.name} stops at an earlier index"
        with suppress(BadFile):  # the installer stops at it
            if self._finder(cell).needs(build, NO_EXTRAS) is None:
                metadata, flaw = self._metadata.read(build)
                return flaw.problem if flaw else f"has Requires-Python {metadata.requires_python}"
        return None

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        finder, pins = self._finder(cell), pins or {}
        install, urls_known = walk(finder, pins), -1
        # A file named by URL meets plain requirements too, so one that turns up late undoes what was ruled out.
        while install is None and urls_known < len(finder.by_url):
            urls_known, lookahead = len(finder.by_url), Lookahead(finder, pins)
            install = walk(finder, pins, lookahead) or _backtrack(lookahead, self._installer)
            if urls_known < len(finder.by_url):
                install = None
        if install:
            finder.check_chosen(install)
        return install

    def fetchable(self, install: Install) -> Sequence[BadFile]:
        advertised = [build for build in install.builds.values() if build.native.sidecar is not None]
        for build in advertised:
            self.session.files.probe_url(sidecar_url(build))
        return [*super().fetchable(install), *faults_among(advertised, self._metadata.wheels.require_sidecar)]

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str:
        usable, addresses = self._finder(cell).usable, self.session.addresses
        hidden = self._stops_at_first_index and any(build not in usable(build.name) for build in pinned)
        return install_command(self._watch, addresses, cell.variant, self.roots(cell), pinned, all_indexes=hidden)
