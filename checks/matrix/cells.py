"""Which cells a watch has: from its settings, from the files' tags, and from what was seen before."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice, product

from checks.matrix.nights import RECENT, newest_night
from checks.matrix.published import Published, VariantFiles
from checks.model.build import Fit
from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, cell_order, matches_any
from checks.model.evidence import Evidence, Unknown
from checks.model.memory import Memory
from checks.model.policy import Policy
from checks.model.variant import is_glob, parse_variant

RETIRES_AFTER = timedelta(days=14)
FORGOTTEN_AFTER = timedelta(days=60)  # a retired cell then leaves the matrix, unless its files are still listed


@dataclass(frozen=True)
class Matrix:
    cells: Sequence[Cell]
    built: Mapping[Cell, date]  # the last night on which every tracked package had a file for it
    retired: frozenset[Cell]
    ended: Mapping[str, date]  # glob of a Python or variant that retired itself -> its last night
    partial: Mapping[Cell, Sequence[str]]  # what would be a cell -> the tracked packages that have no build for it
    gaps: Sequence[str]  # globs of what the watch lists and has no cell


def find_matrix(policy: Policy, evidence: Evidence, published: Published, memory: Memory) -> Matrix:
    variants = {*published.by_variant, *published.unread}
    built = {
        cell: date.fromisoformat(night)
        for name, night in memory.cells.items()
        if (cell := Cell.parse(name)).variant in variants
        and cell.platform in (policy.platforms or PLATFORMS)
        and (cell.python in policy.pythons or not policy.pythons)
        and (cell.python != ANY_PYTHON or policy.kind == "conda")
    }
    listed: dict[Cell, date] = {}
    partial: dict[Cell, Sequence[str]] = {}
    for variant_files in published.by_variant.values():
        _discover(policy, evidence, variant_files, listed, partial)
    for cell, night in listed.items():
        built[cell] = max(night, built.get(cell, night))

    ended = _ended(policy, published, built)

    def is_retired(cell: Cell) -> bool:
        return matches_any(cell.name, (*policy.retired, *ended))

    forgotten = policy.due - FORGOTTEN_AFTER
    built = {
        cell: night for cell, night in built.items() if cell in listed or night >= forgotten or not is_retired(cell)
    }
    unread = (variant for variant in published.unread if not is_glob(variant))
    unseen = possible_cells(product(unread, policy.platforms, policy.pythons))
    cells = sorted(
        {*built, *(cell for cell in unseen if all(cell.variant != each.variant for each in built))}, key=cell_order
    )
    partial = {
        cell: names
        for cell, names in partial.items()
        if cell not in built and cell.python != ANY_PYTHON and not is_retired(cell)
    }
    news = [cell.name for cell in cells if not matches_any(cell.name, policy.retired)]
    told = {glob: night for glob, night in ended.items() if any(matches_any(name, [glob]) for name in news)}
    return Matrix(cells, built, frozenset(filter(is_retired, cells)), told, partial, _gaps(policy, published, cells))


def possible_cells(parts: Iterable[tuple[str, str, str]]) -> list[Cell]:
    """macOS has no GPU variants."""
    cells = map(Cell._make, parts)
    return [cell for cell in cells if not (cell.system == "macos" and parse_variant(cell.variant).is_gpu)]


def _discover(
    policy: Policy,
    evidence: Evidence,
    variant_files: VariantFiles,
    cells: dict[Cell, date],
    partial: dict[Cell, Sequence[str]],
) -> None:
    recent = {name: _recent_fits(variant_files, name) for name in variant_files.tracked}
    fits = [fit for each in recent.values() for fit in each]
    platforms = policy.platforms or {name for fit in fits for name in fit.platforms} or PLATFORMS[:1]
    named = {name for fit in fits for name in fit.pythons}
    for platform in platforms:
        pythons = list(policy.pythons or named or _lowest_python(policy, evidence, variant_files, platform))
        if policy.kind == "conda" and not policy.pythons:
            pythons.append(ANY_PYTHON)
        for cell in possible_cells(product([variant_files.variant], [platform], pythons)):
            nights = {
                name: max((night for fit, night in each.items() if fit.admits(platform, cell.python)), default=None)
                for name, each in recent.items()
            }
            if nights and all(nights.values()):
                cells[cell] = min(filter(None, nights.values()))
            elif any(fit.platforms and fit.admits(platform, cell.python) for fit in fits):
                partial[cell] = [name for name, night in nights.items() if night is None]


def _recent_fits(variant_files: VariantFiles, name: str) -> dict[Fit, date]:
    nights = variant_files.last_built[name]
    newest = max(nights.values(), default=date.max)
    return {fit: night for fit, night in nights.items() if night >= newest - RECENT}


def _lowest_python(policy: Policy, evidence: Evidence, variant_files: VariantFiles, platform: str) -> list[str]:
    """Of those that CPython still supports: 3.9 ended in October 2025, and one more ends each year."""
    lowest = max(6, policy.now.year - 2016 + (policy.now.month > 10))
    cells = (Cell(variant_files.variant, platform, f"3.{minor}") for minor in range(lowest, lowest + 10))
    try:
        return [cell.python for cell in islice((cell for cell in cells if _admitted(evidence, variant_files, cell)), 1)]
    except Unknown as read_error:
        variant_files.unread[platform] = read_error
        return []


def _admitted(evidence: Evidence, variant_files: VariantFiles, cell: Cell) -> bool:
    """A link need not repeat its wheel's `Requires-Python`, and conda's channels need not have every Python."""
    newest = [build for name in variant_files.tracked for build in variant_files.fitting(name, cell)[:1]]
    return (
        len(newest) == len(variant_files.tracked)
        and all(evidence.flaw(cell, build) or evidence.requirements(cell, build) is not None for build in newest)
        and all(evidence.matching(cell, root) for root in evidence.roots(cell) if root.name == "python")
    )


def _ended(policy: Policy, published: Published, built: Mapping[Cell, date]) -> dict[str, date]:
    """Discovered Pythons and globbed variants with no build for a fortnight, while others went on."""
    last: dict[str, date] = {}

    def seen(glob: str, night: date | None) -> None:
        if night:
            last[glob] = max(night, last.get(glob, night))

    for cell, night in built.items():
        seen(f"*/*/{cell.python}", night)
        seen(f"{cell.variant}/*/*", night)
    for variant_files in published.by_variant.values():
        for name in variant_files.tracked:
            for fit, night in variant_files.last_built[name].items():
                for python in fit.pythons:
                    seen(f"*/*/{python}", night)
            seen(
                f"{variant_files.variant}/*/*",
                newest_night(build for build in variant_files.files(name) if build.variant),
            )
    fixed = {f"{variant}/*/*" for variant in (*policy.variants, *published.unread)}
    fixed |= {f"*/*/{python}" for python in (*policy.pythons, ANY_PYTHON)}
    others = (newest_night(builds) for builds in published.everything.values())
    newest = min(policy.due, max(filter(None, (*last.values(), *others)), default=date.min))
    return {glob: night for glob, night in last.items() if glob not in fixed and newest - night >= RETIRES_AFTER}


def _gaps(policy: Policy, published: Published, cells: Sequence[Cell]) -> list[str]:
    variants = [
        name for name in policy.variants if name in published.by_variant and not published.by_variant[name].unread
    ]
    gaps = [f"{variant}/*/*" for variant in variants if all(cell.variant != variant for cell in cells)]
    if published.complete and not cells:
        gaps = gaps or [f"{variant}/*/*" for variant in policy.variants]
    elif published.complete:
        platforms = (
            each for each in policy.platforms if possible_cells(product(published.by_variant, [each], [ANY_PYTHON]))
        )
        gaps += [f"*/{each}/*" for each in platforms if all(cell.platform != each for cell in cells)]
        gaps += [f"*/*/{each}" for each in policy.pythons if all(cell.python != each for cell in cells)]
    return [gap for gap in gaps if not matches_any(gap, policy.retired)]
