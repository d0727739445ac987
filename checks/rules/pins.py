"""Why a target does not resolve: `unresolvable-pin` and `pin-conflict`.

A resolver stops at the first fault. This walks all of the target's requirements, and names each one.
"""

import re
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations, islice, takewhile

from checks.matrix.context import WatchContext
from checks.matrix.satisfiability import Satisfiability
from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Pins
from checks.model.finding import Finding, Severity
from checks.model.wording import listing
from checks.rules.integrity import bad_file

OPTIONS_TRIED = 20  # for one that agrees with what is already chosen


@dataclass(frozen=True)
class Demand:
    requirement: Requirement
    parent: "tuple[Demand, Build] | None" = None  # who asks; None for the command
    certain: bool = True  # every file on the way here was the only one possible

    @property
    def path(self) -> "list[tuple[Demand, Build]]":
        return [*self.parent[0].path, self.parent] if self.parent else []

    @property
    def asker(self) -> str:
        return self.path[0][1].name if self.parent else "the command"

    def __str__(self) -> str:
        return (
            " → ".join([*(str(build) for _, build in self.path), str(self.requirement)])
            if self.parent
            else f"The command asks for {self.requirement}"
        )


class Walk:
    """`pins` holds the target's files. `excused` names tracked packages whose fault has a finding of its own."""

    def __init__(self, context: WatchContext, cell: Cell, pins: Pins, excused: Collection[str]) -> None:
        self._context, self._cell, self._evidence = context, cell, context.evidence
        self._pins, self._excused = pins, excused
        self._satisfiability = Satisfiability(
            lambda wanted: self._evidence.matching(cell, wanted), self._untracked_needs
        )
        self._chosen: dict[str, Build] = {}
        self._requires: dict[str, list[Requirement]] = {}
        self._demands: dict[str, list[Demand]] = {}
        self._faults: list[Finding] = []
        queue = deque(map(Demand, self._evidence.roots(cell)))
        expanded = set()
        while queue:
            demand = queue.popleft()
            if (found := self._meet(demand)) and (key := (found[0], demand.requirement.extras)) not in expanded:
                expanded.add(key)
                needs = self._needs(*key) or ()
                self._requires.setdefault(key[0].name, []).extend(needs)
                queue += (Demand(need, (demand, key[0]), demand.certain and found[1]) for need in needs)

    @property
    def install(self) -> Install:
        """As much of the target's install as exists."""
        return Install(self._chosen, self._requires)

    def faults(self) -> list[Finding]:
        """All that is certainly wrong."""
        conflicts = (self._conflict(name, [d for d in demands if d.certain]) for name, demands in self._demands.items())
        return [*self._faults, *filter(None, conflicts)]

    def likeliest_conflict(self) -> Finding:
        """For a target that does not resolve though no single fault is certain."""
        conflicts = (self._conflict(name, demands) for name, demands in self._demands.items())
        targets = [builds[0] for builds in self._pins.values()]
        return next(filter(None, conflicts), None) or Finding(
            "pin-conflict",
            Severity.ERROR,
            next(iter(self._pins), None),
            f"{listing(map(str, targets))} cannot be installed, though each requirement can be met on its own",
            (f"The installer explains it: {self._evidence.command(self._cell, targets)}",),
            "Loosen the pins that the installer names, or publish builds that agree on them.",
        )

    def _needs(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
        try:
            return self._evidence.requirements(self._cell, build, extras)
        except BadFile:
            return None

    def _untracked_needs(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
        needs = self._needs(build, extras)
        return needs and [each for each in needs if each.name not in self._pins and each.name not in self._excused]

    def _meet(self, demand: Demand) -> tuple[Build, bool] | None:
        """The file to follow, and whether it was the only one possible."""
        wanted, name = demand.requirement, demand.requirement.name
        if name in self._excused:
            return None
        if wanted.optional:
            self._demands.setdefault(name, []).append(demand)
            return None
        options = [each for each in self._pins.get(name, ()) if wanted.matches(each)]
        listed = options or self._evidence.matching(self._cell, wanted)
        readable = (each for each in listed if self._needs(each, wanted.extras) is not None)
        if not (first := next(readable, None)):
            flaw = next(filter(None, (self._evidence.flaw(self._cell, each) for each in listed[:1])), None)
            self._faults.append(bad_file(flaw) if flaw else self._unresolvable(demand))
            return None
        self._demands.setdefault(name, []).append(demand)
        if name in self._pins and not options:
            return None
        known = self._chosen.get(name)
        build = known if known and wanted.matches(known) else self._choose(wanted, listed) or first
        self._chosen.setdefault(name, build)
        return build, len(listed) == 1

    def _choose(self, wanted: Requirement, options: Sequence[Build]) -> Build | None:
        """The best viable file, and if possible one that agrees with what is chosen so far."""
        viable = (each for each in options if self._satisfiability.of_file(each, wanted.extras))
        first = None
        for build in islice(viable, OPTIONS_TRIED):
            first = first or build
            needs = self._needs(build, wanted.extras) or ()
            if all(need.matches(self._chosen[need.name]) for need in needs if need.name in self._chosen) and all(
                demand.requirement.matches(build) for demand in self._demands[wanted.name]
            ):
                return build
        return first

    def _unresolvable(self, demand: Demand) -> Finding:
        wanted, cell = demand.requirement, self._cell
        listed = self._evidence.listed(cell, wanted.name)
        passed = [
            (build, self._evidence.passed_over(cell, build)) for build in filter(wanted.matches, reversed(listed))
        ]
        passed.sort(key=lambda pair: not pair[0].fit.admits(cell.platform, cell.python))
        evidence = [str(demand), *(f"{build.file} {why}" for build, why in passed[:3] if why)]
        if wanted.name.startswith("__"):
            problem = "which the system that this cell stands for does not have"
            fix = f"Lower the need for {wanted.name}, or set the watch to the systems that the build is meant for."
        elif passed:
            problem = "which has no file that these cells can use"
            fix = f"Publish a file of {wanted} that suits the cells named, or change the requirement."
        else:
            problem = f"which {self._context.source_of(cell)} not list"
            fix = f"Publish {wanted} there, or require a version that is listed."
        evidence.append(
            f"Nearest listed versions: {nearest}"
            if (nearest := _nearest(wanted, listed))
            else f"No version of {wanted.name} is listed"
        )
        through = f" through {demand.path[-1][1].name}" if len(demand.path) > 1 else ""
        summary = f"{demand.asker} needs {wanted}{through}, {problem}"
        return Finding(
            "unresolvable-pin", Severity.ERROR, wanted.name, summary, tuple(evidence), fix, since=self._since(demand)
        )

    def _since(self, demand: Demand) -> date | None:
        """The first of the unbroken run of builds with this fault; None if it is in every build that is listed."""
        variant_files = self._context.variant_files(self._cell)
        if not demand.parent or demand.asker not in variant_files.tracked:
            return None
        (root, newest), link = demand.path[0], [*(each for each, _ in demand.path), demand][1].requirement.name
        since = newest.night
        for build in variant_files.fitting(newest.name, self._cell):
            if build.night and since and build.night < since:
                needs = self._needs(build, root.requirement.extras) or ()
                if all(self._satisfiability.of_requirement(need) for need in needs if need.name == link):
                    return since
                since = build.night
        return None

    def _conflict(self, name: str, demands: Sequence[Demand]) -> Finding | None:
        if all(demand.requirement.optional for demand in demands) or (len(demands) < 2 and name not in self._pins):
            return None
        required = [demand for demand in demands if not demand.requirement.optional]
        pool = self._pins.get(name) or [
            each for demand in required for each in self._evidence.matching(self._cell, demand.requirement)
        ]

        def clash(some: Sequence[Demand]) -> bool:
            return not any(all(demand.requirement.matches(build) for demand in some) for build in pool)

        if not clash(demands):
            return None
        sizes = (1, 2) if name in self._pins else (2,)
        parties = next((some for size in sizes for some in combinations(demands, size) if clash(some)), demands)
        wants = [
            f"{(each.parent[1].name if each.parent else 'the command')} needs {each.requirement}" for each in parties
        ]
        chains = [str(each) for each in parties]
        if len(parties) == 1:
            wants.append(f"the target is {pool[0]}")
            chains.append(f"The command is meant to get {pool[0]}")
        askers = listing(dict.fromkeys(each.parent[1].name for each in parties if each.parent)) or "the command"
        fix = f"Rebuild {askers} against one version of {name}, or loosen the pin."
        return Finding("pin-conflict", Severity.ERROR, name, ", but ".join(wants[:3]), tuple(chains), fix)


def _nearest(wanted: Requirement, listed: Sequence[Build]) -> str:
    """The versions that share the longest start with the one asked for, newest first."""
    asked = re.search(r"\d[\w.]*", str(wanted).lower().replace("_", "-").rpartition("]")[2].removeprefix(wanted.name))
    releases = {build.version: build.release for build in listed if not build.yanked}

    def nearness(version: str) -> tuple[int, object]:
        pairs = zip(version, asked[0] if asked else "", strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return shared, releases[version]

    return ", ".join(sorted(releases, key=nearness, reverse=True)[:4])
