"""Finding the command that mends an environment: judging each candidate, and wording the one that wins."""

import logging
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import cast

from checks.context.install import InstallContext
from checks.cuda.libraries import is_runtime_package
from checks.engine.install import check_install
from checks.model.build import Install, Resolution
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding, Level, errors_among
from checks.model.groups import grouped
from checks.model.smoke import SmokeResult
from checks.model.wording import count, listing
from monitor.errors import MonitorError
from monitor.inspection.evidence import EnvironmentEvidence, is_installed
from monitor.inspection.outcome import Repair, Swap, unmet_requirements
from monitor.inspection.owners_index import OwnersIndex, open_index
from monitor.inspection.search import LABEL, Candidate, RepairSearch, SearchLimit
from monitor.progress import showing

log = logging.getLogger(__name__)


def find_repair(context: InstallContext, findings: Sequence[Finding], addresses: Mapping[str, Sequence[str]]) -> Repair:
    """Search for the fewest changes that rid an environment of the errors that `context` gave.

    `addresses` holds the indexes for a `wheel`, and the channels for a `conda` package.
    """
    evidence = cast(EnvironmentEvidence, context.evidence)
    installation, examiner, errors = evidence.installation, evidence.examiner, errors_among(findings)
    kinds = {package.build.name: package.binary.kind for package in installation.packages}
    involved = (name for error in errors for name in (error.package, *(cause.provider for cause in error.causes)))
    wanted = dict.fromkeys(kinds[name] for name in involved if name in kinds)
    # A release that no longer has a module is no repair of it, so what was imported must go on importing.
    failing = (module for finding in findings for module in finding.failing_imports)
    modules = context.policy.imports or tuple(dict.fromkeys((*context.libraries.trace.roots, *failing)))
    judge = partial(_judge, replace(context, policy=replace(context.policy, imports=modules)), findings)
    try:
        with showing(examiner.progress, LABEL), ExitStack() as stack:
            opened = (open_index(installation, kind, addresses[kind], examiner) for kind in wanted or ["wheel"])
            indexes = list(map(stack.enter_context, opened))
            search = RepairSearch(start := Candidate(context.install, tuple(errors), indexes[0]), indexes, judge)
            try:
                search.deepen(start, set())
                tried = sum(map(bool, search.judged.values()))
                why = f"{count(tried, 'candidate')} had an error too" if tried else "No other release fits"
            except SearchLimit as limit:
                why = f"The search stopped after {limit}"
            if search.best:
                return _worded(search.best)
    except (Unknown, BadFile, MonitorError) as error:
        return Repair(f"No repair was found, because the index could not be read: {error}")
    return Repair(f"No repair was found. {why}.")


def _judge(before: InstallContext, findings: Sequence[Finding], candidate: Candidate, quick: bool) -> Candidate | None:
    """Run the engine on a candidate; None if a file is gone or damaged. Only one that passes on paper is imported."""
    disproven = {finding.key for finding in findings if finding.failing_imports and not finding.is_error}
    whole = _context_of(before, candidate)
    context = replace(whole, levels=whole.levels - {Level.SMOKE})
    errors = _errors(context, quick and not disproven)
    errors = errors and tuple(error for error in errors if error.key not in disproven)
    if errors == () and Level.SMOKE in whole.levels:
        context = whole
        if candidate.changes:
            context.smoke = _smoke_afresh(context, candidate)
        shows_only_when_run = any(finding.is_error and finding.level is Level.SMOKE for finding in findings)
        errors = None if shows_only_when_run and context.smoke.skipped else _errors(context, quick)
    if errors is None:
        return None
    changes = ", ".join(str(new or f"no {name}") for name, _, new in candidate.changes) or "another LD_LIBRARY_PATH"
    log.info("with %s: %s", changes, errors[0].summary if errors else "no error")
    return replace(candidate, errors=errors, passed=None if errors else context)


def _errors(context: InstallContext, until_error: bool) -> tuple[Finding, ...] | None:
    result = check_install(context, until_error=until_error)
    if result.read_error:
        raise result.read_error
    is_damaged = Level.IMPORTS in result.checked and context.imports.trace.damaged
    return tuple(result.errors) if result.downloads and not is_damaged else None


