"""One cell: what its command gets, its verdict and findings, and its last good build."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from checks.engine.diagnosis import diagnose
from checks.engine.install import Vetted, vet
from checks.engine.last_good import changes, working_installs
from checks.matrix.context import Scene
from checks.matrix.freshness import of_another_variant, standing, target_files
from checks.model.build import Build
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding
from checks.model.report import Offer
from checks.rules.integrity import private_names
from checks.rules.sizes import Measured, measure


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
    tracked = scene.shelf(cell).tracked
    install, stopper = None, None
    try:
        install = scene.evidence.resolve(cell)
    except BadFile as fault:
        stopper = fault
    judgement = Judgement(cell, standing(scene, cell, install) if install else Verdict.FAILS)
    if install and not judgement.verdict.is_bad:
        judgement.targets = target_files(scene, cell, install)
    else:
        found = diagnose(scene, cell, install, stopper)
        judgement.findings, judgement.lacking = found.findings, found.lacking
        judgement.targets = [files[0] for files in found.pins.values()]
    if install:
        deep = not of_another_variant(cell, install, tracked)
        judgement.vetted = vet(scene, cell, install, deep=deep, cover=scene.memory.cover.get(cell.name))
        _add_checks_of_install(scene, judgement, judgement.vetted)
    if install or stopper or not _sees_all_own_files(scene, cell):
        with suppress(Unknown):  # the verdict stands without a fallback
            _add_fallback(scene, judgement)
    return judgement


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
