"""One cell: what its command gets, its verdict and findings, its last good build, and its report."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from msgspec import field

from checks.changes.diff import compare_resolutions
from checks.changes.wording import describe
from checks.context.check import NotChecked, Trait
from checks.context.diagnosis import Diagnosis, diagnose, freshness, target_files
from checks.context.scan import CellOutcome, measure
from checks.cuda.libraries import is_nvidia_wheel
from checks.engine import registry
from checks.engine.changes import CellChanges, changes_of_cell
from checks.engine.install import CheckedInstall
from checks.engine.last_good import ceiling_of, earlier_installs, offer_of, still_stands
from checks.engine.proofs import CellChecker
from checks.matrix.context import WatchContext
from checks.matrix.nights import is_prerelease
from checks.model.build import Build, Install, Resolution
from checks.model.cell import Cell, Verdict
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Finding, Level, Skip
from checks.model.report import CellReport, Got, NightBuild, Offer, Reading
from checks.model.status import CellStatus


class Judgement(CellOutcome):
    checker: CellChecker | None = None  # None if no install could be judged
    checked: CheckedInstall | None = None  # what the command gets
    skipped: list[Skip] = field(default_factory=list)
    offers: Sequence[Offer] = ()
    diagnosed: Collection[tuple[str, str | None]] = ()  # check and package of what keeps the target from installing
    earlier: list[CheckedInstall] = field(default_factory=list)  # back to the last good build, newest first
    last_good_unknown: bool = False
    earlier_good: Offer | None = None
    if_muted: Offer | None = None
    last_worked: Resolution | None = None
    changes: CellChanges | None = None

    @property
    def installs(self) -> list[CheckedInstall]:
        return [*filter(None, [self.checked]), *self.earlier]


def judge_cell(
    watch: WatchContext,
    cell: Cell,
    levels: frozenset[Level],
    siblings: Sequence[CheckedInstall] = (),
    before: CellStatus | None = None,
) -> Judgement:
    """Judge a cell at `levels`. `siblings` were checked for its other Pythons, and `before` is of the last scan."""
    if cell in watch.matrix.retired:
        return Judgement(cell, Verdict.RETIRED)
    try:
        judgement = _judge(CellChecker(watch, cell, levels, siblings), before.recommended if before else None)
    except Unknown as read_error:
        skipped = [Skip(level, "a source did not answer") for level in Level.in_order(levels)]
        judgement = Judgement(cell, Verdict.UNKNOWN, read_error=read_error, skipped=skipped, last_good_unknown=True)
    if before and not judgement.offers:
        _add_what_worked(watch, judgement, before)
    return judgement


def _add_what_worked(watch: WatchContext, judgement: Judgement, before: CellStatus) -> None:
    """With no good build in sight, go on recommending the last one, or at least say what has changed since."""
    cell, now, offer = judgement.cell, judgement.checked, before.recommended
    is_open = judgement.last_good_unknown or (now and now.unproved)
    if offer and is_open and still_stands(watch, cell, offer, judgement.installs):
        judgement.earlier_good = offer
    judgement.last_worked = offer.resolution if offer and not offer.despite else before.report.last_worked
    if judgement.last_worked and now and now.errors:
        diff = compare_resolutions(judgement.last_worked, now.resolution, watch.policy.repositories)
        judgement.changes = CellChanges(diff)


def _judge(checker: CellChecker, recommended: Offer | None) -> Judgement:
    watch, cell, levels = checker.watch, checker.cell, checker.levels
    watch.variant_files(cell)  # raises Unknown for a variant that could not be read
    install, stopper = None, None
    try:
        install = watch.evidence.resolve(cell)
    except BadFile as fault:
        stopper = fault
    judgement = Judgement(cell, freshness(watch, cell, install) if install else Verdict.FAILS, checker=checker)
    if install and not judgement.verdict.is_bad:
        judgement.targets = target_files(watch, cell, install)
    else:
        _add_diagnosis(judgement, diagnose(watch, cell, install, stopper))
    if install:
        checked = checker.run_checks(install, watch.memory.state_of(cell.name), until_error=False)
        checked.findings = [
            finding if finding.level is Level.METADATA else _for_next_release(finding, checked.tracked)
            for finding in checked.findings
        ]
        _add_checks_of_install(watch, judgement, checker.weigh(checked))
    else:
        judgement.unfinished.update(*map(registry.names_at, levels))
        judgement.unfinished.difference_update(() if judgement.lacking else registry.OF_FAILURES.values())
        deeper = Level.in_order(levels - {Level.METADATA})
        judgement.skipped = [Skip(level, "the command installs nothing") for level in deeper]
    if install or stopper or not _sees_all_own_files(watch, cell):
        try:
            _add_fallback(checker, judgement, recommended)
        except (Unknown, Waiting):  # the verdict stands without a fallback
            judgement.last_good_unknown = True
    return judgement


def _add_diagnosis(judgement: Judgement, diagnosis: Diagnosis) -> None:
    judgement.lacking = diagnosis.lacking
    judgement.targets = [files[0] for files in diagnosis.pins.values()]
    judgement.findings += map(registry.describe_bad_file, diagnosis.bad_files)
    for rule, check in registry.OF_FAILURES.items():
        try:
            in_files = registry.has_trait(check, Trait.UNMET, Trait.CONFLICT)
            for finding in rule(diagnosis):
                judgement.findings.append(_for_next_release(finding, judgement.targets) if in_files else finding)
        except NotChecked:
            judgement.unfinished.add(check)
    judgement.diagnosed = {finding.key for finding in judgement.findings}
    if diagnosis.without_target and not _has_newest_files(diagnosis.watch, diagnosis.cell, diagnosis.install):
        judgement.unfinished.update(registry.OF_FAILURES.values())


def _for_next_release(finding: Finding, tracked: Sequence[Build]) -> Finding:
    """Say that the fix needs a new release, if the tracked files are published ones, which cannot be replaced."""
    replaceable = (b.dated or is_prerelease(b.version) or b.origin.base.startswith("file:") for b in tracked)
    if not (finding.fix and tracked) or any(replaceable):
        return finding
    return replace(finding, fix=f"For the next release: {finding.fix[0].lower()}{finding.fix[1:]}")


def _add_checks_of_install(watch: WatchContext, judgement: Judgement, checked: CheckedInstall) -> None:
    cell, variant_files = judgement.cell, watch.variant_files(judgement.cell)
    if judgement.verdict.is_bad and not _has_newest_files(watch, cell, checked.install):
        # A build from before a fault began says nothing of whether it has been mended.
        for finding in watch.open_findings_of(cell):
            has_begun = finding.since and checked.night and finding.since <= checked.night
            if finding.level is not Level.METADATA and not has_begun:
                judgement.unfinished.add(finding.check)
    judgement.checked, judgement.read_error, judgement.skipped = checked, checked.read_error, checked.skipped
    judgement.findings += checked.findings
    judgement.unfinished |= checked.unfinished
    if not checked.downloads:
        judgement.verdict = Verdict.FAILS
    elif any(registry.has_trait(error.check, Trait.WRONG_VARIANT) for error in checked.errors):
        judgement.verdict = Verdict.WRONG_VARIANT
    elif any(finding.breaks for finding in checked.errors):
        judgement.verdict = Verdict.BROKEN
    elif any(build.sdist and is_nvidia_wheel(name) for name, build in checked.install.builds.items()):
        judgement.verdict = Verdict.STALE
    elif checked.read_error and not judgement.verdict.is_bad:
        judgement.verdict = Verdict.UNKNOWN
    own = filter(None, (variant_files.own_twin(build, cell) for build in checked.tracked))
    judgement.measured = {build.name: measured for build in own if (measured := measure(watch, cell, build))}


def _has_newest_files(watch: WatchContext, cell: Cell, install: Install | None) -> bool:
    """Whether the install holds the newest file that the own source has for the cell, of each tracked package."""
    newest = watch.variant_files(cell).newest(cell)
    return install is not None and all(build.version == newest[build.name].version for build in install.pick(newest))


def _sees_all_own_files(watch: WatchContext, cell: Cell) -> bool:
    """If so, a command that resolves nothing has tried every fallback already."""
    files = watch.variant_files(cell)
    return all(set(files.fitting(name, cell)) <= set(watch.evidence.candidates(cell, name)) for name in files.tracked)


def _add_fallback(checker: CellChecker, judgement: Judgement, recommended: Offer | None) -> None:
    """Find the newest build that has passed every level. `recommended` is what the last scan found."""
    watch, cell, now = checker.watch, checker.cell, judgement.checked
    own = now if now and _may_be_offered(watch, judgement, now) else None
    good = own if own and own.is_good else None
    if not good:
        state = now.state if now else watch.memory.state_of(cell.name)
        for checked in earlier_installs(checker, own, state=state, recommended=recommended):
            judgement.earlier.append(checked)
            if checked.is_good:
                good = checked
                break
    proved = own if own and own.errors and not own.unproved else None
    if not good:
        judgement.if_muted = offer_of(watch, proved) if proved else None
        return
    but_for_gpus = proved and all(registry.has_trait(error.check, Trait.SOME_GPUS) for error in proved.errors)
    offered = filter(None, [proved if but_for_gpus else None, good])
    judgement.offers = [_with_known_gpus(offer_of(watch, checked), recommended) for checked in offered]
    judgement.changes = changes_of_cell(watch, cell, judgement.targets, now, good)


def _may_be_offered(watch: WatchContext, judgement: Judgement, now: CheckedInstall) -> bool:
    """Whether what the cell gets is the own source's, and no stray build: the fix for that is to remove it."""
    cell, files, ceiling = judgement.cell, watch.variant_files(judgement.cell), ceiling_of(watch)
    suspects = now.tracked if judgement.verdict.is_bad else ()
    hiding = {stray.file for build in suspects for stray in watch.strays(cell, build.name)}
    return bool(now.tracked) and all(
        files.own_twin(build, cell) and (build.night or date.min) <= ceiling and build.file not in hiding
        for build in now.tracked
    )


