"""Downloaded packages, kept within a size limit so that an unchanged dependency is fetched once."""

import hashlib
import json
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from conda_package_streaming.package_streaming import stream_conda_info

from checks.model.evidence import Unknown
from checks.model.resolution import ResolvedFile
from monitor.compat import zstd
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed, stream_range
from monitor.progress import Progress
from monitor.smoke.errors import HashMismatch, InstallError
from monitor.smoke.settings import GIGABYTE

DEFAULT_LIMIT = 30 * GIGABYTE
MAX_INFO_BYTES = 64 << 20  # of a conda package's index.json or paths.json
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zstd.ZstdError, EOFError, LookupError, TypeError, ValueError)


class StoredPackage(NamedTuple):
    path: Path
    sha256: str
    size: int
    unpacked_size: int
    index_json: str  # a conda package's own record


class PackageStore:
    """Each package is a folder with the archive and its description. The caller holds the lock on `folder`.

    The installers unpack into `unpacked` and link from there, which counts towards the limit too.
    """

    def __init__(self, folder: Path, http: Http, progress: Progress, limit: int = DEFAULT_LIMIT) -> None:
        self._archives, self.unpacked = folder / "archives", folder / "unpacked"
        self._http, self._progress, self.limit = http, progress, limit

    def fetch(self, file: ResolvedFile) -> StoredPackage:
        """Return the stored package, downloading it if need be. Raises InstallError or OSError."""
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
                return self._add(file, entry)
        except (Unknown, FileNotServed) as error:
            raise InstallError(f"{file.file} could not be downloaded: {error}") from None

    def trim(self, keep: Collection[StoredPackage]) -> None:
        """Delete unfinished downloads and, past the limit, the packages that were used longest ago."""
        packages = []
        for entry in sorted(self._archives.glob("*"), key=lambda entry: entry.stat().st_mtime, reverse=True):
            if stored := _read_entry(entry):
                packages.append(stored)
            else:
                shutil.rmtree(entry)
        if footprint(packages) <= self.limit:
            return
        # uv cannot drop one version from its cache, so all is unpacked anew. Halving makes that rare.
        shutil.rmtree(self.unpacked, ignore_errors=True)
        room = self.limit // 2 - footprint(keep)
        for stored in packages:
            if stored not in keep and (room := room - footprint([stored])) < 0:
                shutil.rmtree(stored.path.parent)

    def _identity(self, file: ResolvedFile) -> str:
        """Return what changes when the file's bytes do."""
        if file.digest:
            return file.digest
        if path := local_path(file.url):
            return f"{path} {path.stat().st_mtime_ns} {path.stat().st_size}"
        probe = self._http.probe(file.url)
        return f"{file.url} {probe.size} {probe.etag or uuid4()}"

    def _add(self, file: ResolvedFile, entry: Path) -> StoredPackage:
        algorithm, _, listed = (file.digest or "sha256=").partition("=")
        if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
            raise InstallError(f"{file.file} is listed with a hash of an unknown kind, {algorithm}")
        digests = {name: hashlib.new(name) for name in (algorithm, "sha256")}
        path = entry / file.file
        with path.open("wb") as output:

            def write(chunk: bytes) -> None:
                output.write(chunk)
                for digest in digests.values():
                    digest.update(chunk)

            self._download(file, write)
        unpacked_size, index_json = _describe(path)
        if listed and listed.lower() != digests[algorithm].hexdigest():
            raise HashMismatch(file, f"{algorithm}={digests[algorithm].hexdigest()}")
        stored = StoredPackage(path, digests["sha256"].hexdigest(), path.stat().st_size, unpacked_size, index_json)
        (entry / "package.json").write_text(json.dumps([file.file, *stored[1:]]))
        return stored

    def _download(self, file: ResolvedFile, write: Callable[[bytes], None]) -> None:
        if path := local_path(file.url):
            with path.open("rb") as source:
                while chunk := source.read(1 << 20):
                    write(chunk)
            return
        size, done = file.size or self._size(file), 0
        if size > self.limit:
            raise InstallError(f"{file.file} is larger than the limit of {gigabytes(self.limit)} for downloads")

        def write_and_report(chunk: bytes) -> None:
            nonlocal done
            write(chunk)
            done += len(chunk)
            self._progress(f"Downloading {file.file}", done, size)

        stream_range(self._http, file.url, 0, size, write_and_report)

    def _size(self, file: ResolvedFile) -> int:
        probe = self._http.probe(file.url)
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


def _describe(path: Path) -> tuple[int, str]:
    """Return the size that an archive states for its contents, and a conda package's index.json."""
    try:
        if path.suffix == ".whl":
            with zipfile.ZipFile(path) as wheel:
                return sum(member.file_size for member in wheel.infolist()), ""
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
