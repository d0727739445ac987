"""A whole watch: every cell judged, the checks that compare cells, and what to remember."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache

from checks.changes.wording import describe
from checks.context.check import NotCheckedIn, Trait
from checks.context.scan import CellOutcome, ScanContext
from checks.engine import grouping, registry
from checks.engine.cell import Judgement, judge_cell
from checks.engine.changes import CommitReader, with_commits
from checks.engine.levels import levels_of, levels_with_errors, sampled_levels
from checks.engine.muting import apply_mutes
from checks.engine.onset import OnsetFinder
from checks.engine.proofs import with_proofs
from checks.engine.state import state_of, with_states
from checks.engine.workarounds import with_workaround
from checks.matrix.context import WatchContext
from checks.matrix.targets import remember_targets
from checks.model.build import Build
from checks.model.cell import Cell, Verdict, python_order
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Severity
from checks.model.level import Level, Skip
from checks.model.memory import Memory
from checks.model.project import pin_of
from checks.model.report import CellReport, Got, NightBuild, Reading, WatchReport
from checks.model.resolution import Resolution
from checks.model.status import CellStatus, cell_statuses

_night_build = lru_cache(maxsize=4096)(NightBuild)  # most cells have the same versions

# Like `map`, and free to run the calls side by side.
CellMap = Callable[[Callable[[Cell], Judgement], Sequence[Cell]], Iterable[Judgement]]


def judge_watch(
    watch: WatchContext, map_cells: CellMap = map, last: WatchReport | None = None
) -> tuple[WatchReport, Memory]:
    """`last` is the watch's latest stored report, with its mutes applied."""
    by_cell = _judge_cells(watch, map_cells, cell_statuses(last) if last else {})
    judgements = [by_cell[cell] for cell in watch.matrix.cells]
    scan = ScanContext(watch, judgements)
    findings = _with_their_cells(scan.judged)
    unfinished = set()
    # The check that reports what the others could not read goes last.
    for check in sorted(registry.OF_WATCHES, key=lambda check: Trait.OUTAGE in check.traits):
        assert check.watch_rule
        try:
            for result in check.watch_rule(scan):
                if isinstance(result, NotCheckedIn):
                    by_cell[result.cell].unfinished.add(check.name)
                else:
                    findings.append(result)
        except Unknown as read_error:
            scan.read_errors.append(read_error)
            unfinished.add(check.name)
    policy, cells = watch.policy, [_cell_report(watch, found) for found in judgements]
    nights = {night for cell in cells if cell.verdict is not Verdict.RETIRED for night in cell.nights}
    report = WatchReport(
        policy.name,
        policy.now,
        policy.due,
        tuple(cells),
        tuple(grouping.merge(findings, (cell.cell.name for cell in cells))),
        target=max((target.night for target in watch.targets.values()), default=None),
        complete=watch.published.complete,
        listed_nights=tuple(sorted(nights)),
        unfinished=frozenset(unfinished),
        always_run=frozenset(registry.names_with(Trait.OUTAGE)),
        pin=pin_of(watch.memory, policy.has_test),
    )
    report = replace(
        report,
        findings=tuple(_explained(watch, report, {found.cell.name: found for found in judgements}, last)),
        unchecked=tuple(_unchecked(watch, report, last)),
    )
    return apply_mutes(report, policy.mutes, policy.today), _remember(watch, judgements)


def _explained(
    watch: WatchContext, report: WatchReport, judgements: Mapping[str, Judgement], last: WatchReport | None
) -> Iterator[Finding]:
    """Give each finding its start, a workaround, its commits and the address of its docs."""
    onsets, statuses = OnsetFinder(watch, judgements, last), cell_statuses(report) if report.findings else {}
    changes = {name: judgement.changes for name, judgement in judgements.items() if judgement.changes}
    for finding in report.findings:
        onset, docs = onsets.of(finding), watch.policy.docs and f"{watch.policy.docs}#{finding.check}"
        finding = replace(finding, since=onset.night, since_or_earlier=onset.or_earlier, docs=docs)
        yield with_commits(with_workaround(watch, finding, statuses, judgements), changes)


