"""A file's contents, with the host's damage told from the publisher's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.members import MemberList
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.once import Once
from monitor.sources.contents import Contents
from monitor.sources.files import Files
from monitor.sources.overlay import is_given


class TrustedContents:
    """Facts are stored under a file's listed hash, so damage found on a bad day would outlast that day.

    Damage therefore counts only if the host still sends it, in bytes that have the listed hash.
    """

    def __init__(self, contents: Contents, files: Files, once: Once) -> None:
        self._contents, self._files, self._once = contents, files, once
        self._as_served: dict[Build, Build] = {}

    def binaries(self, subjects: Sequence[Build], others: Sequence[Build], imported: Sequence[str]) -> Sequence[Binary]:
        builds = [*subjects, *others]
        with self._reading(builds):
            facts = self._contents.binaries(subjects, others, imported)
            served = [
                self._served(build) if found.faults else build for build, found in zip(builds, facts, strict=True)
            ]
            if served == builds:
                return facts
            return self._contents.binaries(served[: len(subjects)], served[len(subjects) :], imported)

    def imports(self, builds: Sequence[Build], query: ImportQuery) -> ImportTrace:
        with self._reading(builds):
            trace = self._contents.imports(builds, query)
            served = [self._served(build) if build.name in trace.damaged else build for build in builds]
            return trace if served == list(builds) else self._contents.imports(served, query)

    def losses(self, before: Build, after: Build) -> Sequence[Loss]:
        with self._reading([before, after]):
            return self._contents.losses(before, self._as_served.get(after, after))

    def members(self, build: Build) -> MemberList:
        with self._reading([build]):
            members = self._contents.members(build)
            return self._contents.members(self._served(build)) if members.problem else members

    def texts(self, build: Build, paths: Collection[str]) -> Mapping[str, str]:
        with self._reading([build]):
            return self._contents.texts(self._as_served.get(build, build), paths)

    def verify(self, build: Build) -> None:
        """Raise BadFile if the bytes do not match the listed hash: at once if they are a whole archive."""
        with self._reading([build]):
            try:
                self._contents.verify(build)
            except BadFile as fault:
                if fault.check == "hash-mismatch" and self._contents.members(replace(build, digest=None)).problem:
                    self._files.require_listed_bytes(build)
                raise

    def smoke(self, resolution: Resolution, builds: Collection[Build]) -> SmokeResult:
        with self._reading(()):
            result = self._contents.smoke(resolution, builds)
        if result.skipped:  # the machine's fault may pass
            self._once.repeatable = False
        return result

    def _served(self, build: Build) -> Build:
        """Return a damaged file without its hash, so that it is known by its ETag. Raises Unknown or BadFile."""
        self._files.require_listed_bytes(build)
        if is_given(build) or not build.digest:
            return build
        return self._as_served.setdefault(build, replace(build, digest=None))

    @contextmanager
    def _reading(self, builds: Sequence[Build]) -> Iterator[None]:
        try:
            yield
        except (ErrorPage, Waiting) as error:
            self._once.repeatable = False
            for build in builds:  # a queued job that meets an error page only fails, so look for one here
                if error.address == build.url if isinstance(error, ErrorPage) else self._files.is_error_page(build):
                    raise self._files.error_page_fault(build) from None
            raise
        except (BadFile, Unknown):
            self._once.repeatable = False
            raise
