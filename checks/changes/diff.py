"""The changes between two installs of one cell: by their resolutions alone, or with what their files hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from checks.changes.commits import CommitRange, commit_in_name, commit_range
from checks.linking.gpu_targets import Targets, targets_of
from checks.model.binary import Binary, Library, required_name
from checks.model.build import Resolution, ResolvedFile
from checks.model.finding import Skip
from checks.model.groups import grouped
from checks.model.members import FileChanges


class RequirementChange(NamedTuple):
    package: str
    name: str  # of what it requires
    old: str | None
    new: str | None


class PackageChange(NamedTuple):
    """A package that came, went, or is now another file."""

    name: str
    old: ResolvedFile | None
    new: ResolvedFile | None
    tracked: bool

    @property
    def requirements(self) -> list[RequirementChange]:
        """Those that changed, if the package is on both sides."""
        old, new = (_by_name(self.old.requires), _by_name(self.new.requires)) if self.old and self.new else ({}, {})
        changes = (RequirementChange(self.name, name, old.get(name), new.get(name)) for name in sorted(old | new))
        return [change for change in changes if change.old != change.new]

    def to_json(self) -> dict[str, Any]:
        versions = {"from": self.old and self.old.version, "to": self.new and self.new.version}
        files = {"from_file": self.old and self.old.file, "to_file": self.new and self.new.file}
        return {"name": self.name, **versions, **files, "tracked": self.tracked}


class SizeChange(NamedTuple):
    package: str
    old: int
    new: int


class GpuChange(NamedTuple):
    package: str
    added: tuple[str, ...]  # targets, such as "sm_90" and "compute_90"
    removed: tuple[str, ...]


class LibraryChange(NamedTuple):
    """What one shared library asks of others."""

    package: str
    library: str  # its path
    added: tuple[str, ...]  # imported symbols
    removed: tuple[str, ...]
    needs_added: tuple[str, ...]  # sonames
    needs_removed: tuple[str, ...]


@dataclass(frozen=True)
class Diff:
    """The fields from `files` on are empty unless the packages' contents were read."""

    packages: tuple[PackageChange, ...] = ()  # the tracked ones first
    requirements: tuple[RequirementChange, ...] = ()
    sizes: tuple[SizeChange, ...] = ()
    commits: tuple[CommitRange, ...] = ()
    files: tuple[FileChanges, ...] = ()
    gpus: tuple[GpuChange, ...] = ()
    symbols: tuple[LibraryChange, ...] = ()
    nccl: tuple[str | None, str | None] | None = None  # the versions that were built against, if they differ
    skipped: tuple[Skip, ...] = ()

    def to_json(self) -> dict[str, Any]:
        lists = ("requirements", "sizes", "files", "commits", "gpus", "symbols", "skipped")
        return {
            "packages": [change.to_json() for change in self.packages],
            **{name: [_by_name_in_json(change) for change in getattr(self, name)] for name in lists},
            "nccl": self.nccl and {"from": self.nccl[0], "to": self.nccl[1]},
        }


def _by_name_in_json(change: NamedTuple) -> dict[str, Any]:
    return {{"old": "from", "new": "to"}.get(name, name): value for name, value in change._asdict().items()}


def changed_packages(old: Resolution, new: Resolution) -> tuple[PackageChange, ...]:
    before, after = ({file.name: file for file in resolution.files} for resolution in (old, new))
    tracked = (*new.tracked, *old.tracked)
    return tuple(
        PackageChange(name, before.get(name), after.get(name), name in tracked)
        for name in dict.fromkeys([*tracked, *sorted(before.keys() | after.keys())])
        if not _is_same_file(before.get(name), after.get(name))
    )


def _is_same_file(old: ResolvedFile | None, new: ResolvedFile | None) -> bool:
    """A file may be uploaded again under its name, and only its hash tells."""
    if old is None or new is None:
        return old is new
    comparable = old.digest and new.digest and old.digest.partition("=")[0] == new.digest.partition("=")[0]
    return old.file == new.file and (not comparable or old.digest == new.digest)


def _by_name(requires: tuple[str, ...]) -> dict[str, str]:
    lines = grouped((required_name(requirement), requirement) for requirement in set(requires))
    return {name: " and ".join(sorted(requirements)) for name, requirements in lines.items()}


def compare_resolutions(old: Resolution, new: Resolution, repositories: Mapping[str, str] | None = None) -> Diff:
    """Find the packages, requirements and listed sizes that changed, and the commits that the versions name."""
    packages = changed_packages(old, new)
    pairs = [(change.old, change.new) for change in packages if change.old and change.new]
    ranges = (
        commit_range(
            after.name,
            commit_in_name(before.version, before.file),
            commit_in_name(after.version, after.file),
            (repositories or {}).get(required_name(after.name)),
        )
        for before, after in pairs
    )
    return Diff(
        packages,
        tuple(requirement for change in packages for requirement in change.requirements),
        tuple(SizeChange(after.name, before.size, after.size) for before, after in pairs if before.size and after.size),
        tuple(filter(None, ranges)),
    )


def with_binaries(diff: Diff, old: Binary, new: Binary) -> Diff:
    diff = replace(diff, symbols=tuple(_library_changes(old, new)))
    return with_gpus(diff, new.package, (targets_of(old), targets_of(new)), (_built_against(old), _built_against(new)))


def with_gpus(diff: Diff, package: str, targets: Iterable[Targets | None], nccl: tuple[str | None, str | None]) -> Diff:
    """Add what differs between the old and the new GPU targets, and versions of NCCL."""
    gpus = GpuChange(package, *added_and_removed(*(list(chain(*side or ())) for side in targets)))
    return replace(diff, gpus=(gpus,) if gpus.added or gpus.removed else (), nccl=nccl if nccl[0] != nccl[1] else None)


def _built_against(binary: Binary) -> str | None:
    return next(filter(None, (library.nccl_built_against for library in binary.libraries)), None)


def _library_changes(old: Binary, new: Binary) -> Iterator[LibraryChange]:
    earlier = {library.path: library for library in old.libraries}
    for library in new.libraries:
        if before := earlier.get(library.path):
            symbols = added_and_removed(_imported(before), _imported(library))
            needs = added_and_removed(before.needs, library.needs)
            if any(symbols) or any(needs):
                yield LibraryChange(new.package, library.path, *symbols, *needs)


def _imported(library: Library) -> list[str]:
    return sorted({f"{symbol.name}@{symbol.version}" if symbol.version else symbol.name for symbol in library.imports})


def added_and_removed(old: Sequence[str], new: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    before, after = set(old), set(new)
    return tuple(name for name in new if name not in before), tuple(name for name in old if name not in after)
