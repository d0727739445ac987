"""A whole watch: every cell judged, the checks that compare cells, and what to remember."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from checks.engine import grouping
from checks.engine.cell import Judgement, judge_cell
from checks.matrix.context import Scene
from checks.matrix.targets import remember_targets
from checks.model.cell import Cell, Verdict, matches_any, python_order
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Severity
from checks.model.memory import Memory
from checks.model.report import CellReport, Got, NightBuild, WatchReport
from checks.rules import builds, integrity, nvidia, sizes

# Like `map`, and free to run the calls side by side.
Spread = Callable[[Callable[[Cell], Judgement], Sequence[Cell]], Iterable[Judgement]]


def survey(scene: Scene, spread: Spread = map) -> tuple[WatchReport, Memory]:
    # One Python of every variant and platform goes first, so that all their requests are soon under way.
    order = sorted(scene.matrix.cells, key=lambda cell: python_order(cell.python))
    by_cell = {each.cell: each for each in spread(partial(judge_cell, scene), order)}
    judgements = [by_cell[cell] for cell in scene.matrix.cells]
    cells = {each.cell.name: _cell_report(scene, each) for each in judgements}
    report = WatchReport(
        scene.policy.name,
        scene.policy.now,
        scene.policy.due,
        tuple(cells.values()),
        tuple(grouping.merge(scene, _findings(scene, judgements), cells)),
        target=max((target.night for target in scene.targets.values()), default=None),
        complete=scene.stock.complete,
    )
    return report, _remember(scene, judgements)


def _findings(scene: Scene, judgements: Sequence[Judgement]) -> Iterator[Finding]:
    known = [each for each in judgements if each.verdict not in (Verdict.UNKNOWN, Verdict.RETIRED)]
    found = [replace(finding, cells=(each.cell.name,)) for each in known for finding in each.findings]
    yield from found
    yield from builds.missing_builds(scene, {each.cell: each.lacking for each in known if each.lacking})
    yield from builds.stale_channels(scene, [each.cell for each in known])
    yield from builds.matrix_changes(scene)
    yield from sizes.size_jumps({each.cell: each.measured for each in known})

    targets = {each.cell: each.targets for each in known}
    explained = {finding.package for finding in found if finding.severity is Severity.ERROR}
    for nccl, finding in nvidia.uneven_nccl(scene, targets):
        explained.add(nccl)
        yield finding
    if scene.policy.kind == "pip":
        yield from integrity.divergence(scene, targets, explained)

    unread = scene.unread
    gaps = [glob for glob in unread if not any(matches_any(cell.name, [glob]) for cell in scene.matrix.cells)]
    troubles = [*unread.values(), *(each.trouble for each in judgements if each.trouble)]
    try:
        yield from nvidia.cuda_lag(scene)
    except Unknown as trouble:
        troubles.append(trouble)
    if troubles:
        yield grouping.unreachable(troubles, [each.cell for each in judgements if each.trouble], gaps)


def _cell_report(scene: Scene, judgement: Judgement) -> CellReport:
    cell, vetted = judgement.cell, judgement.vetted
    report = CellReport(
        cell,
        judgement.verdict,
        scene.evidence.command(cell),
        tracked=tuple(scene.evidence.tracked(cell.variant)),
        offers=tuple(judgement.offers),
        changes=tuple(judgement.changes),
        nights=_nights(scene, judgement) if cell.variant in scene.stock.shelves else {},
    )
    if vetted is None or not vetted.downloads:
        return report
    gets = {name: Got(build.version, build.file) for name, build in sorted(vetted.install.builds.items())}
    return replace(report, gets=gets, night=vetted.night, binaries=vetted.reading)


def _nights(scene: Scene, judgement: Judgement) -> dict[date, NightBuild]:
    """The nights with a file of the first tracked package, and of every other one that has dated versions."""
    cell, shelf = judgement.cell, scene.shelf(judgement.cell)
    measured = {
        (name, each.version): each.size
        for name, both in judgement.measured.items()
        for each in (both.before, both.now)
        if each
    }
    files = [{build.night: build for build in reversed(shelf.fitting(name, cell))} for name in shelf.tracked]
    dated = [
        each
        for name, each in zip(shelf.tracked[1:], files[1:], strict=True)
        if name in scene.targets and scene.targets[name].dated
    ]
    nights = {}
    for night, first in files[0].items():
        if night and all(night in each for each in dated):
            known = [
                build.size or measured.get((build.name, build.version))
                for build in (first, *(each[night] for each in dated))
            ]
            nights[night] = NightBuild(first.version, None if None in known else sum(filter(None, known)))
    return nights


def _remember(scene: Scene, judgements: Sequence[Judgement]) -> Memory:
    """Memory of cells that the watch no longer has is let go."""
    old = scene.memory
    sizes_by_cell, cover = {}, {}
    for each in judgements:
        name, facts = each.cell.name, each.vetted.binaries if each.vetted else None
        if known := old.sizes.get(name, {}) | {package: both.to_json() for package, both in each.measured.items()}:
            sizes_by_cell[name] = known
        if covered := facts.cover if facts else old.cover.get(name):
            cover[name] = covered
    return replace(
        old,
        cells={cell.name: night.isoformat() for cell, night in scene.matrix.built.items()},
        latest={**({} if scene.stock.complete else old.latest), **remember_targets(scene.targets)},
        sizes=sizes_by_cell,
        private={**old.private, **{name: True for each in judgements for name in each.private}},
        cover=cover,
    )
