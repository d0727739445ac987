"""What the own source lists of the tracked packages, variant by variant."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

from checks.matrix.nights import RECENT, carried_forward, newest_night
from checks.model.build import Build, Fit
from checks.model.cell import DEFAULT, Cell, fits_variant, is_glob, matches_any, parse_variant, preview_variant
from checks.model.evidence import Evidence, Unknown
from checks.model.groups import grouped
from checks.model.memory import Memory
from checks.model.policy import Policy

CUDA_MAJORS = ("cu11", "cu12", "cu13", "cu14", "cu15")


class VariantFiles:
    """One variant's files of the tracked packages. `dated` names those whose versions carry dates.

    `carried` holds the files that count as built on a later night than their own.
    """

    def __init__(
        self,
        variant: str,
        files_by_name: Mapping[str, Sequence[Build]],
        unread: Mapping[str, Unknown],
        dated: Collection[str],
        carried: Mapping[Build, date],
    ) -> None:
        self.variant, self._carried = variant, carried
        self.unread = dict(unread)  # the platforms of which nothing can be told
        self.tracked = tuple(files_by_name)
        self._by_fit: dict[str, dict[Fit, list[Build]]] = {}
        self._fitting: dict[tuple[str, str, str], list[Build]] = {}
        for name, builds in files_by_name.items():
            labels = {label for label in {build.variant for build in builds} if fits_variant(label, variant)}
            own = (build for build in builds if build.variant in labels and (build.dated or name not in dated))
            self._by_fit[name] = grouped((build.fit, build) for build in own)
        self.last_built = {
            name: {fit: night for fit, builds in groups.items() if (night := self.last_night(builds))}
            for name, groups in self._by_fit.items()
        }

    def only(self, names: Sequence[str]) -> "VariantFiles":
        """Give a view in which only these of the packages are tracked."""
        if len(names) == len(self.tracked):
            return self
        view = copy(self)
        view.tracked = tuple(names)
        return view

    def last_night(self, builds: Iterable[Build]) -> date | None:
        """Find the last night on which any of these files counts as built."""
        if not self._carried:
            return newest_night(builds)
        return max((self._carried.get(build, build.night) for build in builds if build.night), default=None)

    @staticmethod
    def recency(build: Build) -> tuple[Any, Any]:
        """Give the key that sorts a package's files, oldest first."""
        return (build.night, build.release) if build.dated else (build.release, build.night or date.min)

    def files(self, name: str) -> list[Build]:
        return [build for builds in self._by_fit[name].values() for build in builds]

    def newest_with(self, name: str, fit: Fit) -> Build:
        return max(self._by_fit[name][fit], key=self.recency)

    def fitting(self, name: str, cell: Cell) -> Sequence[Build]:
        """List a tracked package's files for a cell, newest first."""
        key = name, cell.platform, cell.python
        if key not in self._fitting:
            groups = (builds for fit, builds in self._by_fit[name].items() if fit.admits(cell.platform, cell.python))
            self._fitting[key] = sorted(chain.from_iterable(groups), key=self.recency, reverse=True)
        return self._fitting[key]

    def newest(self, cell: Cell) -> dict[str, Build]:
        return {name: build for name in self.tracked for build in self.fitting(name, cell)[:1]}

    def own_twin(self, build: Build, cell: Cell) -> Build | None:
        """Find the own source's entry for a chosen file, which may have come from a mirror of it."""
        return next((own for own in self.fitting(build.name, cell) if own.file == build.file), None)


