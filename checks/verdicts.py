"""One cell: what its command gets, whether that is right, and if not, why the target cannot be had."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from checks.builds import outranked
from checks.fallback import changes, working_installs
from checks.installs import Vetted, vet
from checks.integrity import bad_file, private_names
from checks.model.build import Build, Install
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding
from checks.model.report import Offer
from checks.model.variant import fits_variant
from checks.nvidia import foreign_libraries
from checks.pins import Walk
from checks.scene import Scene
from checks.sizes import Measured, measure


@dataclass
class Judgement:
    cell: Cell
    verdict: Verdict
    vetted: Vetted | None = None  # what the command gets
    findings: list[Finding] = field(default_factory=list)  # without their cells
    lacking: tuple[str, Sequence[str]] | None = None  # the tracked package that has no target here, and notes
    targets: Sequence[Build] = ()  # the target's files, as far as they exist
    offers: Sequence[Offer] = ()
    changes: Sequence[str] = ()
    measured: Mapping[str, Measured] = field(default_factory=dict)
    private: frozenset[str] = frozenset()
    trouble: Unknown | None = None


def judge_cell(scene: Scene, cell: Cell) -> Judgement:
    if cell in scene.matrix.retired:
        return Judgement(cell, Verdict.RETIRED)
    try:
        return _judge(scene, cell)
    except Unknown as trouble:
        return Judgement(cell, Verdict.UNKNOWN, trouble=trouble)


def _judge(scene: Scene, cell: Cell) -> Judgement:
    shelf, evidence = scene.shelf(cell), scene.evidence
    judgement = Judgement(cell, Verdict.FAILS)
    try:
        install = evidence.resolve(cell)
    except BadFile as fault:
        install = None
        judgement.findings.append(bad_file(fault))
    resolves_nothing = install is None and not judgement.findings

    if install:
        judgement.verdict = _standing(scene, cell, install)
        right_variant = not _of_another_variant(cell, install, shelf.tracked)
        if judgement.verdict.is_bad and _fine_but_for_uploads(scene, cell, install):
            judgement.verdict = Verdict.PENDING
        judgement.vetted = vet(scene, cell, install, deep=right_variant, cover=scene.memory.cover.get(cell.name))
    if judgement.verdict.is_bad:
        _explain(scene, judgement, install)
    elif install:
        judgement.targets = _target_files(scene, cell, install)
    if judgement.vetted:
        _add_checks_of_install(scene, judgement, judgement.vetted)
    if not (resolves_nothing and _sees_all_own_files(scene, cell)):
        with suppress(Unknown):  # the verdict stands without a fallback
            _add_fallback(scene, judgement)
    return judgement


def _of_another_variant(cell: Cell, install: Install, tracked: Sequence[str]) -> bool:
    return any(
        not fits_variant(install.builds[name].variant, cell.variant) for name in tracked if name in install.builds
    )


def _own_file(scene: Scene, cell: Cell, install: Install, name: str) -> Build | None:
    """What the cell gets of a tracked package, if it is the own source's; of one not installed, the newest."""
    shelf = scene.shelf(cell)
    if name in install.builds:
        return shelf.own_twin(install.builds[name], cell)
    return next(iter(shelf.fitting(name, cell)), None)


def _behind(scene: Scene, cell: Cell, install: Install) -> list[str]:
    """The tracked packages of which the cell gets neither the target nor something later."""
    files = {name: _own_file(scene, cell, install, name) for name in scene.shelf(cell).tracked}
    return [
        name
        for name, file in files.items()
        if not (file and name in scene.targets and scene.targets[name].accepts(file))
    ]


def _standing(scene: Scene, cell: Cell, install: Install) -> Verdict:
    tracked = scene.shelf(cell).tracked
    if _of_another_variant(cell, install, tracked):
        return Verdict.WRONG_VARIANT
    if _behind(scene, cell, install) or any(scene.targets[name].stopped for name in tracked):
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
        return without is not None and not _standing(scene, cell, without).is_bad
    return False


def _target_files(scene: Scene, cell: Cell, install: Install) -> list[Build]:
    files = (_own_file(scene, cell, install, name) for name in scene.shelf(cell).tracked if name in install.builds)
    return [file for file in files if file and scene.targets[file.name].is_exactly(file)]


def _explain(scene: Scene, judgement: Judgement, install: Install | None) -> None:
    """Asks why the target cannot be installed. A package that has stopped is named by `stale-channel` instead."""
    cell, evidence = judgement.cell, scene.evidence
    pins, excused = _target_pins(scene, judgement, install)
    judgement.targets = [builds[0] for builds in pins.values()]
    behind = [name for name in _behind(scene, cell, install) if name in pins] if install else list(pins)
    if install and not behind and not excused:
        return
    resolves = False
    if not excused:
        try:
            resolves = evidence.resolve(cell, pins) is not None
        except BadFile as fault:
            judgement.findings.append(bad_file(fault))
    if not resolves:
        walk = Walk(scene, cell, pins, excused)
        judgement.findings += walk.faults()
        if not (excused or judgement.findings):
            judgement.findings.append(walk.likeliest_conflict())
        judgement.findings += foreign_libraries(cell, walk.install, scene.shelf(cell).tracked)
    elif not judgement.findings:
        winners = {name: install.builds.get(name) if install else None for name in behind}
        # A package that merely follows another one back to an older night is not the cause.
        name = max(
            winners, key=lambda each: (won := winners[each]) is not None and not scene.shelf(cell).own_twin(won, cell)
        )
        judgement.findings.append(outranked(scene, cell, pins[name][0], winners[name]))


