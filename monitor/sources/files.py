"""Asking hosts whether files are there, and whether what they send is the listed file."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache

from checks.model.build import Build
from checks.model.evidence import BadFile, Defect, Probe, Unknown
from monitor.binaries.packages.content import served_digest
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed, NoRanges, download
from monitor.fetch.threads import Once
from monitor.sources.overlay import is_given
from monitor.text import redact

MISMATCH_AFTER = timedelta(hours=1)
COSTLY_TO_HASH = 16 << 20
LARGEST_ERROR_PAGE = 256 << 10
FINGERPRINTED = 8 << 10  # bytes at the end of a file
VERIFIED = "verified"  # the version of bytes that had their listed hash


def version_of(probe: Probe) -> str | None:
    return f"{probe.size} {probe.etag}" if probe.etag and not probe.error_page else None


def fingerprint(size: int, end: bytes) -> str:
    """Stand in for a validator on a host that gives none. An archive ends in the checksums of what it holds."""
    return f"{size} {hashlib.sha256(end).hexdigest()}"


def _verified_key(build: Build) -> str:
    return f"verified {redact(build.url)} {build.digest}"


def unreachable(build: Build, url: str, status: int) -> BadFile:
    how = "required by its URL" if build.origin.base.partition("#")[0] == url else "listed"
    what = f"is {how}, but" if url == build.url else "has a listed metadata file, which"
    return BadFile(build, Defect.NOT_SERVED, f"{what} answers HTTP {status}", f"{redact(url)}: HTTP {status}")


def hash_mismatch(build: Build, url: str, listed: str, served: str) -> BadFile:
    what = "does" if url == build.url else "has a metadata file that does"
    hashes = f"Listed: {listed}", f"Served: {served}", redact(url)
    return BadFile(build, Defect.WRONG_HASH, f"{what} not match its listed hash", *hashes)


def faults_among(builds: Iterable[Build], check: Callable[[Build], object]) -> Iterator[BadFile]:
    for build in builds:
        try:
            check(build)
        except BadFile as fault:
            yield fault


class Files:
    """One scan's answers about files. `lasted` tells for how long a fault has had the same fingerprint."""

    def __init__(self, http: Http, once: Once, lasted: Callable[[str, str], timedelta]) -> None:
        self.http, self.once, self._lasted = http, once, lasted
        self.probe = cache(self._probe)

    def _probe(self, build: Build) -> Future[Probe]:
        if is_given(build):
            self.answered(build.url, Probe(200, build.size))
        return self.probe_url(build.url)

    def probe_url(self, url: str) -> Future[Probe]:
        return self.once.start(("probe", url), self.http.probe, url)

    def answered(self, url: str, probe: Probe) -> None:
        """Note what a request made for another purpose has found, which spares a probe."""
        self.once.offer(("probe", url), probe)

    def versions(self, builds: Sequence[Build]) -> list[str]:
        """For each file, return what changes when its bytes do. Raises BadFile or Unknown."""
        for build in builds:
            self.start_version(build)
        with self.as_faults(*builds):
            return [found if isinstance(found, str) else found.result() for found in map(self._version, builds)]

    def start_version(self, build: Build) -> None:
        """Begin the requests that `versions` will wait for."""

        def go_on(asked: Future[Probe]) -> None:
            with suppress(Exception):  # `versions` meets the same trouble, or the scan is over
                if not asked.result().error_page:
                    self._version(build)

        self.probe(build).add_done_callback(go_on)

    def _version(self, build: Build) -> str | Future[str]:
        if (probe := self.probe(build).result()).absent:
            raise unreachable(build, build.url, probe.status)
        if probe.error_page:
            raise self.error_page_fault(build)
        return version_of(probe) or self.once.start(("fingerprint", build.url), self._fingerprint, build, probe.size)

    def _fingerprint(self, build: Build, size: int | None) -> str:
        if not (build.digest and self.http.cache.get(_verified_key(build))):
            with suppress(NoRanges):
                if size and size > FINGERPRINTED:
                    download(self.http, build.url, (end := bytearray()).extend, size - FINGERPRINTED, size)
                    return fingerprint(size, bytes(end))
            if (served := self._served_digest(build)) != build.digest:
                return served
            self.note_verified(build)
        return VERIFIED

    def note_verified(self, build: Build) -> None:
        """Remember that the host has sent a file with its listed hash."""
        self.http.cache.put(_verified_key(build), b"yes")

    def require_served(self, build: Build) -> None:
        """Raise BadFile or Unknown unless a file can be downloaded."""
        probe = self.probe(build).result()
        if probe.absent:
            raise unreachable(build, build.url, probe.status)
        if probe.error_page or (build.size and build.size != probe.size and self.is_error_page(build)):
            raise self.error_page_fault(build)

    @contextmanager
    def as_faults(self, *builds: Build) -> Iterator[None]:
        """Turn a failed download of one of these files into BadFile or Unknown."""
        try:
            yield
        except FileNotServed as gone:
            build = next((build for build in builds if build.url == gone.url), builds[0])
            raise unreachable(build, build.url, gone.status) from None
        except ErrorPage as page:
            for build in (build for build in builds if build.url == page.address):
                raise self.error_page_fault(build) from None
            raise

    def is_error_page(self, build: Build) -> bool:
        """Look at the first bytes of a file that is small enough to be a page."""
        probe = self.probe(build).result()
        if probe.absent or is_given(build) or (probe.size or 0) > LARGEST_ERROR_PAGE:
            return False
        return probe.error_page or self.once.here(("sniff", build.url), self.http.sniff, build.url).error_page

    def error_page_fault(self, build: Build) -> BadFile | Unknown:
        """Judge a page or message served in a package's place. Only a listed hash shows that it was uploaded."""
        try:
            self.require_listed_hash(build)
        except (BadFile, Unknown) as fault:
            return fault
        if build.digest:
            return BadFile(build, Defect.MALFORMED, "is not an archive, but text or empty", redact(build.url))
        return ErrorPage(build.url)

    def require_listed_bytes(self, build: Build) -> None:
        """Raise Unknown or BadFile unless the damage in an archive is the publisher's."""
        if self.is_error_page(build):
            raise self.error_page_fault(build)
        self.require_listed_hash(build)

    def require_listed_hash(self, build: Build) -> None:
        """Raise Unknown or BadFile unless a malformed file has its listed hash, or none. It waits for no other job."""
        if build.digest and not is_given(build) and (served := self._served_digest(build)) != build.digest:
            raise self.malformed_mismatch(build, build.url, build.digest, served)

    def malformed_mismatch(self, build: Build, url: str, listed: str, served: str) -> BadFile | Unknown:
        """Judge a malformed file that does not match its hash: the host's fault, unless the same bytes persist."""
        if self._lasted(f"mismatch {redact(url)}", served) >= MISMATCH_AFTER:
            return hash_mismatch(build, url, listed, served)
        problem = "is malformed and does not match its listed hash; is it an error page, or cut short?"
        return Unknown(redact(url), problem)

    def _served_digest(self, build: Build) -> str:
        """Hash what the host sends. A large file is not fetched again while its ETag and size stay the same."""
        algorithm = (build.digest or "sha256").partition("=")[0]

        def read() -> str:
            probe = self.http.probe(build.url)
            key = f"{algorithm} {redact(build.url)} {probe.etag} {probe.size}"
            if known := self.http.cache.get(key):
                return known.decode()
            served = served_digest(self.http, build.url, algorithm, probe.etag)
            if probe.etag and (probe.size or 0) > COSTLY_TO_HASH:
                self.http.cache.put(key, served.encode())
            return served

        with self.as_faults(build):
            return self.once.here(("served digest", build.url, algorithm), read)
