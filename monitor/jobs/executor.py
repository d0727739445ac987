"""The unit of heavy work: one request for the facts of some files."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

from checks.model import facts
from checks.model.facts import Answer, FactRequest
from monitor.binaries.digests import DigestReader
from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.reader import Reader
from monitor.binaries.store import FactStore
from monitor.fetch.client import Http
from monitor.progress import Progress, no_progress

if TYPE_CHECKING:
    from monitor.binaries.tracer import Tracer

HeavyRequest = facts.Binaries | facts.Digest | facts.Importing | facts.Losses | facts.Refusals

READ_QUEUE = "default"  # Procrastinate's name for a job that names none


@dataclass(frozen=True)
class Job:
    """It holds no secret: whoever does it takes the watch's credentials from the configuration."""

    watch: str
    request: HeavyRequest
    files: tuple[PackageFile, ...]
    queue: ClassVar[str] = READ_QUEUE

    def __str__(self) -> str:
        return f"{self.watch}: reading {self.files[0].file}"

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((self.request, [file.key for file in self.files])).encode()).hexdigest()[:32]


class JobExecutor:
    """Takes each kind of request to its reader. The readers share their visits to a package, and keep only facts."""

    def __init__(self, http: Http, store: FactStore, progress: Progress = no_progress, how_to_skip: str = "") -> None:
        packages = Packages(http, progress, how_to_skip)
        self.members, self.libraries = MemberReader(packages, store), Reader(packages, store)
        self._http, self._store, self._digests = http, store, DigestReader(packages, store)
        self._shared_tracer: Tracer | None = None
        self._making_tracer = threading.Lock()

    @property
    def _tracer(self) -> "Tracer":
        """All cells share one, which limits the traces in memory. `cached_property` has no lock from Python 3.12."""
        from monitor.binaries.tracer import Tracer  # a scan that only reads a version file needs none

        with self._making_tracer:
            if not self._shared_tracer:
                self._shared_tracer = Tracer(self.members, self._store)
                self._http.at_close.callback(self._shared_tracer.close)
            return self._shared_tracer

    def answer(self, request: FactRequest[Answer], *files: PackageFile) -> Answer:
        """Raises Unknown, FileNotServed or StorageError."""
        return cast(Answer, self._reader_of(request, files)[0]())

    def do(self, job: Job) -> object:
        return self._reader_of(job.request, job.files)[0]()

    def result(self, job: Job) -> Any:
        """None if the job has not been done. It makes no request."""
        return self._reader_of(job.request, job.files)[1]()

    def _reader_of(self, request: FactRequest[Any], files: tuple[PackageFile, ...]) -> list[Callable[[], Any]]:
        """Return how to read the answer and, for a HeavyRequest, how to look it up."""

        def bound(*arguments: object, to: list[Callable[..., Any]]) -> list[Callable[[], Any]]:
            return [partial(method, *arguments) for method in to]

        match request:
            case facts.Members():
                return bound(*files, to=[self.members.members])
            case facts.Differences():
                return bound(*files, to=[self.members.differences])
            case facts.Texts(paths):
                return bound(*files, paths, to=[self.members.texts])
            case facts.Refusals():
                return bound(files, to=[self.members.refusals, self.members.known_refusals])
            case facts.Binaries(whole, imported):
                return bound(files[:whole], files[whole:], imported, to=[self.libraries.gather, self.libraries.known])
            case facts.Importing(query, urgent):
                return bound(files, query, to=[partial(self._tracer.trace, urgent=urgent), self._tracer.known_trace])
            case facts.Losses():
                return bound(*files, to=[self._tracer.losses, self._tracer.known_losses])
            case facts.Digest(algorithm):
                return bound(*files, algorithm, to=[self._digests.digest, self._digests.known])
        raise TypeError(f"{request} has no reader")
