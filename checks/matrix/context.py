"""What all the checks of one scan share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from checks.matrix.cells import Matrix, find_matrix
from checks.matrix.published import Published, VariantFiles, list_published
from checks.matrix.targets import Target, find_targets
from checks.model.build import Build, Install
from checks.model.cell import ANY_PYTHON, Cell, as_globs, matches_any
from checks.model.evidence import BadFile, Evidence, Pins, Unknown
from checks.model.finding import Finding, Level, errors_among
from checks.model.memory import Memory
from checks.model.policy import Policy
from checks.model.wording import listing


@dataclass(frozen=True)
class WatchContext:
    policy: Policy
    evidence: Evidence
    memory: Memory
    published: Published
    matrix: Matrix
    targets: Mapping[str, Target]

    @classmethod
    def gather(cls, policy: Policy, evidence: Evidence, memory: Memory) -> "WatchContext":
        published = list_published(policy, evidence, memory)
        matrix = find_matrix(policy, evidence, published, memory)
        return cls(policy, evidence, memory, published, matrix, find_targets(policy, published, memory))

    def variant_files(self, cell: Cell) -> VariantFiles:
        """Give the files of the cell's tracked packages. Raises Unknown if the variant's listings could not be read."""
        if cell.variant in self.published.unread:
            raise self.published.unread[cell.variant]
        return self.published.by_variant[cell.variant].only(self.evidence.tracked_in(cell))

    def resolvable(self, cell: Cell, pins: Pins) -> Install | None:
        """Resolve, where it does not matter whether a bad file or a requirement is what stops the installer."""
        with suppress(BadFile):
            return self.evidence.resolve(cell, pins)
        return None

    def before(self, build: Build, cell: Cell) -> Build | None:
        """Find a tracked package's previous build. Of several files that suit the cell, take the installer's."""
        files = self.variant_files(cell)
        if build.name not in files.tracked or not (older := self._older(build, cell)):
            return None
        twins = [file for file in files.fitting(build.name, cell) if file.version == older.version]
        ranked = self.evidence.candidates(cell, build.name) if twins[1:] else ()
        best = next((file for file in ranked if file in twins), older)
        return older if best.file == build.file else best

    def _older(self, build: Build, cell: Cell) -> Build | None:
        """Find the cell's file of the previous night, or of the previous version."""
        for own in self.variant_files(cell).fitting(build.name, cell):
            if own.night < build.night if own.dated and own.night and build.night else own.release < build.release:
                return own
        return None

    def strays(self, cell: Cell, name: str) -> set[Build]:
        """Find a tracked package's old files whose version sorts above its newest builds, and so hides them."""
        builds, target = self.variant_files(cell).fitting(name, cell), self.targets.get(name)
        if not (builds and target):
            return set()
        if target.dated:
            return {build for build in builds if build.release > builds[0].release}
        # A release may be rebuilt after a later one, so only a version that is too old to be the newest is a stray.
        current = [build for build in builds if build.night and build.night >= target.oldest]
        return {old for old in builds if current and old.release > current[0].release and not target.accepts(old)}

    def size_of(self, build: Build) -> int | None:
        with suppress(Unknown):
            return build.size or self.evidence.probe(build).size
        return None

    @cached_property
    def unread(self) -> Mapping[str, Unknown]:
        """What could not be read, by the glob of its cells, unless those are retired anyway."""
        read_errors = self.published.read_errors.items()
        return {glob: read_error for glob, read_error in read_errors if not matches_any(glob, self.policy.retired)}

    @cached_property
    def judged(self) -> list[Cell]:
        return [cell for cell in self.matrix.cells if cell not in self.matrix.retired]

    @cached_property
    def sample(self) -> frozenset[Cell]:
        """One cell of each variant and platform: the lowest Python that is still being built."""

        def recency(cell: Cell) -> tuple[bool, date]:
            return cell.python != ANY_PYTHON, min(self.matrix.built.get(cell, self.policy.due), self.policy.due)

        best_first = sorted(self.judged, key=recency, reverse=True)
        return frozenset({cell[:2]: cell for cell in reversed(best_first)}.values())

    def levels_of(self, cell: Cell) -> frozenset[Level]:
        """Name the levels that a cell is checked at. One with an open error at a sampled level stays in the sample."""
        policy, levels = self.policy, {Level.METADATA}
        if policy.inspect == "sample":
            levels.add(Level.IMPORTS)
        elif matches_any(cell.name, policy.inspect):
            levels |= {Level.IMPORTS, Level.LIBRARIES}
        if policy.smoke != "sample" and matches_any(cell.name, policy.smoke):
            levels.add(Level.SMOKE)
        failed = {error.level for error in errors_among(self.open_findings_of(cell))}
        return (policy.sampled if cell in self.sample else policy.sampled & failed) | levels

    def open_findings_of(self, cell: Cell) -> Sequence[Finding]:
        """List the findings that named a cell before this scan."""
        return [finding for finding in self.memory.open_findings if cell.name in finding.cells]

    def globs(self, cells: list[str]) -> list[str]:
        return as_globs(cells, [cell.name for cell in self.matrix.cells])

    def where(self, cells: list[str]) -> str:
        globs = self.globs(cells)
        if len(cells) == len(self.judged) > 1:
            return "any cell"
        return listing(globs) if len(globs) <= 3 else f"{len(cells)} of {len(self.judged)} cells"
