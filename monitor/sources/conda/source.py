"""Evidence from conda channels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

from rattler import Channel, MatchSpec, RepoDataRecord

from checks.model.build import Build, Install, Origin, Requirement
from checks.model.cell import ANY_PYTHON, PLATFORMS, SUBDIRS, Cell, fits_variant, parse_variant
from checks.model.evidence import BadFile, Defect, Pins, Unknown
from monitor.secrets import protect_link, with_login_of
from monitor.sources.base import Source
from monitor.sources.conda import records
from monitor.sources.conda.records import NOARCH, CondaRequirement
from monitor.sources.conda.repodata import ChannelRecords, ChannelSubdir
from monitor.sources.conda.solver import preferred_by_libsolv, solve, virtual_packages
from monitor.sources.overlay import GIVEN, Overlay
from monitor.sources.session import SourceSession
from monitor.text import redact, shell_line

_SUBDIR = re.compile(rf"/({'|'.join([NOARCH, *SUBDIRS.values()])})?$")  # that ends a channel


class CondaSource(Source):
    def __init__(self, session: SourceSession, overlay: Overlay) -> None:
        super().__init__(session, overlay)
        self._repodata = ChannelRecords(session.http, session.once, overlay.files, session.health)
        self._addresses: dict[str, str] = {}  # a channel's base -> its address, with the login that is shown
        self._channels, self._own_channel = cache(self._find_channels), cache(self._find_own_channel)
        self._named_channels = cache(self._find_named_channels)
        self._own_subdirs = [NOARCH, *(SUBDIRS[platform] for platform in self._watch.platforms or PLATFORMS)]
        self.candidates = cache(self.candidates)  # type: ignore[method-assign]
        self._given = {(f"sha256={file.sha256}", file.path.name): file.path.as_uri() for file in overlay.files}
        self._builds: dict[tuple[Origin, str], Build] = {}

    def _parse(self, entry: str) -> CondaRequirement:
        requirement = records.parse(entry)
        assert requirement  # the configuration has checked it
        return requirement

    def _is_bare(self, entry: str) -> bool:
        return self._parse(entry).spec.version in (None, "*")

    # Listings

    def _find_named_channels(self, variant: str) -> dict[str, str]:
        """Find the address for each package that is asked for as `CHANNEL::NAME`. A listed channel goes first."""
        of, found = partial(self.session.addresses.of, variant), {}
        for entry in self._requested(variant):
            if channel := _SUBDIR.sub("", entry.rpartition("::")[0]).strip("* "):
                listed = (address for address in of(*self._watch.channels) if _base(address).endswith(f"/{channel}/"))
                found[self._parse(entry).name] = next(listed, None) or of(channel)[0]
        return found

    def _find_channels(self, variant: str) -> list[Origin]:
        """List a variant's channels in order of priority. Here `own` means that it is some package's own source."""
        of, channels = partial(self.session.addresses.of, variant), dict[str, Origin]()
        sources = [*of(*self._watch.sources.values()), *self._named_channels(variant).values()]
        own = set(map(_base, [*of(self._watch.channels[0]), *sources]))
        for address in (*of(*self._watch.channels), *sources):
            self._addresses.setdefault(base := _base(address), address)
            channels.setdefault(base, Origin(redact(address), base, base in own))
        return [*[GIVEN] * bool(self._overlay.files), *channels.values()]

    def _source_for(self, variant: str, name: str | None) -> list[str]:
        """List the address that `sources` or `CHANNEL::NAME` gives a package, if any."""
        addresses, named = self.session.addresses, self._named_channels(variant).get(name or "")
        return addresses.of(variant, addresses.source_for(variant, name)) or ([named] if named else [])

    def _find_own_channel(self, variant: str, name: str | None) -> list[Origin]:
        """List a package's own channels: none for a variant that lacks the CUDA version in the address."""
        own = self._source_for(variant, name) or self.session.addresses.of(variant, self._watch.channels[0])
        return [channel for channel in self._channels(variant) if channel is GIVEN or channel.base in map(_base, own)]

    def _is_tied(self, variant: str, name: str) -> bool:
        """Tell whether the command takes a package from its own channel alone, as `CHANNEL::NAME`."""
        requested = (self._parse(entry).name for entry in self._requested(variant))
        return bool(self._source_for(variant, name)) and (name in self.tracked(variant) or name in requested)

    def read_ahead(self, variant: str, name: str) -> None:
        own = self._own_channel(variant, name)
        for channel in self._channels(variant):
            for subdir in self._own_subdirs if channel in own or self._watch.platforms else [NOARCH]:
                self._repodata.start((channel, subdir))

    def _places(self, cell: Cell) -> list[ChannelSubdir]:
        """List the subdirectories that exist for a cell, in order of priority."""
        wanted = list(product(self._channels(cell.variant), (SUBDIRS[cell.platform], NOARCH)))
        for place in wanted:
            self._repodata.start(place)
        places = [place for place in wanted if self._repodata.start(place).result().status == 200]
        for channel in self._channels(cell.variant):
            if not channel.own and all(found is not channel for found, _ in places):
                url = f"{redact(channel.base)}{NOARCH}/repodata.json"
                raise Unknown(url, "is absent, so this is not a conda channel")
        return places

    def _origin(self, channel: Origin, variant: str, name: str) -> Origin:
        """One package's own channel is no own source of another's."""
        is_anothers = channel.own and channel not in self._own_channel(variant, name)
        return channel._replace(own=False) if is_anothers else channel

    def _build(self, record: RepoDataRecord, channel: Origin, subdir: str) -> Build:
        key = channel, record.url
        if key not in self._builds:
            build = records.to_build(record, channel, subdir)
            if channel is GIVEN:
                build = replace(build, link=self._given[str(build.digest), build.file])
            elif "$" in (address := self._addresses[channel.base]):
                build = replace(build, link=with_login_of(address, protect_link(build.link)))
            self._builds.setdefault(key, build)
        return self._builds[key]

    def _load(self, channel: Origin, subdir: str, name: str, variant: str) -> Sequence[Build]:
        origin = self._origin(channel, variant, name)
        key, convert = ("records", origin, subdir, name), partial(self._build, channel=origin, subdir=subdir)
        return self.session.once.here(key, self._repodata.records, (channel, subdir), name, convert)

    def _own_files(self, variant: str, name: str) -> Sequence[Build]:
        unread = {SUBDIRS[platform]: read_error for platform, read_error in self.unread_platforms(variant).items()}
        subdirs = (subdir for subdir in self._own_subdirs if subdir not in unread)
        places = product(self._own_channel(variant, name), subdirs)
        try:
            return [build for channel, subdir in places for build in self._load(channel, subdir, name, variant)]
        except Unknown as read_error:  # an empty noarch may be in doubt only because the platforms could not be read
            raise next(iter(unread.values()), read_error) from None

    def published(self, variant: str, name: str) -> Sequence[Build]:
        """List a tracked package's files, less those that fit the variant by label but not by `cuda-version`."""
        cuda, builds = parse_variant(variant).cuda, super().published(variant, name)
        return [one for one in builds if not fits_variant(one.variant, variant) or records.admits_cuda(one, cuda)]

    def unread_platforms(self, variant: str) -> Mapping[str, Unknown]:
        unread = {}
        for platform, name in product(self._watch.platforms or PLATFORMS, self.tracked(variant)):
            try:
                for channel in self._own_channel(variant, name):
                    self._load(channel, SUBDIRS[platform], name, variant)
            except Unknown as read_error:
                unread[platform] = read_error
        return unread

    def own_source(self, variant: str, name: str | None = None) -> str:
        return ", ".join(channel.label for channel in self._own_channel(variant, name) if channel is not GIVEN)

    def lists_other_projects(self, variant: str, name: str | None = None) -> bool:
        tracked = self.tracked(variant)
        own = self._own_channel(variant, name)
        readable = (place for place in product(own, self._own_subdirs) if not self._repodata.start(place).exception())
        return self.session.health.has_been_empty_too_long or any(
            set(self._repodata.names(place)) - set(tracked) for place in readable
        )

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        """List a project's files on the cell's platform only: other platforms' repodata may not have been fetched."""
        if name.startswith("__"):
            return [build for build in virtual_packages(cell, self._watch) if build.name == name]
        variant, own = cell.variant, self._own_channel(cell.variant, name)
        tracked, is_tied = name in self.tracked(variant), self._is_tied(variant, name)
        dated = self._dated(variant, name) if tracked else ()
        builds = [build for build in dated if build.fit.admits(cell.platform, ANY_PYTHON)]
        for channel, subdir in self._places(cell):
            if not (tracked if channel in own else is_tied):
                files = self._load(channel, subdir, name, variant)
                builds += self.session.build_dates.until_today(files) if tracked else files
        return builds

    # One cell

    def roots(self, cell: Cell) -> Sequence[CondaRequirement]:
        return list(map(self._parse, self._specs(cell)))

    def _specs(self, cell: Cell) -> list[str]:
        specs = self.install_entries(cell)
        named = {self._parse(spec).name for spec in specs}
        tied = (name for name in self.tracked(cell.variant) if self._is_tied(cell.variant, name))
        specs += (name for name in tied if name not in named)
        if cell.python.endswith("t"):
            return [*specs, f"python={cell.python[:-1]}.*=*_cp{cell.python.replace('.', '')}"]
        return specs if cell.python == ANY_PYTHON else [*specs, f"python={cell.python}"]

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        channels = [channel.base for channel in self._channels(cell.variant)]

        def preference(build: Build) -> tuple[Any, ...]:
            record = build.native
            return -channels.index(build.origin.base), not record.track_features, build.release, record.build_number

        # A pin of python itself picks among its records; what they need of python_abi says nothing of them.
        usable = [build for build in self.listed(cell, name) if name == "python" or build.fit.admits(*cell[1:])]
        return usable if name.startswith("__") else sorted(usable, key=preference, reverse=True)

    def matching(self, cell: Cell, requirement: Requirement) -> Sequence[Build]:
        return list(filter(requirement.matches, self.candidates(cell, requirement.name)))

    def passed_over(self, cell: Cell, build: Build) -> str | None:
        if not build.fit.admits(cell.platform, cell.python):
            return "is built for another platform or Python"
        return flaw.problem if (flaw := self.flaw(cell, build)) else None

    def requirements(
        self, cell: Cell, build: Build, extras: frozenset[str] = frozenset()
    ) -> Sequence[Requirement] | None:
        record = build.native
        needs = [*map(records.parse, record.depends), *(records.parse(text, True) for text in record.constrains)]
        return None if None in needs else list(filter(None, needs))

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        record = build.native
        if invalid := [text for text in (*record.depends, *record.constrains) if not records.parse(text)]:
            lines = (f"depends: {text[:200]}" for text in invalid[:5])
            return BadFile(build, Defect.MALFORMED, "has a requirement that does not parse", *lines, fatal=False)
        stem = f"{build.name}-{build.version}-{record.build}"
        if not build.name.startswith("__") and not build.file.lower().startswith(f"{stem}.".lower()):
            values = f"Record: {stem}", f"File name: {build.file}"
            return BadFile(build, Defect.MALFORMED, f"is recorded as {stem}", *values, fatal=False)
        return None

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        """Solve with rattler, and again where conda and mamba would take another file of a requested package."""
        pins = pins or {}
        if not (install := self._solve(cell, pins)):
            return None
        better = {}
        for chosen in filter(None, (install.builds.get(root.name) for root in self.roots(cell))):
            files = pins.get(chosen.name) or self.candidates(cell, chosen.name)
            if preferred := preferred_by_libsolv(chosen, files, partial(self._needs_features, cell)):
                better[chosen.name] = preferred
        return (self._solve(cell, {**pins, **better}) or install) if better else install

    def _needs_features(self, cell: Cell, build: Build) -> Mapping[str, bool]:
        """Tell, for each dependency with a version or build, whether only files with a tracked feature meet it."""
        featured: dict[str, bool] = {}
        for need in self.requirements(cell, build) or ():
            if not need.optional and str(need) != need.name:
                files = self.matching(cell, need)
                only_featured = bool(files) and all(file.native.track_features for file in files)
                featured[need.name] = featured.get(need.name, False) or only_featured
        return featured

    def _solve(self, cell: Cell, pins: Pins) -> Install | None:
        places = self._places(cell)
        visible = {name: self.listed(cell, name) for name in self.tracked(cell.variant)}
        # The solver reads the repodata itself, so it must be told which files a replay hides.
        hidden = {
            name: builds
            for name, builds in visible.items()
            if len(builds) < sum(len(self._load(channel, subdir, name, cell.variant)) for channel, subdir in places)
        }
        roots = self.roots(cell)
        specs = [self._as_solved(cell, root) for root in roots]
        with_pip = any(self._load(channel, subdir, "pip", cell.variant) for channel, subdir in places)
        names = frozenset(["pip", *(root.name for root in roots)])
        repos = self.session.once.here(("for solver", names, tuple(places)), self._repodata.for_solver, places, names)
        solved = solve(cell, self._watch, specs, repos, {**hidden, **pins}, with_pip)
        if solved is None:
            return None
        channels = {_masked(channel.base): channel for channel, _ in reversed(places)}
        dated = {build.native.url: build for builds in visible.values() for build in builds}
        if any(record.name.normalized in hidden and record.url not in dated for record in solved):
            return None  # no spec tells a given file from the published one of its name, which it replaces
        builds = []
        for record in solved:
            origin = self._origin(channels[_masked(record.channel or "")], cell.variant, record.name.normalized)
            builds.append(dated.get(record.url) or self._build(record, origin, record.subdir))
        requires = {build.name: self.requirements(cell, build) or () for build in builds}
        return Install({build.name: build for build in builds}, requires)

    def _as_solved(self, cell: Cell, root: CondaRequirement) -> MatchSpec:
        """Tie a spec to its channel, unless given files stand in for that."""
        if not self._is_tied(cell.variant, root.name):
            return root.spec
        is_given = root.name in self._overlay.names(cell.variant)
        channel = self._own_channel(cell.variant, root.name)[-1].base.rstrip("/")
        return MatchSpec(("" if is_given else f"{channel}::") + _untied(str(root)))

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str:
        exact = {build.name: f"{build.name}={build.version}={build.native.build}" for build in pinned}
        specs = [exact.get(self._parse(spec).name, spec) for spec in self._specs(cell)]
        words = []
        for spec in dict.fromkeys([*specs, *exact.values()]):
            is_tied = self._is_tied(cell.variant, name := self._parse(spec).name)
            words.append(f"{self.own_source(cell.variant, name)}::{_untied(spec)}" if is_tied else spec)
        labels = (channel.label for channel in self._channels(cell.variant) if channel is not GIVEN)
        channels = [word for label in labels for word in ("-c", label)]
        return shell_line(["conda", "install", *words, "--override-channels", *channels])


@cache
def _base(address: str) -> str:
    """Return a channel's address as rattler spells it, with no login."""
    return Channel(re.sub(r"(?<=://)[^/]*@", "", address)).base_url


def _masked(base: str) -> str:
    """Leave out a token, which rattler hides in the name of a record's channel."""
    return re.sub(r"/t/[^/]+/", "/", base)


def _untied(spec: str) -> str:
    return spec.rpartition("::")[2]
