"""What importing one install would run, and which release of a dependency would have let it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from checks.context.check import NotChecked
from checks.context.install import InstallContext, cached_fact
from checks.model.build import Build, Install
from checks.model.cell import ANY_PYTHON, is_glob
from checks.model.evidence import BadFile, Importing, Unknown, Waiting
from checks.model.finding import Level
from checks.model.imports import ImportFault, ImportQuery, ImportTrace
from checks.model.memory import Saved

_INTERPRETERS = ("python", "python_abi", "cpython")  # conda packages; the table of the standard library stands for them


@dataclass(frozen=True)
class Matched:
    """Of the modules that the globs in `imports` match, those that have imported in a cell."""

    globs: tuple[str, ...]
    modules: tuple[str, ...]


MATCHED = Saved("matched-imports", Matched)


class Imports:
    """`trace` may raise NotChecked, Waiting, Unknown or BadFile."""

    def __init__(self, context: InstallContext) -> None:
        self._context = context
        self.globs = tuple(filter(is_glob, context.policy.imports))
        self.project = context.policy.project.package if context.policy.project else None

    @cached_fact
    def python(self) -> str:
        context = self._context
        if context.cell.python != ANY_PYTHON:
            return context.cell.python
        if interpreter := context.install.builds.get("python"):
            is_free_threaded = interpreter.file.partition("_cp3")[2][2:3] == "t"
            return ".".join(interpreter.version.split(".")[:2]) + "t" * is_free_threaded
        raise NotChecked("the install holds no Python")

    @cached_fact
    def trace(self) -> ImportTrace:
        if not self.python.startswith("3."):
            raise NotChecked(f"Python {self.python} is not read")
        return self._trace(self._context.install, further=self._stopped_importing)

    def remember(self) -> None:
        """Keep a module that a glob matches under watch from when it first imports until it is removed."""
        if self.globs:
            modules = (name for name, imports in self.matched.items() if imports or name in self._stopped_importing)
            self._context.remember(MATCHED, Matched(self.globs, tuple(modules)))

    @cached_fact
    def matched(self) -> Mapping[str, bool]:
        """Whether each module that a glob matches imports."""
        return self._trace(self._context.install, globs=self.globs).matched if self.globs else {}

    @cached_fact
    def _stopped_importing(self) -> list[str]:
        context = self._context
        if not (failing := [name for name, imports in self.matched.items() if not imports]):
            return []
        if (known := context.recall(MATCHED)) and known.globs == self.globs:
            return sorted(set(known.modules).intersection(failing))
        with suppress(BadFile):
            if install := context.previous_install() or next(self.earlier_installs(), None):
                before = self._trace(install, globs=self.globs).matched
                return [name for name in failing if before.get(name)]
        return []

    def earlier_installs(self) -> Iterator[Install]:
        """Yield this install with the tracked packages of each listed night before it, the latest first."""
        context = self._context
        tracked, seen = list(context.tracked), set(context.tracked)
        while not seen.issuperset(tracked := [context.previous(build) or build for build in tracked]):
            seen.update(tracked)
            yield replace(context.install, builds={**context.install.builds, **{each.name: each for each in tracked}})

    def faults_in(self, install: Install) -> Sequence[ImportFault]:
        """Import the same modules from another install."""
        return self._trace(install, further=self._stopped_importing).faults

    def _trace(self, install: Install, further: Sequence[str] = (), globs: Sequence[str] = ()) -> ImportTrace:
        context, project = self._context, self._context.policy.project
        complete = not any(map(context.not_at_hand, context.install.builds))
        query = ImportQuery(
            context.cell.platform,
            self.python,
            [name for name in context.policy.imports if name not in self.globs],
            context.tracked_names,
            complete and not any(build.sdist for build in install.builds.values()),
            [*further, *(project.modules if project else ())],
            globs,
            self.project.name if self.project else None,
        )
        builds = self._with_python(install, sorted(install.builds.keys() - {query.project}))
        request = Importing(query, urgent=Level.LIBRARIES in context.levels)
        return context.evidence.facts(request, *builds, *filter(None, [self.project]))

    def _with_python(self, install: Install, names: Sequence[str]) -> list[Build]:
        """Pick the builds that can hold modules. A conda package that needs no Python has none, and may be huge."""
        context = self._context
        builds = [build for build in install.pick(names) if not build.sdist]
        if context.policy.kind != "conda":
            return builds
        return [
            build
            for build in builds
            if build.name not in _INTERPRETERS
            if context.is_given
            or build.name in context.tracked_names
            or any(requirement.name in _INTERPRETERS for requirement in install.requires.get(build.name, ()))
        ]

    def bound_that_works(self, fault: ImportFault) -> str | None:
        """Return a requirement on the provider that admits a listed release with what is missing, and not this one."""
        context = self._context
        current = context.install.builds.get(fault.provider or "")
        if current is None:
            return None
        with suppress(Waiting, Unknown, BadFile):  # the fault stands, and a later scan may be able to name the bound
            candidates = context.evidence.candidates(context.cell, current.name)
            best = {build.version: build for build in reversed(candidates) if not build.sdist}
            releases = sorted(best.values(), key=lambda build: build.release)
            older = [build for build in reversed(releases) if build.release < current.release]
            newer = [build for build in releases if build.release > current.release]
            provides = partial(self._provides, fault=fault)
            if newer and provides(newer[-1]):
                return f"{current.name}>={newer[bisect_left(newer[:-1], True, key=provides)].public_version}"
            # The name is there in a run of releases, and the oldest lack it too, so look back in growing steps.
            for step in dict.fromkeys(min(2**power - 1, len(older) - 1) for power in range(7)) if older else ():
                if provides(older[step]):
                    first_lacking = [current, *older][bisect_left(older[:step], True, key=provides)]
                    return f"{current.name}<{first_lacking.public_version}"
        return None

    def _provides(self, provider: Build, fault: ImportFault) -> bool:
        context = self._context
        others = self._with_python(context.install, sorted(context.install.closure(provider.name)))
        root = f"{fault.module}:{fault.name}" if fault.name else fault.module
        query = ImportQuery(context.cell.platform, self.python, [root], (), True)
        trace = context.evidence.facts(Importing(query), provider, *others)
        return not trace.damaged and all(found.chain for found in trace.faults)
