"""One cell: what its command gets, its verdict and findings, and its last good build."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from checks.context.check import NotChecked, Trait
from checks.context.diagnosis import Diagnosis, diagnose
from checks.context.scan import CellOutcome
from checks.engine import registry
from checks.engine.changes import CellChanges, changes_of_cell
from checks.engine.install import CheckedInstall, check_install
from checks.engine.last_good import earlier_installs, install_context, offer_of
from checks.engine.state import state_of
from checks.matrix.context import WatchContext
from checks.matrix.freshness import freshness, strays, target_files
from checks.matrix.sizes import measure
from checks.model.build import Install
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.level import Level, Skip
from checks.model.report import Offer


@dataclass
class Judgement(CellOutcome):
    checked: CheckedInstall | None = None  # what the command gets
    skipped: list[Skip] = field(default_factory=list)
    unfinished: set[str] = field(default_factory=set)
    offers: Sequence[Offer] = ()
    offers_what_it_gets: bool = False  # as the first of `offers`
    diagnosed: Collection[tuple[str, str | None]] = ()  # check and package of what keeps the target from installing
    earlier: list[CheckedInstall] = field(default_factory=list)  # back to the last good build, newest first
    last_good_unknown: bool = False
    changes: CellChanges | None = None


def judge_cell(
    watch: WatchContext, cell: Cell, levels: frozenset[Level], suspected: frozenset[Level] = frozenset()
) -> Judgement:
    """Judge a cell at `levels`. Another Python of its build has errors at the `suspected` ones."""
    if cell in watch.matrix.retired:
        return Judgement(cell, Verdict.RETIRED)
    try:
        return _judge(watch, cell, levels, suspected)
    except Unknown as read_error:
        skipped = [Skip(level, "a source did not answer") for level in Level if level in levels]
        return Judgement(cell, Verdict.UNKNOWN, read_error=read_error, skipped=skipped)


def _judge(watch: WatchContext, cell: Cell, levels: frozenset[Level], suspected: frozenset[Level]) -> Judgement:
    watch.variant_files(cell)  # raises Unknown for a variant that could not be read
    install, stopper = None, None
    try:
        install = watch.evidence.resolve(cell)
    except BadFile as fault:
        stopper = fault
    judgement = Judgement(cell, freshness(watch, cell, install) if install else Verdict.FAILS)
    if install and not judgement.verdict.is_bad:
        judgement.targets = target_files(watch, cell, install)
    else:
        _add_diagnosis(judgement, diagnose(watch, cell, install, stopper))
    if install:
        context = install_context(watch, cell, install, levels, state_of(watch.memory, cell))
        _add_checks_of_install(watch, judgement, check_install(context))
    else:
        judgement.unfinished.update(*(registry.names_at(level) for level in levels))
        judgement.unfinished -= {check.name for check in registry.OF_FAILURES if not judgement.lacking}
        deeper = (level for level in Level if level in levels and level is not Level.METADATA)
        judgement.skipped = [Skip(level, "the command installs nothing") for level in deeper]
    if install or stopper or not _sees_all_own_files(watch, cell):
        try:
            _add_fallback(watch, judgement, levels, suspected)
        except (Unknown, Waiting):  # the verdict stands without a fallback
            judgement.last_good_unknown = True
    return judgement


def _add_diagnosis(judgement: Judgement, diagnosis: Diagnosis) -> None:
    judgement.lacking = diagnosis.lacking
    judgement.targets = [files[0] for files in diagnosis.pins.values()]
    judgement.findings += map(registry.describe_bad_file, diagnosis.bad_files)
    for check in registry.OF_FAILURES:
        assert check.failure_rule
        try:
            judgement.findings += check.failure_rule(diagnosis)
        except NotChecked:
            judgement.unfinished.add(check.name)
    judgement.diagnosed = {finding.key for finding in judgement.findings}
    if diagnosis.without_target and not _has_newest_files(diagnosis.watch, diagnosis.cell, diagnosis.install):
        judgement.unfinished.update(check.name for check in registry.OF_FAILURES)


def _add_checks_of_install(watch: WatchContext, judgement: Judgement, checked: CheckedInstall) -> None:
    cell, variant_files = judgement.cell, watch.variant_files(judgement.cell)
    if judgement.verdict.is_bad and not _has_newest_files(watch, cell, checked.install):
        # A build from before a fault began says nothing of whether it has been mended.
        later = (
            f for f in watch.open_findings_of(cell) if not (f.since and checked.night and f.since <= checked.night)
        )
        judgement.unfinished.update(finding.check for finding in later if finding.level is not Level.METADATA)
    judgement.checked, judgement.read_error, judgement.skipped = checked, checked.read_error, checked.skipped
    judgement.findings += checked.findings
    judgement.unfinished |= checked.unfinished
    if not checked.downloads:
        judgement.verdict = Verdict.FAILS
    elif any(registry.has_trait(error.check, Trait.WRONG_VARIANT) for error in checked.errors):
        judgement.verdict = Verdict.WRONG_VARIANT
    elif any(finding.breaks for finding in checked.errors):
        judgement.verdict = Verdict.BROKEN
    elif checked.read_error and not judgement.verdict.is_bad:
        judgement.verdict = Verdict.UNKNOWN
    own = filter(None, (variant_files.own_twin(build, cell) for build in checked.tracked))
    judgement.measured = {build.name: measured for build in own if (measured := measure(watch, cell, build))}


def _has_newest_files(watch: WatchContext, cell: Cell, install: Install | None) -> bool:
    """Whether the install holds the newest file that the own source has for the cell, of each tracked package."""
    variant_files = watch.variant_files(cell)
    newest = (build for name in variant_files.tracked for build in variant_files.fitting(name, cell)[:1])
    return install is not None and all(
        build.name not in install.builds or install.builds[build.name].version == build.version for build in newest
    )


def _sees_all_own_files(watch: WatchContext, cell: Cell) -> bool:
    """If so, a command that resolves nothing has tried every fallback already."""
    variant_files = watch.variant_files(cell)
    return all(
        set(variant_files.fitting(name, cell)) <= set(watch.evidence.candidates(cell, name))
        for name in variant_files.tracked
    )


def _add_fallback(
    watch: WatchContext, judgement: Judgement, levels: frozenset[Level], suspected: frozenset[Level]
) -> None:
    cell, variant_files, now = judgement.cell, watch.variant_files(judgement.cell), judgement.checked
    if now and now.waiting & suspected:
        raise Waiting
    own = now is not None and bool(now.tracked) and all(variant_files.own_twin(build, cell) for build in now.tracked)
    if now and own and judgement.verdict.is_bad:  # a stray build is not offered: the fix is to remove it
        own = not any(build.file == stray.file for build in now.tracked for stray in strays(watch, cell, build.name))
    good: CheckedInstall | None = None
    if now and own and not now.errors:
        good = now
    else:
        state = now.state if now else state_of(watch.memory, cell)
        for checked in earlier_installs(watch, cell, levels=levels, state=state, judged=now if own else None):
            judgement.earlier.append(checked)
            if not checked.errors:
                good = checked
                break
    but_for_gpus = now and own and now is not good and all(error.check == "gpu-dropped" for error in now.errors)
    if good:
        offered = (now if but_for_gpus else None, good)
        judgement.offers = [offer_of(watch, cell, checked) for checked in offered if checked]
        judgement.offers_what_it_gets = bool(but_for_gpus) or good is now
        judgement.changes = changes_of_cell(watch, cell, judgement.targets, now, good)
