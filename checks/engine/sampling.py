"""The order in which cells are judged, so that what one Python of a build shows counts for the others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from checks.engine.cell import Judgement, judge_cell
from checks.engine.changes import CommitReader
from checks.engine.install import CheckedInstall
from checks.matrix.context import WatchContext
from checks.model.cell import Cell, python_order
from checks.model.finding import Level, Severity, errors_among
from checks.model.groups import grouped
from checks.model.status import CellStatus

# Like `map`, and free to run the calls side by side.
CellMap = Callable[[Callable[[Cell], Judgement], Sequence[Cell]], Iterable[Judgement]]


def judge_cells(watch: WatchContext, map_cells: CellMap, before: Mapping[str, CellStatus]) -> dict[Cell, Judgement]:
    """Where a sampled cell has an error, the other Pythons of its build are checked as deeply.

    Those do not wait for it, since it is mostly good. If it is not, they are judged again, from the same facts.
    Where the sample does not get what they get or recommend, the lowest of them stands in for it.
    """
    sampled, commits = watch.policy.sampled, CommitReader(watch)
    failed = {status.cell: {error.level for error in errors_among(status.unchecked)} for status in before.values()}
    levels = {cell: watch.levels_of(cell) | sampled.intersection(failed.get(cell, ())) for cell in watch.matrix.cells}
    judged: dict[Cell, Judgement] = {}
    installs: dict[tuple[str, str], list[CheckedInstall]] = defaultdict(list)  # by variant and platform

    def judge(cell: Cell) -> Judgement:
        siblings = installs.get(cell[:2], [])
        return judge_cell(watch, cell, levels[cell] | (sampled & _suspected(siblings)), siblings, before.get(cell.name))

    def judge_all(cells: Sequence[Cell], stands: Callable[[Judgement], bool] = lambda _: True) -> None:
        """Commits are read in the cells' order, so every scan opens the same files, while later cells are judged."""
        for judgement in filter(stands, map_cells(judge, cells) if cells else ()):
            if judgement.read_error and not judgement.skipped and judgement.cell.name in before:  # `map_cells` gave up
                judgement.earlier_good = before[judgement.cell.name].recommended
            judgement.changes = judgement.changes and commits.completed(judgement.changes)
            judged[judgement.cell] = judgement
        for cell in filter(judged.__contains__, cells):
            installs[cell[:2]] += judged[cell].installs

    def owes_nothing_to_the_sample(judgement: Judgement) -> bool:
        if not (beside := sample[judgement.cell[:2]]) or judgement.cell in beside:
            return True
        seen = [checked for other in beside for checked in judged[other].installs]
        is_plain = bool(judgement.offers) and not judgement.earlier  # it looked for no earlier build
        return is_plain and all(checked.is_good for checked in seen) and not _suspected(seen)

    def skips_what_failed_beside_it(cell: Cell) -> bool:
        not_run = {skip.level for offer in judged[cell].offers for skip in offer.not_run}
        return bool(not_run) and not not_run.isdisjoint(_suspected(installs[cell[:2]]))

    def gets_what_no_sample_got(cell: Cell) -> bool:
        own, beside = judged[cell], sample[cell[:2]]
        if not beside or cell in beside:
            return False
        shown = (one for one in own.installs if one.is_good or (one is own.checked and not own.verdict.is_bad))
        read = [checked for other in beside for checked in judged[other].installs if not checked.obstacle]
        return any(not (one.obstacle or any(twin.has_versions_of(one.tracked) for twin in read)) for one in shown)

    # One Python of every variant and platform goes first, so that all their requests are soon under way.
    order = sorted(watch.matrix.cells, key=lambda cell: python_order(cell.python))
    sample = grouped((cell[:2], cell) for cell in order if sampled and sampled <= levels[cell])
    judge_all(sorted(order, key=lambda cell: cell not in sample[cell[:2]]), owes_nothing_to_the_sample)
    judge_all([cell for cell in order if cell not in judged])
    while stand_ins := {cell[:2]: cell for cell in reversed(order) if gets_what_no_sample_got(cell)}:
        for place, cell in stand_ins.items():
            sample[place].append(cell)
            levels[cell] |= sampled
        judge_all(list(stand_ins.values()))
        judge_all([cell for cell in order if cell[:2] in stand_ins and cell not in sample[cell[:2]]])
    judge_all(list(filter(skips_what_failed_beside_it, order)))
    return judged


def _suspected(installs: Sequence[CheckedInstall]) -> set[Level]:
    """Name the levels that found an error; and `smoke` if it disproved one, since it must do so in each Python."""
    findings = (finding for checked in installs for finding in checked.findings)
    disproved = any(finding.failing_imports and finding.severity is Severity.INFO for finding in findings)
    return {level for checked in installs for level in checked.failed} | ({Level.SMOKE} if disproved else set())
