"""Judging an environment as a candidate repair would leave it, without changing it."""

import logging
import posixpath
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from checks.advice.repair import Candidate, SearchLimit, Swap, Unusable
from checks.advice.smallest_change import around
from checks.context.install import InstallContext
from checks.cuda.libraries import is_runtime_package
from checks.engine.install import check_install
from checks.model.build import Build, Install
from checks.model.finding import Finding
from checks.model.level import Level
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.binaries.store import CacheStore
from monitor.config.settings import Config
from monitor.inspection.environment import Installation
from monitor.inspection.environment_evidence import EnvironmentEvidence, is_installed
from monitor.inspection.release_index import OwnersIndex
from monitor.inspection.smoke import GivenSmokeTests
from monitor.jobs.executor import JobExecutor
from monitor.progress import Progress

log = logging.getLogger(__name__)

MOST_SECONDS = 180  # after which no further candidate is started

LABEL = "Looking for a repair"


class CandidateJudge:
    """Runs the engine on the environment as a candidate would leave it. With a smoke test, that comes last."""

    def __init__(
        self,
        installation: Installation,
        context: InstallContext,
        findings: Sequence[Finding],
        config: Config,
        progress: Progress,
    ) -> None:
        self._installation, self._config, self._progress = installation, config, progress
        # A release that no longer has a module is no repair of it, so what was imported must go on importing.
        failing = (module for finding in findings for module in finding.failing_imports)
        modules = context.policy.imports or tuple(dict.fromkeys((*context.libraries.trace.roots, *failing)))
        self._context = replace(context, policy=replace(context.policy, imports=modules))
        self._deadline, self._trials = time.monotonic() + MOST_SECONDS, 0
        self._disproven = {finding.key for finding in findings if finding.failing_imports and not finding.is_error}
        self._shows_only_when_run = any(found.is_error and found.level is Level.SMOKE for found in findings)
        self._tools: dict[OwnersIndex, tuple[JobExecutor, GivenSmokeTests]] = {}
        self.imported: dict[tuple[Swap, ...], SmokeResult] = {}
        self.cautions: dict[tuple[Swap, ...], list[str]] = {}

    def __call__(self, candidate: Candidate, until_error: bool) -> list[Finding]:
        if time.monotonic() > self._deadline:
            raise SearchLimit(f"{MOST_SECONDS // 60} minutes. What it read is kept, so another run gets further")
        self._trials += 1
        self._progress(LABEL, self._trials, None)
        errors = self._errors_of(candidate, until_error)
        changes = ", ".join(str(new or f"no {name}") for name, _, new in candidate.changes) or "another LD_LIBRARY_PATH"
        log.info("with %s: %s", changes, errors[0].summary if errors else "no error")
        return errors

    def _errors_of(self, candidate: Candidate, until_error: bool) -> list[Finding]:
        context = self._context_of(candidate)
        on_paper = replace(context, levels=context.levels - {Level.SMOKE})
        errors = [
            error
            for error in _errors(on_paper, until_error and not self._disproven)
            if error.key not in self._disproven
        ]
        if not errors:
            self.cautions[candidate.changes] = list(_out_of_reach(on_paper, candidate))
        if errors or Level.SMOKE not in context.levels:
            return errors
        if candidate.changes:
            index = cast(OwnersIndex, candidate.index)
            changed = {change.name for change in candidate.changes}
            context.smoke = _smoke_afresh(index, self._tools_for(index)[1], on_paper, changed)
        errors = _errors(context, until_error)
        self.imported[candidate.changes] = context.smoke
        if self._shows_only_when_run and context.smoke.skipped:
            raise Unusable
        return errors

    def _context_of(self, candidate: Candidate) -> InstallContext:
        before, install, index = self._context, candidate.install, cast(OwnersIndex | None, candidate.index)
        changed = {change.name for change in candidate.changes}
        environment = replace(
            self._installation.environment,
            search=self._installation.environment.search._replace(library_path=candidate.library_path),
            damage={
                name: found for name, found in self._installation.environment.damage.items() if name not in changed
            },
        )
        executor, smoke = self._tools_for(index)
        evidence = EnvironmentEvidence(
            executor, smoke, self._installation, install, environment.search, index.source if index else None
        )
        # What takes the place of a package that users import is imported in its place.
        names = [
            *before.tracked_names,
            *(
                name
                for name in changed
                if index
                and name in install.builds
                and {*index.overwrites(install.builds[name])} & {*before.tracked_names}
            ),
        ]
        tracked = tuple(install.builds[name] for name in dict.fromkeys(names) if name in install.builds)
        holders = {build.name for build in before.also_read} | (changed if before.policy.gpus else set())
        also_read = tuple(
            b
            for name, b in install.builds.items()
            if name in holders and b not in tracked and not is_runtime_package(name)
        )
        return replace(
            before, install=install, tracked=tracked, also_read=also_read, evidence=evidence, environment=environment
        )

    def _tools_for(self, index: OwnersIndex | None) -> tuple[JobExecutor, GivenSmokeTests]:
        """An index's files are fetched by its own client, which has its credentials."""
        if index is None:
            evidence = cast(EnvironmentEvidence, self._context.evidence)
            return evidence.executor, evidence.smoke_tests
        if index not in self._tools:
            http = index.source.session.http
            executor = JobExecutor(http, CacheStore(http.cache), self._progress, ". `--offline` skips this")
            self._tools[index] = (
                executor,
                GivenSmokeTests(self._config, http, self._progress, self._context.policy.imports),
            )
        return self._tools[index]


def _errors(context: InstallContext, until_error: bool) -> list[Finding]:
    result = check_install(context, until_error=until_error)
    if result.read_error:
        raise result.read_error
    if not result.downloads or (Level.IMPORTS in result.checked and context.imports.trace.damaged):
        raise Unusable
    return result.errors


def _out_of_reach(context: InstallContext, candidate: Candidate) -> Iterator[str]:
    """Warn where a package has no search path to the libraries that are added for it."""
    added, libraries = {change.name for change in candidate.changes if not change.old}, context.libraries
    for binary in libraries.tracked:
        needs = (
            found for entry, got in libraries.loader.loaded.items() if entry.binary is binary for found in got.values()
        )
        unreached = [
            found.entry for found in needs if found and found.way == "preloaded" and found.entry.binary.package in added
        ]
        if unreached:
            folder = posixpath.dirname(unreached[0].path).rpartition("-packages/")[2]
            yield f"Unless {binary.package} preloads them, put their folders, such as {folder}, on LD_LIBRARY_PATH."


def _smoke_afresh(
    index: OwnersIndex, smoke: GivenSmokeTests, context: InstallContext, changed: set[str]
) -> SmokeResult:
    """Install what importing needs of a candidate into a new environment, since the user's own must not change."""
    install, roots = context.install, {*context.tracked_names, *changed, *context.imports.trace.packages}
    names = [name for name in install.builds if name in roots or any(name in install.closure(root) for root in roots)]
    builds: dict[str, Build] = {}
    for name in names:
        build = install.builds[name]
        twins = around(index, build, index.releases(name))[1] if is_installed(build) else [build]
        twins = [twin for twin in twins if twin.version == build.version]
        if not twins:
            return SmokeResult(skipped=f"{build} is not listed, so no copy of the environment can be made")
        builds[name] = next((twin for twin in twins if twin.file.startswith(f"{build.file}.")), twins[0])
    resolution = Resolution.of(
        index.source.session.watch.kind, context.cell, Install(builds, {}), context.tracked_names
    )
    return smoke.of_files(resolution)
