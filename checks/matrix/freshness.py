"""How an install stands against the target: the verdicts that need no more than what it holds."""

from collections.abc import Sequence
from contextlib import suppress

from checks.matrix.context import Scene
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile
from checks.model.variant import fits_variant


def standing(scene: Scene, cell: Cell, install: Install) -> Verdict:
    """`ok`, `pending`, `stale` or `wrong-variant`."""
    verdict = _as_it_is(scene, cell, install)
    return Verdict.PENDING if verdict.is_bad and _fine_but_for_uploads(scene, cell, install) else verdict


def of_another_variant(cell: Cell, install: Install, tracked: Sequence[str]) -> bool:
    builds = (install.builds[name] for name in tracked if name in install.builds)
    return not all(fits_variant(build.variant, cell.variant) for build in builds)


def behind(scene: Scene, cell: Cell, install: Install) -> list[str]:
    """The tracked packages of which the cell gets neither the target nor something later."""
    files = {name: _own_file(scene, cell, install, name) for name in scene.shelf(cell).tracked}
    return [
        name
        for name, file in files.items()
        if not (file and name in scene.targets and scene.targets[name].accepts(file))
    ]


def target_files(scene: Scene, cell: Cell, install: Install) -> list[Build]:
    """Those of the install's files that are the target itself."""
    files = (_own_file(scene, cell, install, name) for name in scene.shelf(cell).tracked if name in install.builds)
    return [file for file in files if file and scene.targets[file.name].is_exactly(file)]


def _own_file(scene: Scene, cell: Cell, install: Install, name: str) -> Build | None:
    """What the cell gets of a tracked package, if it is the own source's; of one not installed, the newest."""
    shelf = scene.shelf(cell)
    if name in install.builds:
        return shelf.own_twin(install.builds[name], cell)
    return next(iter(shelf.fitting(name, cell)), None)


def _as_it_is(scene: Scene, cell: Cell, install: Install) -> Verdict:
    tracked = scene.shelf(cell).tracked
    if of_another_variant(cell, install, tracked):
        return Verdict.WRONG_VARIANT
    if behind(scene, cell, install) or any(scene.targets[name].stopped for name in tracked):
        return Verdict.STALE
    files = filter(None, (_own_file(scene, cell, install, name) for name in tracked))
    return Verdict.PENDING if any(scene.targets[file.name].awaits(file) for file in files) else Verdict.OK


def _fine_but_for_uploads(scene: Scene, cell: Cell, install: Install) -> bool:
    """Half a night can mislead an installer, as when the CPU builds come first. That is not a fault until it is due."""

    def is_early(build: Build) -> bool:
        return build.origin.own and build.name in scene.targets and scene.targets[build.name].is_early(build)

    tracked = scene.shelf(cell).tracked
    if not any(is_early(install.builds[name]) for name in tracked if name in install.builds):
        return False
    due = {name: [each for each in scene.evidence.candidates(cell, name) if not is_early(each)] for name in tracked}
    with suppress(BadFile):
        without = scene.evidence.resolve(cell, due)
        return without is not None and not _as_it_is(scene, cell, without).is_bad
    return False
