"""Evidence that needs a file's bytes: its binaries, its hash, and whether it imports."""

import hashlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.evidence import BadFile, Waiting
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.members import MemberList
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.binaries.package_file import PackageFile
from monitor.fetch.ranges import FileNotServed
from monitor.sources.files import Files, unreachable
from monitor.sources.overlay import local_path
from monitor.text import redact

if TYPE_CHECKING:
    from monitor.jobs.executor import Job, JobExecutor
    from monitor.jobs.smoke_tests import SmokeTests


class Contents:
    """With `defer`, a job that has not been done is handed over, and its answer is Waiting."""

    def __init__(
        self,
        watch: str,
        files: Files,
        open_executor: "Callable[[], JobExecutor]",
        defer: "Callable[[Job], None] | None",
        smoke_tests: "SmokeTests | None" = None,
    ) -> None:
        self._smoke_tests = smoke_tests
        self._watch, self._files, self._open_executor, self._defer = watch, files, open_executor, defer
        self._executor: JobExecutor | None = None
        self._opening = threading.Lock()

    def binaries(
        self, subjects: Sequence[Build], others: Sequence[Build], imported: Sequence[str] = ()
    ) -> Sequence[Binary]:
        facts: list[Binary] = self._answer(subjects, others, imported=tuple(imported))
        return facts

    def imports(self, builds: Sequence[Build], query: ImportQuery) -> ImportTrace:
        trace: ImportTrace = self._answer(builds, (), query=query) if builds else ImportTrace()
        return trace

    def losses(self, before: Build, after: Build) -> Sequence[Loss]:
        losses: list[Loss] = self._answer([after], [before], finds_losses=True)
        return losses

    def members(self, build: Build) -> MemberList:
        with _gone_as_bad_file([build]):
            return self._opened().members.members(self._file(build))

    def texts(self, build: Build, paths: Collection[str]) -> Mapping[str, str]:
        with _gone_as_bad_file([build]):
            return self._opened().members.texts(self._file(build), paths)

    def smoke(self, resolution: Resolution, builds: Collection[Build]) -> SmokeResult:
        """Return what installing and importing `builds` does. `resolution` names the same files."""
        if not self._smoke_tests:
            return SmokeResult(skipped="the watch does not ask for smoke tests")

        def contents() -> str:
            for build in builds:
                if not build.digest:
                    self._files.probe(build)
            keys = sorted((build.file, self._file(build).key) for build in builds)
            return hashlib.sha256(repr(keys).encode()).hexdigest()

        return self._smoke_tests.result(resolution, contents)

    def verify(self, build: Build) -> None:
        algorithm, _, listed = (build.digest or "").partition("=")
        served = self._answer([build], (), algorithm=algorithm)
        if served != listed:
            hashes = f"Listed: {build.digest}", f"Served: {algorithm}={served}", redact(build.url)
            raise BadFile(build, "hash-mismatch", "does not match its listed hash", *hashes)

    def _file(self, build: Build, as_served: bool = False) -> PackageFile:
        """Known by its listed hash; without one, or when that is in question, by what the host says of it."""
        if build.digest and not as_served:
            location = local_path(build) or build.url
            return PackageFile(build.name, build.version, build.file, location, build.digest, build.size)
        probe = self._files.probe(build).result()
        if probe.absent:
            raise unreachable(build, build.url, probe.status)
        key = f"{redact(build.url)} {probe.etag} {probe.size} {build.digest}"
        return PackageFile(build.name, build.version, build.file, build.url, key, probe.size)

    def _answer(self, subjects: Sequence[Build], others: Sequence[Build], **question: Any) -> Any:
        """Return the result of a job. `question` holds the fields of Job that say what is wanted."""
        from monitor.jobs.executor import Job

        executor, builds = self._opened(), [*subjects, *others]
        for build in builds:
            if not build.digest:
                self._files.probe(build)
        files = tuple(self._file(build, as_served="algorithm" in question) for build in builds)
        job = Job(self._watch, files[: len(subjects)], files[len(subjects) :], **question)
        if self._defer is None:
            with _gone_as_bad_file(builds):
                return executor.do(job)
        if (result := executor.result(job)) is None:
            self._defer(job)
            raise Waiting
        return result

    def _opened(self) -> "JobExecutor":
        with self._opening:
            self._executor = self._executor or self._open_executor()
            return self._executor


@contextmanager
def _gone_as_bad_file(builds: Sequence[Build]) -> Iterator[None]:
    try:
        yield
    except FileNotServed as gone:
        build = next((build for build in builds if build.url == gone.url), builds[0])
        raise unreachable(build, build.url, gone.status) from None
