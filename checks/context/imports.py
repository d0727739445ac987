"""What importing one install would run, and which release of a dependency would have let it."""

from collections.abc import Sequence

from checks.context.cached import cached_fact
from checks.context.check import NotChecked
from checks.context.install import InstallContext
from checks.model.build import Build
from checks.model.cell import ANY_PYTHON
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.imports import ImportFault, ImportQuery, ImportTrace

_INTERPRETERS = ("python", "python_abi", "cpython")  # conda packages; the table of the standard library stands for them


class Imports:
    """`trace` may raise NotChecked, Waiting, Unknown or BadFile."""

    def __init__(self, context: InstallContext) -> None:
        self._context = context

    @cached_fact
    def python(self) -> str:
        context = self._context
        if context.cell.python != ANY_PYTHON:
            return context.cell.python
        if interpreter := context.install.builds.get("python"):
            is_free_threaded = "_cp3" in interpreter.file and interpreter.file.partition("_cp3")[2][2:3] == "t"
            return ".".join(interpreter.version.split(".")[:2]) + "t" * is_free_threaded
        raise NotChecked("the install holds no Python")

    @cached_fact
    def trace(self) -> ImportTrace:
        context = self._context
        if not self.python.startswith("3."):
            raise NotChecked(f"Python {self.python} is not read")
        complete = not any(map(context.not_at_hand, context.install.builds))
        complete = complete and not any(build.sdist for build in context.install.builds.values())
        query = ImportQuery(context.cell.platform, self.python, context.policy.imports, context.tracked_names, complete)
        return context.evidence.imports(self._with_python(sorted(context.install.builds)), query)

    def _with_python(self, names: Sequence[str]) -> list[Build]:
        """Pick the builds that can hold modules. A conda package that needs no Python has none, and may be huge."""
        context, install = self._context, self._context.install
        builds = [install.builds[name] for name in names if name in install.builds and not install.builds[name].sdist]
        if context.policy.kind != "conda":
            return builds
        return [
            build
            for build in builds
            if build.name not in _INTERPRETERS
            if context.is_given
            or build in context.tracked
            or any(requirement.name in _INTERPRETERS for requirement in install.requires.get(build.name, ()))
        ]

    def bound_that_works(self, fault: ImportFault) -> str | None:
        """Return a requirement on the provider that admits a listed release with what is missing, and not this one."""
        context = self._context
        current = context.install.builds.get(fault.provider or "")
        if current is None:
            return None
        try:
            by_version: dict[str, Build] = {}
            for build in context.evidence.candidates(context.cell, current.name):
                if not build.sdist:
                    by_version.setdefault(build.version, build)
            releases = sorted(by_version.values(), key=lambda build: build.release)
            older = [build for build in reversed(releases) if build.release < current.release]
            newer = [build for build in releases if build.release > current.release]
            if newer and self._provides(newer[-1], fault):
                return f"{current.name}>={_public(newer[self._first_providing(newer, len(newer) - 1, fault)])}"
            # The name is there in a run of releases, and the oldest lack it too, so look back in growing steps.
            tried = [min(2**power - 1, len(older) - 1) for power in range(7)] if older else []
            found = next((index for index in dict.fromkeys(tried) if self._provides(older[index], fault)), None)
            if found is not None:
                return f"{current.name}<{_public([current, *older][self._first_providing(older, found, fault)])}"
        except (Waiting, Unknown, BadFile):
            pass  # the fault stands, and a later scan may be able to name the bound
        return None

    def _first_providing(self, builds: Sequence[Build], known: int, fault: ImportFault) -> int:
        lacking = -1
        while known - lacking > 1:
            middle = (known + lacking) // 2
            lacking, known = (lacking, middle) if self._provides(builds[middle], fault) else (middle, known)
        return known

    def _provides(self, provider: Build, fault: ImportFault) -> bool:
        context = self._context
        others = self._with_python(sorted(set(context.install.closure(provider.name)) - {provider.name}))
        root = f"{fault.module}:{fault.name}" if fault.name else fault.module
        query = ImportQuery(context.cell.platform, self.python, [root], (), True)
        trace = context.evidence.imports([provider, *others], query)
        return not trace.damaged and not any(not found.chain for found in trace.faults)


def _public(build: Build) -> str:
    return build.version.partition("+")[0]
