"""Evidence from pip indexes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell, dotted
from checks.model.evidence import BadFile, Pins
from monitor.config.watch import PYPI
from monitor.sources.files import faults_among
from monitor.sources.overlay import Overlay
from monitor.sources.pip.finder import Finder
from monitor.sources.pip.indexes import PipIndexes
from monitor.sources.pip.machines import UV
from monitor.sources.pip.metadata import python_flaw
from monitor.sources.pip.reader import sidecar_url
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement
from monitor.sources.pip.shortcuts import Lookahead, walk
from monitor.sources.session import SourceSession
from monitor.text import redact, shell_line

TORCH_BACKEND = "https://download.pytorch.org/whl/{backend}"  # where uv's --torch-backend leads


class PipSource(PipIndexes):
    def __init__(self, session: SourceSession, overlay: Overlay) -> None:
        super().__init__(session, overlay)
        self._finder = cache(self._new_finder)

    def _new_finder(self, cell: Cell) -> Finder:
        constraints = self.session.project.constraints if self.session.project else ()
        return Finder(self, cell, self.roots(cell), self._that_apply(cell, constraints))

    def roots(self, cell: Cell) -> Sequence[PipRequirement]:
        return self._that_apply(cell, self.install_entries(cell))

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

    def _builds_among(self, cell: Cell, name: str, files: Iterable[Build]) -> Iterable[Build]:
        return (file for file in files if not file.sdist) if self.wheels_only(cell.variant, name) else files

    def requirements(
        self, cell: Cell, build: Build, extras: frozenset[str] = NO_EXTRAS
    ) -> Sequence[Requirement] | None:
        needs = self._finder(cell).needs(build, extras)
        for requirement in needs or ():
            self.read_ahead(cell.variant, requirement.name)
        return needs

    def declared(self, build: Build) -> Sequence[tuple[str, str]]:
        return [(line.name, line.text) for line in self.metadata.read(build)[0].declared]

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        try:
            self._finder(cell).needs(build, NO_EXTRAS)
            if build.sdist:
                return None
            metadata, flaw = self.metadata.read(build)
        except BadFile as unreadable:
            return unreadable
        for wanted in (build.native.tags.requires_python, metadata.requires_python):
            flaw = flaw or python_flaw(build, cell.python, wanted, self.machines)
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
        if build.sdist and self.wheels_only(cell.variant, build.name):
            return "is a source distribution"
        if not self.machines.admit_python(tags.requires_python, cell.python):
            return f"has Requires-Python {tags.requires_python}"
        for constraint in self._finder(cell).constraints:
            if constraint.name == build.name and not constraint.matches(build):
                return f"is ruled out by the project's constraint {constraint}"
        if build not in self._finder(cell).usable(build.name):
            if any(redact(place.url) == build.origin.label for place in self._searched(cell.variant, build.name)):
                return f"loses to a file of the same version whose Requires-Python leaves out {cell.python}"
            return f"is on {build.origin.label}, and {self.installer.name} stops at an earlier index"
        with suppress(BadFile):  # the installer stops at it
            if self._finder(cell).needs(build, NO_EXTRAS) is None:
                metadata, flaw = self.metadata.read(build)
                return flaw.problem if flaw else f"has Requires-Python {metadata.requires_python}"
        return None

    def resolve(self, cell: Cell, pins: Pins | None = None) -> Install | None:
        finder, pins = self._finder(cell), pins or {}
        install, urls_known = walk(finder, pins), -1
        # A file named by URL meets plain requirements too, so one that turns up late undoes what was ruled out.
        while install is None and urls_known < len(finder.by_url):
            urls_known, lookahead = len(finder.by_url), Lookahead(finder, pins)
            install = walk(finder, pins, lookahead) or self._backtrack(lookahead)
            if urls_known < len(finder.by_url):
                install = None
        for build in install.builds.values() if install else ():
            if flaw := finder.objection(build):  # uv resolves with such a file, and fails once it has chosen it
                raise flaw
        return install

    def _backtrack(self, lookahead: Lookahead) -> Install | None:
        from monitor.sources.pip import pip_resolver, uv_resolver  # most scans need neither

        return (uv_resolver.backtrack if self.installer is UV else pip_resolver.backtrack)(lookahead)

    def fetchable(self, install: Install) -> Sequence[BadFile]:
        advertised = [build for build in install.builds.values() if build.native.sidecar is not None]
        for build in advertised:
            self.session.files.probe_url(sidecar_url(build))
        return [*super().fetchable(install), *faults_among(advertised, self.metadata.require_sidecar)]

    def command(self, cell: Cell, pinned: Sequence[Build] = ()) -> str:
        """Word the command. Where a pinned file needs it, uv is told to look past the first index."""
        watch, installer, addresses = self._watch, self.installer, self.session.addresses
        variant, roots = cell.variant, self._finder(cell).roots
        words = [*installer.command, *[installer.prerelease_option] * watch.pre]
        versions, named = {build.name: build.version for build in pinned}, {root.name for root in roots}
        exact = {root: f"{root.identifier}=={versions[root.name]}" for root in roots if root.name in versions}
        words += dict.fromkeys(exact.get(root, str(root)) for root in roots)
        words += (f"{name}=={version}" for name, version in versions.items() if name not in named)
        sources = [entry for entry in dict.fromkeys(watch.sources.values()) if addresses.of(variant, entry)]
        backend = [f"--torch-backend={variant}"] if installer is UV and TORCH_BACKEND in sources else []
        sources = [entry for entry in sources if not (backend and entry == TORCH_BACKEND)]
        # uv's command line cannot tie a package to an index, so those of `sources` come first among its extra ones.
        split = 1 if installer.ranks_indexes else len(self._typed)
        entries = [*self._typed[:split], *sources, *self._typed[split:]]
        indexes = list(dict.fromkeys((entry, url) for entry in entries for url in addresses.of(variant, entry)))
        if not indexes:
            words.append("--no-index")
        for position, (entry, url) in enumerate(indexes):
            if position or entry != PYPI:
                words += ("--extra-index-url" if position else "--index-url", url)
        for url in addresses.of(variant, *watch.find_links):
            words += ("--find-links", url)
        usable = self._finder(cell).usable
        is_hidden = self._stops_at_first_index and any(build not in usable(build.name) for build in pinned)
        looks_further = is_hidden or (installer.ranks_indexes and pinned and sources)
        strategy = "unsafe-best-match" if looks_further else watch.index_strategy
        return shell_line([*words, *backend, *["--index-strategy", strategy] * (strategy != "first-index")])