class Published(NamedTuple):
    by_variant: Mapping[str, VariantFiles]  # of the variants that could be read
    unread: Mapping[str, Unknown]  # by variant, or by the glob that could not be looked up
    everything: Mapping[str, Sequence[Build]]  # each tracked package in any variant, listed by the watch or not
    sources: Mapping[str, object]  # each tracked package -> what is equal for those that have one own source

    def peers(self, name: str) -> list[str]:
        """Name the tracked packages of a package's own source, itself among them."""
        return [other for other in self.everything if self.sources.get(other) == self.sources.get(name)]

    @property
    def read_errors(self) -> dict[str, Unknown]:
        """List all that could not be read, by the glob of its cells."""
        read_errors = {f"{variant}/*/*": read_error for variant, read_error in self.unread.items()}
        for variant, files in self.by_variant.items():
            read_errors |= {f"{variant}/{platform}/*": read_error for platform, read_error in files.unread.items()}
        return read_errors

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
        found |= _recent_variants(policy, evidence) if globs else set()
    except Unknown as read_error:
        unread = dict.fromkeys(globs, read_error)
    variants = sorted({*listed, *(variant for variant in found if matches_any(variant, globs))}, key=parse_variant)
    _read_ahead(evidence, variants)

    listings = {}
    for variant in variants:
        try:
            files_by_name = {name: evidence.published(variant, name) for name in evidence.tracked(variant)}
            if (platforms := evidence.unread_platforms(variant)) and not any(files_by_name.values()):
                raise next(iter(platforms.values()))
            listings[variant] = files_by_name, platforms
        except Unknown as read_error:
            unread[variant] = read_error
    everything: dict[str, list[Build]] = {}
    for files_by_name, _ in listings.values():
        for name, builds in files_by_name.items():
            everything.setdefault(name, []).extend(builds)
    for name in evidence.tracked(DEFAULT) if DEFAULT not in variants else ():
        with suppress(Unknown):  # the page above the variants only adds to what they show, and need not exist
            everything.setdefault(name, []).extend(evidence.published(DEFAULT, name))
    # A variant's page may hold nothing but a project's old releases, which must not pass for its nightlies there.
    dated = {name for name, builds in everything.items() if any(build.dated for build in builds)}
    everything |= {name: [build for build in everything[name] if build.dated] for name in dated}
    carried = dict(pair for builds in everything.values() for pair in carried_forward(builds, policy).items())
    by_variant = {variant: VariantFiles(variant, *listing, dated, carried) for variant, listing in listings.items()}

    asked = list(by_variant) or ([] if unread else [DEFAULT])
    sources = {name: tuple(evidence.own_source(variant, name) for variant in asked) for name in everything}
    published = Published(by_variant, unread, everything, sources)
    firsts: list[str | None] = list({source: name for name, source in reversed(sources.items())}.values())
    for first in firsts or [None]:
        names = published.peers(first) if first else []
        if any(everything[name] for name in names) or any(evidence.lists_other_projects(v, first) for v in asked):
            continue
        for variant in by_variant or ([] if unread else globs):
            where = DEFAULT if is_glob(variant) else variant
            lacking = " or ".join(name for name in evidence.tracked(where) if name in names) or "the tracked packages"
            problem = f"lists no file of {lacking}, and no other project"
            unread[variant] = Unknown(evidence.own_source(where, first), problem)
        return published._replace(by_variant={})
    return published


def _read_ahead(evidence: Evidence, variants: Sequence[str]) -> None:
    for variant in variants:
        for name in evidence.tracked(variant):
            evidence.read_ahead(variant, name)


def _recent_variants(policy: Policy, evidence: Evidence) -> set[str]:
    """Find the labels of the first tracked package, which may also be part of its name, as in `cudf-cu12`."""
    firsts = {variant: evidence.tracked(variant)[0] for variant in CUDA_MAJORS if evidence.tracked(variant)}
    if len(set(firsts.values())) <= 1:
        firsts = dict(zip([DEFAULT], evidence.tracked(DEFAULT), strict=False))
    builds = [build for variant, name in firsts.items() for build in evidence.published(variant, name)]
    newest = newest_night(builds)
    recent = [build for build in builds if newest and build.night and build.night >= newest - RECENT]
    labels = {(build.variant, build.version) for build in (*recent, *carried_forward(builds, policy))}
    return {name for label, version in labels for name in (label, preview_variant(version)) if name}
