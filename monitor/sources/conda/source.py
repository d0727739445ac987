"""Evidence from conda channels."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from rattler import Channel, RepoDataRecord, SparseRepoData

from checks.model.build import Build, Install, Origin, Requirement
from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell
from checks.model.evidence import BadFile, Pins, Unknown
from monitor.config.watch import fill
from monitor.sources.base import Source, SourceSession
from monitor.sources.commands import shell_line
from monitor.sources.conda import records, repodata
from monitor.sources.conda.given import given_address, given_repodata
from monitor.sources.conda.records import CondaRequirement
from monitor.sources.conda.repodata import NOARCH, SUBDIRS
from monitor.sources.conda.solver import solve, virtual_packages
from monitor.sources.overlay import GIVEN
from monitor.text import redact


class CondaSource(Source):
    def __init__(self, session: SourceSession) -> None:
        super().__init__(session)
        self._stack = ExitStack()
        self._folder = self._stack.enter_context(session.http.cache.scratch())
        self._channels = cache(self._find_channels)
        self._own_subdirs = [NOARCH, *(SUBDIRS[platform] for platform in self._watch.platforms or PLATFORMS)]
        self._candidates: dict[tuple[Cell, str], list[Build]] = {}
        self._builds: dict[tuple[Origin, str], Build] = {}

    def close(self) -> None:
        self._stack.close()

    def _parse(self, entry: str) -> CondaRequirement:
        requirement = records.parse(entry)
        assert requirement  # the configuration has checked it
        return requirement

    def _is_bare(self, entry: str) -> bool:
        return self._parse(entry).spec.version in (None, "*")

    # Listings

    def _find_channels(self, variant: str) -> list[Origin]:
        """In order of priority."""
        own = self.session.addresses.of(variant, self._watch.channels[0])
        names = dict.fromkeys(self.session.addresses.of(variant, *self._watch.channels))
        given = [GIVEN] if self.session.overlay.files else []
        return [*given, *(Origin(redact(name), Channel(name).base_url, name in own) for name in names)]

    def _start(self, channel: Origin, subdir: str) -> Future[SparseRepoData | None]:
        session = self.session
        if channel is GIVEN:
            return session.once.start(("given", subdir), given_repodata, session.overlay.files, subdir)
        return session.once.start(
            ("repodata", channel.base, subdir), repodata.load, session.http, self._folder, Channel(channel.base), subdir
        )

    def read_ahead(self, variant: str, name: str) -> None:
        for channel in self._channels(variant):
            for subdir in self._own_subdirs if channel.own or self._watch.platforms else [NOARCH]:
                self._start(channel, subdir)

    def _repos(self, cell: Cell) -> list[tuple[Origin, str, SparseRepoData]]:
        subdirs = SUBDIRS[cell.platform], NOARCH
        started = [
            (channel, subdir, self._start(channel, subdir))
            for channel in self._channels(cell.variant)
            for subdir in subdirs
        ]
        repos = [(channel, subdir, repo) for channel, subdir, future in started if (repo := future.result())]
        for channel in self._channels(cell.variant):
            if not channel.own and all(found is not channel for found, _, _ in repos):
                raise Unknown(
                    f"{redact(channel.base)}{NOARCH}/repodata.json", "is absent, so this is not a conda channel"
                )
        return repos

    def _build(self, record: RepoDataRecord, channel: Origin, subdir: str) -> Build:
        key = channel, record.url
        if key not in self._builds:
            build = records.to_build(record, channel, subdir)
            if channel is GIVEN:
                build = replace(build, link=given_address(self.session.overlay.files, subdir, build.file))
            self._builds.setdefault(key, build)
        return self._builds[key]

    def _load(self, channel: Origin, subdir: str, name: str) -> Sequence[Build]:
        def load() -> Sequence[Build]:
            repo = self._start(channel, subdir).result()
            try:
                found = repo.load_records(name) if repo else []
                return [self._build(record, channel, subdir) for record in found]
            except (OSError, ValueError, OverflowError) as error:
                url = f"{redact(channel.base)}{subdir}/repodata.json"
                raise Unknown(url, f"has a malformed record of {name}: {str(error)[:200]}") from None

        return self.session.once.here(("records", channel, subdir, name), load)

    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        unread = {SUBDIRS[platform] for platform in self.unread_platforms(variant)}
        places = product(self._own_channel(variant), (each for each in self._own_subdirs if each not in unread))
        return [build for channel, subdir in places for build in self._load(channel, subdir, name)]

    def _own_channel(self, variant: str) -> list[Origin]:
        """Empty for a variant that lacks the CUDA version in its address."""
        return [channel for channel in self._channels(variant) if channel.own]

    def unread_platforms(self, variant: str) -> Mapping[str, Unknown]:
        unread = {}
        for channel, platform, name in product(
            self._own_channel(variant), self._watch.platforms or PLATFORMS, self.tracked(variant)
        ):
            try:
                self._load(channel, SUBDIRS[platform], name)
            except Unknown as trouble:
                unread[platform] = trouble
        return unread

    def own_source(self, variant: str) -> str:
        return ", ".join(channel.label for channel in self._own_channel(variant) if channel is not GIVEN)

    def lists_other_projects(self, variant: str) -> bool:
        started = (self._start(*place) for place in product(self._own_channel(variant), self._own_subdirs))
        repos = (each.result() for each in started if not each.exception())
        return any(set(repo.package_names()) - set(self.tracked(variant)) for repo in repos if repo)

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        """On the cell's platform only: other platforms' repodata may not have been fetched."""
        if name.startswith("__"):
            version = virtual_packages(cell, self._watch.glibc, self._watch.macos).get(name)
            return [records.virtual_build(name, version)] if version else []
        tracked = name in self.tracked(cell.variant)
        builds = (
            [each for each in self._dated(cell.variant, name) if each.fit.admits(cell.platform, ANY_PYTHON)]
            if tracked
            else []
        )
        for channel, subdir, _ in self._repos(cell):
            if not tracked:
                builds += self._load(channel, subdir, name)
            elif not channel.own:
                builds += self.session.build_dates.until_today(self._load(channel, subdir, name))
        return builds

    # One cell

    def roots(self, cell: Cell) -> Sequence[CondaRequirement]:
        return list(map(self._parse, self._specs(cell)))

    def _specs(self, cell: Cell) -> list[str]:
        specs = fill(self._watch.install, cell.variant)
        if cell.python.endswith("t"):
            return [*specs, f"python={cell.python[:-1]}.*=*_cp{cell.python.replace('.', '')}"]
        return specs if cell.python == ANY_PYTHON else [*specs, f"python={cell.python}"]

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        if (cell, name) not in self._candidates:
            channels = self._channels(cell.variant)

            def preference(build: Build) -> tuple[Any, ...]:
                record = build.native
                return -channels.index(build.origin), not record.track_features, build.release, record.build_number

            # A pin of python itself picks among its records; what they need of python_abi says nothing of them.
            usable = [
                each
                for each in self.listed(cell, name)
                if name == "python" or each.fit.admits(cell.platform, cell.python)
            ]
            self._candidates[cell, name] = (
                usable if name.startswith("__") else sorted(usable, key=preference, reverse=True)
            )
        return self._candidates[cell, name]

    def matching(self, cell: Cell, requirement: Requirement) -> Sequence[Build]:
        return list(filter(requirement.matches, self.candidates(cell, requirement.name)))

    def passed_over(self, cell: Cell, build: Build) -> str | None:
        if not build.fit.admits(cell.platform, cell.python):
            return "is built for another platform or Python"
        return flaw.problem if (flaw := self.flaw(cell, build)) else None

    def requirements(
        self, cell: Cell, build: Build, extras: frozenset[str] = frozenset()
    ) -> Sequence[Requirement] | None:
        needs = [
            *map(records.parse, build.native.depends),
            *(records.parse(text, True) for text in build.native.constrains),
        ]
        return None if None in needs else list(filter(None, needs))

    def declared(self, build: Build) -> Sequence[tuple[str, str]]:
        """Conda's lock tools solve each platform on its own."""
        return ()

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        record = build.native
        if invalid := [text for text in (*record.depends, *record.constrains) if not records.parse(text)]:
            lines = (f"depends: {text[:200]}" for text in invalid[:5])
            return BadFile(build, "bad-metadata", "has a requirement that does not parse", *lines, fatal=False)
        stem = f"{build.name}-{build.version}-{record.build}"
        if not build.name.startswith("__") and not build.file.lower().startswith(f"{stem}.".lower()):
            values = f"Record: {stem}", f"File name: {build.file}"
            return BadFile(build, "bad-metadata", f"is recorded as {stem}", *values, fatal=False)
        return None

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        """Among equal versions, conda and mamba avoid tracked features at any depth; rattler looks one level down."""
        pins = pins or {}
        install = self._solve(cell, pins)
        plain = {
            name: others
            for name, build in (install.builds if install else {}).items()
            if build.native.track_features
            and (
                others := [each for each in pins.get(name) or self.listed(cell, name) if not each.native.track_features]
            )
        }
        if not (install and plain):
            return install
        same_versions = {}
        for name in (root.name for root in self.roots(cell) if root.name in install.builds):
            options = plain.get(name) or pins.get(name) or self.listed(cell, name)
            same_versions[name] = [each for each in options if each.release == install.builds[name].release]
        return self._solve(cell, {**pins, **plain, **same_versions}) or install

    def _solve(self, cell: Cell, pins: Pins) -> Install | None:
        repos = self._repos(cell)
        visible = {name: self.listed(cell, name) for name in self.tracked(cell.variant)}
        # The solver reads the repodata itself, so it must be told which files a replay hides.
        hidden = {
            name: builds
            for name, builds in visible.items()
            if len(builds) < sum(len(self._load(channel, subdir, name)) for channel, subdir, _ in repos)
        }
        system = virtual_packages(cell, self._watch.glibc, self._watch.macos)
        specs = [root.spec for root in self.roots(cell)]
        with_pip = any(self._load(channel, subdir, "pip") for channel, subdir, _ in repos)
        solved = solve(cell, specs, [repo for _, _, repo in repos], system, {**hidden, **pins}, with_pip)
        if solved is None:
            return None
        channels = {channel.base: channel for channel, _, _ in repos}
        dated = {build.native.url: build for builds in visible.values() for build in builds}
        if any(record.name.normalized in hidden and record.url not in dated for record in solved):
            return None  # no spec tells a given file from the published one of its name, which it replaces
        builds = [
            dated.get(record.url) or self._build(record, channels[record.channel or ""], record.subdir)
            for record in solved
        ]
        return Install(
            {each.name: each for each in builds}, {each.name: self.requirements(cell, each) or () for each in builds}
        )

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str:
        exact = {build.name: f"{build.name}={build.version}={build.native.build}" for build in pinned}
        specs = [exact.pop(self._parse(spec).name, spec) for spec in self._specs(cell)]
        labels = (channel.label for channel in self._channels(cell.variant) if channel is not GIVEN)
        channels = [word for label in labels for word in ("-c", label)]
        return shell_line(["conda", "install", *specs, *exact.values(), "--override-channels", *channels])