def _with_known_gpus(offer: Offer, earlier: Offer | None) -> Offer:
    """Keep what an earlier scan read from the libraries of the same build."""
    if earlier and earlier.identity == offer.identity and offer.gpus is None and Level.LIBRARIES in offer.checked:
        return replace(offer, cuda=earlier.cuda, gpus=earlier.gpus, ptx=earlier.ptx, nccl=earlier.nccl)
    return offer


def cell_report(watch: WatchContext, judgement: Judgement) -> CellReport:
    cell, checked, changes = judgement.cell, judgement.checked, judgement.changes
    not_judged = watch.policy.project.skipped if watch.policy.project else ()
    report = CellReport(
        cell,
        judgement.verdict,
        watch.evidence.command(cell),
        tracked=tuple(watch.evidence.tracked_in(cell)),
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
    return replace(
        report,
        gets={file.name: Got(file.version, file.file) for file in checked.resolution.files},
        night=checked.night,
        binaries="waiting" if checked.waiting & {Level.METADATA, Level.LIBRARIES} else reading,
        waiting=Level.in_order(checked.unproved),
        smoke_failed=checked.smoke_failed,
        resolution=checked.resolution,
    )


def _nights(watch: WatchContext, judgement: Judgement) -> dict[date, NightBuild]:
    """List the nights with a file of the first tracked package, and of every other one that has dated versions."""
    cell, variant_files = judgement.cell, watch.variant_files(judgement.cell)
    both = (judgement.measured or {}).items()
    measured = {(name, sized.version): sized.size for name, pair in both for sized in (pair.before, pair.now) if sized}
    first, *others = variant_files.tracked
    names = [first, *(name for name in others if name in watch.targets and watch.targets[name].dated)]
    by_night = [{build.night: build for build in reversed(variant_files.fitting(name, cell))} for name in names]
    nights = {}
    for builds in filter(all, zip(*(map(files.get, by_night[0]) for files in by_night), strict=True)):
        if night := builds[0].night:
            sizes = [build.size or measured.get((build.name, build.version), 0) for build in builds]
            nights[night] = NightBuild(builds[0].version, sum(sizes) if all(sizes) else None)
    return nights
