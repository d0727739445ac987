"""What changed in a cell since its last good build, and the commits that came with a finding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from checks.changes.commits import CommitRange, commit_in_name, read_commits
from checks.changes.diff import Diff, SizeChange, compare_resolutions, with_gpus
from checks.changes.wording import short_range
from checks.engine.install import CheckedInstall
from checks.matrix.as_of import tracked_only
from checks.matrix.context import WatchContext
from checks.model.build import Build, Install, Resolution
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Differences, Unknown, Waiting
from checks.model.finding import Finding, Level, Link, Severity
from checks.model.members import FileChanges

Replaced = tuple[Build, Build]  # a tracked package's old and new file


class CellChanges(NamedTuple):
    diff: Diff
    replaced: Sequence[Replaced] = ()  # since the last good build; none in a cell that has no fault
    is_opened: bool = False  # the checks have read inside the files


def changes_of_cell(
    watch: WatchContext, cell: Cell, targets: Sequence[Build], now: CheckedInstall | None, good: CheckedInstall
) -> CellChanges | None:
    """Compare the last good install with what the cell gets, if that is at fault, else with the target's files."""
    is_opened = Level.IMPORTS in good.checked
    if now and (now.errors or now.is_other_variant):
        old, new = good.install, now.install
    elif newer := [build for build in targets if build.file not in (got.file for got in good.tracked)]:
        old, new = good.install.only(build.name for build in newer), tracked_only(watch.evidence, cell, newer)
    else:
        return _losses(watch, cell, good) if is_opened else None
    names = [name for name in watch.variant_files(cell).tracked if name in old.builds and name in new.builds]
    replaced = [(old.builds[name], new.builds[name]) for name in names if old.builds[name] is not new.builds[name]]
    diff = _compare(watch, cell, old, new)
    sizes = ((after.name, watch.size_of(before), watch.size_of(after)) for before, after in replaced)
    diff = replace(
        diff,
        # A target whose metadata cannot be read has not dropped its requirements.
        requirements=tuple(change for change in diff.requirements if change.package in new.requires),
        sizes=tuple(SizeChange(name, before, after) for name, before, after in sizes if before and after),
        files=tuple(_files(watch, replaced)) if is_opened else (),
    )
    if now and now.errors and (was := good.libraries) and (has := now.libraries):
        diff = with_gpus(diff, good.tracked[0].name, (was.targets, has.targets), (was.nccl, has.nccl))
    return CellChanges(diff, replaced, is_opened)


def _compare(watch: WatchContext, cell: Cell, old: Install, new: Install) -> Diff:
    tracked, policy = watch.variant_files(cell).tracked, watch.policy
    before, after = (Resolution.of(policy.kind, cell, install, tracked) for install in (old, new))
    return compare_resolutions(before, after, policy.repositories)


def _losses(watch: WatchContext, cell: Cell, good: CheckedInstall) -> CellChanges | None:
    """Name the files that a good build has lost since the one before it, which may explain a user's trouble."""
    pairs = [(previous, build) for build in good.tracked if (previous := watch.before(build, cell))]
    files = [change for change in _files(watch, pairs) if change.removed]
    pairs = [pair for pair in pairs if pair[1].name in (change.package for change in files)]
    old, new = (Install({pair[side].name: pair[side] for pair in pairs}, {}) for side in (0, 1))
    return CellChanges(replace(_compare(watch, cell, old, new), files=tuple(files))) if files else None


def _files(watch: WatchContext, replaced: Iterable[Replaced]) -> Iterator[FileChanges]:
    for old, new in replaced:
        with suppress(BadFile, Unknown, Waiting):
            if changes := watch.evidence.facts(Differences(), old, new):
                yield changes


class CommitReader:
    """Finds the commits of faulty cells. All cells of one version share them, so only one cell's files are opened."""

    def __init__(self, watch: WatchContext) -> None:
        self._watch = watch
        self._found: dict[object, CommitRange | None] = {}

    def completed(self, changes: CellChanges) -> CellChanges:
        # One text of a conda package costs the whole of it.
        if not (changes.is_opened or self._watch.policy.kind == "pip"):
            return changes
        commits = {found.package: found for found in changes.diff.commits}
        for old, new in changes.replaced:
            key = new.name, *((build.release, commit_in_name(build.version, build.file)) for build in (old, new))
            if key not in self._found:
                self._found[key] = None
                with suppress(BadFile, Unknown, Waiting):
                    self._found[key] = read_commits(self._watch.evidence, old, new, self._watch.policy.repositories)
            if found := self._found[key]:
                commits[new.name] = found
        return changes._replace(diff=replace(changes.diff, commits=tuple(commits.values())))


def with_commits(finding: Finding, changes: Mapping[str, CellChanges]) -> Finding:
    """Add to an error the commits since the last good build of the first of its cells that has any."""
    for name in finding.cells if finding.severity is Severity.ERROR else ():
        if name not in changes:
            continue
        tracked = [new.name for _, new in changes[name].replaced]
        wanted = [finding.package] if finding.package in tracked else tracked
        if ranges := [found for found in changes[name].diff.commits if found.package in wanted][:3]:
            labelled = [(f"Commits of {found.package} since the last good build", found) for found in ranges]
            evidence = (f"{label}: {found.url or f'{found.old}...{found.new}'}" for label, found in labelled)
            links = (Link(f"{label} ({short_range(found)})", found.url) for label, found in labelled if found.url)
            lines = [line for line in evidence if line not in finding.evidence]
            links_once = tuple(dict.fromkeys((*finding.links, *links)))
            return replace(finding, evidence=(*finding.evidence, *lines), links=links_once)
    return finding
