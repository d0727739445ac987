"""What a pip watch's indexes list: which of them the installer asks for a project, and how it ranks their files."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter
from urllib.parse import urlsplit

from packaging.version import Version

from checks.cuda.libraries import is_nvidia_wheel
from checks.matrix.nights import has_given_up_nightlies
from checks.model.build import Build, Fit, RefusedFile
from checks.model.cell import Cell
from monitor.config.watch import PYPI, fill
from monitor.sources.base import Source
from monitor.sources.overlay import Overlay
from monitor.sources.pip import requirements
from monitor.sources.pip.listings import Listings, Location
from monitor.sources.pip.machines import PIP, UV, Machines
from monitor.sources.pip.reader import MetadataReader
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement
from monitor.sources.session import SourceSession
from monitor.text import redact

BATCH_ENDS = (0, 1, 4, 16, 64, None)  # among a project's versions, newest first

# Files by their tags, each with the rank of its version and its rank among equals. Lower is better.
Ranked = Mapping[Fit, Sequence[tuple[int, int, Build]]]
Batch = Callable[[], Ranked]  # of some versions of a project


class PipIndexes(Source):
    """The part of a pip watch's Evidence that all cells of a variant share."""

    def __init__(self, session: SourceSession, overlay: Overlay) -> None:
        super().__init__(session, overlay)
        watch = session.watch
        self.installer = UV if watch.installer == "uv" else PIP
        self.source_first = watch.index_strategy == "unsafe-first-match"  # an index's versions before the next one's
        self._stops_at_first_index = self.installer.ranks_indexes and watch.index_strategy == "first-index"
        self.machines = Machines(watch.glibc, watch.macos, self.installer)
        self.listings = Listings(session.http, session.once, self.machines, session.health)
        self.metadata = MetadataReader(session.files, self.installer)
        self._given = [self.listings.given(overlay.files)] if overlay.files else []
        own, extras = [watch.index] if watch.index else [], watch.extra_indexes
        self._typed = [*extras[-1:], *own, *extras[:-1]] if watch.own_first else [*own, *extras]  # the main one first
        self._places, self.read_ahead = cache(self._places), cache(self.read_ahead)  # type: ignore[method-assign]

    def _parse(self, entry: str) -> PipRequirement:
        declared = requirements.parse(entry)
        assert declared  # the configuration has checked it
        return declared.requirement

    def _that_apply(self, cell: Cell, lines: Sequence[str]) -> list[PipRequirement]:
        markers = self.machines.markers(cell.platform, cell.python)
        entries = filter(None, map(requirements.parse, lines))
        return [entry.requirement for entry in entries if entry.applies(markers, NO_EXTRAS)]

    def _is_bare(self, entry: str) -> bool:
        return not self._parse(entry).specifier

    def _places(self, variant: str, name: str | None) -> list[Location]:
        """List the sources of a project in the order in which the installer looks."""
        of, watch = partial(self.session.addresses.of, variant), self._watch
        source = self.session.addresses.source_for(variant, name)
        if source and self.installer.asks_only_own_source:
            return [*self._given, *(Location(url, own=True) for url in of(source))]
        flat = [*self._given, *(Location(url, own=not source, flat=True) for url in of(*watch.find_links))]
        others = () if self.installer.asks_only_own_source else watch.sources.values()
        own = of(source or watch.index)
        indexes = [Location(url, url in own) for url in dict.fromkeys(of(*self._typed, *others))]
        return [*flat, *indexes[1:], *indexes[:1]] if self.installer.ranks_indexes else [*flat, *indexes]

    def _own_places(self, variant: str, name: str | None) -> list[Location]:
        return [place for place in self._places(variant, name) if place.own]

    def read_ahead(self, variant: str, name: str) -> None:
        for place in self._places(variant, name):
            self.listings.start(place, name)

    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        """List a project's files. Without `--pre`, one that gave up nightlies for releases is judged on those."""
        builds = [file for place in self._own_places(variant, name) for file in self.listings.files(place, name)]
        until_today = self.session.build_dates.until_today
        if not self._admits_prereleases(variant, name) and has_given_up_nightlies(until_today(builds)):
            return [build for build in builds if not build.dated]
        return builds

    def refused(self, variant: str, name: str) -> Sequence[RefusedFile]:
        return [file for place in self._own_places(variant, name) for file in self.listings.refused(place, name)]

    def _admits_prereleases(self, variant: str, name: str) -> bool:
        roots = map(self._parse, self._requested(variant))
        return self._watch.pre or any(root.name == name and root.names_prerelease for root in roots)

    def _files(
        self, variant: str, name: str, places: Sequence[Location], versions: Sequence[Version] | None = None
    ) -> Sequence[Build]:
        files: list[Build] = []
        for place in places:
            page = self.listings.files(place, name, versions)
            if name not in self.tracked(variant):
                files += page
            elif place.own:
                files += (build for build in self._dated(variant, name) if page and build.origin is page[0].origin)
            else:
                files += self.session.build_dates.until_today(page)
        return self._overlay.apply(variant, files) if self._given else files

    def _searched(self, variant: str, name: str) -> list[Location]:
        """List the sources that count: pip merges all; uv stops at the first that has the name or answers 403."""
        places = self._places(variant, name)
        for count, place in enumerate(places[:-1] if self._stops_at_first_index else (), 1):
            listing = self.listings.start(place, name).result()
            forbidden = listing.status == 403 and urlsplit(place.url).hostname not in self.installer.ignores_403_from
            if not place.flat and (listing.status == 200 or forbidden):
                return places[:count]
        return places

    def batches(self, variant: str, name: str) -> Sequence[Batch]:
        """Part the files that the installer sees by version, newest first. Few cells look past the first batches."""
        return self.session.once.here(("batches", variant, name), self._find_batches, variant, name)

    def _find_batches(self, variant: str, name: str) -> Sequence[Batch]:
        self.read_ahead(variant, name)
        places = self._searched(variant, name)
        parts: list[Sequence[Version] | None] = [None]  # all at once, where one version bears on another
        if not (name in self.tracked(variant) or self._given or self.source_first):
            listed = sorted(set().union(*(self.listings.releases(place, name) for place in places)), reverse=True)
            parts = [listed[start:end] for start, end in pairwise(BATCH_ENDS) if listed[start:end]]
        once, rank = self.session.once.here, partial(self._rank, variant, name, places)
        return [partial(once, ("ranked", variant, name, number), rank, part) for number, part in enumerate(parts)]

    def _rank(self, variant: str, name: str, places: Sequence[Location], versions: Sequence[Version] | None) -> Ranked:
        """Work out all of the installer's order that is the same in every cell.

        Of one version, the files of an earlier source come first. With `source_first`, all its versions do, and a
        version that it has is not looked for in a later one, even if none of its files suits.
        """
        builds = self._files(variant, name, places, versions)
        labels = [redact(place.url) for place in places if not place.flat]  # find-links count as part of the first
        keeps_apart = self.installer.ranks_indexes and not self._stops_at_first_index
        positions = {label: position for position, label in enumerate(labels) if keeps_apart}
        parsed = {build.version: build.native.version for build in builds}
        newest_first = {version: rank for rank, version in enumerate(sorted(set(parsed.values()), reverse=True))}
        ranks = {text: newest_first[version] for text, version in parsed.items()}
        if self.source_first:
            firsts = {build.version: positions.get(build.origin.label, 0) for build in reversed(builds)}
            builds = [build for build in builds if positions.get(build.origin.label, 0) == firsts[build.version]]
        listed = builds if self.installer.prefers_first_listed else reversed(builds)
        by_fit: dict[Fit, list[tuple[int, int, Build]]] = {}
        for place, build in enumerate(sorted(listed, key=attrgetter("native.build_tag"), reverse=True)):
            source, version = positions.get(build.origin.label, 0), ranks[build.version]
            rank = source * len(ranks) + version if self.source_first else version * len(places) + source
            by_fit.setdefault(build.fit, []).append((rank, place, build))
        return by_fit

    def wheels_only(self, variant: str, name: str) -> bool:
        """Tell whether a project's source archives are no builds of it."""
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
        return any(self.listings.projects(place) - set(tracked) for place in self._own_places(variant, name))

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        places = self._places(cell.variant, name)
        return self.session.once.here(("listed", cell.variant, name), self._files, cell.variant, name, places)