def _unchecked(watch: WatchContext, report: WatchReport, last: WatchReport | None) -> Iterator[Finding]:
    """Yield each open error and warning, cut down to the cells in which this scan could not look for it."""
    named = {finding.key: finding.cells for finding in report.findings}
    hidden: dict[tuple[str, str | None], Finding] = {}

    def is_hidden(finding: Finding, name: str) -> bool:
        cell = report.by_name.get(name)
        return bool(cell and (cell.verdict is Verdict.UNKNOWN or finding.check in cell.unfinished | report.unfinished))

    for finding in (*(last.unchecked if last else ()), *watch.memory.open_findings):
        if finding.severity is Severity.INFO or finding.check in report.always_run:
            continue
        first = hidden.get(finding.key) or replace(finding, cells=())
        cells = {name for name in finding.cells if is_hidden(finding, name)}.difference(named.get(finding.key, ()))
        if cells or (not finding.cells and finding.key not in named and report.undecided(finding.check, ())):
            in_order = tuple(name for name in report.by_name if name in cells or name in first.cells)
            since = first.unchecked_since or watch.memory.scanned_at
            hidden[finding.key] = replace(first, cells=in_order, unchecked_since=since)
    yield from sorted(hidden.values(), key=lambda finding: -finding.severity.rank)


def _with_their_cells(outcomes: Iterable[CellOutcome]) -> list[Finding]:
    """Name each finding's cell in it. Cells that share one object are named together."""
    shared: dict[int, tuple[Finding, list[str]]] = {}
    for outcome in outcomes:
        name = outcome.cell.name
        for finding in outcome.findings:
            shared.setdefault(id(finding), (finding, []))[1].append(name)
    return [replace(finding, cells=tuple(cells)) for finding, cells in shared.values()]


def _judge_cells(watch: WatchContext, map_cells: CellMap, before: Mapping[str, CellStatus]) -> dict[Cell, Judgement]:
    """Judge the sampled cells first. Where one has an error, the other Pythons of its build are checked as deeply."""
    sampled, commits = sampled_levels(watch.policy), CommitReader(watch)
    levels = {cell: levels_of(watch, cell) for cell in watch.matrix.cells}
    for status in before.values():
        if status.cell in levels:
            levels[status.cell] |= sampled & levels_with_errors(status.unchecked)
    suspected: dict[tuple[str, str], frozenset[Level]] = defaultdict(frozenset)
    samples: dict[tuple[str, str], Judgement] = {}

    def judge(cell: Cell) -> Judgement:
        row = cell.variant, cell.platform
        more = suspected.get(row, frozenset())
        return judge_cell(watch, cell, levels[cell] | more, samples.get(row), before.get(cell.name))

    def judge_all(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Judgement]]:
        """Commits are read in the cells' order, so every scan opens the same files, while later cells are judged."""
        for judgement in map_cells(judge, cells):
            if judgement.read_error and not judgement.levels and judgement.cell.name in before:  # `map_cells` gave up
                judgement.earlier_good = before[judgement.cell.name].recommended
            judgement.changes = judgement.changes and commits.completed(judgement.changes)
            yield judgement.cell, judgement

    # One Python of every variant and platform goes first, so that all their requests are soon under way.
    order = sorted(watch.matrix.cells, key=lambda cell: python_order(cell.python))
    sample = [cell for cell in order if sampled and sampled <= levels[cell]]
    judged = dict(judge_all(sample)) if sample else {}
    for cell, judgement in judged.items():
        if cell in watch.sample:
            samples[cell.variant, cell.platform] = judgement
        found = (finding for checked in judgement.installs for finding in checked.findings)
        suspected[cell.variant, cell.platform] |= sampled & levels_with_errors(found)
        if any(finding.failing_imports and finding.severity is Severity.INFO for finding in judgement.findings):
            suspected[cell.variant, cell.platform] |= sampled & {Level.SMOKE}  # to disprove the same claim in them
    rest = [cell for cell in order if cell not in judged]
    return judged | dict(judge_all(rest))


