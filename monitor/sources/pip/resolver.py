"""Backtracking with resolvelib, in the order in which pip or uv makes its choices."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver

from checks.matrix.satisfiability import Satisfiability
from checks.model.build import Build, Install
from checks.model.evidence import Pins, Unknown
from monitor.sources.pip.finder import Finder
from monitor.sources.pip.installers import UV
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement, identifier

MAX_ROUNDS = 20_000
MAX_STEPS = 100_000  # look-ups of candidates, of which one round may make hundreds
CONFLICTS_TO_PROMOTE = 5  # in pip and in uv


class Candidate(NamedTuple):
    """As in pip, `name[extra]` is a package of its own that needs exactly its base."""

    build: Build
    extras: frozenset[str] = NO_EXTRAS


Need = PipRequirement | Candidate


class _Reordered(Exception):
    """uv starts over with another order."""


class PipOrder(AbstractProvider[Need, Candidate, str]):
    def __init__(self, finder: Finder, pins: Pins, satisfiability: Satisfiability) -> None:
        self._finder, self._pins = finder, pins
        self._requested = {root.identifier: place for place, root in reversed(list(enumerate(finder.roots)))}
        self._satisfiability = satisfiability
        self._conflicts: Counter[str] = Counter()
        self._steps = 0

    def identify(self, requirement_or_candidate: Need) -> str:
        need = requirement_or_candidate
        return identifier(need.build.name, need.extras) if isinstance(need, Candidate) else need.identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterable[Candidate]]:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise ResolutionTooDeep(MAX_STEPS)
        needs = list(requirements[identifier])
        if not needs:
            return tuple
        extras, name = needs[0].extras, identifier.partition("[")[0]
        needs += requirements.get(name, ()) if extras else ()
        specifiers = [need for need in needs if isinstance(need, PipRequirement)]
        if exact := {need.build for need in needs if isinstance(need, Candidate)}:
            builds: Sequence[Build] = [
                each for each in exact if all(self.is_satisfied_by(need, Candidate(each)) for need in needs)
            ]
        else:
            builds = self._finder.choices(specifiers, self._among(name))
        refused = {candidate.build for candidate in incompatibilities.get(identifier, ())}
        return lambda: (
            Candidate(build, extras)
            for build in self._finder.viable(builds, extras, self._satisfiability)
            if build not in refused
        )

    def _among(self, name: str) -> Sequence[Build] | None:
        return self._pins.get(name)

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        if isinstance(requirement, Candidate):
            return requirement.build is candidate.build
        return requirement.matches(candidate.build)

    def get_dependencies(self, candidate: Candidate) -> Iterable[Need]:
        base = [Candidate(candidate.build)] if candidate.extras else []
        return [*base, *_split(self._finder.needs(*candidate) or ())]

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[str],
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> Iterable[str]:
        """First what caused the last backtrack, then what is often in conflict."""
        blamed = [self.identify(party) for cause in backtrack_causes for party in cause if party is not None]
        self._conflicts.update(name for name in blamed if name not in resolutions)
        names = list(identifiers)
        return [name for name in names if name in blamed] or list(filter(self._promoted, names)) or names

    def _promoted(self, name: str) -> bool:
        return self._conflicts[name] >= CONFLICTS_TO_PROMOTE

    def get_preference(
        self,
        identifier: str,
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> Any:
        needs = [each.requirement for each in information[identifier]]
        specifiers = [need for need in needs if isinstance(need, PipRequirement)]
        return (
            not self._promoted(identifier),
            len(specifiers) == len(needs),
            not any(need.pinned for need in specifiers),
            not any(need.capped for need in specifiers),
            self._requested.get(identifier, math.inf),
            not any(need.specifier for need in specifiers),
            identifier,
        )


class UvOrder(PipOrder, BaseReporter[Need, Candidate, str]):
    """Pins first, then in the order first seen; a package whose versions keep being turned down moves to the front."""

    def __init__(self, finder: Finder, pins: Pins, satisfiability: Satisfiability) -> None:
        super().__init__(finder, pins, satisfiability)
        self._seen: dict[str, int] = {}
        self._rejections: Counter[str] = Counter()
        self._decided: Mapping[str, Candidate] = {}

    def ending_round(self, index: int, state: Any) -> None:
        self._decided = state.mapping

    def resolving_conflicts(self, causes: Any) -> None:
        self._decided = {}

    def _among(self, name: str) -> Sequence[Build] | None:
        """pip gives up an earlier choice for a later package's sake; uv first tries that package's other versions."""
        return [self._decided[name].build] if name in self._decided else super()._among(name)

    def adding_requirement(self, requirement: Need, parent: Candidate | None) -> None:
        self._seen.setdefault(self.identify(requirement).partition("[")[0], len(self._seen))

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        self._rejections[candidate.build.name] += 1
        if self._rejections[candidate.build.name] == CONFLICTS_TO_PROMOTE:
            self._decided = {}
            raise _Reordered

    def get_preference(
        self,
        identifier: str,
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> Any:
        name = identifier.partition("[")[0]
        pinned = any(isinstance(need, Candidate) or need.pinned for need, _ in information[identifier])
        return not pinned, self._rejections[name] < CONFLICTS_TO_PROMOTE, self._seen[name], identifier


def backtrack(finder: Finder, pins: Pins, satisfiability: Satisfiability) -> Install | None:
    """None if nothing resolves. Raises BadFile where the installer would stop, and Unknown past the limits."""
    provider = (UvOrder if finder.installer is UV else PipOrder)(finder, pins, satisfiability)
    roots = (
        _split(finder.roots)
        if finder.installer is UV
        else sorted(_split(finder.roots), key=lambda root: bool(root.extras))
    )
    while True:
        try:
            resolver = Resolver(provider, provider if isinstance(provider, UvOrder) else BaseReporter())
            chosen = resolver.resolve(roots, max_rounds=MAX_ROUNDS).mapping.values()
        except _Reordered:
            continue
        except ResolutionImpossible:
            return None
        except ResolutionTooDeep:
            limit = f"{MAX_ROUNDS:,} rounds or {MAX_STEPS:,} steps"
            raise Unknown(finder.cell.name, f"resolving takes more than the limit of {limit}") from None
        requires: dict[str, dict[PipRequirement, None]] = {}
        for build, extras in chosen:
            requires.setdefault(build.name, {}).update(dict.fromkeys(finder.needs(build, extras) or ()))
        return Install(
            {build.name: build for build, _ in chosen}, {name: list(each) for name, each in requires.items()}
        )


def _split(requirements: Iterable[PipRequirement]) -> list[PipRequirement]:
    """`name[extra]<2` also binds plain `name`."""
    return [
        part
        for each in requirements
        for part in ((each.without_extras(), each) if each.extras and each.specifier else (each,))
    ]
