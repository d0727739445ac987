"""`missing-build`: the target has no file for a cell, or something that the watch lists has no cell at all."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import islice, product

from checks.context.check import Check
from checks.context.scan import CellOutcome, ScanContext
from checks.matrix.cells import supported_pythons, tracked_among
from checks.matrix.context import WatchContext
from checks.matrix.nights import is_prerelease, newest_night
from checks.matrix.published import VariantFiles
from checks.model.build import Build, RefusedFile
from checks.model.cell import DEFAULT, Cell, Verdict, family_name, is_glob, matches_any, python_order
from checks.model.finding import Finding, FindingPart
from checks.model.groups import grouped
from checks.model.wording import count, listing

CHECK = Check("missing-build")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    context = scan.watch
    lacking = {outcome.cell: outcome.lacking for outcome in scan.judged if outcome.lacking}
    for name in dict.fromkeys(lack.package for lack in lacking.values()):
        outcomes = [outcome for outcome in scan.judged if outcome.lacking and outcome.lacking.package == name]
        cells = [outcome.cell for outcome in outcomes]
        names = [cell.name for cell in cells]
        target = context.targets.get(name)
        missed = _missed(context, name, cells)
        evidence = [
            *([f"Missed {count(len(missed), 'night')}: {listing(map(str, missed))}"] if missed else []),
            *_last_built(context, name, cells),
            *_built_instead(context, name),
            *_refused(context, name, {cell.variant for cell in cells}),
            *list(dict.fromkeys(note for cell in cells for note in lacking[cell].notes))[:4],
            f"If this is deliberate, add to the watch: retired = {json.dumps(context.globs(names))}",
        ]
        summary = f"{name} has no {f'{target} ' if target else ''}build for {context.where(names)}"
        if swapped := [(cell.variant, other) for cell in cells if (other := lacking[cell].other_variant)]:
            wanted, got = swapped[0]
            summary = f"The {family_name(wanted, got)} command installs a {family_name(got, wanted)} build: {summary}"
        yield CHECK.error(
            name,
            summary,
            tuple(evidence),
            f"Add files for these cells to {name} {target}, or to its next release."
            if target and not (target.dated or is_prerelease(target.version))
            else f"Look at the build and upload jobs of {name} for these cells, and run them again.",
            since=missed[0] if missed else None,
            since_or_earlier=not all(_last_night(context, name, cell) for cell in cells),
            cells=tuple(names),
            parts=_parts(context, name, outcomes),
        )
    for gap in context.matrix.gaps:
        yield _never_built(context, gap)


def _parts(context: WatchContext, name: str, outcomes: Sequence[CellOutcome]) -> tuple[FindingPart, ...]:
    """Group cells by what their users suffer, the most misleading first, and by the night of their last build."""
    groups: dict[tuple[int, str, date], list[Cell]] = {}
    for outcome in outcomes:
        cell = outcome.cell
        if got := outcome.lacking and outcome.lacking.other_variant:
            wanted, installed = family_name(cell.variant, got), family_name(got, cell.variant)
            effect = 0, f"The {wanted} command installs a {installed} build: {name} has no new {wanted} build"
        elif outcome.verdict is Verdict.FAILS:
            effect = 1, f"{name} has no new build, and the install command fails"
        else:
            effect = 2, f"{name} has no new build, so the install command gets an old one"
        groups.setdefault((*effect, _last_night(context, name, cell) or date.min), []).append(cell)
    return tuple(
        FindingPart(headline, tuple(cell.name for cell in cells), min(_missed(context, name, cells), default=None))
        for (_, headline, _), cells in sorted(groups.items())
    )


def _missed(context: WatchContext, name: str, cells: Sequence[Cell]) -> list[date]:
    """List the nights since the last build of the cell that has waited longest, on which anything else was built."""
    if not (target := context.targets.get(name)):
        return []
    last = min(_last_night(context, name, cell) or date.min for cell in cells)
    beside = filter(None, map(context.targets.get, context.published.peers(name)))
    peers = [peer.name for peer in beside if peer.dated] if target.dated else [name]
    nights = {build.night for peer in peers for build in context.published.everything[peer] if build.night}
    return [*sorted(night for night in nights if last < night < target.night), target.night]


def _last_night(context: WatchContext, name: str, cell: Cell) -> date | None:
    return newest_night(context.variant_files(cell).fitting(name, cell)) or context.matrix.built.get(cell)


def _last_built(context: WatchContext, name: str, cells: Sequence[Cell]) -> Iterator[str]:
    by_night = grouped((night, cell.name) for cell in cells if (night := _last_night(context, name, cell)))
    for night in sorted(by_night, reverse=True)[:4]:
        yield f"Last built on {night}" + (f" for {context.where(by_night[night])}" if len(by_night) > 1 else "")


def _built_instead(context: WatchContext, name: str) -> Iterator[str]:
    if not (target := context.targets.get(name)):
        return
    everything = context.published.everything
    if not (builds := list(filter(target.is_exactly, everything[name]))):
        others = [other for other in context.published.peers(name) if any(map(target.is_exactly, everything[other]))]
        though = f", though {listing(others)} is" if others and target.dated else ""
        yield f"No {name} of {target} is listed at all{though}"
        return
    pythons: dict[tuple[str, str], set[str]] = {}
    for build in builds:
        for platform in build.fit.platforms or ["any platform"]:
            pythons.setdefault((build.variant or "", platform), set()).update(build.fit.pythons)
    platforms: dict[tuple[str, str], list[str]] = {}
    for (label, platform), versions in sorted(pythons.items()):
        platforms.setdefault((label, ", ".join(sorted(versions, key=python_order))), []).append(platform)
    lines = [
        f"{label} on " * bool(label) + listing(names) + f" (Python {pys})" * bool(pys)
        for (label, pys), names in platforms.items()
    ]
    yield f"Built instead: {'; '.join(lines[:5])}" + (f"; and {len(lines) - 5} more" if lines[5:] else "")


def _refused(context: WatchContext, name: str, variants: Iterable[str]) -> list[str]:
    """Name the files that seem to be the target's, and that installers pass over for their names."""
    target = context.targets.get(name)

    def is_of_target(file: RefusedFile) -> bool:
        if target and target.dated:
            return file.night is None or file.night >= target.night
        return not target or f"-{target.version}" in file.file

    files = (file for variant in sorted(variants) for file in reversed(context.evidence.refused(variant, name)))
    return list(dict.fromkeys(f"{file.file} {file.reason}" for file in files if is_of_target(file)))[:3]


