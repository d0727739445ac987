"""A whole watch: every cell judged, the checks that compare cells, and what to remember."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from checks.context.check import Trait
from checks.context.scan import ScanContext
from checks.engine import grouping, registry
from checks.engine.cell import Judgement, cell_report
from checks.engine.changes import with_commits
from checks.engine.onset import OnsetFinder
from checks.engine.proofs import with_proofs
from checks.engine.sampling import CellMap, judge_cells
from checks.engine.workarounds import with_workaround
from checks.matrix.context import WatchContext
from checks.model.cell import Verdict
from checks.model.evidence import Unknown
from checks.model.finding import Finding, Severity
from checks.model.memory import Memory, pin_of
from checks.model.report import WatchReport
from checks.model.status import apply_mutes, cell_statuses


def judge_watch(
    watch: WatchContext, map_cells: CellMap = map, last: WatchReport | None = None
) -> tuple[WatchReport, Memory]:
    """`last` is the watch's latest stored report, with its mutes applied."""
    by_cell = judge_cells(watch, map_cells, cell_statuses(last) if last else {})
    judgements = [by_cell[cell] for cell in watch.matrix.cells]
    scan = ScanContext(watch, judgements)
    findings = [replace(found, cells=(outcome.cell.name,)) for outcome in scan.judged for found in outcome.findings]
    unfinished = set()
    # The check that reports what the others could not read goes last.
    for rule, check in sorted(registry.OF_WATCHES.items(), key=lambda item: registry.has_trait(item[1], Trait.OUTAGE)):
        try:
            findings += rule(scan)
        except Unknown as read_error:
            scan.read_errors.append(read_error)
            unfinished.add(check)
    policy, cells = watch.policy, [cell_report(watch, found) for found in judgements]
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
    explained = _explained(watch, report, {found.cell.name: found for found in judgements}, last)
    report = replace(report, findings=tuple(explained), unchecked=tuple(_unchecked(watch, report, last)))
    return apply_mutes(report, policy.mutes, policy.today), _remember(watch, judgements)


def _explained(
    watch: WatchContext, report: WatchReport, judgements: Mapping[str, Judgement], last: WatchReport | None
) -> Iterator[Finding]:
    """Give each finding its start, a workaround, its commits and the address of its docs."""
    onsets, statuses = OnsetFinder(watch, judgements, last), cell_statuses(report)
    changes = {name: judgement.changes for name, judgement in judgements.items() if judgement.changes}
    for finding in report.findings:
        onset, docs = onsets.of(finding), watch.policy.docs and f"{watch.policy.docs}#{finding.check}"
        finding = replace(finding, since=onset.night, since_or_earlier=onset.or_earlier, docs=docs)
        yield with_commits(with_workaround(watch, finding, statuses, judgements), changes)


def _unchecked(watch: WatchContext, report: WatchReport, last: WatchReport | None) -> list[Finding]:
    """List each open error and warning, cut down to the cells in which this scan could not look for it."""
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
    return sorted(hidden.values(), key=lambda finding: -finding.severity.rank)


def _remember(watch: WatchContext, judgements: Sequence[Judgement]) -> Memory:
    old, sizes, states, shared = watch.memory, {}, {}, dict[tuple[str, str], Any]()
    for judgement in judgements:
        name, checked = judgement.cell.name, judgement.checked
        measured = (judgement.measured or {}).items()
        pairs = {package: [list(sized) for sized in (pair.before, pair.now) if sized] for package, pair in measured}
        if known := {**old.sizes.get(name, {}), **pairs}:
            sizes[name] = known
        states[name] = checked.state if checked else old.state_of(name)
        shared |= checked.for_watch if checked else {}
    checkers = {judgement.cell.name: judgement.checker for judgement in judgements}
    latest = {name: [str(one.newest), str(one.night), one.version] for name, one in watch.targets.items()}
    return replace(
        with_proofs(old.with_states(states, shared), watch.policy.today, checkers),
        sizes=sizes,
        cells={cell.name: night.isoformat() for cell, night in watch.matrix.built.items()},
        superseded={name: night.isoformat() for name, night in watch.matrix.superseded.items()},
        latest={**({} if watch.published.complete else old.latest), **latest},
    )
