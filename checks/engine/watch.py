"""A whole watch: every cell judged, the checks that compare cells, and what to remember."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from checks.engine import grouping
from checks.engine.cell import Judgement, judge_cell
from checks.matrix.context import WatchContext
from checks.matrix.targets import remember_targets
from checks.model.cell import Cell, Verdict, matches_any, python_order
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Severity
from checks.model.memory import Memory
from checks.model.report import CellReport, Got, NightBuild, WatchReport
from checks.rules import builds, integrity, nvidia, sizes

# Like `map`, and free to run the calls side by side.
Spread = Callable[[Callable[[Cell], Judgement], Sequence[Cell]], Iterable[Judgement]]


def judge_watch(context: WatchContext, spread: Spread = map) -> tuple[WatchReport, Memory]:
    # One Python of every variant and platform goes first, so that all their requests are soon under way.
    order = sorted(context.matrix.cells, key=lambda cell: python_order(cell.python))
    by_cell = {each.cell: each for each in spread(partial(judge_cell, context), order)}
    judgements = [by_cell[cell] for cell in context.matrix.cells]
    cells = {each.cell.name: _cell_report(context, each) for each in judgements}
    report = WatchReport(
        context.policy.name,
        context.policy.now,
        context.policy.due,
        tuple(cells.values()),
        tuple(grouping.merge(context, _findings(context, judgements), cells)),
        target=max((target.night for target in context.targets.values()), default=None),
        complete=context.published.complete,
    )
    return report, _remember(context, judgements)


def _findings(context: WatchContext, judgements: Sequence[Judgement]) -> Iterator[Finding]:
    known = [each for each in judgements if each.verdict not in (Verdict.UNKNOWN, Verdict.RETIRED)]
    found = [replace(finding, cells=(each.cell.name,)) for each in known for finding in each.findings]
    yield from found
    yield from builds.missing_builds(context, {each.cell: each.lacking for each in known if each.lacking})
    yield from builds.stale_channels(context, [each.cell for each in known])
    yield from builds.matrix_changes(context)
    yield from sizes.size_jumps({each.cell: each.measured for each in known})

    targets = {each.cell: each.targets for each in known}
    explained = {finding.package for finding in found if finding.severity is Severity.ERROR}
    for nccl, finding in nvidia.uneven_nccl(context, targets):
        explained.add(nccl)
        yield finding
    if context.policy.kind == "pip":
        yield from integrity.divergence(context, targets, explained)

    unread = context.unread
    gaps = [glob for glob in unread if not any(matches_any(cell.name, [glob]) for cell in context.matrix.cells)]
    read_errors = [*unread.values(), *(each.read_error for each in judgements if each.read_error)]
    try:
        yield from nvidia.cuda_lag(context)
    except Unknown as read_error:
        read_errors.append(read_error)
    if read_errors:
        yield grouping.unreachable(read_errors, [each.cell for each in judgements if each.read_error], gaps)


def _cell_report(context: WatchContext, judgement: Judgement) -> CellReport:
    cell, checked = judgement.cell, judgement.checked
    report = CellReport(
        cell,
        judgement.verdict,
        context.evidence.command(cell),
        tracked=tuple(context.evidence.tracked(cell.variant)),
        offers=tuple(judgement.offers),
        changes=tuple(judgement.changes),
        nights=_nights(context, judgement) if cell.variant in context.published.by_variant else {},
    )
    if checked is None or not checked.downloads:
        return report
    gets = {name: Got(build.version, build.file) for name, build in sorted(checked.install.builds.items())}
    return replace(report, gets=gets, night=checked.night, binaries=checked.reading)


def _nights(context: WatchContext, judgement: Judgement) -> dict[date, NightBuild]:
    """The nights with a file of the first tracked package, and of every other one that has dated versions."""
    cell, variant_files = judgement.cell, context.variant_files(judgement.cell)
    measured = {
        (name, each.version): each.size
        for name, both in judgement.measured.items()
        for each in (both.before, both.now)
        if each
    }
    files = [
        {build.night: build for build in reversed(variant_files.fitting(name, cell))} for name in variant_files.tracked
    ]
    dated = [
        each
        for name, each in zip(variant_files.tracked[1:], files[1:], strict=True)
        if name in context.targets and context.targets[name].dated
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


def _remember(context: WatchContext, judgements: Sequence[Judgement]) -> Memory:
    """Memory of cells that the watch no longer has is let go."""
    old = context.memory
    sizes_by_cell, cover = {}, {}
    for each in judgements:
        name, facts = each.cell.name, each.checked.binaries if each.checked else None
        if known := old.sizes.get(name, {}) | {package: both.to_json() for package, both in each.measured.items()}:
            sizes_by_cell[name] = known
        if covered := facts.cover if facts else old.cover.get(name):
            cover[name] = covered
    return replace(
        old,
        cells={cell.name: night.isoformat() for cell, night in context.matrix.built.items()},
        latest={**({} if context.published.complete else old.latest), **remember_targets(context.targets)},
        sizes=sizes_by_cell,
        private={**old.private, **{name: True for each in judgements for name in each.private}},
        cover=cover,
    )
