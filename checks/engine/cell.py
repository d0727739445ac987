"""One cell: what its command gets, its verdict and findings, and its last good build."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from checks.engine.diagnosis import diagnose
from checks.engine.install import CheckedInstall, check_install
from checks.engine.last_good import changes, working_installs
from checks.matrix.context import WatchContext
from checks.matrix.freshness import freshness, of_another_variant, target_files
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
    checked: CheckedInstall | None = None  # what the command gets
    findings: list[Finding] = field(default_factory=list)  # without their cells
    lacking: tuple[str, Sequence[str]] | None = None  # the tracked package that has no target here, and notes
    targets: Sequence[Build] = ()  # the target's files, as far as they exist
    offers: Sequence[Offer] = ()
    changes: Sequence[str] = ()
    measured: Mapping[str, Measured] = field(default_factory=dict)
    private: frozenset[str] = frozenset()
    read_error: Unknown | None = None


def judge_cell(context: WatchContext, cell: Cell) -> Judgement:
    if cell in context.matrix.retired:
        return Judgement(cell, Verdict.RETIRED)
    try:
        return _judge(context, cell)
    except Unknown as read_error:
        return Judgement(cell, Verdict.UNKNOWN, read_error=read_error)


def _judge(context: WatchContext, cell: Cell) -> Judgement:
    tracked = context.variant_files(cell).tracked
    install, stopper = None, None
    try:
        install = context.evidence.resolve(cell)
    except BadFile as fault:
        stopper = fault
    judgement = Judgement(cell, freshness(context, cell, install) if install else Verdict.FAILS)
    if install and not judgement.verdict.is_bad:
        judgement.targets = target_files(context, cell, install)
    else:
        found = diagnose(context, cell, install, stopper)
        judgement.findings, judgement.lacking = found.findings, found.lacking
        judgement.targets = [files[0] for files in found.pins.values()]
    if install:
        deep = not of_another_variant(cell, install, tracked)
        judgement.checked = check_install(context, cell, install, deep=deep, cover=context.memory.cover.get(cell.name))
        _add_checks_of_install(context, judgement, judgement.checked)
    if install or stopper or not _sees_all_own_files(context, cell):
        with suppress(Unknown):  # the verdict stands without a fallback
            _add_fallback(context, judgement)
    return judgement


def _add_checks_of_install(context: WatchContext, judgement: Judgement, checked: CheckedInstall) -> None:
    cell, variant_files = judgement.cell, context.variant_files(judgement.cell)
    judgement.findings += checked.findings
    judgement.read_error = checked.read_error
    if not checked.downloads:
        judgement.verdict = Verdict.FAILS
    elif any(finding.breaks for finding in checked.errors):
        judgement.verdict = Verdict.BROKEN
    elif checked.read_error and not judgement.verdict.is_bad:
        judgement.verdict = Verdict.UNKNOWN
    own = filter(None, (variant_files.own_twin(build, cell) for build in checked.tracked))
    judgement.measured = {each.build.name: each for build in own if (each := measure(context, cell, build))}
    if context.policy.has_extra_indexes:
        judgement.private = frozenset(
            private_names(context.evidence, cell, checked.install) - set(variant_files.tracked)
        )


def _sees_all_own_files(context: WatchContext, cell: Cell) -> bool:
    """Then a command that resolves nothing has tried every fallback already."""
    variant_files = context.variant_files(cell)
    return all(
        set(variant_files.fitting(name, cell)) <= set(context.evidence.candidates(cell, name))
        for name in variant_files.tracked
    )


def _add_fallback(context: WatchContext, judgement: Judgement) -> None:
    cell, variant_files, now = judgement.cell, context.variant_files(judgement.cell), judgement.checked
    own = now is not None and bool(now.tracked) and all(variant_files.own_twin(build, cell) for build in now.tracked)
    if now and own and not now.errors:
        good: CheckedInstall | None = now
    else:
        cover = now.binaries.cover if now and now.binaries else context.memory.cover.get(cell.name)
        good = next(working_installs(context, cell, cover=cover, judged=now if own else None), None)
    but_for_gpus = now and own and now is not good and all(each.check == "gpu-dropped" for each in now.errors)
    if good:
        judgement.offers = [each.offer(context, cell) for each in (now if but_for_gpus else None, good) if each]
        newest = now.tracked if now and now.errors else judgement.targets
        judgement.changes = list(changes(context, cell, newest, now, good))
