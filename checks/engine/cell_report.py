"""A judged cell, as the values that are reported and stored."""

from dataclasses import replace
from datetime import date

from checks.changes.wording import describe
from checks.engine.cell import Judgement
from checks.matrix.context import WatchContext
from checks.model.cell import Verdict
from checks.model.finding import Level, Skip
from checks.model.report import CellReport, Got, NightBuild, Reading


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
    for night in filter(None, by_night[0]):
        if all(night in files for files in by_night):
            builds = [files[night] for files in by_night]
            sizes = [build.size or measured.get((build.name, build.version), 0) for build in builds]
            nights[night] = NightBuild(builds[0].version, sum(sizes) if all(sizes) else None)
    return nights
