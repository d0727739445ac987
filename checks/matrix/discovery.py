"""The cells that one variant's recent files make."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from itertools import product

from checks.matrix.nights import RECENT
from checks.matrix.published import VariantFiles
from checks.model.build import Build, Fit
from checks.model.cell import ANY_PYTHON, PLATFORMS, Cell, oldest_supported_python, parse_variant, python_order
from checks.model.evidence import BadFile, Evidence, Unknown
from checks.model.policy import Policy

FIRST_FREE_THREADED = 13


def possible_cells(parts: Iterable[tuple[str, str, str]]) -> list[Cell]:
    """Make cells of these parts, less GPU variants on macOS."""
    cells = map(Cell._make, parts)
    return [cell for cell in cells if not (cell.system == "macos" and parse_variant(cell.variant).is_gpu)]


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
    return not policy.project or policy.project.pythons is None or python.rstrip("t") in policy.project.pythons


def tracked_among(
    policy: Policy, evidence: Evidence, variants: Iterable[str], platform: str = "*", python: str = "*"
) -> set[str]:
    """Name the packages that are tracked in any cell that the watch could have with these parts."""
    platforms = (policy.platforms or PLATFORMS) if platform == "*" else [platform]
    pythons = (policy.pythons or supported_pythons(policy.today)) if python == "*" else [python]
    return {
        name for cell in possible_cells(product(variants, platforms, pythons)) for name in evidence.tracked_in(cell)
    }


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
            for python in (*named, *[ANY_PYTHON] * (policy.source_kind.installs_python and not policy.pythons)):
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
        needed = {
            cell: [newest[name] for name in names] for cell in cells if (names := self._evidence.tracked_in(cell))
        }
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
