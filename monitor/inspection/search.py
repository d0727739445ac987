"""The search for the fewest changes after which an environment has no error. Each candidate is judged by the engine."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from checks.context.install import InstallContext
from checks.imports.stdlib import minors_with
from checks.model.binary import required_name
from checks.model.build import Build, Install, Requirement
from checks.model.finding import Cause, Finding, Level
from checks.model.tables import read_table
from monitor.inspection.outcome import Swap, depth_of, unmet_requirements
from monitor.inspection.owners_index import OwnersIndex
from monitor.inspection.packages import Need
from monitor.inspection.smallest_change import by_series, other_than, series_of, smallest_change

MOST_TRIALS = 40
MOST_MINUTES = 3  # after which no further candidate is started
LABEL = "Looking for a repair"


class SearchLimit(Exception):
    """The search may not go on. The message can follow "stopped after"."""


@dataclass(frozen=True)
class Candidate:
    """An environment as it would be after a repair."""

    install: Install
    errors: tuple[Finding, ...]
    index: OwnersIndex  # that the changes come from
    dropped: tuple[str, ...] = ()  # folders of LD_LIBRARY_PATH
    wishes: tuple[Requirement, ...] = ()
    changes: tuple[Swap, ...] = ()
    by_name: tuple[str, ...] = ()  # packages that were added only because a missing module has their name
    passed: InstallContext | None = None  # what it was judged in, if it has no error

    @property
    def size(self) -> int:
        return len(self.changes) + len(self.dropped)

    @property
    def library_path(self) -> tuple[str, ...]:
        folders = self.index.installation.environment.search.library_path
        return tuple(folder for folder in folders if folder not in self.dropped)


class RepairSearch:
    """`judge` gives a candidate its errors, or None if it cannot. It is told whether the first of them will do."""

    def __init__(
        self, start: Candidate, indexes: Sequence[OwnersIndex], judge: Callable[[Candidate, bool], Candidate | None]
    ) -> None:
        self._start, self._indexes, self._judge = start, indexes, judge
        self._deadline, self._given_up = time.monotonic() + 60 * MOST_MINUTES, set[object]()
        self.judged: dict[object, Candidate | None] = {}
        self.best: Candidate | None = None

    def _open(self, candidate: Candidate) -> list[Finding]:
        return sorted((error for error in candidate.errors if error.key not in self._given_up), key=depth_of)

    def deepen(self, state: Candidate, seen: set[object]) -> None:
        """Try every move against the first error, and only then go on from those that leave others.

        `best` becomes a candidate with no error, else one that leaves only what no move mends. Raises SearchLimit.
        """
        while errors := self._open(state):
            unfinished = []
            for candidate in self._moves(state, errors[0]):
                if self._open(candidate):
                    unfinished.append(candidate)
                elif self._could_win(candidate):
                    self.best = candidate
                    if candidate.size <= max(1, state.size):
                        return
            for candidate in sorted(unfinished, key=lambda one: (len(one.errors), one.size)):
                if self._could_win(candidate) and _identity(candidate) not in seen:
                    seen.add(_identity(candidate))
                    self.deepen(candidate, seen)
            if self.best or state is not self._start:
                return
            # Give up the error that kept the search from its end: one that every candidate still has, else the first.
            lasting = (e for e in errors[1:] if unfinished and all(_has(candidate, e) for candidate in unfinished))
            self._given_up.add(next(lasting, errors[0]).key)
            seen.clear()

    def _could_win(self, candidate: Candidate) -> bool:
        return self.best is None or candidate.size < self.best.size

    def _moves(self, state: Candidate, error: Finding) -> Iterator[Candidate]:
        """Yield the candidates that are rid of an error, the least intrusive kinds first."""
        for folder in state.library_path if error.level is not Level.IMPORTS else ():
            candidate = self._with_errors(replace(state, dropped=(*state.dropped, folder)))
            if candidate and not _has(candidate, error):
                yield candidate
        for index in [state.index] if state.wishes else self._indexes:
            found = None
            for found in filter(None, self._moves_in(index, state, error)):
                yield found
            # An older release of what the user asked for is the last resort, since it may lack what they use.
            if found is None and (importer := state.install.builds.get(error.package or "")):
                yield from filter(None, [self._back(index, state, error, importer)])

    def _moves_in(self, index: OwnersIndex, state: Candidate, error: Finding) -> Iterator[Candidate | None]:
        builds, damage = state.install.builds, index.installation.environment.damage
        importer = builds.get(error.package or "")
        moved = [wish.name for wish in state.wishes if wish.name != error.package]  # suspects, if nothing is named
        providers = state.install.pick(_providers(error) or moved)
        involved = [*filter(None, [importer]), *providers]
        may_be_corrupt = error.breaks and not (providers or error.remedy or any(c.library for c in error.causes))

        def attempt(*wishes: Requirement) -> Candidate | None:
            candidate = self._granting(index, state, wishes)
            return None if candidate is None or _has(candidate, error) else candidate

        for build in involved:
            rivals = [*(damage[build.name].replaced.values() if build.name in damage else ())]
            rivals += (name for name in damage if build.name in damage[name].replaced.values())
            is_suspect = may_be_corrupt and build is self._start.install.builds.get(build.name)
            if build.name in damage or rivals or is_suspect:
                yield from (attempt(_again(other)) for other in (build, *state.install.pick(dict.fromkeys(rivals))))
        if unmet := [need for build in involved for need in unmet_requirements(state.install, build.name)]:
            yield attempt(*unmet)
        if remedy := list(map(index.requirement, error.remedy)):
            other = [other_than(importer)] if importer and any(w.name == importer.name for w in remedy) else []
            yield attempt(*remedy, *other)
        for build in providers:
            yield self._back(index, state, error, build)
        for build in involved:  # the newest release of its own series, then of its major version, then of all
            newer, own = self._around(index, build)[0], build.version.split(".")
            picks = (next((b for b in newer if b.version.split(".")[:size] == own[:size]), None) for size in (2, 1, 0))
            yield from (attempt(_exactly(pick)) for pick in dict.fromkeys(picks) if pick)
        name = _project_for(error.causes[0]) if error.causes else None
        if name and name not in builds and (added := attempt(Need(name, lambda build: True))):
            yield replace(added, by_name=(*state.by_name, name))

    def _around(self, index: OwnersIndex, build: Build) -> tuple[list[Build], ...]:
        installed = self._start.install.builds.get(build.name)
        return index.around(build, () if installed and not index.holds(installed) else None)

    def _back(self, index: OwnersIndex, state: Candidate, error: Finding, build: Build) -> Candidate | None:
        """Find the newest older series that is rid of the error, in growing steps and then by halving.

        What a name was removed from had it for a run of releases, and the oldest lack it too.
        """
        series = by_series(self._around(index, build)[2])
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

    def _granting(self, index: OwnersIndex, state: Candidate, wishes: Sequence[Requirement]) -> Candidate | None:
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
        return self._with_errors(candidate) if self._could_win(candidate) else None

    def _with_errors(self, candidate: Candidate) -> Candidate | None:
        if (key := (_identity(candidate), bool(self._given_up))) not in self.judged:
            if len(self.judged) >= MOST_TRIALS:
                raise SearchLimit(f"{MOST_TRIALS} candidates")
            if time.monotonic() > self._deadline:
                raise SearchLimit(f"{MOST_MINUTES} minutes. What it read is kept, so another run gets further")
            candidate.index.examiner.progress(LABEL, len(self.judged) + 1, None)
            self.judged[key] = self._judge(candidate, not self._given_up)
        judged = self.judged[key]
        return judged and replace(candidate, errors=judged.errors, passed=judged.passed)


def _providers(error: Finding) -> list[str]:
    """Name the other packages that the first fault of an error points to."""
    causes = (cause for cause in error.causes if cause.module in (None, error.causes[0].module))
    return [name for name in dict.fromkeys(cause.provider for cause in causes) if name and name != error.package]


def _identity(candidate: Candidate) -> object:
    return frozenset(candidate.changes), frozenset(candidate.dropped)


def _has(candidate: Candidate, error: Finding) -> bool:
    """Whether a candidate still has the first fault that an error tells of."""

    def faults(finding: Finding) -> list[object]:
        return [(cause.module, cause.name, cause.library, cause.provider) for cause in finding.causes] or [None]

    return any(other.key == error.key and faults(error)[0] in faults(other) for other in candidate.errors)


def _exactly(release: Build) -> Need:
    return Need(release.name, lambda build: build.version == release.version)


def _again(installed: Build) -> Need:
    return Need(installed.name, lambda build: build is not installed and build.version == installed.version)


def _project_for(cause: Cause) -> str | None:
    """Name the project that a missing module is likely to come from. Anyone may hold a standard module's name."""
    if not cause.module or cause.name or cause.provider:
        return None
    projects: dict[str, str] = read_table("monitor.inspection", "projects.toml")
    top = cause.module.partition(".")[0]
    return projects.get(top) or (required_name(top) if top[:1].isalpha() and not minors_with(top) else None)
