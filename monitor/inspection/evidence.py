"""What the checks of an install ask for, answered from given packages. Each Build's `native` is its GivenPackage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from checks.model.build import Build, Install, Requirement, Resolution
from checks.model.cell import Cell
from checks.model.evidence import BadFile, InstallEvidence, Probe
from checks.model.facts import Answer, Binaries, FactRequest, Members, SmokeRun
from checks.model.members import MemberList
from checks.model.policy import Policy
from checks.model.smoke import SmokeResult
from monitor.binaries.given import given_file
from monitor.binaries.store import CacheStore
from monitor.config.settings import Config
from monitor.fetch.client import Http
from monitor.inspection.packages import GivenPackage
from monitor.jobs.executor import JobExecutor
from monitor.machine import local_platform
from monitor.progress import Progress
from monitor.smoke.settings import SmokeSettings
from monitor.sources.pip.installers import PIP
from monitor.sources.pip.metadata import Metadata, flaw_in, python_flaw
from monitor.sources.pip.tags import Machines


@dataclass(frozen=True)
class Examiner:
    """Reads and runs packages. No smoke test is kept, since whoever asks again has usually changed something."""

    config: Config
    http: Http
    progress: Progress
    how_to_skip: str = ""

    @cached_property
    def executor(self) -> JobExecutor:
        return JobExecutor(self.http, CacheStore(self.http.cache), self.progress, self.how_to_skip)

    def read(self, paths_or_urls: Iterable[str]) -> list[GivenPackage]:
        files = [given_file(name, self.http) for name in paths_or_urls]
        return list(map(GivenPackage, files, self.executor.libraries.gather(files) if files else ()))

    def smoke(
        self,
        resolution: Resolution,
        imports: tuple[str, ...],
        root: Path | None = None,
        library_path: Sequence[str] = (),
    ) -> SmokeResult:
        """Test the environment at `root` as it stands; with none, a new one of the resolution's files."""
        from monitor.smoke.environment import PythonEnvironment
        from monitor.smoke.tester import SmokeTester

        if not root and resolution.cell.platform != local_platform():
            return SmokeResult(skipped=f"this machine is {local_platform()}, not {resolution.cell.platform}")
        tester = SmokeTester(self.config, self.http, self.progress)
        settings = SmokeSettings(imports, memory=SmokeSettings.memory_of(self.config))
        if not root:
            return tester.test(resolution, settings)
        environment = PythonEnvironment(root, tuple(filter(Path.is_dir, map(Path, library_path))))
        return tester.test_environment(environment, resolution.tracked, settings)


@dataclass
class GivenEvidence(InstallEvidence):
    """There is no index: nothing else is listed, and what is given is at hand."""

    examiner: Examiner
    imports: tuple[str, ...]  # for a smoke test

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
        file, members = build.native.file, self.examiner.executor.members
        paths = members.members(file).files if file.is_wheel else ()
        found = [path for path in paths if path.endswith(".dist-info/METADATA") and path.count("/") == 1]
        for text in members.texts(file, found).values() if len(found) == 1 else ():
            metadata, machines = Metadata(text.partition("\n\n")[0].encode(), PIP), Machines(Policy.glibc, Policy.macos)
            if not metadata.is_past_limit:
                flaw = flaw_in(build, metadata, PIP)
                return flaw or python_flaw(build, cell.python, metadata.requires_python, machines)
        return None

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        """Libraries that no record lists make a package with no version, which has no other facts."""
        files = [build.native.file for build in builds if build.version]
        answer: Any
        if isinstance(request, Binaries):
            answer = [build.native.binary for build in builds]
        elif isinstance(request, SmokeRun):
            answer = self.examiner.smoke(request.resolution, self.imports)
        elif isinstance(request, Members) and not files:
            answer = MemberList()
        else:
            answer = self.examiner.executor.answer(request, *files)
        return cast(Answer, answer)
