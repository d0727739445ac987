"""Backtracking in uv's order.

uv keeps its earlier choices for as long as any version of the later packages goes with them. resolvelib cannot be
held to that without missing answers, so this is a search of its own: conflict-directed backjumping, which is complete.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from checks.model.build import Build, Install
from checks.model.evidence import Unknown
from monitor.sources.pip.requirements import NO_EXTRAS, PipRequirement
from monitor.sources.pip.shortcuts import Lookahead

MAX_STEPS = 100_000  # files tried
CONFLICTS_TO_REORDER = 5

ConflictSet = frozenset[str]  # packages whose chosen files cannot all be in one install


class Priority(IntEnum):
    """Lower is decided sooner; among equals, the package seen first."""

    PINNED = 0
    OFTEN_REJECTED = 1
    OFTEN_IN_THE_WAY = 2
    OTHER = 3


class Claim(NamedTuple):
    requirement: PipRequirement
    causes: frozenset[str]  # the packages whose chosen files bring it


class PartialInstall(NamedTuple):
    chosen: dict[str, Build]
    demands: dict[str, tuple[Claim, ...]]


@dataclass
class _Decision:
    name: str
    before: PartialInstall
    untried: Iterator[Build]
    blamed: set[str] = field(default_factory=set)  # for the files turned down so far


def backtrack(lookahead: Lookahead) -> Install | None:
    """Resolve as uv does; None if nothing resolves. Raises BadFile where uv would stop, and Unknown past the limit."""
    return _Backjumping(lookahead).run()


class _Backjumping:
    def __init__(self, lookahead: Lookahead) -> None:
        self._finder, self._pins, self._lookahead = lookahead.finder, lookahead.pins, lookahead
        self._decisions: list[_Decision] = []
        self._priorities: dict[str, Priority] = {}  # in the order first seen
        self._rejections, self._obstructions = Counter[str](), Counter[str]()
        self._learned: dict[Build, list[dict[str, Build]]] = {}  # a file -> the sets of files that failed with it
        self._steps = 0

    def run(self) -> Install | None:
        start = PartialInstall({}, {})
        self._add(start, (Claim(root, frozenset()) for root in self._finder.roots))
        state: PartialInstall | None = start
        while state and (undecided := state.demands.keys() - state.chosen.keys()):
            name = min((name for name in self._priorities if name in undecided), key=self._priorities.__getitem__)
            self._decisions.append(_Decision(name, state, self._options(name, state)))
            state = self._advance()
        if state is None:
            return None
        return self._finder.install(
            (state.chosen[name], demand.requirement.extras) for name in state.chosen for demand in state.demands[name]
        )

    def _options(self, name: str, state: PartialInstall) -> Iterator[Build]:
        requirements = [demand.requirement for demand in state.demands[name]]
        builds = self._finder.choices(requirements, self._pins.get(name))
        extras = NO_EXTRAS.union(*(requirement.extras for requirement in requirements))
        return self._lookahead.viable(builds, extras)

    def _advance(self) -> PartialInstall | None:
        """Give the last decision its next file, going back to earlier ones as needed. None if all are spent."""
        while True:
            self._steps += 1
            if self._steps > MAX_STEPS:
                raise Unknown(self._finder.cell.name, f"resolving takes more than the limit of {MAX_STEPS:,} steps")
            decision = self._decisions[-1]
            chosen, demands = decision.before
            if build := next(decision.untried, None):
                state = PartialInstall({**chosen, decision.name: build}, dict(demands))
                if not (conflict := self._choose(state, build)):
                    return state
            elif conflict := frozenset(decision.blamed | self._narrowed_by(decision)):
                failed = {name: chosen[name] for name in conflict}
                for build in failed.values():
                    self._learned.setdefault(build, []).append(failed)
                while self._decisions[-1].name not in conflict:
                    self._decisions.pop()
            else:
                return None
            if earlier := self._reject(conflict):
                return earlier

    def _choose(self, state: PartialInstall, build: Build) -> ConflictSet | None:
        """Add what a newly chosen file requires to `state`."""
        for failed in self._learned.get(build, ()):
            if all(state.chosen.get(name) is other for name, other in failed.items()):
                return frozenset(failed)
        demands = self._demands_of(build, NO_EXTRAS, frozenset())
        for requirement, causes in state.demands[build.name]:
            demands += self._demands_of(build, requirement.extras, causes) if requirement.extras else ()
        return self._add(state, demands)

    def _demands_of(self, build: Build, extras: frozenset[str], causes: frozenset[str]) -> list[Claim]:
        return [Claim(need, causes | {build.name}) for need in self._finder.needs(build, extras) or ()]

    def _add(self, state: PartialInstall, demands: Iterable[Claim]) -> ConflictSet | None:
        queue, conflict = list(demands), None
        for demand in queue:
            requirement, name = demand.requirement, demand.requirement.name
            self._finder.read_ahead(name)
            priority = self._priorities.get(name, Priority.OTHER)
            self._priorities[name] = Priority.PINNED if requirement.pinned else priority
            known = state.demands.get(name, ())
            if any(other.requirement is requirement for other in known):
                continue
            state.demands[name] = (*known, demand)
            if (build := state.chosen.get(name)) and not requirement.matches(build):
                conflict = conflict or demand.causes | {name}
            elif build and requirement.extras:
                queue += self._demands_of(build, requirement.extras, demand.causes)
        return conflict

    def _narrowed_by(self, decision: _Decision) -> set[str]:
        """Name the packages that ask for this one at all, or that rule out some of its files."""
        demands = decision.before.demands[decision.name]
        causes, left = set(demands[0].causes), list(self._pins.get(decision.name, self._finder.usable(decision.name)))
        for requirement, brought_by in demands:
            narrowed = list(self._finder.matches(requirement, left))
            if requirement.extras or len(narrowed) < len(left):
                causes |= brought_by
            left = narrowed
        return causes

    def _reject(self, conflict: ConflictSet) -> PartialInstall | None:
        """Turn down the last decision's file. Once a package has often been in the way, return the state before it."""
        decision = self._decisions[-1]
        others = conflict - {decision.name}
        decision.blamed |= others
        self._rejections[decision.name] += bool(others)
        self._obstructions.update(others)
        if self._rejections[decision.name] == CONFLICTS_TO_REORDER:
            self._priorities[decision.name] = Priority.OFTEN_REJECTED
        in_the_way = {name for name in others if self._obstructions[name] == CONFLICTS_TO_REORDER}
        in_the_way = {name for name in in_the_way if self._priorities[name] is not Priority.OFTEN_REJECTED}
        self._priorities.update(dict.fromkeys(in_the_way, Priority.OFTEN_IN_THE_WAY))
        for position, earlier in enumerate(self._decisions if in_the_way else ()):
            if earlier.name in in_the_way:
                del self._decisions[position:]
                return earlier.before
        return None
