"""The search for the fewest changes after which an environment has no error. Each candidate is judged by the engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.imports.stdlib import minors_with
from checks.model.binary import required_name
from checks.model.build import Build, Install, Requirement
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.tables import read_table
from monitor.inspection.smallest_change import ReleaseIndex, Wish, around, by_series, series_of, smallest_change

MOST_TRIALS = 40


class SearchLimit(Exception):
    """The search may not go on. The message can follow "stopped after"."""


class Swap(NamedTuple):
    """A change to one package. It is added if it has no `old`, and removed if it has no `new`."""

    name: str
    old: Build | None
    new: Build | None


@dataclass(frozen=True)
class Candidate:
    """An environment as it would be after a repair."""

    install: Install
    library_path: tuple[str, ...]
    wishes: tuple[Wish, ...] = ()
    index: ReleaseIndex | None = None  # that the changes come from
    changes: tuple[Swap, ...] = ()
    errors: tuple[Finding, ...] = ()
    by_name: tuple[str, ...] = ()  # packages that were added only because a missing module has their name

    def size(self, start: "Candidate") -> int:
        return len(self.changes) + len(start.library_path) - len(self.library_path)


class RepairSearch:
    """`judge` gives a candidate's errors, and with its second argument may stop at the first level that has one.

    `damaged` names, for each package whose files are not as recorded, the packages that replaced them.
    """

    def __init__(
        self,
        start: Candidate,
        indexes: Sequence[ReleaseIndex],
        judge: Callable[[Candidate, bool], Sequence[Finding]],
        damaged: Mapping[str, Sequence[str]],
    ) -> None:
        self._start, self._indexes, self._judge, self._damaged = start, indexes, judge, damaged
        self._judged: dict[object, tuple[Finding, ...]] = {}
        self._given_up: set[object] = set()
        self.best: Candidate | None = None
        self.limit: str | None = None  # why the search ended early

    @property
    def trials(self) -> int:
        return len(self._judged)

    def run(self) -> Candidate | None:
        """Find a candidate with no error; failing that, one that leaves only errors which no single move mends."""
        try:
            self._deepen(self._start, set())
        except SearchLimit as limit:
            self.limit = str(limit)
        return self.best

    def _open(self, candidate: Candidate) -> list[Finding]:
        errors = (error for error in candidate.errors if error.key not in self._given_up)
        return sorted(errors, key=depth_of)

    def _deepen(self, state: Candidate, seen: set[object]) -> None:
        """Try every move against the first error, and only then go on from those that leave others."""
        while errors := self._open(state):
            unfinished = []
            for candidate in self._moves(state, errors[0]):
                if self._open(candidate):
                    unfinished.append(candidate)
                elif self._could_win(candidate):
                    self.best = candidate
                    if candidate.size(self._start) <= max(1, state.size(self._start)):
                        return
            for candidate in sorted(unfinished, key=lambda one: (len(one.errors), one.size(self._start))):
                if self._could_win(candidate) and _identity(candidate) not in seen:
                    seen.add(_identity(candidate))
                    self._deepen(candidate, seen)
            if self.best or state is not self._start:
                return
            self._given_up.add(self._unmendable(errors, unfinished).key)
            seen.clear()

    def _unmendable(self, errors: Sequence[Finding], unfinished: Sequence[Candidate]) -> Finding:
        """Pick the error that kept the search from its end: one that every candidate still has, else the first."""
        lasting = (e for e in errors[1:] if unfinished and all(_has(candidate, e) for candidate in unfinished))
        return next(lasting, errors[0])

    def _could_win(self, candidate: Candidate) -> bool:
        return self.best is None or candidate.size(self._start) < self.best.size(self._start)

    def _moves(self, state: Candidate, error: Finding) -> Iterator[Candidate]:
        """Yield the candidates that are rid of an error, the least intrusive kinds first."""
        for folder in state.library_path if error.level is not Level.IMPORTS else ():
            shorter = tuple(other for other in state.library_path if other != folder)
            if not _has(candidate := self._with_errors(replace(state, library_path=shorter)), error):
                yield candidate
        for index in [state.index] if state.index else self._indexes:
            found = None
            for found in filter(None, self._moves_in(index, state, error)):
                yield found
            # An older release of what the user asked for is the last resort, since it may lack what they use.
            if found is None and (importer := state.install.builds.get(error.package or "")):
                yield from filter(None, [self._back(index, state, error, importer)])

    def _moves_in(self, index: ReleaseIndex, state: Candidate, error: Finding) -> Iterator[Candidate | None]:
        builds = state.install.builds
        importer = builds.get(error.package or "")
        moved = [wish.name for wish in state.wishes if wish.name != error.package]  # suspects, if nothing is named
        providers = state.install.pick(_providers(error) or moved)
        involved = [*filter(None, [importer]), *providers]
        may_be_corrupt = error.breaks and not (providers or error.remedy or any(c.library for c in error.causes))

        def attempt(*wishes: Wish) -> Candidate | None:
            candidate = self._granting(index, state, wishes)
            return None if candidate is None or _has(candidate, error) else candidate

        for build in involved:
            if build.name in self._damaged or (may_be_corrupt and build is self._start.install.builds.get(build.name)):
                rivals = state.install.pick(self._damaged.get(build.name, ()))
                yield from (attempt(_again(other)) for other in (build, *rivals))
        if unmet := [Wish.of(need) for build in involved for need in unmet_requirements(state.install, build.name)]:
            yield attempt(*unmet)
        if remedy := [Wish.of(index.requirement(text)) for text in error.remedy]:
            other = [Wish.other_than(importer)] if importer and any(w.name == importer.name for w in remedy) else []
            yield attempt(*remedy, *other)
        for build in providers:
            yield self._back(index, state, error, build)
        for build in involved:
            yield from map(attempt, self._forward(index, build))
        name = _project_for(error.causes[0]) if error.causes else None
        if name and name not in builds and (added := attempt(Wish(name, lambda build: True))):
            yield replace(added, by_name=(*state.by_name, name))

    def _movable(self, index: ReleaseIndex, name: str) -> bool:
        return name not in self._start.install.builds or index.holds(self._start.install.builds[name])

    def _forward(self, index: ReleaseIndex, build: Build) -> list[Wish]:
        """Choose the newest release of the build's own series, then that of its major version, then the newest."""
        newer = around(index, build, index.releases(build.name))[0] if self._movable(index, build.name) else []
        own = build.version.split(".")
        picks = (next((b for b in newer if b.version.split(".")[:parts] == own[:parts]), None) for parts in (2, 1, 0))
        return [_exactly(pick) for pick in dict.fromkeys(picks) if pick]

    def _back(self, index: ReleaseIndex, state: Candidate, error: Finding, build: Build) -> Candidate | None:
        """Find the newest older series that is rid of the error, in growing steps and then by halving.

        What a name was removed from had it for a run of releases, and the oldest lack it too.
        """
        older = around(index, build, index.releases(build.name))[2] if self._movable(index, build.name) else []
        series = by_series(older)
        if series[1:] and build.name != error.package and series_of(series[0][0]) == series_of(build):
            del series[0]  # a patch release seldom removes anything
        found, failing, beyond = None, -1, len(series)
        while beyond - failing > 1:
            at = min(max(0, 2 * failing + 1), beyond - 1) if beyond == len(series) else (failing + beyond) // 2
            candidate = self._granting(index, state, [_exactly(series[at][0])])
            if candidate and _has(candidate, error):
                failing = at
            else:
                found, beyond = candidate or found, at
        return found

    def _granting(self, index: ReleaseIndex, state: Candidate, wishes: Sequence[Wish]) -> Candidate | None:
        """Resolve and judge. None if nothing resolves, nothing changes, or a smaller repair is known already."""
        names = {wish.name for wish in wishes}
        wishes = (*wishes, *(wish for wish in state.wishes if wish.name not in names))
        before = self._start.install.builds
        install = smallest_change(self._start.install, index, wishes)
        if install is None or install.builds in (state.install.builds, before):
            return None
        pairs = (Swap(name, before.get(name), install.builds.get(name)) for name in {**before, **install.builds})
        changes = tuple(change for change in pairs if change.old is not change.new)
        candidate = replace(state, install=install, wishes=wishes, index=index, changes=changes)
        with suppress(Unusable):
            return self._with_errors(candidate) if self._could_win(candidate) else None
        return None

    def _with_errors(self, candidate: Candidate) -> Candidate:
        key = _identity(candidate), bool(self._given_up)
        if key not in self._judged:
            if self.trials >= MOST_TRIALS:
                raise SearchLimit(f"{MOST_TRIALS} candidates")
            self._judged[key] = tuple(self._judge(candidate, not self._given_up))
        return replace(candidate, errors=self._judged[key])


