"""What the checks of an install ask for, answered from given packages. Each Build's `native` is its GivenPackage."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, InstallEvidence, Probe
from checks.model.facts import Answer, Binaries, FactRequest, Members, SmokeRun
from checks.model.members import MemberList
from checks.model.policy import Policy
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.jobs.executor import JobExecutor
from monitor.sources.pip.installers import PIP
from monitor.sources.pip.metadata import Metadata, flaw_in, python_flaw
from monitor.sources.pip.tags import Machines


class GivenEvidence(InstallEvidence):
    """There is no index: nothing else is listed, and what is given is at hand."""

    def __init__(self, executor: JobExecutor, smoke: Callable[[Resolution, Collection[Build]], SmokeResult]) -> None:
        self._executor, self._smoke = executor, smoke

    def roots(self, cell: Cell) -> Sequence[Requirement]:
        return ()

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        return ()

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        return ()

    def probe(self, build: Build) -> Probe:
        return Probe(200, build.size)

    def fetchable(self, install: Install) -> Sequence[BadFile]:
        return ()

    def verify(self, build: Build) -> None:
        """No hash is listed."""

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        """Judge a wheel's metadata as a scan does. If that cannot be read, the deeper levels say why."""
        file, members = build.native.file, self._executor.members
        paths = members.members(file).files if file.is_wheel else ()
        found = [path for path in paths if path.endswith(".dist-info/METADATA") and path.count("/") == 1]
        for text in members.texts(file, found).values() if len(found) == 1 else ():
            metadata, machines = Metadata(text.partition("\n\n")[0].encode(), PIP), Machines(Policy.glibc, Policy.macos)
            if not metadata.is_past_limit:
                return flaw_in(build, metadata, PIP) or python_flaw(
                    build, cell.python, metadata.requires_python, machines
                )
        return None

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        """Libraries that no record lists make a package with no version, which has no other facts."""
        files = [build.native.file for build in builds if build.version]
        answer: Any
        if isinstance(request, Binaries):
            answer = [build.native.binary for build in builds]
        elif isinstance(request, SmokeRun):
            answer = self._smoke(request.resolution, builds)
        elif isinstance(request, Members) and not files:
            answer = MemberList()
        else:
            answer = self._executor.answer(request, *files)
        return cast(Answer, answer)
