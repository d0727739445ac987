"""The unit of heavy work: the binaries of one install, or the hash of one file."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

from checks.model.binary import Binary
from checks.model.evidence import Unknown
from monitor.binaries import FactStore, PackageFile, Reader
from monitor.binaries.members import MemberReader
from monitor.fetch.client import Http
from monitor.fetch.ranges import stream_range
from monitor.progress import Progress, no_progress


@dataclass(frozen=True)
class Job:
    """It holds no secret: whoever does it takes the watch's credentials from the configuration."""

    watch: str
    subjects: tuple[PackageFile, ...]
    others: tuple[PackageFile, ...] = ()
    algorithm: str | None = None  # hash the one subject, rather than read binaries
    imported: tuple[str, ...] = ()  # the paths of the libraries that importing loads, in whichever package

    @property
    def key(self) -> str:
        keys = [[file.key for file in files] for files in (self.subjects, self.others)]
        return hashlib.sha256(repr((keys, self.algorithm, *self.imported)).encode()).hexdigest()[:32]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Job":
        subjects, others = (tuple(PackageFile(**file) for file in data[part]) for part in ("subjects", "others"))
        return cls(data["watch"], subjects, others, data["algorithm"], tuple(data.get("imported", ())))


class JobExecutor:
    """Does jobs, and keeps only their results. A result is the binaries' facts, or the hash in hexadecimal."""

    def __init__(self, http: Http, store: FactStore, progress: Progress = no_progress) -> None:
        self._http, self._store, self._progress = http, store, progress
        self._reader = Reader(http, store, progress)
        self.members = MemberReader(http, store)

    def result(self, job: Job) -> list[Binary] | str | None:
        """None if the job has not been done. It makes no request."""
        if job.algorithm is None:
            return self._reader.known(job.subjects, job.others, job.imported)
        return (self._store.get(f"hash {job.key}") or b"").decode() or None

    def do(self, job: Job) -> list[Binary] | str:
        """Raises Unknown, FileNotServed or StorageError."""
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