class Unusable(Exception):
    """A candidate cannot be judged, since one of its files is gone or damaged."""


def unmet_requirements(install: Install, name: str) -> list[Requirement]:
    builds = install.builds
    needs = install.requires.get(name, ())
    return [need for need in needs if not (need.matches(builds[need.name]) if need.name in builds else need.optional)]


def causes_first(findings: Sequence[Finding], install: Install) -> list[Finding]:
    """Sort by severity and depth. A requirement that a failing package lacks is a warning, as the likeliest cause."""
    failing = {finding.package for finding in findings if finding.is_error and finding.package}
    lacked = {need.name for name in failing for need in unmet_requirements(install, name)}

    def ranked(finding: Finding) -> Finding:
        is_cause = finding.package in lacked and has_trait(finding.check, Trait.UNMET, Trait.CONFLICT)
        return replace(finding, severity=Severity.WARNING) if is_cause else finding

    return sorted(map(ranked, findings), key=lambda found: (-found.severity.rank, depth_of(found)))


def depth_of(finding: Finding) -> tuple[int, bool]:
    """Order faults as users meet them. One of a whole build, such as its CUDA, comes before one of a library in it."""
    return list(Level).index(finding.level), bool(finding.causes and finding.causes[0].file)


def _providers(error: Finding) -> list[str]:
    """Name the other packages that the first fault of an error points to."""
    causes = (cause for cause in error.causes if cause.module in (None, error.causes[0].module))
    return [name for name in dict.fromkeys(cause.provider for cause in causes) if name and name != error.package]


def _identity(candidate: Candidate) -> object:
    return frozenset(candidate.changes), candidate.library_path


def _has(candidate: Candidate, error: Finding) -> bool:
    """Whether a candidate still has the first fault that an error tells of."""

    def faults(finding: Finding) -> list[object]:
        return [(cause.module, cause.name, cause.library, cause.provider) for cause in finding.causes] or [None]

    return any(other.key == error.key and faults(error)[0] in faults(other) for other in candidate.errors)


def _exactly(release: Build) -> Wish:
    return Wish(release.name, lambda build: build.version == release.version)


def _again(installed: Build) -> Wish:
    return Wish(installed.name, lambda build: build is not installed and build.version == installed.version)


def _project_for(cause: Cause) -> str | None:
    """Name the project that a missing module is likely to come from. Anyone may hold a standard module's name."""
    if not cause.module or cause.name or cause.provider:
        return None
    projects: dict[str, str] = read_table("monitor.inspection", "projects.toml")
    top = cause.module.partition(".")[0]
    return projects.get(top) or (required_name(top) if top[:1].isalpha() and not minors_with(top) else None)
