"""The part of Evidence that is the same for pip and conda."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Self

from checks.cuda.libraries import RUNTIME_PROJECTS, cuda_releases
from checks.model.build import Build, Install, Requirement
from checks.model.cell import DEFAULT, Cell
from checks.model.evidence import Answer, BadFile, Evidence, FactRequest, Probe
from monitor.config.watch import fill
from monitor.sources.files import faults_among
from monitor.sources.overlay import Overlay, is_given
from monitor.sources.pip.builds import is_web_address
from monitor.sources.pip.listings import Listings, Location
from monitor.sources.pip.machines import Machines
from monitor.sources.session import SourceSession


class Source(Evidence):
    def __init__(self, session: SourceSession, overlay: Overlay) -> None:
        self.session, self._watch, self._overlay = session, session.watch, overlay
        self.tracked, self.tracked_in = cache(self.tracked), cache(self.tracked_in)  # type: ignore[method-assign]
        self._requested = cache(self._find_requested)

    @abstractmethod
    def _parse(self, entry: str) -> Requirement:
        """Parse an entry of `install` or `track`."""

    @abstractmethod
    def _is_bare(self, entry: str) -> bool:
        """Tell whether the entry has no version constraint."""

    def _that_apply(self, cell: Cell, lines: Sequence[str]) -> Sequence[Requirement]:
        """Parse the entries whose markers hold in a cell. Only pip's have any."""
        return list(map(self._parse, lines))

    @abstractmethod
    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        """Return a project's files on the own source, as listed."""

    def overlaid(self, overlay: Overlay) -> Self:
        """Return this source with an overlay. They share what was listed, so ask this one for no files."""
        return type(self)(self.session, overlay)

    def install_entries(self, cell: Cell) -> list[str]:
        """List the requirements of a cell's command. An overlay may narrow its tracked packages to the given ones."""
        entries = list(self._requested(cell.variant))
        if self.session.project:
            named = {self._parse(entry).name for entry in entries}
            entries += (name for name in self.tracked_in(cell) if name not in named)
        if (wanted := self._overlay.packages.get(cell)) is None:
            return entries
        names = [self._parse(entry).name for entry in entries]
        left_out = set(self.tracked(cell.variant)) - set(wanted)
        kept = [entry for entry, name in zip(entries, names, strict=True) if name not in left_out]
        return [*kept, *(name for name in wanted if name not in names)]

    def _find_requested(self, variant: str) -> Sequence[str]:
        project = self.session.project
        return list(dict.fromkeys([*fill(self._watch.install, variant), *(project.requirements if project else ())]))

    def already_published(self, variant: str, name: str) -> Sequence[Build]:
        """List a project's usable files on the own source as they are without the overlay."""
        builds = self._own_files(variant, name)
        return [build for build in builds if not (is_given(build) or build.yanked or build.sdist)]

    def tracked(self, variant: str) -> Sequence[str]:
        requested = self._requested(variant)
        order = [self._parse(entry).name for entry in requested]
        install = fill(self._watch.install, variant) or requested
        entries = fill(self._watch.track, variant) or list(filter(self._is_bare, install)) or install[:1]
        names = dict.fromkeys([*(self._parse(entry).name for entry in entries), *self._overlay.names(variant)])
        return sorted(names, key=lambda name: order.index(name) if name in order else len(order))

    def tracked_in(self, cell: Cell) -> Sequence[str]:
        left_out = set[str]()
        for entries in (self._requested(cell.variant), fill(self._watch.track, cell.variant)):
            if marked := {self._parse(entry).name for entry in entries if ";" in entry}:
                left_out |= marked - {root.name for root in self._that_apply(cell, entries)}
        return tuple(name for name in self.tracked(cell.variant) if name not in left_out)

    def _dated(self, variant: str, name: str) -> Sequence[Build]:
        def with_nights() -> Sequence[Build]:
            builds = self._overlay.apply(variant, self._own_files(variant, name))
            return self.session.build_dates.with_nights(builds)

        return self.session.once.here(("dated", variant, name), with_nights)

    def published(self, variant: str, name: str) -> Sequence[Build]:
        """Return a tracked project's files, less those that the watch's own constraints rule out.

        If those leave none, as when a pinned release is withdrawn, all stay: they show which cells then fail.
        """
        listed = [build for build in self._dated(variant, name) if not (build.yanked or build.sdist)]
        entries = fill((*self._watch.install, *self._watch.track), variant)
        entries = [entry for entry in entries if self._parse(entry).name == name]
        marked = [self._parse(entry) for entry in entries if ";" in entry]  # each holds in only some cells
        builds = [build for build in listed if any(one.matches(build) for one in marked)] if marked else listed
        for entry in entries:
            if not (";" in entry or self._is_bare(entry)):
                builds = list(filter(self._parse(entry).matches, builds))
        return builds or listed

    def probe(self, build: Build) -> Probe:
        return self.session.files.probe(build).result()

    def fetchable(self, install: Install) -> Sequence[BadFile]:
        """Ask for all files: mirrored dependencies go missing too, and a dry run never notices."""
        chosen = [build for build in install.builds.values() if not build.sdist or is_web_address(build.url)]
        for build in chosen:
            self.session.files.probe(build)
        return list(faults_among(chosen, self.session.files.require_served))

    def verify(self, build: Build) -> None:
        if self._watch.verify_hashes and build.digest and not is_given(build):
            self.session.contents.verify(build)

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        return self.session.contents.facts(request, *builds)

    def cuda_releases(self) -> Sequence[tuple[int, int]]:
        session = self.session
        if not (urls := session.addresses.of(DEFAULT, self._watch.cuda_index)):
            return ()
        listings = Listings(session.http, session.once, Machines(self._watch.glibc, self._watch.macos), session.health)
        place = Location(urls[0], own=False)
        for project in RUNTIME_PROJECTS:
            listings.start(place, project)
        builds = [build for project in RUNTIME_PROJECTS for build in listings.files(place, project)]
        published = session.build_dates.until_today(builds)
        return cuda_releases(build.version for build in published if not (build.yanked or build.sdist))
