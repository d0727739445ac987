"""Asking hosts whether files are there. Answers last for one scan: availability is never cached."""

from concurrent.futures import Future

from checks.model.build import Build
from checks.model.evidence import BadFile, Probe
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.sources.overlay import is_given
from monitor.text import redact


def unreachable(build: Build, url: str, status: int) -> BadFile:
    what = "is listed, but" if url == build.url else "has a listed metadata file, which"
    return BadFile(build, "unreachable-file", f"{what} answers HTTP {status}", f"{redact(url)}: HTTP {status}")


class Files:
    def __init__(self, http: Http, once: Once) -> None:
        self._http, self._once = http, once
        self._answered: set[str] = set()
        self._probes: dict[Build, Future[Probe]] = {}

    def probe(self, build: Build) -> Future[Probe]:
        if build not in self._probes:
            if is_given(build):
                self.answered(build.url, Probe(200, build.size))
            self._probes[build] = self.probe_url(build.url)
        return self._probes[build]

    def probe_url(self, url: str) -> Future[Probe]:
        return self._once.start(("probe", url), self._http.probe, url)

    def answered(self, url: str, probe: Probe | None) -> None:
        """Notes that a request made for another purpose has found the file, which spares a probe."""
        self._answered.add(url)
        if probe and probe.size is not None:
            self._once.settle(("probe", url), probe)

    def is_there(self, build: Build) -> bool:
        """Whether the file is known to be there without a further request."""
        return build.url in self._answered