def _target_pins(
    scene: Scene, judgement: Judgement, install: Install | None
) -> tuple[dict[str, Sequence[Build]], set[str]]:
    """The target's usable files by package, and the packages that have none; their faults go into the judgement."""
    cell, evidence = judgement.cell, scene.evidence
    pins: dict[str, Sequence[Build]] = {}
    excused = set()
    for name in scene.shelf(cell).tracked:
        target = scene.targets.get(name)
        good_enough = [each for each in scene.shelf(cell).fitting(name, cell) if target and target.accepts(each)]
        files = [each for each in good_enough if target and not target.is_early(each)] or good_enough
        files = [
            each
            for each in files
            if (each.night if each.dated else each.release) == (files[0].night if each.dated else files[0].release)
        ]
        flaws = [evidence.flaw(cell, each) for each in files]
        usable = [
            each
            for each, flaw in zip(files, flaws, strict=True)
            if not flaw and evidence.requirements(cell, each) is not None
        ]
        if usable:
            pins[name] = usable
            continue
        excused.add(name)
        if any(flaws):
            judgement.findings += map(bad_file, filter(None, flaws))
        elif not (target and target.stopped and not any(map(target.is_exactly, scene.stock.everything[name]))):
            judgement.lacking = judgement.lacking or (name, _notes(scene, cell, name, install))
    return pins, excused


def _notes(scene: Scene, cell: Cell, name: str, install: Install | None) -> list[str]:
    """On a cell that lacks its target: files that were meant for it and do not serve, and a wrong variant."""
    notes = []
    if (target := scene.targets.get(name)) is not None:
        for build in filter(target.is_exactly, scene.evidence.listed(cell, name)):
            fit = build.fit
            meant = cell.platform in (fit.platforms or [cell.platform]) and cell.python in (
                fit.pythons or [cell.python]
            )
            if meant and build.origin.own and (why := scene.evidence.passed_over(cell, build)) and "another" not in why:
                notes.append(f"{build.file} {why}")
    if install and (got := install.builds.get(name)) and not fits_variant(got.variant, cell.variant):
        notes.append(f"With no error, the {cell.variant} command installs a {got.variant} build: {got.file}")
    return notes


def _add_checks_of_install(scene: Scene, judgement: Judgement, vetted: Vetted) -> None:
    cell, shelf = judgement.cell, scene.shelf(judgement.cell)
    judgement.findings += vetted.findings
    judgement.trouble = vetted.trouble
    if not vetted.downloads:
        judgement.verdict = Verdict.FAILS
    elif any(finding.breaks for finding in vetted.errors):
        judgement.verdict = Verdict.BROKEN
    elif vetted.trouble and not judgement.verdict.is_bad:
        judgement.verdict = Verdict.UNKNOWN
    own = filter(None, (shelf.own_twin(build, cell) for build in vetted.tracked))
    judgement.measured = {each.build.name: each for build in own if (each := measure(scene, cell, build))}
    if scene.policy.has_extra_indexes:
        judgement.private = frozenset(private_names(scene.evidence, cell, vetted.install) - set(shelf.tracked))


def _sees_all_own_files(scene: Scene, cell: Cell) -> bool:
    """Then a command that resolves nothing has tried every fallback already."""
    shelf = scene.shelf(cell)
    return all(set(shelf.fitting(name, cell)) <= set(scene.evidence.candidates(cell, name)) for name in shelf.tracked)


def _add_fallback(scene: Scene, judgement: Judgement) -> None:
    cell, shelf, now = judgement.cell, scene.shelf(judgement.cell), judgement.vetted
    own = now is not None and bool(now.tracked) and all(shelf.own_twin(build, cell) for build in now.tracked)
    if now and own and not now.errors:
        good: Vetted | None = now
    else:
        cover = now.binaries.cover if now and now.binaries else scene.memory.cover.get(cell.name)
        good = next(working_installs(scene, cell, cover=cover, judged=now if own else None), None)
    but_for_gpus = now and own and now is not good and all(each.check == "gpu-dropped" for each in now.errors)
    if good:
        judgement.offers = [each.offer(scene, cell) for each in (now if but_for_gpus else None, good) if each]
        newest = now.tracked if now and now.errors else judgement.targets
        judgement.changes = list(changes(scene, cell, newest, now, good))
