"""Evidence from pip indexes."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from urllib.parse import urlsplit

from checks.cuda.packages import is_nvidia_wheel
from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Pins
from checks.model.variant import dotted
from monitor.config.watch import PYPI, fill
from monitor.sources.base import Source, SourceSession
from monitor.sources.commands import shell_line
from monitor.sources.pip import requirements
from monitor.sources.pip.finder import Catalogue, Finder, Ranked, rank_files
from monitor.sources.pip.installers import INSTALLERS
from monitor.sources.pip.listings import Listings, Place
from monitor.sources.pip.metadata import MetadataReader
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement
from monitor.sources.pip.resolver import backtrack
from monitor.sources.pip.tags import Machines
from monitor.sources.pip.walk import walk
from monitor.sources.pip.wheels import sidecar_url
from monitor.text import redact


class PipSource(Source):
    def __init__(self, session: SourceSession) -> None:
        super().__init__(session)
        watch = session.watch
        self._installer = INSTALLERS[watch.installer]
        self._machines = Machines(watch.glibc, watch.macos, self._installer)
        self._listings = Listings(session.http, session.once, self._machines)
        self._metadata = MetadataReader(session.http, session.once, session.files, self._installer)
        self._places = cache(self._find_places)
        self._finder = cache(self._new_finder)
        self._started: set[tuple[str, str]] = set()

    def _parse(self, entry: str) -> PipRequirement:
        declared = requirements.parse(entry)
        assert declared and declared.requirement  # the configuration has checked it
        return declared.requirement

    def _is_bare(self, entry: str) -> bool:
        return not self._parse(entry).specifier

    # Listings

    def _find_places(self, variant: str) -> list[Place]:
        """In the order in which the installer looks."""
        of = partial(self.session.addresses.of, variant)
        flat = [Place(url, own=True, flat=True) for url in of(*self._watch.find_links)]
        index = [Place(url, own=True) for url in of(self._watch.index)]
        extras = [Place(url, own=False) for url in of(*self._watch.extra_indexes)]
        return (
            [*flat, *extras, *index]
            if self._installer.stops_at_first_index and not self._watch.own_first
            else [*flat, *index, *extras]
        )

    def read_ahead(self, variant: str, name: str) -> None:
        if (variant, name) not in self._started:
            self._started.add((variant, name))
            for place in self._places(variant):
                self._listings.start(place, name)

    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        return [file for place in self._places(variant) if place.own for file in self._listings.files(place, name)]

    def _files(self, variant: str, name: str, places: Sequence[Place]) -> list[Build]:
        files: list[Build] = []
        for place in places:
            if name not in self.tracked(variant):
                files += self._listings.files(place, name)
            elif place.own:
                page = self._listings.files(place, name)
                files += (build for build in self._dated(variant, name) if page and build.origin is page[0].origin)
            else:
                files += self.session.build_dates.until_today(self._listings.files(place, name))
        return files

    def _searched(self, variant: str, name: str) -> list[Place]:
        """pip merges all indexes; uv stops at the first that has the name, or that answers 403."""
        places = self._places(variant)
        for count, place in enumerate(places[:-1] if self._installer.stops_at_first_index else (), 1):
            listing = self._listings.start(place, name).result()
            forbidden = listing.status == 403 and urlsplit(place.url).hostname not in self._installer.ignores_403_from
            if not place.flat and (listing.status == 200 or forbidden):
                return places[:count]
        return places

    def _visible(self, variant: str, name: str) -> Ranked:
        self.read_ahead(variant, name)
        builds = self._files(variant, name, self._searched(variant, name))
        return rank_files(
            [each for each in builds if not (each.sdist and self._wheels_only(variant, name))], self._installer
        )

    def _wheels_only(self, variant: str, name: str) -> bool:
        return name in self.tracked(variant) or is_nvidia_wheel(name)

    def published(self, variant: str, name: str) -> Sequence[Build]:
        """Without `--pre`, a release candidate beside finished releases is no target."""
        builds = super().published(variant, name)
        if self._watch.pre or any(build.dated for build in builds):
            return builds
        asked = any(
            root.name == name and root.names_prerelease for root in map(self._parse, fill(self._watch.install, variant))
        )
        return [build for build in builds if asked or not build.native.version.is_prerelease] or builds

    def own_source(self, variant: str) -> str:
        return ", ".join(redact(place.url) for place in self._places(variant) if place.own)

    def lists_other_projects(self, variant: str) -> bool:
        if self._watch.index == PYPI:  # its list of names is tens of megabytes, and never empty
            return True
        own = (place for place in self._places(variant) if place.own)
        return any(self._listings.projects(place) - set(self.tracked(variant)) for place in own)

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        return self.session.once.here(
            ("listed", cell.variant, name), self._files, cell.variant, name, self._places(cell.variant)
        )

    # One cell

    def _new_finder(self, cell: Cell) -> Finder:
        def visible(name: str) -> Ranked:
            return self.session.once.here(("visible", cell.variant, name), self._visible, cell.variant, name)

        catalogue = Catalogue(
            partial(self.read_ahead, cell.variant),
            visible,
            self._listings.linked,
            self._metadata,
            self._machines,
            self._watch.pre,
        )
        return Finder(cell, catalogue, self.roots(cell))

    def roots(self, cell: Cell) -> Sequence[PipRequirement]:
        markers = self._machines.markers(cell.platform, cell.python)
        entries = filter(None, map(requirements.parse, fill(self._watch.install, cell.variant)))
        return [entry.requirement for entry in entries if entry.requirement and entry.applies(markers, NO_EXTRAS)]

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        return [build for build in self._finder(cell).usable(name) if not build.yanked]

    def matching(self, cell: Cell, requirement: Requirement) -> Sequence[Build]:
        assert isinstance(requirement, PipRequirement)
        return self._finder(cell).choices([requirement])

    def requirements(
        self, cell: Cell, build: Build, extras: frozenset[str] = NO_EXTRAS
    ) -> Sequence[Requirement] | None:
        needs = self._finder(cell).needs(build, extras)
        for requirement in needs or ():
            self.read_ahead(cell.variant, requirement.name)
        return needs

    def declared(self, build: Build) -> Sequence[tuple[str, str]]:
        return [(each.name, each.text) for each in self._metadata.read(build)[0].declared]

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        if build.sdist:
            return None
        try:
            metadata, flaw = self._metadata.read(build)
        except BadFile as unreadable:
            return unreadable
        for wanted in (build.native.tags.requires_python, metadata.requires_python):
            if not flaw and cell.python in build.fit.pythons and not self._machines.admit_python(wanted, cell.python):
                values = f"Requires-Python: {wanted}", f"Tags: {build.native.tags.text}"
                return BadFile(
                    build, "bad-metadata", f"is built for Python {cell.python}, but requires {wanted}", *values
                )
        return flaw

    def passed_over(self, cell: Cell, build: Build) -> str | None:
        tags = build.native.tags
        if tags.rank(cell.platform, cell.python) is None:
            if cell.platform in tags.platforms and (not tags.pythons or cell.python in tags.pythons):
                glibc, macos = dotted(self._watch.glibc), dotted(self._watch.macos)
                systems = {"linux": f" with glibc {glibc}", "macos": f" {macos}"}
                system = systems.get(cell.system, "")
                return f"has tags that do not suit Python {cell.python} on {cell.platform}{system}"
            return "has tags for another platform or Python"
        if build.yanked:
            return "is yanked"
        if build.sdist and self._wheels_only(cell.variant, build.name):
            return "is a source distribution"
        if not self._machines.admit_python(tags.requires_python, cell.python):
            return f"has Requires-Python {tags.requires_python}"
        if build not in self._finder(cell).usable(build.name):
            return f"is on {build.origin.label}, and uv stops at an earlier index"
        if self._finder(cell).needs_if_readable(build, NO_EXTRAS) is None:
            metadata, flaw = self._metadata.read(build)
            return flaw.problem if flaw else f"has Requires-Python {metadata.requires_python}"
        return None

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        finder, pins = self._finder(cell), pins or {}
        satisfiability = finder.satisfiability(pins)
        return walk(finder, pins) or walk(finder, pins, satisfiability) or backtrack(finder, pins, satisfiability)

    def fetchable(self, install: Install, tracked: Collection[str]) -> Sequence[BadFile]:
        advertised = [build for build in install.builds.values() if build.native.sidecar is not None]
        for build in advertised:
            self.session.files.probe_url(sidecar_url(build))
        faults = list(super().fetchable(install, tracked))
        for build in advertised:
            try:
                self._metadata.check_sidecar(build)
            except BadFile as fault:
                faults.append(fault)
        return faults

    def _to_probe(self, install: Install, tracked: Collection[str]) -> list[Build]:
        """Mirrored dependencies go missing too, and a dry run that reads sidecars never notices."""
        wheels = (build for build in install.builds.values() if not build.sdist)
        return [build for build in wheels if not self.session.files.is_there(build)]

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str:
        watch, of = self._watch, partial(self.session.addresses.of, cell.variant)
        words = list(self._installer.command)
        if watch.pre:
            words.append(self._installer.prerelease_option)
        versions = {build.name: build.version for build in pinned}
        for root in self.roots(cell):
            words.append(f"{root.identifier}=={versions.pop(root.name)}" if root.name in versions else str(root))
        words += (f"{name}=={version}" for name, version in versions.items())
        entries = [*filter(None, [watch.index]), *watch.extra_indexes]
        if watch.own_first:  # uv looks at the extra indexes in their order, and at the main one last
            entries = [*entries[-1:], *entries[:-1]]
        indexes = of(*entries)
        if not indexes:
            words.append("--no-index")
        for position, url in enumerate(indexes):
            if position or entries[0] != PYPI:
                words += ("--extra-index-url" if position else "--index-url", url)
        for url in of(*watch.find_links):
            words += ("--find-links", url)
        if self._installer.stops_at_first_index and any(
            build not in self._finder(cell).usable(build.name) for build in pinned
        ):
            words.append(self._installer.all_indexes_option)  # or uv would not look at the own source
        return shell_line(words)
