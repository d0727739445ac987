"""Changes as sentences."""

import re
from collections.abc import Iterator

from checks.changes.commits import CommitRange
from checks.changes.diff import Diff, PackageChange, RequirementChange, SizeChange
from checks.model.binary import required_name
from checks.model.build import ResolvedFile
from checks.model.members import FileChanges
from checks.model.memory import Regression
from checks.model.wording import count, listing, megabytes

MOST_OF_A_KIND = 8
TO_REPEAT = "To repeat it: "  # starts a line of evidence that holds a command


def describe(diff: Diff) -> list[str]:
    """Summarise a diff in a few lines: the tracked packages and what they need and hold, then the other packages."""
    tracked = {change.name for change in diff.packages if change.tracked}
    requirements = [change for change in notable_requirements(diff) if change.package in tracked]
    lines = [describe_package(change) for change in diff.packages if change.tracked]
    lines += _at_most(list(map(describe_requirement, requirements)), "requirement")
    lines += (describe_commits(commits) for commits in diff.commits if commits.package in tracked)
    sizes = (size for size in notable_sizes(diff) if size.package in tracked)
    lines += (f"Size of {size.package}: {describe_size(size)}" for size in sizes)
    lines += describe_gpu_code(diff)
    lines += (line for files in diff.files for line in _describe_files(files))
    others = [describe_package(change) for change in diff.packages if not change.tracked]
    return lines + _at_most(others, "package")


def _at_most(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - MOST_OF_A_KIND
    return lines if more <= 1 else [*lines[:MOST_OF_A_KIND], f"{count(more, f'more {noun}')} changed"]


def _describe_files(files: FileChanges) -> Iterator[str]:
    for verb, paths in (("removed from", files.removed), ("added to", files.added)):
        if paths:
            yield f"Files {verb} {files.package}: {listing(sorted(paths, key=file_order), MOST_OF_A_KIND)}"


def file_order(path: str) -> tuple[bool, bool]:
    """Sort Python first and C headers last, since a large package moves hundreds of them."""
    return path.endswith((".h", ".hpp", ".cuh", ".inc")), not path.endswith(".py")


def describe_package(change: PackageChange) -> str:
    return f"{change.name}: {describe_versions(change)}"


def describe_versions(change: PackageChange) -> str:
    old, new = change.old, change.new
    if not (old and new):
        return f"{new.version} was added" if new else f"{old.version} was removed" if old else ""
    if old.version != new.version:
        return f"{old.version} → {new.version}"
    if old.file == new.file:
        return f"{new.version} was uploaded again with other bytes"
    return f"{new.version}, {_build_of(old)} → {_build_of(new)}"


def _build_of(file: ResolvedFile) -> str:
    """Return what follows the version in a file's name: conda's build string, or a wheel's tags."""
    return re.sub(r"\.(whl|conda|tar\.bz2)$", "", file.file.partition(f"-{file.version}-")[2]) or file.file


def notable_requirements(diff: Diff) -> list[RequirementChange]:
    """Leave out the pins by which tracked packages follow each other from night to night."""
    tracked = {required_name(change.name): change for change in diff.packages if change.tracked}

    def follows(requirement: RequirementChange) -> bool:
        sibling = tracked.get(requirement.name)
        if not (sibling and sibling.new and requirement.old and requirement.new):
            return False
        return sibling.new.version.partition("+")[0] in re.split(r"[\s=+]+", requirement.new)

    return [requirement for requirement in diff.requirements if not follows(requirement)]


def describe_requirement(change: RequirementChange) -> str:
    if change.old is None:
        return f"{change.package} now needs {change.new}"
    if change.new is None:
        return f"{change.package} no longer needs {change.old}"
    return f"{change.package} needs {change.new}, was {change.old}"


def notable_sizes(diff: Diff) -> list[SizeChange]:
    return [size for size in diff.sizes if megabytes(size.old) != megabytes(size.new)]


def describe_size(change: SizeChange) -> str:
    return f"{megabytes(change.old)} → {megabytes(change.new)}"


def short_range(commits: CommitRange) -> str:
    return f"{commits.old[:10]}...{commits.new[:10]}"


def describe_commits(commits: CommitRange) -> str:
    return f"Commits of {commits.package}: {short_range(commits)}"


def describe_gpu_code(diff: Diff) -> Iterator[str]:
    if diff.nccl:
        yield f"NCCL: {diff.nccl[0] or 'none'} → {diff.nccl[1] or 'none'}"
    for change in diff.gpus:
        where = f" in {change.package}" if len(diff.gpus) > 1 else ""
        for verb, targets in (("lost", change.removed), ("gained", change.added)):
            if targets:
                yield f"GPU code {verb}{where}: {listing(targets, 12)}"


def describe_regression(found: Regression) -> Iterator[str]:
    yield f"Last good night: {found.last_good}"
    yield f"First bad night: {found.first_bad}, in {found.cell}"
    if found.untried:
        yield f"It may have begun on {listing(map(str, found.untried))}, which could not be tried."
    for culprit in found.culprits:
        yield f"At fault: {culprit.name}: {culprit.old} → {culprit.new}"
        yield from [f"Commits of {culprit.name}: {culprit.commits}"] if culprit.commits else ()
        yield from [f"Reports on {culprit.name} go to {culprit.tracker}"] if culprit.tracker else ()
    yield TO_REPEAT + found.repeat
    yield from ("Its last lines:", *(f"  {line}" for line in found.output))
