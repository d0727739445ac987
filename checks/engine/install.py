"""The one runner of the checks of an install, for `scan`, `inspect`, `gate`, `advise` and the last good build."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from msgspec import Struct

from checks.context.check import NotChecked
from checks.context.install import InstallContext
from checks.engine import registry
from checks.linking.gpu_targets import Targets
from checks.model.build import Build, Install, Resolution
from checks.model.cell import fits_variant
from checks.model.evidence import BadFile, Defect, Unknown, Waiting
from checks.model.finding import Finding, Level, Skip, errors_among

QUEUED = "waiting in the queue"
_NOT_SERVED = "a file of the install cannot be downloaded"


class LibraryFacts(NamedTuple):
    targets: Targets | None  # None if only the GPU maker's runtime holds code, which tells nothing
    nccl: str | None
    cuda: tuple[int, ...]


class CheckedInstall(Struct):
    install: Install
    tracked: tuple[Build, ...]
    resolution: Resolution
    findings: list[Finding] = []
    checked: list[Level] = []
    skipped: list[Skip] = []
    unfinished: set[str] = set()  # checks that were asked for and did not run to their end
    waiting: set[Level] = set()  # the levels that a later scan will be able to finish
    downloads: bool = True  # every chosen file can be fetched intact
    read_error: Unknown | None = None  # why a level could not be finished
    libraries: LibraryFacts | None = None
    state: Mapping[str, Any] = {}  # for the cell's next install
    for_watch: Mapping[tuple[str, str], Any] = {}  # by section and key
    smoke_failed: bool = False
    # What `checks.engine.proofs` adds from earlier scans.
    identity: str | None = None
    standing: set[Level] = set()  # did not run now, and have run on these very files
    unproved: set[Level] = set()  # it is not good until it has passed these

    @property
    def errors(self) -> list[Finding]:
        return errors_among(self.findings)

    @property
    def is_good(self) -> bool:
        """Good means proved: it has no error, and has passed every level that it waits for."""
        return not (self.errors or self.unproved)

    @property
    def failed(self) -> set[Level]:
        """The levels that found an error. A smoke test's may have joined a finding of another level."""
        return {error.level for error in self.errors} | ({Level.SMOKE} if self.smoke_failed and self.errors else set())

    @property
    def is_other_variant(self) -> bool:
        return not all(fits_variant(build.variant, self.resolution.cell.variant) for build in self.tracked)

    @property
    def obstacle(self) -> str | None:
        """Why the levels beyond `metadata` cannot run on it."""
        if not self.downloads:
            return _NOT_SERVED
        if self.is_other_variant:
            return "the command installs another variant"
        return "the command builds a tracked package from source" if any(b.sdist for b in self.tracked) else None

    @property
    def night(self) -> date | None:
        """The night of the oldest tracked file."""
        return min((build.night for build in self.tracked if build.night), default=None)

    def has_versions_of(self, tracked: Sequence[Build]) -> bool:
        return [build.version for build in self.tracked] == [build.version for build in tracked]

    def bringer(self, package: str) -> Build | None:
        """Find the tracked file that is a package, or leads to it."""
        root = self.install.chain(self.resolution.tracked, package)[0] if package in self.install.builds else None
        return root if root in self.tracked else None

    def skip(self, skip: Skip) -> None:
        if skip not in self.skipped:
            self.skipped.append(skip)

    def leave_out(self, level: Level, reason: str) -> None:
        """Record that none of a level's checks can be said to have passed."""
        self.skip(Skip(level, reason))
        self.unfinished |= registry.names_at(level)


def check_install(context: InstallContext, *, until_error: bool = False) -> CheckedInstall:
    """Run every check of each level that is asked for. With `until_error`, stop after a level that finds one.

    Raises Unknown only if the level `metadata` cannot be read.
    """
    result = CheckedInstall(context.install, context.tracked, context.resolution, context.findings)
    _check_downloads(context, result)
    _run_level(context, result, Level.METADATA)
    may_smoke = Level.SMOKE in context.levels  # which may yet disprove a claim that an import fails
    for level in Level.in_order(context.levels - {Level.METADATA}):
        if until_error and any(not (error.failing_imports and may_smoke) for error in result.errors):
            break
        if result.obstacle:
            result.leave_out(level, result.obstacle)
        else:
            _run_deep_level(context, result, level)
    result.state, result.for_watch = {**context.state, **context.new_state}, context.for_watch
    return result


def _check_downloads(context: InstallContext, result: CheckedInstall) -> None:
    faults = list(context.evidence.fetchable(context.install))
    if faults:
        result.unfinished.update(registry.OF_DEFECT.values())
    for build in () if faults else context.tracked:
        try:
            context.evidence.verify(build)
        except BadFile as fault:
            faults.append(fault)
        except Waiting:
            result.skip(Skip(Level.METADATA, f"the hash of {build.name}, which is {QUEUED}"))
            result.unfinished.add(registry.OF_DEFECT[Defect.WRONG_HASH])
            result.waiting.add(Level.METADATA)
    result.findings += map(registry.describe_bad_file, faults)
    result.downloads = not faults


def _run_deep_level(context: InstallContext, result: CheckedInstall, level: Level) -> None:
    """Run a level that reads inside files. Those may be queued, gone or on a host that does not answer."""
    context.postponed = None
    try:
        _run_level(context, result, level)
        if level is Level.LIBRARIES and level in result.checked:
            libraries = context.libraries
            libraries.past.remember()
            result.libraries = LibraryFacts(libraries.gpus.targets, libraries.nccl, libraries.cuda)
        if level is Level.SMOKE and level in result.checked:
            result.smoke_failed = bool(context.smoke.failures)
        if context.postponed:
            raise context.postponed
    except BadFile as fault:
        result.findings.append(replace(registry.describe_bad_file(fault), level=level))
        result.downloads = False
        result.leave_out(level, _NOT_SERVED)
    except (Waiting, Unknown) as delay:
        result.leave_out(level, QUEUED if isinstance(delay, Waiting) else f"could not read {delay}")
        # An error that is proven stands, whatever the files beside the install would add.
        if not (level in result.checked and any(error.level is level for error in result.errors)):
            result.waiting.add(level)
            result.read_error = result.read_error or (delay if isinstance(delay, Unknown) else None)


def _run_level(context: InstallContext, result: CheckedInstall, level: Level) -> None:
    ran = False
    for rule, check in registry.AT_LEVEL[level].items():
        if result.is_other_variant and not check.in_any_variant:
            result.unfinished.add(check.name)
            continue
        try:
            for outcome in rule(context):
                if isinstance(outcome, Skip):
                    result.skip(outcome)
                else:
                    result.findings.append(replace(outcome, level=level))
            ran = True
        except NotChecked as reason:
            result.skip(Skip(level, str(reason)))
            result.unfinished.add(check.name)
    if ran:
        result.checked.append(level)
        for review in registry.REVIEWS[level]:
            result.findings[:] = review(context, tuple(result.findings))
