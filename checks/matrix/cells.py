"""Which cells a watch has: from its settings, from the files' tags, and from what was seen before."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import product

from checks.matrix.nights import RECENT, newest_night
from checks.matrix.published import Published, VariantFiles
from checks.model.build import Build, Fit
from checks.model.cell import (
    ANY_PYTHON,
    PLATFORMS,
    Cell,
    cell_order,
    is_glob,
    matches_any,
    oldest_supported_python,
    parse_variant,
    python_order,
    variant_of,
)
from checks.model.evidence import BadFile, Evidence, Unknown
from checks.model.memory import Memory
from checks.model.policy import Policy

RETIRES_AFTER = timedelta(days=14)
SUPERSEDED_AFTER = timedelta(days=3)  # for a variant that had stopped before the watch first saw it
FORGOTTEN_AFTER = timedelta(days=60)  # a retired cell then leaves the matrix, unless its files are still listed
FIRST_FREE_THREADED = 13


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


def possible_cells(parts: Iterable[tuple[str, str, str]]) -> list[Cell]:
    """Make cells of these parts, less GPU variants on macOS."""
    cells = map(Cell._make, parts)
    return [cell for cell in cells if not (cell.system == "macos" and variant_of(cell).is_gpu)]


def supported_pythons(today: date) -> Iterator[str]:
    """Yield those that CPython supports or soon will, lowest first."""
    lowest = python_order(oldest_supported_python(today))[1]
    for minor in range(lowest, lowest + 10):
        yield f"3.{minor}"
        if minor >= FIRST_FREE_THREADED:
            yield f"3.{minor}t"


def admits_python(policy: Policy, python: str) -> bool:
    """A project that is only for some Pythons has no cells for the others, unless the watch lists them."""
    if policy.pythons:
        return python in policy.pythons
    if python == ANY_PYTHON and policy.kind != "conda":  # only conda's command can leave the Python open
        return False
    return not policy.project or policy.project.pythons is None or python.rstrip("t") in policy.project.pythons


def tracked_among(
    policy: Policy, evidence: Evidence, variants: Iterable[str], platform: str = "*", python: str = "*"
) -> set[str]:
    """Name the packages that are tracked in any cell that the watch could have with these parts."""
    platforms = (policy.platforms or PLATFORMS) if platform == "*" else [platform]
    pythons = (policy.pythons or supported_pythons(policy.today)) if python == "*" else [python]
    return set().union(*map(evidence.tracked_in, possible_cells(product(variants, platforms, pythons))))


class Discovery:
    """Finds a variant's cells. A platform whose metadata cannot be read is added to `files.unread`."""

    def __init__(self, policy: Policy, evidence: Evidence, files: VariantFiles, remembered: Collection[Cell]) -> None:
        self._policy, self._evidence, self._files = policy, evidence, files
        self._recent = {name: _recent_fits(files.last_built[name]) for name in files.tracked}
        self._fits = [fit for fits in self._recent.values() for fit in fits]
        platforms = policy.platforms or {name for fit in self._fits for name in fit.platforms}
        expected = (name for name in PLATFORMS if tracked_among(policy, evidence, [files.variant], name))
        platforms = platforms or {next(expected, PLATFORMS[0])}
        self._platforms = [cell.platform for cell in possible_cells(product([files.variant], sorted(platforms), [""]))]
        supported = supported_pythons(policy.today)
        self._pythons = [python for python in supported if policy.pythons or admits_python(policy, python)]
        self.cells: dict[Cell, date] = {}  # -> the last night on which every tracked package was built
        self.partial: dict[Cell, list[str]] = {}  # -> the tracked packages that have no build for it
        self._discover(remembered)

    def _discover(self, remembered: Collection[Cell]) -> None:
        policy = self._policy
        named = set(policy.pythons) or {python for fit in self._fits for python in fit.pythons}
        named = {python for python in named if admits_python(policy, python)}
        by_stable_abi = set() if policy.pythons else set(self._named_by_stable_abi()) - named
        for platform in self._platforms:
            for python in named | {ANY_PYTHON}:
                self._add(self._cell(platform, python))
            # A cell that was seen before goes on while it has builds, though its Python may be named no more.
            seen = {cell.python for cell in remembered if cell[:2] == (self._files.variant, platform)}
            try:
                for python in (by_stable_abi | seen) - named - {ANY_PYTHON}:
                    cell = self._cell(platform, python)
                    newest = self._files.only(self._evidence.tracked_in(cell)).newest(cell)
                    if all(self._can_install(cell, build) for build in newest.values()):
                        self._add(cell)
                if not named and not any(self._cell(platform, python) in self.cells for python in by_stable_abi):
                    self._add_lowest_python(platform)
            except Unknown as read_error:
                self._files.unread[platform] = read_error

    def _cell(self, platform: str, python: str) -> Cell:
        return Cell(self._files.variant, platform, python)

    def _add(self, cell: Cell) -> None:
        if not admits_python(self._policy, cell.python):
            return
        fitting = {
            name: {fit: night for fit, night in self._recent[name].items() if fit.admits(cell.platform, cell.python)}
            for name in self._evidence.tracked_in(cell)
        }
        if fitting and all(fitting.values()):
            self.cells[cell] = min(max(nights.values()) for nights in fitting.values())
        elif any(fit.platforms for fits in fitting.values() for fit in fits):
            self.partial[cell] = [name for name, fits in fitting.items() if not fits]

    def _named_by_stable_abi(self) -> Iterator[str]:
        """Yield, for each kind of abi3 file, the lowest supported Python that its newest build admits."""
        for name, fits in self._recent.items():
            for fit in (fit for fit in fits if fit.stable_abi):
                platform = next((name for name in self._platforms if name in (fit.platforms or [name])), None)
                if platform is None:
                    continue
                build = self._files.newest_with(name, fit)
                cells = (self._cell(platform, python) for python in self._pythons)
                try:
                    if lowest := next((cell for cell in cells if self._can_install(cell, build)), None):
                        yield lowest.python
                except Unknown as read_error:
                    self._files.unread[platform] = read_error

    def _add_lowest_python(self, platform: str) -> None:
        """Add the cell of the lowest supported Python that every tracked package's newest file admits."""
        cells = [self._cell(platform, python) for python in self._pythons]
        newest = {}
        for name in self._files.tracked:
            firsts = [build for cell in cells for build in self._files.fitting(name, cell)[:1]]
            last = max(map(self._files.recency, firsts), default=None)
            newest[name] = {build for build in firsts if self._files.recency(build) == last}
        needed = {cell: [newest[n] for n in names] for cell in cells if (names := self._evidence.tracked_in(cell))}
        for cell, packages in needed.items():
            if all(any(self._can_install(cell, build) for build in builds) for builds in packages):
                return self._add(cell)
        # The newest files are of no use to any Python. Their fault is for the checks to name, which need a cell.
        for cell, packages in needed.items():
            if all(any(build.fit.admits(platform, cell.python) for build in builds) for builds in packages):
                return self._add(cell) if self._has_python(cell) else None
        return None

    def _can_install(self, cell: Cell, build: Build) -> bool:
        """Tell whether a file admits the cell's Python. A link need not repeat its wheel's `Requires-Python`."""
        if not build.fit.admits(cell.platform, cell.python):
            return False
        try:
            admitted = self._evidence.flaw(cell, build) or self._evidence.requirements(cell, build) is not None
        except BadFile:
            admitted = True
        return bool(admitted) and self._has_python(cell)

    def _has_python(self, cell: Cell) -> bool:
        """Tell whether conda's channels have the cell's Python; a pip command asks for none."""
        return all(self._evidence.matching(cell, root) for root in self._evidence.roots(cell) if root.name == "python")


def _recent_fits(last_built: Mapping[Fit, date]) -> dict[Fit, date]:
    newest = max(last_built.values(), default=date.max)
    return {fit: night for fit, night in last_built.items() if night >= newest - RECENT}
