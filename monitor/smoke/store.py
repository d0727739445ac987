"""Downloaded packages, kept within a size limit so that an unchanged dependency is fetched once."""

import hashlib
import json
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from conda_package_streaming.package_streaming import stream_conda_info

from checks.model.evidence import Unknown
from checks.model.resolution import ResolvedFile
from monitor.binaries.archives.source import RemoteSource, corruption_as_damage, open_zip
from monitor.binaries.limits import InvalidArchive
from monitor.compat import zstd
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed, NoRanges, stream_range
from monitor.progress import Progress
from monitor.smoke.errors import HashMismatch, InstallError
from monitor.smoke.settings import GIGABYTE

DEFAULT_LIMIT = 30 * GIGABYTE
LARGE_WHEEL = 8 << 20  # bytes; from this size on, a wheel is unpacked while it arrives
MAX_INFO_BYTES = 64 << 20  # of a conda package's index.json or paths.json
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zstd.ZstdError, EOFError, LookupError, TypeError, ValueError)


class StoredPackage(NamedTuple):
    path: Path
    token: str  # random, and new with each download
    sha256: str  # empty while the download is going on
    size: int
    unpacked_size: int
    index_json: str  # a conda package's own record


Announce = Callable[[StoredPackage], None]


class Download:
    """A package on its way into the store. Its methods and `finished` raise InstallError or OSError."""

    def __init__(self, fetch: Callable[[Announce], StoredPackage], pool: Executor) -> None:
        self._early: Future[StoredPackage] = Future()
        self.finished = pool.submit(fetch, self._early.set_result)

    def announced(self) -> StoredPackage:
        """Wait until the package's sizes are known. Those of a large wheel are, before its first byte has come."""
        wait([self._early, self.finished], return_when=FIRST_COMPLETED)
        return (self._early if self._early.done() else self.finished).result()