def _context_of(before: InstallContext, candidate: Candidate) -> InstallContext:
    index, install, installation = candidate.index, candidate.install, candidate.index.installation
    new = [change.new for change in candidate.changes if change.new]
    kept = {name: build for name, build in install.builds.items() if build not in new}
    search = installation.environment.search._replace(library_path=candidate.library_path)
    damage = {name: found for name, found in installation.environment.damage.items() if name in kept}
    # What takes the place of a package that users import is imported in its place.
    tracked = install.pick(before.tracked_names)
    tracked += [b for b in new if b not in tracked and {*index.overwrites(b)} & {*before.tracked_names}]
    also_read = [build for build in before.also_read if build.name in kept]
    also_read += [b for b in new if before.policy.gpus and not (b in tracked or is_runtime_package(b.name))]
    evidence = EnvironmentEvidence(index.examiner, before.policy.imports, installation, install, search, index.source)
    environment = replace(installation.environment, search=search, damage=damage)
    after = replace(before, install=install, evidence=evidence, environment=environment)
    return replace(after, tracked=tuple(tracked), also_read=tuple(also_read))


def _smoke_afresh(context: InstallContext, candidate: Candidate) -> SmokeResult:
    """Install what importing needs of a candidate into a new environment, since the user's own must not change."""
    index, install, builds = candidate.index, context.install, {}
    roots = {*context.tracked_names, *(change.name for change in candidate.changes), *context.imports.trace.packages}
    for name in install.builds.keys() & roots.union(*map(install.closure, roots)):
        build = install.builds[name]
        twins = [twin for twin in index.releases(name) if twin.version == build.version]
        if not twins:
            return SmokeResult(skipped=f"{build} is not listed, so no copy of the environment can be made")
        builds[name] = next((twin for twin in twins if twin.file.startswith(build.file)), twins[0])
    fresh = Resolution.of(index.source.session.watch.kind, context.cell, Install(builds, {}), context.tracked_names)
    return index.examiner.smoke(fresh, context.policy.imports)


def _worded(found: Candidate) -> Repair:
    index, install, passed = found.index, found.install, found.passed
    by_verb = grouped(_step(index, change) for change in found.changes)
    commands, steps = [], [f"{verb} {listing(what, 4)}" for verb, what in by_verb.items()]
    if changed := [change.name for change in found.changes]:
        reached = set(changed).union(*map(install.closure, changed))
        commands.append(index.command(found.changes, alone=any(unmet_requirements(install, name) for name in reached)))
    if found.dropped:
        folders = ":".join(found.library_path)
        commands.append(f"export LD_LIBRARY_PATH={shlex.quote(folders)}" if folders else "unset LD_LIBRARY_PATH")
        steps.append(f"takes {listing(found.dropped)} out of LD_LIBRARY_PATH")
    sentences = [f"This {'; it '.join(steps)}.", *(_out_of_reach(passed) if passed else ())]
    if found.by_name:
        sentences.append(f"Only its name ties {listing(found.by_name)} to the missing module: check the project.")
    smoke = passed.smoke if passed and Level.SMOKE in passed.levels else None
    if smoke is None:
        sentences.append("Checked on paper; --smoke also imports the result.")
    else:
        sentences.append(f"Checked on paper only: {smoke.skipped}." if smoke.skipped else "A real import passed.")
    left = tuple(error.key for error in found.errors)
    return Repair(" ".join(sentences), " && ".join(commands), found.changes, left, bool(smoke and not smoke.skipped))


def _step(index: OwnersIndex, change: Swap) -> tuple[str, str]:
    name, old, new = change
    if old is None or new is None:
        return ("adds", str(new)) if new else ("removes", name)
    newer, _, older = index.around(old, [new])
    if newer or older:
        return "upgrades" if newer else "downgrades", f"{name} from {old.version} to {new.version}"
    is_same = new.version == old.version and new.variant == old.variant
    return ("reinstalls", name) if is_same else ("replaces", f"{name} with its {new.variant or 'default'} build")


def _out_of_reach(context: InstallContext) -> Iterator[str]:
    """Warn where a package has no search path to CUDA's libraries that a repair adds for it."""
    libraries = context.libraries
    for entry, needs in libraries.loader.loaded.items():
        for found in needs.values() if entry.binary in libraries.tracked else ():
            is_cuda = found and found.way == "preloaded" and is_runtime_package(found.entry.binary.package)
            if found and is_cuda and not is_installed(libraries.build(found.entry.binary)):
                folder = posixpath.dirname(found.entry.path).rpartition("-packages/")[2]
                yield f"Unless {entry.binary.package} preloads them, put {folder} and its like on LD_LIBRARY_PATH."
                return
