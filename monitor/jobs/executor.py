"""The unit of heavy work: the binaries or the imports of one install, the files that a build lost, or a hash."""

import hashlib
import json
import threading
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from checks.model.binary import Binary
from checks.model.evidence import Unknown
from checks.model.imports import ImportQuery, ImportTrace, Loss
from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.reader import Reader
from monitor.binaries.store import FactStore
from monitor.fetch.client import Http
from monitor.fetch.ranges import stream_range
from monitor.progress import Progress, no_progress

if TYPE_CHECKING:
    from monitor.binaries.tracer import Tracer


@dataclass(frozen=True)
class Job:
    """It holds no secret: whoever does it takes the watch's credentials from the configuration."""

    watch: str
    subjects: tuple[PackageFile, ...]
    others: tuple[PackageFile, ...] = ()
    algorithm: str | None = None  # hash the one subject, rather than read binaries
    imported: tuple[str, ...] = ()  # the paths of the libraries that importing loads, in whichever package
    query: ImportQuery | None = None  # follow this import through the subjects
    finds_losses: bool = False  # compare the one subject with the one other, its previous build

    @property
    def key(self) -> str:
        keys = [[file.key for file in files] for files in (self.subjects, self.others)]
        asked = [json.dumps(part) for part in (self.query, self.finds_losses) if part]
        return hashlib.sha256(repr((keys, self.algorithm, *self.imported, *asked)).encode()).hexdigest()[:32]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Job":
        subjects, others = (tuple(PackageFile(**file) for file in data[part]) for part in ("subjects", "others"))
        imported, query = tuple(data.get("imported", ())), data.get("query") and ImportQuery(*data["query"])
        return cls(data["watch"], subjects, others, data["algorithm"], imported, query, data.get("finds_losses", False))


Result = list[Binary] | ImportTrace | list[Loss] | str  # a str is a hash, in hexadecimal


class JobExecutor:
    """Does jobs, and keeps only their results."""

    def __init__(self, http: Http, store: FactStore, progress: Progress = no_progress) -> None:
        self._http, self._store, self._progress = http, store, progress
        self._reader = Reader(http, store, progress)
        self.members = MemberReader(http, store)
        self._shared_tracer: Tracer | None = None
        self._making_tracer = threading.Lock()

    @property
    def _tracer(self) -> "Tracer":
        """All cells share one, which limits the traces in memory. `cached_property` has no lock from Python 3.12."""
        from monitor.binaries.tracer import Tracer  # a scan that only reads a version file needs none

        with self._making_tracer:
            self._shared_tracer = self._shared_tracer or Tracer(self.members, self._store)
            return self._shared_tracer

    def result(self, job: Job) -> Result | None:
        """None if the job has not been done. It makes no request."""
        if job.query:
            return self._tracer.known_trace(job.subjects, job.query)
        if job.finds_losses:
            return self._tracer.known_losses(job.others[0], job.subjects[0])
        if job.algorithm is None:
            return self._reader.known(job.subjects, job.others, job.imported)
        return (self._store.get(f"hash {job.key}") or b"").decode() or None

    def do(self, job: Job) -> Result:
        """Raises Unknown, FileNotServed or StorageError."""
        if job.query:
            return self._tracer.trace(job.subjects, job.query)
        if job.finds_losses:
            return self._tracer.losses(job.others[0], job.subjects[0])
        if job.algorithm is None:
            return self._reader.gather(job.subjects, job.others, job.imported)
        with self._store.lock(job.key):
            if known := self.result(job):
                return known
            digest = self._hash(job.subjects[0], job.algorithm)
            self._store.put(f"hash {job.key}", digest.encode())
            return digest

    def _hash(self, file: PackageFile, algorithm: str) -> str:
        if file.size is None:
            raise Unknown(file.file, "the host does not tell its size")
        digest, done = hashlib.new(algorithm), 0

        def add(chunk: bytes) -> None:
            nonlocal done
            digest.update(chunk)
            done += len(chunk)
            self._progress(f"Hashing {file.file}", done, file.size)

        stream_range(self._http, str(file.location), 0, file.size, add)
        return digest.hexdigest()