def _for_newer_systems(context: WatchContext, name: str, by_variant: Sequence[VariantFiles]) -> Iterator[str]:
    """Say which of the target's files name a platform and suit no Python on it, as with too new a glibc."""
    target, pythons = context.targets.get(name), list(supported_pythons(context.policy.today))
    for files in by_variant:
        for build in filter(target.is_exactly, files.files(name)) if target and name in files.tracked else ():
            fit = build.fit
            cells = [Cell(files.variant, *parts) for parts in product(sorted(fit.platforms), fit.pythons or pythons)]
            if cells and not any(fit.admits(cell.platform, cell.python) for cell in cells):
                yield f"{build.file} {context.evidence.passed_over(cells[0], build)}"


def _never_built(context: WatchContext, gap: str) -> Finding:
    """Report a variant, platform or Python that the watch lists, and that has no cell."""
    wanted = Cell.parse(gap)
    by_variant = [one for one in context.published.by_variant.values() if matches_any(one.variant, [wanted.variant])]
    tracked = by_variant[0].tracked if by_variant else context.evidence.tracked(DEFAULT)
    tracked = tracked or context.evidence.tracked("cu12")  # every entry of the command needs a CUDA version
    expected = tracked_among(context.policy, context.evidence, [one.variant for one in by_variant], *wanted[1:])
    tracked = [name for name in tracked if name in expected] or tracked

    def is_for_it(build: Build) -> bool:
        platforms = [wanted.platform] if wanted.platform != "*" else context.policy.platforms or build.fit.platforms
        pythons = [wanted.python] if wanted.python != "*" else context.policy.pythons or build.fit.pythons
        if platforms and pythons:
            return any(build.fit.admits(platform, python) for platform in platforms for python in pythons)
        return not (platforms and build.fit.platforms) or bool(build.fit.platforms & set(platforms))

    def has(name: str) -> tuple[bool, bool]:
        listed = (build for files in by_variant if name in files.tracked for build in files.files(name))
        builds = [build for build in listed if build.night and is_for_it(build)]
        return bool(builds), any(build.dated for build in builds)

    # To blame is the first with no build for it, else the first with only releases beside the others' nightlies.
    name = min(tracked, key=has)
    what = {wanted.variant: wanted.variant, wanted.platform: wanted.platform, wanted.python: f"Python {wanted.python}"}
    subject = next((words for part, words in what.items() if part != "*"), "any variant")
    if subject == DEFAULT or is_glob(subject):
        subject = "any cell" if subject == DEFAULT else f"a variant like {subject}"
    source = context.evidence.own_source(by_variant[0].variant if by_variant else DEFAULT, name)
    evidence = (
        f"No platform and Python has recent builds of {listing(tracked)} for {gap} on {source}",
        *_built_instead(context, name),
        *_refused(context, name, [files.variant for files in by_variant]),
        *islice(_for_newer_systems(context, name, by_variant), 3),
        f'If this is deliberate, take it out of the watch, or add: retired = ["{gap}"]',
    )
    fix = f"Publish {name} for {subject}, or check the watch for a misspelled name."
    summary = f"{name} has no recent build for {subject}"
    return CHECK.error(name, summary, evidence, fix, gaps=(gap,))