class PackageStore:
    """Each package is a folder with the archive and its description. The caller holds the lock on `folder`.

    The installers unpack into `unpacked` and link from there, which counts towards the limit too.
    """

    def __init__(self, folder: Path, http: Http, progress: Progress, limit: int = DEFAULT_LIMIT) -> None:
        self._archives, self.unpacked = folder / "archives", folder / "unpacked"
        self._http, self._progress, self.limit = http, progress, limit

    def start(self, file: ResolvedFile, pool: Executor) -> Download:
        """Begin to download a package, unless it is stored."""
        return Download(partial(self._fetch, file), pool)

    def _fetch(self, file: ResolvedFile, announce: Announce) -> StoredPackage:
        if Path(file.file).name != file.file or not file.file.endswith((".whl", ".conda", ".tar.bz2")):
            raise InstallError(f"{file.file} is not the name of a wheel or conda package")
        try:
            entry = self._archives / hashlib.sha256(f"{file.file} {self._identity(file)}".encode()).hexdigest()[:32]
            if stored := _read_entry(entry):
                os.utime(entry)
                return stored
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir(parents=True)
            with _removed_on_failure(entry):
                return self._add(file, entry, announce)
        except (Unknown, FileNotServed) as error:
            raise InstallError(f"{file.file} could not be downloaded: {error}") from None

    def trim(self, keep: Collection[StoredPackage]) -> None:
        """Delete abandoned downloads and, past the limit, the packages that were used longest ago."""
        packages = []
        others = set(self._archives.glob("*")) - {stored.path.parent for stored in keep}
        for entry in sorted(others, key=lambda entry: entry.stat().st_mtime, reverse=True):
            if stored := _read_entry(entry):
                packages.append(stored)
            else:
                shutil.rmtree(entry)
        if footprint([*keep, *packages]) <= self.limit:
            return
        # uv cannot drop one version from its cache, so all is unpacked anew. Halving makes that rare.
        shutil.rmtree(self.unpacked, ignore_errors=True)
        room = self.limit // 2 - footprint(keep)
        for stored in packages:
            if (room := room - footprint([stored])) < 0:
                shutil.rmtree(stored.path.parent)

    def _identity(self, file: ResolvedFile) -> str:
        """Return what changes when the file's bytes do."""
        if file.digest:
            return file.digest
        if path := local_path(file.url):
            return f"{path} {path.stat().st_mtime_ns} {path.stat().st_size}"
        probe = self._http.probe(file.url)
        return f"{file.url} {probe.size} {probe.etag or uuid4()}"

    def _add(self, file: ResolvedFile, entry: Path, announce: Announce) -> StoredPackage:
        algorithm, _, listed = (file.digest or "sha256=").partition("=")
        if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
            raise InstallError(f"{file.file} is listed with a hash of an unknown kind, {algorithm}")
        digests = {name: hashlib.new(name) for name in (algorithm, "sha256")}
        path, token, size = entry / file.file, uuid4().hex, self._size(file)
        with path.open("wb", buffering=1 << 20) as output:
            if unpacked_size := self._unpacked_size_ahead(file, size):
                announce(StoredPackage(path, token, "", size, unpacked_size, ""))

            def write(chunk: bytes) -> None:
                output.write(chunk)
                for digest in digests.values():
                    digest.update(chunk)

            self._download(file, size, write)
        unpacked_size, index_json = _describe(path)
        if listed and listed.lower() != digests[algorithm].hexdigest():
            raise HashMismatch(file, f"{algorithm}={digests[algorithm].hexdigest()}")
        stored = StoredPackage(path, token, digests["sha256"].hexdigest(), size, unpacked_size, index_json)
        (entry / "package.json").write_text(json.dumps([file.file, *stored[1:]]))
        return stored

    def _unpacked_size_ahead(self, file: ResolvedFile, size: int) -> int | None:
        """Read a large wheel's directory by ranges. Where that fails, the whole download will tell, or say why."""
        if size >= LARGE_WHEEL and file.file.endswith(".whl") and not local_path(file.url):
            with suppress(NoRanges, Unknown, InvalidArchive), corruption_as_damage():
                source = RemoteSource(self._http, file.url, known=self._http.served.get(file.url))
                return _unpacked_size(open_zip(source)) if source.size == size else None
        return None

    def _download(self, file: ResolvedFile, size: int, write: Callable[[bytes], None]) -> None:
        if path := local_path(file.url):
            with path.open("rb") as source:
                while chunk := source.read(1 << 20):
                    write(chunk)
            return
        done = 0

        def write_and_report(chunk: bytes) -> None:
            nonlocal done
            write(chunk)
            done += len(chunk)
            self._progress(f"Downloading {file.file}", done, size)

        stream_range(self._http, file.url, 0, size, write_and_report)

    def _size(self, file: ResolvedFile) -> int:
        path = local_path(file.url)
        size = path.stat().st_size if path else file.size or self._served_size(file)
        if size > self.limit:
            raise InstallError(f"{file.file} is larger than the limit of {gigabytes(self.limit)} for downloads")
        return size

    def _served_size(self, file: ResolvedFile) -> int:
        probe = self._http.served.get(file.url) or self._http.probe(file.url)
        if probe.absent:
            raise FileNotServed(file.url, probe.status)
        if probe.size is None:
            raise Unknown(file.url, "the host does not tell its size")
        return probe.size


def footprint(packages: Collection[StoredPackage]) -> int:
    return sum(stored.size + stored.unpacked_size for stored in packages)


def gigabytes(size: int) -> str:
    return f"{size / GIGABYTE:.3g} GB"


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


@contextmanager
def _removed_on_failure(entry: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _read_entry(entry: Path) -> StoredPackage | None:
    """Return None for a download that was interrupted or has been damaged."""
    try:
        name, *description = json.loads((entry / "package.json").read_bytes())
        stored = StoredPackage(entry / name, *description)
        return stored if stored.path.stat().st_size == stored.size else None
    except (OSError, TypeError, ValueError):
        return None


def _unpacked_size(wheel: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in wheel.infolist())


def _describe(path: Path) -> tuple[int, str]:
    """Return the size that an archive states for its contents, and a conda package's index.json."""
    try:
        if path.suffix == ".whl":
            with zipfile.ZipFile(path) as wheel:
                return _unpacked_size(wheel), ""
        info = {}
        for archive, member in stream_conda_info(str(path)):
            if member.name in ("info/index.json", "info/paths.json") and member.size <= MAX_INFO_BYTES:
                info[member.name] = archive.extractfile(member).read().decode()
            if len(info) == 2:
                break
        paths = json.loads(info.get("info/paths.json", "{}")).get("paths", ())
        return sum(listed.get("size_in_bytes") or 0 for listed in paths), info["info/index.json"]
    except (*_ARCHIVE_ERRORS, AttributeError, OSError):  # bzip2 raises OSError
        raise InstallError(f"the download of {path.name} is not a readable archive") from None
