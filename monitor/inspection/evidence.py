"""What the checks ask for, answered from given files or an environment. Each Build's `native` is its GivenPackage."""

import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from checks.linking.system import Search, System, is_musl
from checks.model.binary import Binary
from checks.model.build import Build, Install, Resolution
from checks.model.cell import Cell, parse_platform
from checks.model.evidence import Answer, BadFile, Binaries, FactRequest, Importing, InstallEvidence, Members, SmokeRun
from checks.model.imports import ImportTrace
from checks.model.members import MemberList
from checks.model.policy import Policy
from checks.model.smoke import SmokeResult
from monitor.binaries.environment import read_from_disk, read_what_loads
from monitor.binaries.given import given_file
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.installed import site_folders
from monitor.binaries.store import CacheStore
from monitor.config.settings import Config
from monitor.fetch.client import Http
from monitor.inspection.environment import Installation
from monitor.inspection.packages import GivenPackage
from monitor.jobs.executor import JobExecutor
from monitor.progress import Progress

if TYPE_CHECKING:
    from monitor.sources.base import Source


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
        self, resolution: Resolution, imports: tuple[str, ...], root: Path | None = None, *library_path: str
    ) -> SmokeResult:
        """Test the environment at `root` as it stands; with none, a new one of the resolution's files."""
        from monitor.smoke.environment import PythonEnvironment
        from monitor.smoke.settings import GIGABYTE, SmokeSettings
        from monitor.smoke.tester import SmokeTester

        tester = SmokeTester(self.config, self.http, self.progress)
        settings = SmokeSettings(imports, memory=int(self.config.smoke_memory_gb * GIGABYTE))
        if not root:
            return tester.test(resolution, settings)
        environment = PythonEnvironment(root, tuple(filter(Path.is_dir, map(Path, library_path))))
        return tester.test_environment(environment, resolution.tracked, settings)


@dataclass
class GivenEvidence(InstallEvidence):
    """There is no index: nothing else is listed, and what is given is at hand."""

    examiner: Examiner
    imports: tuple[str, ...]  # for a smoke test

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        """Judge a wheel's metadata as a scan does. If that cannot be read, the deeper levels say why."""
        from monitor.sources.pip.machines import PIP, Machines
        from monitor.sources.pip.metadata import Metadata, flaw_in, python_flaw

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


def is_installed(build: Build) -> bool:
    return isinstance(build.native, GivenPackage)


@dataclass
class EnvironmentEvidence(GivenEvidence):
    """The libraries of a listed file get the paths that they would have once installed."""

    installation: Installation
    install: Install
    search: Search
    source: "Source | None" = None  # lists the files that are not installed

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        return None if is_installed(build) or not self.source else self.source.flaw(cell, build)

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        answer: Any
        if isinstance(request, Binaries):
            answer = self._binaries(request, builds)
        elif isinstance(request, SmokeRun):
            root, library_path = self.installation.root, self.search.library_path
            answer = self.examiner.smoke(request.resolution, self.imports, root, *library_path)
        elif all(map(is_installed, builds)):
            answer = super().facts(request, *builds)
        else:
            answer = self.examiner.executor.answer(request, *(self._file(build) for build in builds if build.version))
            answer = self._placed_trace(answer) if isinstance(request, Importing) else answer
        return cast(Answer, answer)

    def _file(self, build: Build) -> PackageFile:
        if is_installed(build) or not self.source:
            return cast(PackageFile, build.native.file)
        return self.source.session.contents.package_files([build])[0]

    def _binaries(self, request: Binaries, builds: Sequence[Build]) -> list[Binary]:
        by_file = {build.file: build for build in builds if not is_installed(build)}

        def read(binary: Binary, paths: Collection[str]) -> Binary:
            if binary.file not in by_file:
                return read_from_disk(binary, paths)
            wanted = {*binary.paths} - binary.unread.difference(paths)
            return self._read_listed(by_file[binary.file], wanted) if wanted & binary.unread else binary

        binaries = [build.native.binary if is_installed(build) else self._read_listed(build, ()) for build in builds]
        subjects, others = binaries[: request.whole], binaries[request.whole :]
        if len(builds) < len(self.install.builds):  # only the whole install can say what is loaded
            return [*(read(binary, binary.unread) for binary in subjects), *others]
        cell = self.installation.cell
        search = self.search if cell.platform == self.installation.environment.platform else Search()
        system = System(parse_platform(cell.platform), cell.python, is_musl(binaries), search=search)
        return read_what_loads(subjects, others, request.imported, system, read)

    def _folder(self, build: Build) -> str:
        root = self.installation.root
        return (next(iter(site_folders(root)), root) if build.file.endswith(".whl") else root).as_posix()

    def _read_listed(self, build: Build, paths: Collection[str]) -> Binary:
        folder = self._folder(build)
        inside = tuple(sorted(posixpath.relpath(path, folder) for path in paths))
        [binary] = self.examiner.executor.answer(Binaries(0, inside), self._file(build))

        def placed(path: str) -> str:
            return posixpath.normpath(f"{folder}/{path}")

        return replace(
            binary,
            paths=tuple(map(placed, binary.paths)),
            links={placed(path): placed(target) for path, target in binary.links.items()},
            libraries=tuple(replace(library, path=placed(library.path)) for library in binary.libraries),
            unread=frozenset(map(placed, binary.unread)),
            faults=tuple(fault._replace(path=fault.path and placed(fault.path)) for fault in binary.faults),
        )

    def _placed_trace(self, trace: ImportTrace) -> ImportTrace:
        folders = {name: self._folder(build) for name, build in self.install.builds.items() if not is_installed(build)}
        loads = (load._replace(path=posixpath.join(folders.get(load.package, ""), load.path)) for load in trace.loads)
        return replace(trace, loads=tuple(loads))
