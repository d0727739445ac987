"""Judging local files before upload, as if they were on a watch's own source."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, product
from pathlib import Path

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.engine.watch import judge_watch
from checks.matrix.context import WatchContext
from checks.matrix.upload import Upload, is_meant_for, packages_by_cell, upload_context
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.finding import Finding, Level, Skip
from checks.model.memory import Memory
from checks.model.report import WatchReport
from checks.model.wording import listing
from monitor.cleaning import clean_report
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import UsageError
from monitor.fetch.cache import Cache
from monitor.lookup import narrowed_variants
from monitor.progress import Progress, map_with_progress, no_progress
from monitor.sources.base import Source
from monitor.sources.contents import ReadingOptions
from monitor.sources.opening import open_source, policy_of
from monitor.sources.overlay import LocalFile, Overlay, is_given, local_files, local_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GateOptions:
    complete: bool = False  # every cell of the watch must have its files
    smoke: bool = False
    variant: str | None = None
    now: datetime | None = None
    progress: Progress = no_progress


@dataclass(frozen=True)
class Decision:
    report: WatchReport
    stopped_by: tuple[str, ...] = ()  # checks
    doubt: str | None = None  # why it cannot be told whether the files are good


def gate(config: Config, watch: Watch, paths: Sequence[Path], options: GateOptions) -> Decision:
    """Judge the packages in `paths` in each cell that they fit. Raises UsageError if they fit none."""
    started, now = time.monotonic(), options.now or datetime.now(UTC)
    files, labelled = local_files(paths, watch.kind, now)
    passed_over = f"variant wheels (PEP 825), which pip and uv pass over: {listing(labelled)}"
    if not files:
        return Decision(WatchReport(watch.name, now, now.date(), (), ()), doubt=f"there are only {passed_over}")
    judge = partial(_judge, config, watch, options, now)
    report, fallbacks = judge(files)
    for build, cell in fallbacks.items():
        if not (any(map(_stops_upload, report.findings)) or _doubt(report)):
            alone, _ = judge(
                [file for file in files if file.name != build.name or file.path == local_path(build)], cell
            )
            note = f"File: {build.file}, which installers take only where no other of the given files fits"
            serious = (
                found for found in alone.findings if _stops_upload(found) or has_trait(found.check, Trait.OUTAGE)
            )
            added = (replace(found, evidence=(*found.evidence, note)) for found in serious)
            report = replace(report, findings=(*added, *report.findings), requests=report.requests + alone.requests)
    report = clean_report(replace(report, seconds=time.monotonic() - started))
    stopped_by, doubt = dict.fromkeys(found.check for found in report.findings if _stops_upload(found)), _doubt(report)
    skips = [Skip(Level.METADATA, passed_over)] if labelled else []
    judged = _installed(report) | {build.file for build in fallbacks}
    if not (stopped_by or doubt) and (unread := [file.path.name for file in files if file.path.name not in judged]):
        skips.append(Skip(Level.METADATA, f"{listing(unread)}, which no cell would install"))
    cells = tuple(replace(cell, skipped=(*cell.skipped, *skips)) for cell in report.cells)
    return Decision(replace(report, cells=cells), tuple(stopped_by), doubt)


def _installed(report: WatchReport) -> set[str]:
    return {got.file for cell in report.cells for got in (cell.gets or {}).values()}


def _stops_upload(finding: Finding) -> bool:
    """Some faults are only a warning once they are published, but here they can still be mended."""
    return finding.is_error or (has_trait(finding.check, Trait.STOPS_UPLOAD) and finding.muted is None)


def _doubt(report: WatchReport) -> str | None:
    if any(has_trait(finding.check, Trait.OUTAGE) for finding in report.findings):
        return "a source did not answer"
    for level in Level.in_order(report.levels):
        if not any(level in cell.checked for cell in report.cells):
            reasons = (skip.reason for cell in report.cells for skip in cell.skipped if skip.level is level)
            return f"the level {level} could run in no cell" + next((f" ({reason})" for reason in reasons), "")
    return None


def _judge(
    config: Config,
    watch: Watch,
    options: GateOptions,
    now: datetime,
    files: Sequence[LocalFile],
    only: Cell | None = None,
) -> tuple[WatchReport, dict[Build, Cell]]:
    """Also name a cell for each fallback: a file that fits it and loses to another in every cell. Other users get it.

    With `only`, that cell alone is judged, and against no earlier build, since that one may have had other tags.
    """
    levels = {"inspect": ("*",), "smoke": ("*",) if options.smoke else ()}
    variants = narrowed_variants(watch, options.variant)
    watch = watch.model_copy(update={**levels, "variants": variants, "cuda_index": None})
    policy, reading = policy_of(config, watch, now), ReadingOptions(progress=options.progress, config=config)
    open_watch = partial(open_source, Cache(config.cache), watch, now, options.now is not None, Memory(), reading)
    expected = None
    if options.complete and not only:  # the given files would change which cells count as recent
        with open_watch() as source:
            expected = WatchContext.gather(policy, source, Memory())
    with open_watch() as plain:
        source = plain.overlaid(overlay := Overlay(tuple(files)))
        context = WatchContext.gather(policy, source, Memory())
        upload = _upload(context, plain, source, expected.judged if expected else filter(None, [only]))
        if only:
            upload = Upload(upload.given, {only: upload.packages[only]}, dict.fromkeys(upload.published, ()))
        else:
            _account_for(files, upload, context)
        context = replace(context, evidence=plain.overlaid(replace(overlay, packages=upload.packages)))
        context = upload_context(context, upload, expected.matrix.gaps if expected else ())
        report, _ = judge_watch(context, partial(map_with_progress, options.progress, watch.name))
    installed = _installed(report)
    pairs = product((build for build in upload.given if build.file not in installed), upload.packages)
    fallbacks = {build: cell for build, cell in pairs if is_meant_for(build, cell) and build.fit.admits(*cell[1:])}
    # No user has met these faults, so they need no workaround.
    findings = tuple(replace(finding, workaround=None, workaround_cell=None) for finding in report.findings)
    return replace(report, findings=findings, requests=plain.session.http.requests), fallbacks


def _upload(context: WatchContext, plain: Source, source: Source, expected: Iterable[Cell]) -> Upload:
    listed = context.published.by_variant
    builds = chain(*context.published.everything.values())
    given = list({build.url: build for build in builds if is_given(build)}.values())  # each variant lists them anew
    for name in (names := sorted({build.name for build in given})):
        versions = {build.release: build.version for build in given if build.name == name}
        if len(versions) > 1:
            raise UsageError(f"{name} is given in several versions ({listing(versions.values())}); give one at a time")
    pairs = ((variant, name) for variant in listed for name in listed[variant].tracked)
    published = {pair: source.already_published(*pair) for pair in pairs}
    known = {name for (variant, name), builds in published.items() if builds or name in plain.tracked(variant)}
    if given and not context.unread and known.isdisjoint(names):
        raise UsageError(f"the watch {context.policy.name} neither tracks nor lists {listing(names)}")
    return Upload(given, packages_by_cell(context, given, expected), published)


def _account_for(files: Sequence[LocalFile], upload: Upload, context: WatchContext) -> None:
    """Say which files are judged in no cell, unless a source that could not be read may be the reason."""
    judged = {local_path(build) for build in upload.given if any(is_meant_for(build, cell) for cell in upload.packages)}
    left_out = listing(file.path.name for file in files if file.path not in judged)
    if left_out and not context.unread:
        problem = f"no cell of the watch {context.policy.name} would install {left_out}"
        if not judged:
            raise UsageError(f"{problem}; check its variants, platforms and pythons")
        log.warning("not judged: %s", problem)
