"""What the own source lists of the tracked packages, variant by variant."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from checks.matrix.nights import RECENT, newest_night
from checks.model.build import Build, Fit
from checks.model.cell import Cell, matches_any
from checks.model.evidence import Evidence, Unknown
from checks.model.memory import Memory
from checks.model.policy import Policy
from checks.model.variant import DEFAULT, fits_variant, is_glob, parse_variant

CUDA_MAJORS = ("cu11", "cu12", "cu13", "cu14", "cu15")


class VariantFiles:
    """One variant's files. In a project with dated versions, files without a date are left out."""

    def __init__(
        self, variant: str, files_by_name: Mapping[str, Sequence[Build]], unread: Mapping[str, Unknown]
    ) -> None:
        self.variant = variant
        self.unread = dict(unread)  # the platforms of which nothing can be told
        self.tracked = tuple(files_by_name)
        self.files_by_name = files_by_name  # whatever their label
        self._by_fit: dict[str, dict[Fit, list[Build]]] = {}
        self._dated = {name: any(build.dated for build in builds) for name, builds in files_by_name.items()}
        self._fitting: dict[tuple[str, str, str], list[Build]] = {}
        for name, builds in files_by_name.items():
            groups = self._by_fit[name] = {}
            for build in builds:
                if (build.dated or not self._dated[name]) and fits_variant(build.variant, variant):
                    groups.setdefault(build.fit, []).append(build)
        self.last_built = {
            name: {fit: night for fit, builds in groups.items() if (night := newest_night(builds))}
            for name, groups in self._by_fit.items()
        }

    def files(self, name: str) -> list[Build]:
        return [build for builds in self._by_fit[name].values() for build in builds]

    def fitting(self, name: str, cell: Cell) -> Sequence[Build]:
        """A tracked package's files for a cell, newest first."""
        key = name, cell.platform, cell.python
        if key not in self._fitting:
            groups = (builds for fit, builds in self._by_fit[name].items() if fit.admits(cell.platform, cell.python))
            builds = [build for group in groups for build in group]
            if self._dated[name]:
                builds.sort(key=lambda build: (build.night, build.release), reverse=True)
            else:
                builds.sort(key=lambda build: (build.release, build.night or date.min), reverse=True)
            self._fitting[key] = builds
        return self._fitting[key]

    def own_twin(self, build: Build, cell: Cell) -> Build | None:
        """The shelf's entry for a chosen file, which may have come from a mirror of the own source."""
        return next((each for each in self.fitting(build.name, cell) if each.file == build.file), None)

    def before(self, build: Build, cell: Cell) -> Build | None:
        """The cell's file of the previous night, or of the previous version."""
        older = (
            each
            for each in self.fitting(build.name, cell)
            if (each.night < build.night if each.dated and each.night and build.night else each.release < build.release)
        )
        return next(older, None)


@dataclass(frozen=True)
class Published:
    by_variant: Mapping[str, VariantFiles]  # of the variants that could be read
    unread: Mapping[str, Unknown]  # by variant, or by the glob that could not be looked up
    everything: Mapping[str, Sequence[Build]]  # each tracked package in any variant, listed by the watch or not

    @property
    def read_errors(self) -> dict[str, Unknown]:
        """All that could not be read, by the glob of its cells."""
        parts = (
            (f"{name}/{platform}/*", read_error)
            for name, variant_files in self.by_variant.items()
            for platform, read_error in variant_files.unread.items()
        )
        return {f"{variant}/*/*": read_error for variant, read_error in self.unread.items()} | dict(parts)

    @property
    def complete(self) -> bool:
        return not self.read_errors


def list_published(policy: Policy, evidence: Evidence, memory: Memory) -> Published:
    listed = [variant for variant in policy.variants if not is_glob(variant)]
    globs = [variant for variant in policy.variants if is_glob(variant)]
    _read_ahead(evidence, [*listed, DEFAULT])
    unread: dict[str, Unknown] = {}
    found = {Cell.parse(name).variant for name in memory.cells}
    try:
        found |= _recent_variants(evidence) if globs else set()
    except Unknown as read_error:
        unread = dict.fromkeys(globs, read_error)
    variants = sorted({*listed, *(variant for variant in found if matches_any(variant, globs))}, key=parse_variant)
    _read_ahead(evidence, variants)

    by_variant = {}
    for variant in variants:
        try:
            by_variant[variant] = _variant_files(evidence, variant)
        except Unknown as read_error:
            unread[variant] = read_error
    everything: dict[str, list[Build]] = {}
    for variant_files in by_variant.values():
        for name, builds in variant_files.files_by_name.items():
            everything.setdefault(name, []).extend(builds)
    for name in evidence.tracked(DEFAULT) if DEFAULT not in variants else ():
        with suppress(Unknown):  # the page above the variants only adds to what they show, and need not exist
            everything.setdefault(name, []).extend(evidence.published(DEFAULT, name))

    alive = any(everything.values()) or any(
        map(evidence.lists_other_projects, by_variant or ([] if unread else [DEFAULT]))
    )
    if not alive:
        for variant in by_variant or ([] if unread else globs):
            where = DEFAULT if is_glob(variant) else variant
            names = " or ".join(evidence.tracked(where)) or "the tracked packages"
            unread[variant] = Unknown(evidence.own_source(where), f"lists no file of {names}, and no other project")
        by_variant = {}
    return Published(by_variant, unread, everything)


def _variant_files(evidence: Evidence, variant: str) -> VariantFiles:
    files_by_name = {name: evidence.published(variant, name) for name in evidence.tracked(variant)}
    unread = evidence.unread_platforms(variant)
    if unread and not any(files_by_name.values()):
        raise next(iter(unread.values()))
    return VariantFiles(variant, files_by_name, unread)


def _read_ahead(evidence: Evidence, variants: Sequence[str]) -> None:
    for variant in variants:
        for name in evidence.tracked(variant):
            evidence.read_ahead(variant, name)


def _recent_variants(evidence: Evidence) -> set[str]:
    """The labels of the first tracked package, which may also be part of its name, as in `cudf-cu12`."""
    firsts = {variant: evidence.tracked(variant)[0] for variant in CUDA_MAJORS if evidence.tracked(variant)}
    if len(set(firsts.values())) <= 1:
        firsts = dict(zip([DEFAULT], evidence.tracked(DEFAULT), strict=False))
    builds = [build for variant, name in firsts.items() for build in evidence.published(variant, name)]
    newest = newest_night(builds)
    return {each.variant for each in builds if each.variant and each.night and newest and each.night >= newest - RECENT}
