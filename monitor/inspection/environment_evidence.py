"""What the checks ask for, answered from an environment in which some packages may be replaced by listed files."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from checks.linking.system import Search, System, is_musl
from checks.model.binary import Binary
from checks.model.build import Build, Install
from checks.model.cell import Cell, parse_platform
from checks.model.evidence import BadFile
from checks.model.facts import Answer, Binaries, FactRequest, Importing, SmokeRun
from checks.model.imports import ImportTrace
from monitor.binaries.environment import read_from_disk, read_what_loads
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.installed import site_folders
from monitor.inspection.environment import Installation
from monitor.inspection.evidence import GivenEvidence
from monitor.inspection.packages import GivenPackage

if TYPE_CHECKING:
    from monitor.sources.base import Source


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
            answer = self.examiner.smoke(request.resolution, self.imports, root, library_path)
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
