"""The unit of heavy work: one request for the facts of some files."""

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

from checks.model import evidence
from checks.model.evidence import Answer, FactRequest
from checks.model.plain import digest_of
from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.reader import Reader
from monitor.binaries.store import FactStore
from monitor.fetch.client import Http
from monitor.progress import Progress, no_progress

if TYPE_CHECKING:
    from monitor.binaries.tracer import Tracer

HeavyRequest = evidence.Binaries | evidence.Digest | evidence.Importing | evidence.Losses | evidence.Refusals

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
        return digest_of((self.request, [file.key for file in self.files]), 32)


class JobExecutor:
    """Takes each kind of request to its reader. The readers share their visits to a package, and keep only facts."""

    def __init__(self, http: Http, store: FactStore, progress: Progress = no_progress, how_to_skip: str = "") -> None:
        packages = Packages(http, progress, how_to_skip)
        self.members, self.libraries = MemberReader(packages, store), Reader(packages, store)
        self._http, self._store = http, store
        self._shared_tracer: Tracer | None = None
        self._making_tracer = threading.Lock()

    @property
    def _tracer(self) -> "Tracer":
        """All cells share one, which limits the traces in memory. `cached_property` has no lock from Python 3.12."""
        from monitor.binaries.tracer import Tracer  # a scan that only reads a version file needs none

        with self._making_tracer:
            if not self._shared_tracer:
                self._shared_tracer = Tracer(self.members, self._store)
                self._http.callback(self._shared_tracer.close)
            return self._shared_tracer

    def answer(self, request: FactRequest[Answer], *files: PackageFile) -> Answer:
        """Raises Unknown, FileNotServed or StorageError; with a store that is StoredOnly, also Waiting."""
        return cast(Answer, self._read(request, files))

    def _read(self, request: FactRequest[Any], files: tuple[PackageFile, ...]) -> object:
        match request:
            case evidence.Members():
                return self.members.members(*files)
            case evidence.Differences():
                return self.members.differences(*files)
            case evidence.Texts(paths):
                return self.members.texts(files[0], paths)
            case evidence.Refusals():
                return self.members.refusals(files)
            case evidence.Digest(algorithm):
                return self.members.digest(files[0], algorithm)
            case evidence.Binaries(whole, imported):
                return self.libraries.gather(files[:whole], files[whole:], imported)
            case evidence.Importing(query, urgent):
                return self._tracer.trace(files, query, urgent)
            case evidence.Losses():
                return self._tracer.losses(*files)
        raise TypeError(f"{request} has no reader")
