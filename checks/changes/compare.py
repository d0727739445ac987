"""Comparing two installs: by their resolutions alone, or with what their files hold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from checks.changes import commits
from checks.changes.diff import CommitRange, Diff, GpuChange, LibraryChange, SizeChange, changed_packages
from checks.linking.gpu_targets import targets_of
from checks.model.binary import Binary, Library, required_name
from checks.model.build import Build, Resolution
from checks.model.facts import Facts, Members, Texts


def compare_resolutions(old: Resolution, new: Resolution, repositories: Mapping[str, str] | None = None) -> Diff:
    """Find the packages, requirements and listed sizes that changed, and the commits that the versions name."""
    packages = changed_packages(old, new)
    pairs = [(change.old, change.new) for change in packages if change.old and change.new]
    ranges = (
        commits.commit_range(
            after.name,
            commits.commit_in_name(before.version, before.file),
            commits.commit_in_name(after.version, after.file),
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


def read_commits(source: Facts, old: Build, new: Build, repositories: Mapping[str, str]) -> CommitRange | None:
    """Find the commits between two builds, opening them only for what their names and `repositories` do not tell.

    Raises Unknown or BadFile.
    """
    after = _commit(source, new)
    if not (found := commits.commit_range(new.name, after and _commit(source, old), after, None)):
        return None
    repository = repositories.get(required_name(new.name)) or commits.repository_in_metadata(_metadata(source, new))
    return commits.commit_range(new.name, found.old, found.new, repository)


def read_tracker(source: Facts, build: Build, repositories: Mapping[str, str]) -> str | None:
    """Find where a package takes reports. Raises Unknown or BadFile."""
    metadata = "" if build.sdist else _metadata(source, build)
    return commits.tracker_in_metadata(metadata, repositories.get(required_name(build.name)))


def _commit(source: Facts, build: Build) -> str | None:
    if named := commits.commit_in_name(build.version, build.file):
        return named
    members = source.facts(Members(), build)
    paths = tuple(members.site + path for path in commits.version_files(members.in_site()))
    texts = source.facts(Texts(paths), build) if paths else {}
    return next(filter(None, (commits.commit_in_text(texts.get(path, "")) for path in paths)), None)


def _metadata(source: Facts, build: Build) -> str:
    members = source.facts(Members(), build)
    paths = [members.site + path for path in members.in_site() if path.partition(".dist-info/")[2] == "METADATA"]
    top = tuple(path for path in paths if path.removeprefix(members.site).count("/") == 1)[:1]
    return "".join(source.facts(Texts(top), build).values()) if top else ""


def with_binaries(diff: Diff, old: Sequence[Binary], new: Sequence[Binary]) -> Diff:
    """Add how the GPU targets, NCCL and imported symbols of packages on both sides changed."""
    earlier = {binary.package: binary for binary in old}
    pairs = [(earlier[binary.package], binary) for binary in new if binary.package in earlier]
    gpus = (GpuChange(after.package, *added_and_removed(_targets(before), _targets(after))) for before, after in pairs)
    nccl = _built_against([before for before, _ in pairs]), _built_against([after for _, after in pairs])
    return replace(
        diff,
        gpus=tuple(change for change in gpus if change.added or change.removed),
        symbols=tuple(change for before, after in pairs for change in _library_changes(before, after)),
        nccl=nccl if nccl[0] != nccl[1] else None,
    )


def _targets(binary: Binary) -> tuple[str, ...]:
    targets = targets_of(binary)
    return *targets.gpus, *targets.ptx


def _built_against(binaries: Sequence[Binary]) -> str | None:
    return next(filter(None, (library.nccl_built_against for one in binaries for library in one.libraries)), None)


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
