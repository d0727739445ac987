"""A judged cell, as the values that are reported and stored."""

from dataclasses import replace
from datetime import date

from checks.changes.wording import describe
from checks.engine.cell import Judgement
from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Verdict
from checks.model.level import Level, Skip
from checks.model.report import CellReport, Got, NightBuild, Reading
from checks.model.resolution import Resolution


def cell_report(watch: WatchContext, judgement: Judgement) -> CellReport:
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
    return {night: NightBuild(builds[night].version, size) for night, size in sizes.items()}
