"""Backtracking with resolvelib, in the order in which pip makes its choices."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver

from checks.model.build import Build, Install
from checks.model.evidence import Unknown
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement, identifier
from monitor.sources.pip.shortcuts import Lookahead

MAX_ROUNDS = 20_000
MAX_STEPS = 100_000  # look-ups of candidates, of which one round may make hundreds
CONFLICTS_TO_PROMOTE = 5


class PipCandidate(NamedTuple):
    """As in pip, `name[extra]` is a package of its own that needs exactly its base."""

    build: Build
    extras: frozenset[str] = NO_EXTRAS


Need = PipRequirement | PipCandidate


class PipProvider(AbstractProvider[Need, PipCandidate, str]):
    def __init__(self, lookahead: Lookahead) -> None:
        self._finder, self._pins, self._lookahead = lookahead.finder, lookahead.pins, lookahead
        self._requested = {root.identifier: place for place, root in reversed(list(enumerate(self._finder.roots)))}
        self._conflicts: Counter[str] = Counter()
        self._steps = 0

    def identify(self, requirement_or_candidate: Need) -> str:
        need = requirement_or_candidate
        return identifier(need.build.name, need.extras) if isinstance(need, PipCandidate) else need.identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[PipCandidate]],
    ) -> Callable[[], Iterable[PipCandidate]]:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise ResolutionTooDeep(MAX_STEPS)
        needs = list(requirements[identifier])
        if not needs:
            return tuple
        extras, name = needs[0].extras, identifier.partition("[")[0]
        needs += requirements.get(name, ()) if extras else ()
        specifiers = [need for need in needs if isinstance(need, PipRequirement)]
        exact = {need.build for need in needs if isinstance(need, PipCandidate)}
        agreed = [build for build in exact if all(self.is_satisfied_by(need, PipCandidate(build)) for need in needs)]
        refused = {candidate.build for candidate in incompatibilities.get(identifier, ())}

        def candidates() -> Iterator[PipCandidate]:
            builds = agreed if exact else self._finder.choices(specifiers, self._pins.get(name))
            viable = self._lookahead.viable(builds, extras)
            return (PipCandidate(build, extras) for build in viable if build not in refused)

        return candidates

    def is_satisfied_by(self, requirement: Need, candidate: PipCandidate) -> bool:
        if isinstance(requirement, PipCandidate):
            return requirement.build is candidate.build
        return requirement.matches(candidate.build)

    def get_dependencies(self, candidate: PipCandidate) -> Iterable[Need]:
        base = [PipCandidate(candidate.build)] if candidate.extras else []
        return [*base, *_split(self._finder.needs(*candidate) or ())]

    def narrow_requirement_selection(  # type: ignore[override]  # resolvelib passes keywords
        self, identifiers: Iterable[str], resolutions: Mapping[str, Any], backtrack_causes: Sequence[Any], **_: Any
    ) -> Iterable[str]:
        """Take first what caused the last backtrack, then what is often in conflict."""
        blamed = [self.identify(party) for cause in backtrack_causes for party in cause if party is not None]
        self._conflicts.update(name for name in blamed if name not in resolutions)
        names = list(identifiers)
        return [name for name in names if name in blamed] or list(filter(self._promoted, names)) or names

    def _promoted(self, name: str) -> bool:
        return self._conflicts[name] >= CONFLICTS_TO_PROMOTE

    def get_preference(self, identifier: str, information: Any, **_: Any) -> Any:  # type: ignore[override]
        needs = [entry.requirement for entry in information[identifier]]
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


def backtrack(lookahead: Lookahead) -> Install | None:
    """Resolve as pip does; None if nothing resolves. Raises BadFile where pip would stop, and Unknown past a limit."""
    finder, resolver = lookahead.finder, Resolver(PipProvider(lookahead), BaseReporter())
    roots = sorted(_split(finder.roots), key=lambda root: bool(root.extras))
    try:
        return finder.install(resolver.resolve(roots, max_rounds=MAX_ROUNDS).mapping.values())
    except ResolutionImpossible:
        return None
    except ResolutionTooDeep:
        limit = f"{MAX_ROUNDS:,} rounds or {MAX_STEPS:,} steps"
        raise Unknown(finder.cell.name, f"resolving takes more than the limit of {limit}") from None


def _split(requirements: Iterable[PipRequirement]) -> list[PipRequirement]:
    """Add plain `name<2` beside `name[extra]<2`, which binds both."""
    return [
        part
        for whole in requirements
        for part in ((whole.without_extras(), whole) if whole.extras and (whole.specifier or whole.url) else (whole,))
    ]
