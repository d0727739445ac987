"""Judging local files before upload, as if they were on a watch's own source."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, product, starmap
from pathlib import Path

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.engine.watch import judge_watch
from checks.matrix.context import WatchContext
from checks.matrix.upload import PackagesByCell, Upload, is_meant_for, packages_by_cell, upload_context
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
from monitor.progress import Progress, map_with_progress
from monitor.sources.base import Source
from monitor.sources.local_files import local_files
from monitor.sources.opening import open_source
from monitor.sources.overlay import LocalFile, Overlay, is_given, local_path
from monitor.sources.visit import Visit


@dataclass(frozen=True)
class Decision:
    report: WatchReport
    stopped_by: tuple[str, ...] = ()  # checks
    doubt: str | None = None  # why it cannot be told whether the files are good


@dataclass(frozen=True)
class Gate:
    config: Config
    watch: Watch
    complete: bool  # every cell of the watch must have its files
    smoke: bool
    variant: str | None
    now: datetime | None
    progress: Progress

    def decide(self, paths: Sequence[Path]) -> Decision:
        """Judge the packages in `paths` in each cell that they fit. Raises UsageError if they fit none."""
        started, now = time.monotonic(), self.now or datetime.now(UTC)
        files, labelled = local_files(paths, self.watch.kind, now)
        passed_over = f"variant wheels (PEP 825), which pip and uv pass over: {listing(labelled)}"
        if not files:
            empty = WatchReport(self.watch.name, now, now.date(), (), ())
            return Decision(empty, doubt=f"there are only {passed_over}")
        report, upload = self._judge(files, now)
        judged = {got.file for cell in report.cells for got in (cell.gets or {}).values()}
        # A file that loses to another in every cell, as to a newer manylinux, is what other users get.
        for build, (cell, names) in product(upload.given, upload.packages.items()):
            fits = build.name in names and is_meant_for(build, cell) and build.fit.admits(*cell[1:])
            if fits and build.file not in judged and not (_stopping(report.findings) or _doubt(report)):
                unrivalled = [file for file in files if file.name != build.name or file.path == local_path(build)]
                report = _with_faults_of(build, self._judge(unrivalled, now, {cell: names})[0], report)
                judged.add(build.file)
        stopped_by, doubt = _stopping(report.findings), _doubt(report)
        skips = [Skip(Level.METADATA, passed_over)] if labelled else []
        if not (stopped_by or doubt) and (unread := [file.path.name for file in files if file.path.name not in judged]):
            skips.append(Skip(Level.METADATA, f"{listing(unread)}, which no cell would install"))
        cells = tuple(replace(cell, skipped=(*cell.skipped, *skips)) for cell in report.cells)
        # No user has met these faults, so they need no workaround.
        findings = tuple(replace(finding, workaround=None, workaround_cell=None) for finding in report.findings)
        report = replace(report, cells=cells, findings=findings, seconds=time.monotonic() - started)
        return Decision(clean_report(report), stopped_by, doubt)

    def _judge(
        self, files: Sequence[LocalFile], now: datetime, only: PackagesByCell | None = None
    ) -> tuple[WatchReport, Upload]:
        """With `only`, judge just those cells, and against no earlier build, since that may have had other tags."""
        keys = {"inspect": ("*",), "smoke": ("*",) if self.smoke else (), "cuda_index": None}
        watch = self.watch.model_copy(update={**keys, "variants": narrowed_variants(self.watch, self.variant)})
        visit = Visit(Cache(self.config.cache), self.config, watch, now, self.now is not None, progress=self.progress)
        policy, expected = visit.policy(), None
        if self.complete and not only:  # the given files would change which cells count as recent
            with open_source(visit) as source:
                expected = WatchContext.gather(policy, source, Memory())
        with open_source(visit) as plain:
            source = plain.overlaid(overlay := Overlay(tuple(files)))
            context = WatchContext.gather(policy, source, Memory())
            upload = _upload(context, plain, source, expected.judged if expected else ())
            if only:
                upload = Upload(upload.given, only, dict.fromkeys(upload.published, ()))
            elif not (context.unread or any(starmap(is_meant_for, product(upload.given, upload.packages)))):
                problem = f"no cell of the watch {watch.name} would install {listing(file.path.name for file in files)}"
                raise UsageError(f"{problem}; check its variants, platforms and pythons")
            context = replace(context, evidence=plain.overlaid(replace(overlay, packages=upload.packages)))
            context = upload_context(context, upload, expected.matrix.gaps if expected else ())
            report, _ = judge_watch(context, partial(map_with_progress, self.progress, watch.name))
        return replace(report, requests=plain.session.http.requests), upload


def _with_faults_of(fallback: Build, alone: WatchReport, report: WatchReport) -> WatchReport:
    note = f"File: {fallback.file}, which installers take only where no other of the given files fits"
    serious = (found for found in alone.findings if _stopping([found]) or has_trait(found.check, Trait.OUTAGE))
    added = (replace(found, evidence=(*found.evidence, note)) for found in serious)
    return replace(report, findings=(*added, *report.findings), requests=report.requests + alone.requests)


def _stopping(findings: Iterable[Finding]) -> tuple[str, ...]:
    """Name the checks that stop an upload. Some only warn of what is published, but here it can still be mended."""
    unmuted = (found for found in findings if found.muted is None)
    return tuple(dict.fromkeys(f.check for f in unmuted if f.is_error or has_trait(f.check, Trait.STOPS_UPLOAD)))


def _doubt(report: WatchReport) -> str | None:
    if any(has_trait(finding.check, Trait.OUTAGE) for finding in report.findings):
        return "a source did not answer"
    for level in Level.in_order(report.levels):
        if not any(level in cell.checked for cell in report.cells):
            reasons = (skip.reason for cell in report.cells for skip in cell.skipped if skip.level is level)
            return f"the level {level} could run in no cell" + next((f" ({reason})" for reason in reasons), "")
    return None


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
