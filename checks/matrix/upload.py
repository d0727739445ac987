"""A watch as `gate` judges it: the given files are the target, in the cells that they fit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple

from checks.matrix.cells import Matrix
from checks.matrix.context import WatchContext
from checks.matrix.published import VariantFiles
from checks.matrix.targets import Target
from checks.model.build import Build
from checks.model.cell import Cell, cell_order, fits_variant, matches_any

PackagesByCell = Mapping[Cell, Sequence[str]]  # the tracked packages that each cell's command is narrowed to


def packages_by_cell(watch: WatchContext, given: Sequence[Build], expected: Iterable[Cell] = ()) -> PackagesByCell:
    """Find the cells that tracked files among `given` are meant for. `expected` cells must have every given package."""
    packages = {}
    for cell in (*watch.matrix.cells, *watch.matrix.partial):
        meant = {build.name for build in given if is_meant_for(build, cell)}
        names = [name for name in watch.evidence.tracked_in(cell) if name in meant]
        if names and not matches_any(cell.name, watch.policy.retired):
            packages[cell] = names
    for cell in expected:
        tracked = watch.evidence.tracked(cell.variant)
        wanted = {build.name for build in given}.intersection(tracked) or tracked
        if names := [name for name in watch.evidence.tracked_in(cell) if name in wanted]:
            packages[cell] = names
    return {cell: packages[cell] for cell in sorted(packages, key=cell_order)}


def is_meant_for(build: Build, cell: Cell) -> bool:
    """Whether a file fits a cell, or names it and cannot be installed there, as with too new a glibc."""
    fit = build.fit
    names_it = cell.platform in fit.platforms and cell.python in fit.pythons
    return fits_variant(build.variant, cell.variant) and (names_it or fit.admits(cell.platform, cell.python))


class Upload(NamedTuple):
    given: Sequence[Build]
    packages: PackagesByCell
    published: Mapping[tuple[str, str], Sequence[Build]]  # by variant and package, as without the given files


@dataclass(frozen=True)
class _UploadContext(WatchContext):
    upload: Upload

    def variant_files(self, cell: Cell) -> VariantFiles:
        files = super().variant_files(cell)
        return files.only(self.upload.packages.get(cell, files.tracked))

    def _older(self, build: Build, cell: Cell) -> Build | None:
        """What comes before a given file is the newest published one, which may be of the same night or version."""
        if not any(build.origin is given.origin for given in self.upload.given):
            return super()._older(build, cell)

        def is_before(old: Build) -> bool:
            by_night = old.night and old.night <= (build.night or date.min)
            earlier = by_night if build.dated else old.release <= build.release
            return bool(earlier) and fits_variant(old.variant, cell.variant) and old.fit.admits(*cell[1:])

        older = filter(is_before, self.upload.published[cell.variant, build.name])
        return max(older, key=lambda old: (old.night or date.min, old.release, old.uploaded or date.min), default=None)


def upload_context(watch: WatchContext, upload: Upload, gaps: Collection[str] = ()) -> WatchContext:
    """Narrow a watch, whose sources have the given files laid over them, to what is being uploaded."""
    night = max((build.night or watch.policy.today for build in upload.given), default=watch.policy.today)
    listed = (names for cell, names in upload.packages.items() if cell.variant in watch.published.by_variant)
    targets = {name: _target(name, upload.given, night) for names in listed for name in names}
    matrix = Matrix(list(upload.packages), watch.matrix.built, frozenset(), {}, {}, list(gaps))
    return _UploadContext(watch.policy, watch.evidence, watch.memory, watch.published, matrix, targets, upload)


def _target(name: str, given: Sequence[Build], night: date) -> Target:
    """Make a package's given files its target, due or not. One that was not given must be of their night."""
    target = Target(name, True, night, night, stopped=False, lag=timedelta(), oldest=date.min)
    for build in given:
        if build.name == name and build.dated and build.night:
            return replace(target, night=build.night)
        if build.name == name:
            return replace(target, dated=False, release=build.release, version=str(build.release))
    return target
