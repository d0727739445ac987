"""Judging an environment as a candidate repair would leave it, without changing it."""

import logging
import posixpath
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from checks.advice.repair import Candidate, SearchLimit, Swap, Unusable
from checks.context.install import InstallContext
from checks.cuda.libraries import is_runtime_package
from checks.engine.install import check_install
from checks.model.build import Install, Resolution
from checks.model.finding import Finding, Level
from checks.model.smoke import SmokeResult
from monitor.inspection.environment_evidence import EnvironmentEvidence, is_installed
from monitor.inspection.release_index import OwnersIndex

log = logging.getLogger(__name__)

MOST_SECONDS = 180  # after which no further candidate is started
LABEL = "Looking for a repair"


class CandidateJudge:
    """Runs the engine on a candidate. `context` gave `findings`; `index` serves a candidate that changes no package."""

    def __init__(self, context: InstallContext, findings: Sequence[Finding], index: OwnersIndex) -> None:
        # A release that no longer has a module is no repair of it, so what was imported must go on importing.
        failing = (module for finding in findings for module in finding.failing_imports)
        modules = context.policy.imports or tuple(dict.fromkeys((*context.libraries.trace.roots, *failing)))
        self._context = replace(context, policy=replace(context.policy, imports=modules))
        self._index, self._deadline = index, time.monotonic() + MOST_SECONDS
        self._disproven = {finding.key for finding in findings if finding.failing_imports and not finding.is_error}
        self._shows_only_when_run = any(found.is_error and found.level is Level.SMOKE for found in findings)
        self._trials = 0
        self.passed: dict[tuple[Swap, ...], InstallContext] = {}

    def __call__(self, candidate: Candidate, until_error: bool) -> list[Finding]:
        """A smoke test comes last, and only for a candidate that passes on paper."""
        if time.monotonic() > self._deadline:
            raise SearchLimit(f"{MOST_SECONDS // 60} minutes. What it read is kept, so another run gets further")
        self._trials += 1
        index = cast(OwnersIndex, candidate.index or self._index)
        index.examiner.progress(LABEL, self._trials, None)
        whole = self._context_of(candidate, index)
        context = replace(whole, levels=whole.levels - {Level.SMOKE})
        errors = [e for e in _errors(context, until_error and not self._disproven) if e.key not in self._disproven]
        if Level.SMOKE in whole.levels and not errors:
            context = whole
            if candidate.changes:
                context.smoke = _smoke_afresh(index, context, candidate)
            if self._shows_only_when_run and context.smoke.skipped:
                raise Unusable
            errors = _errors(context, until_error)
        if not errors:
            self.passed[candidate.changes] = context
        changes = ", ".join(str(new or f"no {name}") for name, _, new in candidate.changes) or "another LD_LIBRARY_PATH"
        log.info("with %s: %s", changes, errors[0].summary if errors else "no error")
        return errors

    def _context_of(self, candidate: Candidate, index: OwnersIndex) -> InstallContext:
        before, install, installation = self._context, candidate.install, index.installation
        new = [change.new for change in candidate.changes if change.new]
        kept = {name: build for name, build in install.builds.items() if build not in new}
        search = installation.environment.search._replace(library_path=candidate.library_path)
        damage = {name: found for name, found in installation.environment.damage.items() if name in kept}
        # What takes the place of a package that users import is imported in its place.
        tracked = install.pick(before.tracked_names)
        tracked += [b for b in new if b not in tracked and {*index.overwrites(b)} & {*before.tracked_names}]
        also_read = [build for build in before.also_read if build.name in kept]
        also_read += [b for b in new if before.policy.gpus and not (b in tracked or is_runtime_package(b.name))]
        imports = before.policy.imports
        evidence = EnvironmentEvidence(index.examiner, imports, installation, install, search, index.source)
        environment = replace(installation.environment, search=search, damage=damage)
        after = replace(before, install=install, evidence=evidence, environment=environment)
        return replace(after, tracked=tuple(tracked), also_read=tuple(also_read))


def out_of_reach(context: InstallContext) -> Iterator[str]:
    """Warn where a package has no search path to CUDA's libraries that a repair adds for it."""
    libraries = context.libraries
    for entry, needs in libraries.loader.loaded.items():
        for found in needs.values() if entry.binary in libraries.tracked else ():
            is_cuda = found and found.way == "preloaded" and is_runtime_package(found.entry.binary.package)
            if found and is_cuda and not is_installed(libraries.build(found.entry.binary)):
                folder = posixpath.dirname(found.entry.path).rpartition("-packages/")[2]
                yield f"Unless {entry.binary.package} preloads them, put {folder} and its like on LD_LIBRARY_PATH."
                return


def _errors(context: InstallContext, until_error: bool) -> list[Finding]:
    result = check_install(context, until_error=until_error)
    if result.read_error:
        raise result.read_error
    if not result.downloads or (Level.IMPORTS in result.checked and context.imports.trace.damaged):
        raise Unusable
    return result.errors


def _smoke_afresh(index: OwnersIndex, context: InstallContext, candidate: Candidate) -> SmokeResult:
    """Install what importing needs of a candidate into a new environment, since the user's own must not change."""
    install, builds = context.install, {}
    roots = {*context.tracked_names, *(change.name for change in candidate.changes), *context.imports.trace.packages}
    for name in install.builds.keys() & roots.union(*map(install.closure, roots)):
        build = install.builds[name]
        twins = [twin for twin in index.releases(name) if twin.version == build.version]
        if not twins:
            return SmokeResult(skipped=f"{build} is not listed, so no copy of the environment can be made")
        builds[name] = next((twin for twin in twins if twin.file.startswith(build.file)), twins[0])
    fresh = Resolution.of(index.source.session.watch.kind, context.cell, Install(builds, {}), context.tracked_names)
    return index.examiner.smoke(fresh, context.policy.imports)
