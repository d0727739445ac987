"""What the checks of an install ask for, answered from given packages. Each Build's `native` is its GivenPackage."""

from collections.abc import Callable, Collection, Mapping, Sequence

from checks.model.binary import Binary
from checks.model.build import Build, Install, Requirement
from checks.model.cell import Cell
from checks.model.evidence import BadFile, InstallEvidence, Probe
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.members import MemberList
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.binaries.members import MemberReader
from monitor.binaries.tracer import Tracer


class GivenEvidence(InstallEvidence):
    """There is no index: nothing else is listed, and what is given is at hand."""

    def __init__(
        self, members: MemberReader, tracer: Tracer, smoke: Callable[[Resolution, Collection[Build]], SmokeResult]
    ) -> None:
        self._members, self._tracer, self._smoke = members, tracer, smoke

    def roots(self, cell: Cell) -> Sequence[Requirement]:
        return ()

    def listed(self, cell: Cell, name: str) -> Sequence[Build]:
        return ()

    def candidates(self, cell: Cell, name: str) -> Sequence[Build]:
        return ()

    def probe(self, build: Build) -> Probe:
        return Probe(200, build.size)

    def fetchable(self, install: Install, tracked: Collection[str]) -> Sequence[BadFile]:
        return ()

    def verify(self, build: Build) -> None:
        """No hash is listed."""

    def flaw(self, cell: Cell, build: Build) -> BadFile | None:
        """The archives are read whole, and `bad-metadata` judges them with the libraries."""
        return None

    def binaries(
        self, subjects: Sequence[Build], others: Sequence[Build] = (), imported: Sequence[str] = ()
    ) -> Sequence[Binary]:
        return [build.native.binary for build in (*subjects, *others)]

    def imports(self, builds: Sequence[Build], query: ImportQuery) -> ImportTrace:
        return self._tracer.trace([build.native.file for build in builds if build.version], query)

    def losses(self, before: Build, after: Build) -> Sequence[Loss]:
        return self._tracer.losses(before.native.file, after.native.file)

    def members(self, build: Build) -> MemberList:
        """Libraries that no record lists make a package with no version, which has no list of members either."""
        return self._members.members(build.native.file) if build.version else MemberList()

    def texts(self, build: Build, paths: Collection[str]) -> Mapping[str, str]:
        return self._members.texts(build.native.file, paths)

    def smoke(self, resolution: Resolution, builds: Collection[Build]) -> SmokeResult:
        return self._smoke(resolution, builds)
