"""The facts of listed files, with the host's damage told from the publisher's."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from checks.model.build import Build
from checks.model.evidence import Answer, Digest, FactRequest, Members, SmokeRun, Waiting
from checks.model.plain import digest_of
from checks.model.smoke import SmokeResult
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import CacheStore, FactStore, StoredOnly
from monitor.project.reading import read_project, tree_of
from monitor.sources.files import Files, hash_mismatch
from monitor.sources.overlay import is_given, local_path
from monitor.sources.visit import Visit
from monitor.text import redact

if TYPE_CHECKING:
    from monitor.jobs.executor import JobExecutor
    from monitor.jobs.smoke_tests import SmokeTests


class Contents:
    """Answers requests for facts in one look at one watch."""

    def __init__(self, visit: Visit, files: Files, session: ExitStack) -> None:
        self._visit, self._watch, self._http, self._files = visit, visit.watch, files.http, files
        self._store: FactStore = visit.handover.store if visit.handover else CacheStore(visit.cache)
        self._smoke_tests = session.enter_context(closing(self._new_smoke_tests())) if visit.watch.smoke else None

    def facts(self, request: FactRequest[Answer], *builds: Build) -> Answer:
        """Damage counts only if the file has its listed hash, and a second reading finds it too."""
        if isinstance(request, SmokeRun):
            return cast(Answer, self._smoke(request, builds))
        answer = self._answer(request, builds)
        names = request.damaged(answer, [build.name for build in builds])
        damaged = {build for build in builds if build.name in names and not _is_local(build)}
        for build in damaged:
            self._files.require_listed_bytes(build)
        verified = {build for build in damaged if build.digest}
        return self._answer(request, builds, verified) if verified else answer

    def verify(self, build: Build) -> None:
        """Raise BadFile if the bytes do not match the listed hash: at once if they are a whole archive."""
        listed = build.digest or ""
        if (served := self._answer(Digest(listed.partition("=")[0]), [build])) != listed:
            if self._answer(Members(), [build]).problem:
                self._files.require_listed_bytes(build)
            raise hash_mismatch(build, build.url, listed, served)

    def _answer(self, request: FactRequest[Answer], builds: Sequence[Build], again: Collection[Build] = ()) -> Answer:
        from monitor.jobs.executor import HeavyRequest, Job

        files = self.package_files(builds)
        files = [replace(f, key=f"{f.key} again") if b in again else f for b, f in zip(builds, files, strict=True)]
        handover = self._visit.handover
        if not (handover and handover.serving and isinstance(request, HeavyRequest)) or any(map(_is_local, builds)):
            with self._files.as_faults(*builds):
                return self._executor(reads=True).answer(request, *files)
        with suppress(Waiting):
            return self._executor(reads=False).answer(cast(FactRequest[Answer], request), *files)
        handover.defer(Job(self._watch.name, request, tuple(files)))
        for build in filter(self._files.is_error_page, builds):  # a queued job that meets one only fails
            raise self._files.error_page_fault(build)
        raise Waiting

    def package_files(self, builds: Sequence[Build]) -> list[PackageFile]:
        """A listed hash is only a claim, so a file is known by its address and what the host says of it."""
        remote = [build for build in builds if not _is_local(build)]
        versions = dict(zip(remote, self._files.versions(remote), strict=True))
        files = []
        for build in builds:
            name = build.name, build.version, build.file
            if path := local_path(build) or tree_of(build):
                files.append(PackageFile(*name, path, f"{build.file} {build.digest}", build.size))
            else:
                probe = self._files.probe(build).result()
                key = f"{redact(build.url)} {versions[build]} {build.digest}"
                files.append(PackageFile(*name, build.url, key, probe.size, probe.etag))
        return files

    def _smoke(self, request: SmokeRun, builds: Sequence[Build]) -> SmokeResult:
        if not self._smoke_tests:
            return SmokeResult(skipped="the watch does not ask for smoke tests")

        def contents() -> str:
            """A test verifies each listed hash itself."""
            unhashed = {file.file: file.key for file in self.package_files([b for b in builds if not b.digest])}
            return digest_of(sorted((build.file, build.digest or unhashed[build.file]) for build in builds), 64)

        return self._smoke_tests.result(request.resolution, contents)

    def _executor(self, *, reads: bool) -> "JobExecutor":
        from monitor.jobs.executor import JobExecutor

        visit, store = self._visit, self._store if reads else StoredOnly(self._store)
        key = "executor", reads
        return self._files.once.here(key, JobExecutor, self._http, store, visit.progress, visit.how_to_skip)

    def _new_smoke_tests(self) -> "SmokeTests":
        from monitor.jobs.smoke_tests import SmokeTests
        from monitor.smoke.settings import SmokeSettings
        from monitor.smoke.tester import SmokeTester

        visit = self._visit
        project, tester = read_project(self._watch), SmokeTester(visit.config, self._http, visit.progress)
        settings = SmokeSettings.of(visit.config, self._watch, project.provides if project else ())
        return SmokeTests(self._watch.name, settings, tester, self._store, visit.handover)


def _is_local(build: Build) -> bool:
    return is_given(build) or tree_of(build) is not None
