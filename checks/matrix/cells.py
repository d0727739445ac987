"""Which cells a watch has: from its settings, from the files' tags, and from what was seen before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import product

from checks.matrix.discovery import Discovery, admits_python, possible_cells, tracked_among
from checks.matrix.nights import newest_night
from checks.matrix.published import Published
from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, cell_order, is_glob, matches_any, parse_variant
from checks.model.evidence import Evidence
from checks.model.memory import Memory
from checks.model.policy import Policy

RETIRES_AFTER = timedelta(days=14)
SUPERSEDED_AFTER = timedelta(days=3)  # for a variant that had stopped before the watch first saw it
FORGOTTEN_AFTER = timedelta(days=60)  # a retired cell then leaves the matrix, unless its files are still listed


@dataclass(frozen=True)
class Matrix:
    cells: Sequence[Cell]
    built: Mapping[Cell, date]  # the last night on which every tracked package had a file for it
    retired: frozenset[Cell]
    ended: Mapping[str, date]  # glob of a Python or variant that retired itself -> its last night
    partial: Mapping[Cell, Sequence[str]]  # what would be a cell -> the tracked packages that have no build for it
    gaps: Sequence[str]  # globs of what the watch lists and has no cell
    superseded: Mapping[str, date] = field(default_factory=dict)  # variant -> its last night; see `_superseded`
    unmatched: Sequence[str] = ()  # globs of `variants` that match no cell, though another glob does


def find_matrix(policy: Policy, evidence: Evidence, published: Published, memory: Memory) -> Matrix:
    variants = {*published.by_variant, *published.unread}
    built = {
        cell: date.fromisoformat(night)
        for name, night in memory.cells.items()
        if (cell := Cell.parse(name)).variant in variants
        and cell.platform in (policy.platforms or PLATFORMS)
        and admits_python(policy, cell.python)
        and (cell.python != ANY_PYTHON or policy.source_kind.installs_python)
        and evidence.tracked_in(cell)
    }
    listed: dict[Cell, date] = {}
    partial: dict[Cell, Sequence[str]] = {}
    for files in published.by_variant.values():
        discovered = Discovery(policy, evidence, files, built)
        listed |= discovered.cells
        partial |= discovered.partial
    for cell, night in listed.items():
        built[cell] = max(night, built.get(cell, night))

    last = _last_nights(published, built)
    others = (newest_night(builds) for builds in published.everything.values())
    newest = min(policy.due, max(filter(None, (*last.values(), *others)), default=date.min))
    superseded = _superseded(policy, memory, {cell.variant: last[f"{cell.variant}/*/*"] for cell in built}, newest)
    ended = _ended(policy, published, last, newest) | {f"{name}/*/*": night for name, night in superseded.items()}

    def is_retired(cell: Cell) -> bool:
        return matches_any(cell.name, (*policy.retired, *ended))

    forgotten = policy.due - FORGOTTEN_AFTER
    built = {cell: built[cell] for cell in built if cell in listed or built[cell] >= forgotten or not is_retired(cell)}
    unread = (name for name in published.unread if not is_glob(name) and all(cell.variant != name for cell in built))
    unjudged = filter(evidence.tracked_in, possible_cells(product(unread, policy.platforms, policy.pythons)))
    cells = sorted({*built, *unjudged}, key=cell_order)
    partial = {
        cell: names
        for cell, names in partial.items()
        if cell not in built and cell.python != ANY_PYTHON and not is_retired(cell)
    }
    news = [cell.name for cell in cells if not matches_any(cell.name, policy.retired)]
    told = {glob: night for glob, night in ended.items() if any(matches_any(name, [glob]) for name in news)}
    gaps, unmatched = _gaps(policy, evidence, published, cells)
    return Matrix(cells, built, frozenset(filter(is_retired, cells)), told, partial, gaps, superseded, unmatched)


def _last_nights(published: Published, built: Mapping[Cell, date]) -> dict[str, date]:
    """Find the last night with any build of each Python and variant, by the glob of its cells."""
    last: dict[str, date] = {}

    def seen(glob: str, night: date | None) -> None:
        if night:
            last[glob] = max(night, last.get(glob, night))

    for cell, night in built.items():
        seen(f"*/*/{cell.python}", night)
        seen(f"{cell.variant}/*/*", night)
    for files in published.by_variant.values():
        for name in files.tracked:
            for fit, night in files.last_built[name].items():
                for python in fit.pythons:
                    seen(f"*/*/{python}", night)
            seen(f"{files.variant}/*/*", files.last_night([build for build in files.files(name) if build.variant]))
    return last


def _ended(policy: Policy, published: Published, last: Mapping[str, date], newest: date) -> dict[str, date]:
    """Find the discovered Pythons and globbed variants with no build for a fortnight, while others went on."""
    fixed = {f"{variant}/*/*" for variant in (*policy.variants, *published.unread)}
    fixed |= {f"*/*/{python}" for python in (*policy.pythons, ANY_PYTHON)}
    return {glob: night for glob, night in last.items() if glob not in fixed and newest - night >= RETIRES_AFTER}


def _superseded(policy: Policy, memory: Memory, last: Mapping[str, date], newest: date) -> dict[str, date]:
    """Find the globbed variants that a newer one of their family had replaced when the watch first saw them.

    No one has been told that they were expected, unless an open issue names them. They come back with a new build.
    """
    known = {name.partition("/")[0] for name in memory.cells}
    going_on = [parse_variant(variant) for variant, night in last.items() if newest - night < SUPERSEDED_AFTER]

    def is_superseded(variant: str, night: date) -> bool:
        if variant in known:
            return night.isoformat() <= memory.superseded.get(variant, "")
        family, version = parse_variant(variant)
        return (
            newest - night >= SUPERSEDED_AFTER
            and any(other.family == family and other.version > version > () for other in going_on)
            and not any(matches_any(variant, [glob.partition("/")[0]]) for glob in memory.cells_in_open_issues)
        )

    return {name: night for name, night in last.items() if name not in policy.variants and is_superseded(name, night)}


def _gaps(
    policy: Policy, evidence: Evidence, published: Published, cells: Sequence[Cell]
) -> tuple[list[str], list[str]]:
    """Find what the watch lists and has no cell: `Matrix.gaps` and `Matrix.unmatched`."""

    def lacking(globs: Sequence[str]) -> list[str]:
        unretired = (glob for glob in globs if not matches_any(glob, policy.retired))
        return [glob for glob in unretired if not any(matches_any(cell.name, [glob]) for cell in cells)]

    read = [name for name in policy.variants if name in published.by_variant and not published.by_variant[name].unread]
    gaps = lacking([f"{variant}/*/*" for variant in read])
    if not published.complete:
        return gaps, []
    variant_globs = [f"{variant}/*/*" for variant in policy.variants if is_glob(variant)]
    unmatched = lacking(variant_globs)
    if not any(matches_any(cell.name, variant_globs) for cell in cells):
        gaps, unmatched = gaps + unmatched, []
    if cells:
        listed = lacking([*(f"*/{name}/*" for name in policy.platforms), *(f"*/*/{name}" for name in policy.pythons)])
        gaps += (gap for gap in listed if tracked_among(policy, evidence, published.by_variant, *Cell.parse(gap)[1:]))
    return gaps, unmatched
