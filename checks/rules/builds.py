"""Builds that are absent or lose: `missing-build`, `stale-channel`, `matrix-change` and `outranked`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta

from checks.matrix.cells import RETIRES_AFTER
from checks.matrix.context import WatchContext
from checks.matrix.nights import newest_night
from checks.model.build import Build
from checks.model.cell import Cell, as_globs, matches_any, python_order
from checks.model.finding import Finding, Severity
from checks.model.variant import DEFAULT, fits_variant, is_glob
from checks.model.wording import count, listing


def missing_builds(context: WatchContext, lacking: Mapping[Cell, tuple[str, Sequence[str]]]) -> Iterator[Finding]:
    """`lacking` gives, for each cell without its target, the package to blame and notes on what it has instead."""
    for name in dict.fromkeys(name for name, _ in lacking.values()):
        cells = [cell for cell, (blamed, _) in lacking.items() if blamed == name]
        names = [cell.name for cell in cells]
        target = context.targets.get(name)
        missed = _nights_missed(context, name, cells)
        evidence = [
            *([f"Missed {count(len(missed), 'night')}: {listing(map(str, missed))}"] if missed else []),
            *_last_built(context, name, cells),
            *_built_instead(context, name),
            *list(dict.fromkeys(note for cell in cells for note in lacking[cell][1]))[:4],
            f"If this is deliberate, add to the watch: retired = {json.dumps(context.globs(names))}",
        ]
        what = f"no {target} build" if target else "no build"
        yield Finding(
            "missing-build",
            Severity.ERROR,
            name,
            f"{name} has {what} for {context.where(names)}",
            tuple(evidence),
            f"Look at the build and upload jobs of {name} for these cells, and run them again.",
            since=missed[0] if missed else None,
            cells=tuple(names),
        )
    for gap in context.matrix.gaps:
        yield _never_built(context, gap)


def _nights_missed(context: WatchContext, name: str, cells: Sequence[Cell]) -> list[date]:
    """The nights since the last build of the cell that has waited longest, on which anything else was built."""
    if not (target := context.targets.get(name)):
        return []
    last = min(_last_night(context, name, cell) or date.min for cell in cells)
    peers = [each.name for each in context.targets.values() if each.dated] if target.dated else [name]
    nights = {build.night for peer in peers for build in context.published.everything[peer] if build.night} | {
        target.night
    }
    return sorted(night for night in nights if last < night <= target.night) or [target.night]


def _last_night(context: WatchContext, name: str, cell: Cell) -> date | None:
    return newest_night(context.variant_files(cell).fitting(name, cell)) or context.matrix.built.get(cell)


def _last_built(context: WatchContext, name: str, cells: Sequence[Cell]) -> Iterator[str]:
    by_night: dict[date, list[str]] = {}
    for cell in cells:
        if night := _last_night(context, name, cell):
            by_night.setdefault(night, []).append(cell.name)
    for night in sorted(by_night, reverse=True)[:4]:
        yield f"Last built on {night}" + (f" for {context.where(by_night[night])}" if len(by_night) > 1 else "")


def _built_instead(context: WatchContext, name: str) -> Iterator[str]:
    if not (target := context.targets.get(name)):
        return
    builds = list(filter(target.is_exactly, context.published.everything[name]))
    if not builds:
        others = [
            each.name
            for each in context.targets.values()
            if any(map(target.is_exactly, context.published.everything[each.name]))
        ]
        yield f"No {name} of {target} is listed at all" + (
            f", though {listing(others)} is" if others and target.dated else ""
        )
        return
    pythons: dict[tuple[str, str], set[str]] = {}
    for build in builds:
        for platform in build.fit.platforms or ["any platform"]:
            pythons.setdefault((build.variant or "", platform), set()).update(build.fit.pythons)
    platforms: dict[tuple[str, str], list[str]] = {}
    for (label, platform), versions in sorted(pythons.items()):
        platforms.setdefault((label, ", ".join(sorted(versions, key=python_order))), []).append(platform)
    lines = [
        f"{label} on " * bool(label) + listing(each) + f" (Python {pys})" * bool(pys)
        for (label, pys), each in platforms.items()
    ]
    yield f"Built instead: {'; '.join(lines[:5])}" + (f"; and {len(lines) - 5} more" if lines[5:] else "")


def _never_built(context: WatchContext, gap: str) -> Finding:
    """A variant, platform or Python that the watch lists, and that has no cell."""
    wanted = Cell.parse(gap)
    by_variant = [
        variant_files
        for variant_files in context.published.by_variant.values()
        if matches_any(variant_files.variant, [wanted.variant])
    ]
    tracked = (
        by_variant[0].tracked if by_variant else context.evidence.tracked(DEFAULT) or context.evidence.tracked("cu12")
    )

    def is_for_it(build: Build) -> bool:
        platforms = [wanted.platform] if wanted.platform != "*" else context.policy.platforms or build.fit.platforms
        pythons = [wanted.python] if wanted.python != "*" else context.policy.pythons or build.fit.pythons
        if platforms and pythons:
            return any(build.fit.admits(platform, python) for platform in platforms for python in pythons)
        return not (platforms and build.fit.platforms) or bool(build.fit.platforms & set(platforms))

    def has_build(name: str) -> bool:
        return any(
            each.night and is_for_it(each)
            for variant_files in by_variant
            if name in variant_files.tracked
            for each in variant_files.files(name)
        )

    name = next((each for each in tracked if not has_build(each)), tracked[0])
    what = {wanted.variant: wanted.variant, wanted.platform: wanted.platform, wanted.python: f"Python {wanted.python}"}
    subject = next((words for part, words in what.items() if part != "*"), "any variant")
    if subject == DEFAULT or is_glob(subject):
        subject = "any cell" if subject == DEFAULT else f"a variant like {subject}"
    source = context.evidence.own_source(by_variant[0].variant if by_variant else DEFAULT)
    evidence = (
        f"No platform and Python has recent builds of {listing(tracked)} for {gap} on {source}",
        *_built_instead(context, name),
        f'If this is deliberate, take it out of the watch, or add: retired = ["{gap}"]',
    )
    fix = f"Publish {name} for {subject}, or check the watch for a misspelled name."
    return Finding(
        "missing-build", Severity.ERROR, name, f"{name} has no recent build for {subject}", evidence, fix, gaps=(gap,)
    )


def stale_channels(context: WatchContext, cells: Sequence[Cell]) -> Iterator[Finding]:
    """`cells` are those that could be judged."""
    blamed: dict[str, list[Cell]] = {}
    for cell in cells:
        stopped = (
            name
            for name in context.variant_files(cell).tracked
            if name in context.targets and context.targets[name].stopped
        )
        if name := next(stopped, None):
            blamed.setdefault(name, []).append(cell)
    for name, affected in blamed.items():
        newest, policy = context.targets[name].newest, context.policy
        others = (context.targets.get(each) for each in context.variant_files(affected[0]).tracked if each != name)
        yield Finding(
            "stale-channel",
            Severity.ERROR,
            name,
            f"{name} has had no new build since {newest}",
            (
                f"Last night built: {newest}; nights due since then: {(policy.due - newest).days}; "
                f"max_age_days is {policy.max_age_days}",
                *(f"{each.name} was last built on {each.newest}" for each in others if each),
            ),
            f"Find out why the nightly job of {name} has stopped. If the pace is normal, raise max_age_days.",
            since=newest + timedelta(days=1),
            cells=tuple(cell.name for cell in affected),
        )


def matrix_changes(context: WatchContext) -> Iterator[Finding]:
    matrix = context.matrix
    for glob, night in matrix.ended.items():
        cells = [cell for cell in matrix.cells if matches_any(cell.name, [glob])]
        name = context.evidence.tracked(cells[0].variant)[0]
        what = f"Python {cells[0].python}" if glob.startswith("*/") else f"The variant {cells[0].variant}"
        yield Finding(
            "matrix-change",
            Severity.INFO,
            name,
            f"{what} has had no build since {night}, and has retired itself",
            (f"{what} lacks builds for {RETIRES_AFTER.days} days or more, while others go on",),
            f'Tell users that it has ended. To silence this, add to the watch: retired = ["{glob}"]',
            since=night + timedelta(days=1),
            cells=tuple(cell.name for cell in cells),
        )
    among = [cell.name for cell in (*matrix.cells, *matrix.partial)]
    partial = {cell: names for cell, names in matrix.partial.items() if not matches_any(cell.name, matrix.gaps)}
    for name in dict.fromkeys(names[0] for names in partial.values()):
        globs = as_globs([cell.name for cell, names in partial.items() if names[0] == name], among)
        yield Finding(
            "matrix-change",
            Severity.INFO,
            name,
            f"{name} is not built for {listing(globs, 4)}, though other tracked packages are",
            tuple(f"{glob} lacks {name}, so it is not judged" for glob in globs),
            f"Build {name} there too, or tell users that the command does not work there.",
            gaps=tuple(globs),
        )


def outranked(context: WatchContext, cell: Cell, target: Build, winner: Build | None) -> Finding:
    """The target is installable, and the installer prefers `winner`, or a set of files without the package."""
    name = target.name
    if winner is None:
        why, fix = f"ends without {name}", f"Make the command name {name}, or the source that has it, outright."
    elif not winner.origin.own:
        why = f"prefers {winner} from {winner.origin.label}"
        fix = f"Raise the nightly's version above it, or publish a command in which that source cannot supply {name}."
    elif not fits_variant(winner.variant, cell.variant):
        why, fix = (
            f"prefers {winner}, a {winner.variant} build",
            "List each variant on its own, or make the command name the variant.",
        )
    else:
        why, fix = f"prefers {winner}", f"Remove or yank {winner}, or give nightlies a version that sorts above it."
    evidence = [f"Target: {target.file} from {target.origin.label}"]
    if winner:
        evidence.append(f"Winner: {winner.file} from {winner.origin.label}")
    if reason := context.evidence.passed_over(cell, target):
        evidence.append(f"The target {reason}")
    return Finding(
        "outranked", Severity.ERROR, name, f"{target} can be installed, but the installer {why}", tuple(evidence), fix
    )