def _cell_report(watch: WatchContext, judgement: Judgement) -> CellReport:
    cell, checked, changes = judgement.cell, judgement.checked, judgement.changes
    tracked = tuple(watch.evidence.tracked(cell.variant))
    not_judged = watch.policy.project.skipped if watch.policy.project else ()
    report = CellReport(
        cell,
        judgement.verdict,
        watch.evidence.command(cell),
        tracked=tracked,
        offers=tuple(judgement.offers),
        changes=tuple(describe(changes.diff)) if changes else (),
        nights=_nights(watch, judgement) if cell.variant in watch.published.by_variant else {},
        checked=tuple(checked.checked) if checked else (Level.METADATA,) if judgement.verdict is Verdict.FAILS else (),
        skipped=(*judgement.skipped, *(Skip(Level.METADATA, reason) for reason in not_judged)),
        unfinished=frozenset(judgement.unfinished),
        last_good_unknown=judgement.last_good_unknown,
        earlier_good=judgement.earlier_good,
        last_worked=judgement.last_worked,
        if_muted=judgement.if_muted,
    )
    if checked is None or not checked.downloads:
        return report
    reading: Reading = "read" if Level.LIBRARIES in checked.checked else "off"
    offered = report.offers[0].resolution if judgement.offers_what_it_gets else None
    resolution = offered or Resolution.of(watch.policy.kind, cell, checked.install, tracked)
    return replace(
        report,
        gets={file.name: Got(file.version, file.file) for file in resolution.files},
        night=checked.night,
        binaries="waiting" if checked.waiting & {Level.METADATA, Level.LIBRARIES} else reading,
        waiting=Level.in_order(checked.unproved),
        smoke_failed=checked.smoke_failed,
        resolution=resolution,
    )


def _nights(watch: WatchContext, judgement: Judgement) -> dict[date, NightBuild]:
    """List the nights with a file of the first tracked package, and of every other one that has dated versions."""
    cell, variant_files = judgement.cell, watch.variant_files(judgement.cell)
    measured = {
        (name, sized.version): sized.size
        for name, both in (judgement.measured or {}).items()
        for sized in (both.before, both.now)
        if sized
    }
    first, *others = variant_files.tracked
    dated = [name for name in others if name in watch.targets and watch.targets[name].dated]

    def by_night(name: str) -> dict[date, Build]:
        return {build.night: build for build in reversed(variant_files.fitting(name, cell)) if build.night}

    builds = by_night(first)
    sizes = {night: build.size or measured.get((first, build.version)) for night, build in builds.items()}
    for name in dated:
        earlier, sizes = sizes, {}
        for night, build in by_night(name).items():
            if night in earlier:
                so_far = earlier[night]
                sizes[night] = so_far and (size := build.size or measured.get((name, build.version))) and so_far + size
    return {night: _night_build(builds[night].version, size) for night, size in sizes.items()}


def _remember(watch: WatchContext, judgements: Sequence[Judgement]) -> Memory:
    old, states, sizes, private = watch.memory, {}, {}, dict(watch.memory.private)
    for judgement in judgements:
        name, state = (
            judgement.cell.name,
            judgement.checked.state if judgement.checked else state_of(old, judgement.cell),
        )
        states[judgement.cell] = {key: value for key, value in state.items() if key != "private"}
        private |= dict.fromkeys(state.get("private", ()), True)
        measured = {package: both.to_json() for package, both in (judgement.measured or {}).items()}
        if known := {**old.sizes.get(name, {}), **measured}:
            sizes[name] = known
    proofs = {judgement.cell.name: judgement.proofs for judgement in judgements}
    return replace(
        with_proofs(with_states(old, states), watch.policy.today, proofs),
        sizes=sizes,
        private=private,
        cells={cell.name: night.isoformat() for cell, night in watch.matrix.built.items()},
        superseded={name: night.isoformat() for name, night in watch.matrix.superseded.items()},
        latest={**({} if watch.published.complete else old.latest), **remember_targets(watch.targets)},
    )
