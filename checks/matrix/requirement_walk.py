"""A walk over all of a target's requirements, for pip and conda alike. A resolver would stop at the first fault."""

from collections import deque
from collections.abc import Collection, Sequence
from functools import cache, partial
from itertools import combinations, islice
from typing import NamedTuple

from checks.matrix.context import WatchContext
from checks.matrix.satisfiability import Satisfiability
from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Pins

OPTIONS_TRIED = 20  # for one that agrees with what is already chosen


class Demand(NamedTuple):
    """A requirement, with the way to it from the command."""

    requirement: Requirement
    path: tuple[Build, ...] = ()  # the last is the one that asks; empty if the command does
    certain: bool = True  # every file on the way here was the only one possible

    def __str__(self) -> str:
        steps = map(str, (*self.path, self.requirement))
        return " → ".join(steps) if self.path else f"The command asks for {self.requirement}"


class Conflict(NamedTuple):
    """The fewest demands on a package that no file meets together. A lone one rules out `target`."""

    package: str
    demands: Sequence[Demand]
    target: Build


class RequirementWalk:
    """`pins` holds the target's files. `left_out` names tracked packages whose fault has a finding of its own."""

    def __init__(self, watch: WatchContext, cell: Cell, pins: Pins, left_out: Collection[str]) -> None:
        self._cell, self._evidence = cell, watch.evidence
        self._pins, self._left_out = pins, left_out
        self._matching = cache(partial(watch.evidence.matching, cell))
        self._satisfiability = Satisfiability(self._matching, self._open_needs)
        self._settled = {*pins, *left_out}  # pinned or already at fault, so no reason to prefer one file to another
        self._unreadable: dict[Build, BadFile] = {}
        self._chosen: dict[str, Build] = {}
        self._requires: dict[str, list[Requirement]] = {}
        self._demands: dict[str, list[Demand]] = {}
        self.install = Install(self._chosen, self._requires)  # as much of the target's install as exists
        self.unmet: list[Demand] = []  # those with no candidate
        self.bad_files: list[BadFile] = []
        queue = deque(map(Demand, self._evidence.roots(cell)))
        expanded = set()
        while queue:
            demand = queue.popleft()
            if (found := self._meet(demand)) and (key := (found[0], demand.requirement.extras)) not in expanded:
                expanded.add(key)
                needs = self._needs(*key) or ()
                self._requires.setdefault(key[0].name, []).extend(needs)
                self._settled.update(need.name for need in needs if not (need.optional or self._is_listed(need)))
                queue += (Demand(need, (*demand.path, key[0]), demand.certain and found[1]) for need in needs)

    def conflicts(self, *, certain: bool) -> list[Conflict]:
        """List the conflicts. Without `certain`, also those that other choices might have avoided."""
        found = (
            self._conflict(name, [demand for demand in demands if demand.certain or not certain])
            for name, demands in self._demands.items()
        )
        return list(filter(None, found))

    def _needs(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
        try:
            return self._evidence.requirements(self._cell, build, extras)
        except BadFile as fault:
            self._unreadable[build] = fault
            return None

    def _is_listed(self, wanted: Requirement) -> bool:
        return wanted.name in self._settled or bool(self._matching(wanted))

    def _open_needs(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
        needs = self._needs(build, extras)
        return needs and [need for need in needs if need.name not in self._settled]

    def _meet(self, demand: Demand) -> tuple[Build, bool] | None:
        """Choose the file to follow, and tell whether it was the only one possible."""
        wanted, name = demand.requirement, demand.requirement.name
        if name in self._left_out:
            return None
        if wanted.optional:
            self._demands.setdefault(name, []).append(demand)
            return None
        options = [build for build in self._pins.get(name, ()) if wanted.matches(build)]
        listed = options or self._matching(wanted)
        readable = (build for build in listed if self._needs(build, wanted.extras) is not None)
        if not (first := next(readable, None)):
            if listed and (flaw := self._unreadable.get(listed[0]) or self._evidence.flaw(self._cell, listed[0])):
                self.bad_files.append(flaw)
            else:
                self.unmet.append(demand)
            return None
        self._demands.setdefault(name, []).append(demand)
        if name in self._pins and not options:
            return None
        known = self._chosen.get(name)
        build = known if known and wanted.matches(known) else self._choose(wanted, listed) or first
        self._chosen.setdefault(name, build)
        return build, len(listed) == 1

    def _choose(self, wanted: Requirement, options: Sequence[Build]) -> Build | None:
        """Take the best satisfiable file, and if possible one that agrees with what is chosen so far."""
        satisfiable = (build for build in options if self._satisfiability.of_file(build, wanted.extras))
        first = None
        for build in islice(satisfiable, OPTIONS_TRIED):
            first = first or build
            needs = self._needs(build, wanted.extras) or ()
            if all(need.matches(self._chosen[need.name]) for need in needs if need.name in self._chosen) and all(
                demand.requirement.matches(build) for demand in self._demands[wanted.name]
            ):
                return build
        return first

    def _conflict(self, name: str, demands: Sequence[Demand]) -> Conflict | None:
        if all(demand.requirement.optional for demand in demands) or (len(demands) < 2 and name not in self._pins):
            return None
        required = [demand for demand in demands if not demand.requirement.optional]
        pool = self._pins.get(name) or [build for demand in required for build in self._matching(demand.requirement)]

        def clash(some: Sequence[Demand]) -> bool:
            return not any(all(demand.requirement.matches(build) for demand in some) for build in pool)

        if not clash(demands):
            return None
        sizes = (1, 2) if name in self._pins else (2,)
        fewest = next((some for size in sizes for some in combinations(demands, size) if clash(some)), demands)
        return Conflict(name, fewest, pool[0])
