"""Finding the command that mends an environment: the search, its limits, and the words for its outcome."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

from checks.advice.repair import Candidate, PackageChange, RepairSearch, SearchLimit, Unusable, unmet_requirements
from checks.advice.smallest_change import around
from checks.context.install import InstallContext
from checks.cuda.libraries import is_runtime_package
from checks.engine.install import check_install
from checks.model.build import Build, Install
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding
from checks.model.level import Level
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from checks.model.wording import count, listing
from monitor.binaries.store import CacheStore
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.inspection.damage import rivals_of
from monitor.inspection.environment import Installation
from monitor.inspection.environment_evidence import EnvironmentEvidence, is_installed
from monitor.inspection.installers import library_path_command
from monitor.inspection.outcome import Repair
from monitor.inspection.release_index import OwnersIndex, open_index
from monitor.inspection.smoke import GivenSmokeTests
from monitor.jobs.executor import JobExecutor
from monitor.progress import Progress

log = logging.getLogger(__name__)

MOST_SECONDS = 600  # after which no further candidate is started

_LABEL = "Looking for a repair"


def find_repair(
    installation: Installation,
    context: InstallContext,
    findings: Sequence[Finding],
    addresses: Sequence[str],
    channels: Sequence[str],
    config: Config,
    progress: Progress,
) -> Repair:
    """Search for the fewest changes that rid an environment of the errors that `context` gave."""
    errors = [finding for finding in findings if finding.is_error]
    kinds = {package.build.name: package.binary.kind for package in installation.packages}
    involved = (name for error in errors for name in (error.package, *(cause.provider for cause in error.causes)))
    wanted = dict.fromkeys(kinds[name] for name in involved if name in kinds)
    start = Candidate(context.install, installation.environment.search.library_path, errors=tuple(errors))
    judge = _Judge(installation, context, findings, config, progress)
    progress(_LABEL, 0, None)
    try:
        with ExitStack() as stack:
            indexes = [
                stack.enter_context(
                    open_index(installation, kind, channels if kind == "conda" else addresses, config, progress)
                )
                for kind in wanted or ["wheel"]
            ]
            search = RepairSearch(start, indexes, judge, rivals_of(installation.environment.damage))
            found = search.run()
    except (Unknown, BadFile, MonitorError) as error:
        return Repair(f"No repair was found, because the index could not be read: {error}")
    finally:
        progress(_LABEL, 1, 1)
    if found is None:
        tried = (
            f"The search stopped after {search.limit}."
            if search.limit
            else f"{count(search.trials, 'candidate')} had an error too."
        )
        return Repair(f"No repair was found. {tried if search.trials else 'No other release suits this environment.'}")
    return _worded(start, found, judge.imported.get(found.changes))


class _Judge:
    """Runs the engine on the environment as a candidate would leave it. With a smoke test, that comes last."""

    def __init__(
        self,
        installation: Installation,
        context: InstallContext,
        findings: Sequence[Finding],
        config: Config,
        progress: Progress,
    ) -> None:
        self._installation, self._context, self._config, self._progress = installation, context, config, progress
        self._deadline, self._trials = time.monotonic() + MOST_SECONDS, 0
        self._disproven = {finding.key for finding in findings if finding.failing_imports and not finding.is_error}
        self._shows_only_when_run = any(found.is_error and found.level is Level.SMOKE for found in findings)
        self._tools: dict[OwnersIndex, tuple[JobExecutor, GivenSmokeTests]] = {}
        self.imported: dict[tuple[PackageChange, ...], SmokeResult] = {}

    def __call__(self, candidate: Candidate, until_error: bool) -> list[Finding]:
        if time.monotonic() > self._deadline:
            raise SearchLimit(f"{MOST_SECONDS // 60} minutes")
        self._trials += 1
        self._progress(_LABEL, self._trials, None)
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


def _worded(start: Candidate, found: Candidate, smoke: SmokeResult | None) -> Repair:
    index, install = cast(OwnersIndex, found.index), found.install
    by_verb: dict[str, list[str]] = {}
    for verb, what in (_step(index, change) for change in found.changes):
        by_verb.setdefault(verb, []).append(what)
    commands, steps = [], [f"{verb} {listing(what, 4)}" for verb, what in by_verb.items()]
    if found.changes:
        reached = {
            name for change in found.changes if change.new for name in (change.name, *install.closure(change.name))
        }
        commands.append(index.command(found.changes, alone=any(unmet_requirements(install, name) for name in reached)))
    if dropped := [folder for folder in start.library_path if folder not in found.library_path]:
        commands.append(library_path_command(found.library_path))
        steps.append(f"takes {listing(dropped)} out of LD_LIBRARY_PATH")
    proof = "Checked on paper; --smoke also imports the result."
    if smoke:
        proof = f"Checked on paper only: {smoke.skipped}." if smoke.skipped else "A real import of the result passed."
    caution = (
        f" Only its name ties {listing(found.by_name)} to the missing module, so make sure that it is the one you mean."
        * bool(found.by_name)
    )
    changes = tuple(
        (name, old.version if old else None, new.version if new else None) for name, old, new in found.changes
    )
    left = tuple(error.key for error in found.errors)
    return Repair(
        f"This {'; it '.join(steps)}.{caution} {proof}",
        " && ".join(commands),
        changes,
        left,
        bool(smoke and not smoke.skipped),
    )


def _step(index: OwnersIndex, change: PackageChange) -> tuple[str, str]:
    name, old, new = change
    if old is None or new is None:
        return ("adds", str(new)) if new else ("removes", name)
    newer, _, older = around(index, old, [new])
    if newer or older:
        return "upgrades" if newer else "downgrades", f"{name} from {old.version} to {new.version}"
    return ("reinstalls", name) if new.version == old.version else ("replaces", f"{old} with {new.version}")
