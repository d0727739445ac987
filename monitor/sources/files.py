"""Asking hosts whether files are there, and whether what they send is the listed file."""

import hashlib
from concurrent.futures import Future
from datetime import timedelta
from functools import partial

from checks.model.build import Build
from checks.model.evidence import BadFile, Probe, Unknown
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import ABSENT, Http, as_probe, limited
from monitor.fetch.once import Once, Question
from monitor.fetch.transport import Response
from monitor.sources.overlay import is_given
from monitor.text import redact

MISMATCH_AFTER = timedelta(hours=1)
MAX_HASHED = 8 << 30
COSTLY_TO_HASH = 16 << 20
LARGEST_ERROR_PAGE = 256 << 10


def unreachable(build: Build, url: str, status: int) -> BadFile:
    how = "required by its URL" if build.origin.base.partition("#")[0] == url else "listed"
    what = f"is {how}, but" if url == build.url else "has a listed metadata file, which"
    return BadFile(build, "unreachable-file", f"{what} answers HTTP {status}", f"{redact(url)}: HTTP {status}")


def hash_mismatch(build: Build, url: str, listed: str, served: str) -> BadFile:
    what = "does" if url == build.url else "has a metadata file that does"
    hashes = f"Listed: {listed}", f"Served: {served}", redact(url)
    return BadFile(build, "hash-mismatch", f"{what} not match its listed hash", *hashes)


def malformed_mismatch(http: Http, build: Build, url: str, listed: str, served: str) -> BadFile | Unknown:
    """Judge a malformed file that does not match its hash: a host's passing fault, unless the same bytes persist."""
    if http.liveness.lasted(f"mismatch {redact(url)}", served) >= MISMATCH_AFTER:
        return hash_mismatch(build, url, listed, served)
    return Unknown(redact(url), "is malformed and does not match its listed hash; is it an error page, or cut short?")


def require_listed_bytes(http: Http, build: Build) -> None:
    """Raise Unknown or BadFile unless a malformed file has its listed hash, or has none listed."""
    if not build.digest or is_given(build):
        return
    if (served := _served_digest(http, build, build.digest.partition("=")[0])) != build.digest:
        raise malformed_mismatch(http, build, build.url, build.digest, served)


def error_page_fault(http: Http, build: Build) -> BadFile | Unknown:
    """Judge a page or message that is served in a package's place. Only a listed hash shows that it was uploaded."""
    try:
        require_listed_bytes(http, build)
    except (BadFile, Unknown) as fault:
        return fault
    if build.digest:
        return BadFile(build, "bad-metadata", "is not an archive, but text or empty", redact(build.url))
    return ErrorPage(build.url)


def _served_digest(http: Http, build: Build, algorithm: str) -> str:
    """Hash what the host sends. A large file is not fetched again while its ETag and size stay the same."""

    def read(answer: Response) -> str:
        if answer.status in ABSENT:
            raise unreachable(build, build.url, answer.status)
        probe, digest = as_probe(answer), hashlib.new(algorithm)
        key = f"{algorithm} {build.url} {probe.etag} {probe.size}"
        if known := http.cache.get(key):
            return known.decode()
        answer.package = None  # an error page is hashed too
        for chunk in limited(answer, MAX_HASHED, "a package"):
            digest.update(chunk)
        served = f"{algorithm}={digest.hexdigest()}"
        if probe.etag and (probe.size or 0) > COSTLY_TO_HASH:
            http.cache.put(key, served.encode())
        return served

    return http.request("GET", build.url, {"Accept-Encoding": "identity"}, read)


def _probe(url: str, http: Http, earlier: object) -> Probe:
    return http.probe(url)


class Files:
    """One scan's answers about files."""

    def __init__(self, http: Http, once: Once) -> None:
        self._http, self._once = http, once
        self._probes: dict[Build, Future[Probe]] = {}

    def probe(self, build: Build) -> Future[Probe]:
        if build not in self._probes:
            if is_given(build):
                self.answered(build.url, Probe(200, build.size))
            self._probes[build] = self.probe_url(build.url)
        return self._probes[build]

    def probe_url(self, url: str) -> Future[Probe]:
        key = "probe", url
        return self._once.get(key) or self._once.ask(key, Question(partial(_probe, url), about_file=True), self._http)

    def answered(self, url: str, probe: Probe) -> None:
        """Note what a request made for another purpose has found, which spares a probe."""
        self._once.offer(("probe", url), probe)

    def download_fault(self, build: Build) -> BadFile | None:
        """Return why a file cannot be downloaded, if so. Raises Unknown."""
        probe = self.probe(build).result()
        if probe.absent:
            return unreachable(build, build.url, probe.status)
        if probe.error_page or (build.size and build.size != probe.size and self.is_error_page(build)):
            if isinstance(fault := self.error_page_fault(build), Unknown):
                raise fault
            return fault
        return None

    def is_error_page(self, build: Build) -> bool:
        """Look at the first bytes of a file that is small enough to be a page."""
        probe = self.probe(build).result()
        if probe.absent or is_given(build) or (probe.size or 0) > LARGEST_ERROR_PAGE:
            return False
        return probe.error_page or self._once.here(("sniff", build.url), self._http.sniff, build.url).error_page

    def error_page_fault(self, build: Build) -> BadFile | Unknown:
        self._once.repeatable = False  # the verdict changes with time
        return self._once.here(("error page", build), error_page_fault, self._http, build)

    def require_listed_bytes(self, build: Build) -> None:
        """Raise Unknown or BadFile unless the damage in an archive is the publisher's."""
        if self.is_error_page(build):
            raise self.error_page_fault(build)
        try:
            self._once.here(("listed bytes", build), require_listed_bytes, self._http, build)
        except (BadFile, Unknown):
            self._once.repeatable = False
            raise
