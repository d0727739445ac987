"""Downloaded packages, kept within a size limit and the free space, so that an unchanged dependency is fetched once."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from checks.model.build import ResolvedFile
from checks.model.evidence import Unknown
from monitor.binaries.limits import PastLimit
from monitor.errors import MonitorError
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed, download
from monitor.progress import Progress
from monitor.smoke.settings import GIGABYTE, gigabytes
from monitor.smoke.validation import Manifest, Unreadable, Unsafe, read_manifest


class InstallError(MonitorError):
    """Its message can follow "not checked:". Only Refused and HashMismatch say anything about the build."""


class Unsupported(InstallError):
    """Trying again on this machine would not help."""


class Refused(InstallError):
    """A file is malformed, or would reach outside its environment."""

    def __init__(self, file: ResolvedFile, reason: str) -> None:
        super().__init__(f"{file.file} cannot be installed: {reason}")
        self.file, self.reason = file, reason


class HashMismatch(InstallError):
    """A download is a whole archive, but not the one that the index lists."""

    def __init__(self, file: ResolvedFile, served: str) -> None:
        super().__init__(f"{file.file} does not match its listed hash: listed {file.digest}, served {served}")
        self.file, self.served = file, served


DEFAULT_LIMIT = 30 * GIGABYTE
DOWNLOADS = 8  # at a time
SPARE_ROOM = 200 << 20  # bytes that an install leaves free for the history and the cache
_DESCRIPTION = "manifest.json"  # written last


class StoredPackage(NamedTuple):
    file: ResolvedFile
    path: Path
    sha256: str
    manifest: Manifest


class PackageStore:
    """Each package is a folder with the archive and its description. The caller holds the lock on `folder`.

    The installers unpack into `unpacked` and link from there, which counts towards the limit too.
    """

    def __init__(self, folder: Path, http: Http, progress: Progress, limit: int = DEFAULT_LIMIT) -> None:
        self._folder, self._archives, self.unpacked = folder, folder / "archives", folder / "unpacked"
        self._http, self._progress, self._limit = http, progress, limit

    def fetch(self, files: Sequence[ResolvedFile]) -> list[StoredPackage]:
        """Return the packages, downloaded and validated, with room to unpack them. Raises InstallError or OSError."""
        pool = ThreadPoolExecutor(DOWNLOADS, thread_name_prefix="download")
        try:
            entries, sizes = zip(*pool.map(self._locate, files), strict=True)
            lacking = sum(size for entry, size in zip(entries, sizes, strict=True) if not _footprint(entry))
            self._make_room(entries, sum(sizes), lacking)
            packages = list(pool.map(self._stored, files, entries, sizes))
            unpacked_size = sum(package.manifest.unpacked_size for package in packages)
            self._make_room(entries, sum(map(_footprint, entries)), unpacked_size)
        except BaseException as error:
            pool.shutdown(cancel_futures=True)
            self._make_room((), 0, -SPARE_ROOM)
            if isinstance(error, Unknown | FileNotServed):
                raise InstallError(f"a file could not be downloaded: {error}") from None
            raise
        pool.shutdown()
        return packages

    def _make_room(self, kept: Collection[Path], kept_size: int, needed: int) -> None:
        """Drop the packages that were used longest ago, until the store is within its limit and `needed` is free."""
        if kept_size > self._limit:
            sizes = f"{gigabytes(kept_size)}, more than the limit of {gigabytes(self._limit)}"
            raise Unsupported(f"the install takes at least {sizes} (smoke_store_gb)")
        others = {}
        for entry in sorted(set(self._archives.glob("*")) - set(kept), key=lambda entry: entry.stat().st_mtime):
            if size := _footprint(entry):
                others[entry] = size
            else:
                shutil.rmtree(entry)

        def is_short() -> bool:
            return shutil.disk_usage(self._folder).free < needed + SPARE_ROOM

        room = self._limit - kept_size
        if sum(others.values()) <= room and not is_short():
            return
        # uv cannot drop one version from its cache, so all is unpacked anew. Halving makes that rare.
        shutil.rmtree(self.unpacked, ignore_errors=True)
        room = min(self._limit // 2 - kept_size, sum(others.values()) // 2)
        for entry in list(others):
            if sum(others.values()) > room or is_short():
                shutil.rmtree(entry)
                del others[entry]
        if is_short():
            wanted, free = gigabytes(needed + SPARE_ROOM), gigabytes(shutil.disk_usage(self._folder).free)
            raise InstallError(f"there is no room: it needs {wanted}, and {free} are free")

    def _locate(self, file: ResolvedFile) -> tuple[Path, int]:
        """Return a file's folder in the store, whose name changes when its bytes do, and its size as far as known."""
        if Path(file.file).name != file.file or not file.file.endswith((".whl", ".conda", ".tar.bz2")):
            raise Refused(file, "that is not the name of a wheel or conda package")
        identity, size = file.digest, file.size
        if path := _local_path(file.url):
            identity, size = identity or f"{path} {path.stat().st_mtime_ns} {path.stat().st_size}", path.stat().st_size
        elif not (identity and size):
            if (probe := self._http.probe(file.url)).absent:
                raise FileNotServed(file.url, probe.status)
            identity, size = identity or f"{file.url} {probe.size} {probe.etag or uuid4()}", probe.size
        return self._archives / hashlib.sha256(f"{file.file} {identity}".encode()).hexdigest()[:32], size or 0

    def _stored(self, file: ResolvedFile, entry: Path, size: int) -> StoredPackage:
        path = entry / file.file
        if not (_footprint(entry) and path.exists()):
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir(parents=True)
            self._add(file, path, size)
        os.utime(entry)
        sha256, manifest = json.loads((entry / _DESCRIPTION).read_text("utf-8").partition("\n")[2])
        return StoredPackage(file, path, sha256, Manifest(*manifest))

    def _add(self, file: ResolvedFile, path: Path, size: int) -> None:
        algorithm, _, listed = (file.digest or "sha256=").partition("=")
        if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
            raise Unsupported(f"{file.file} is listed with a hash of an unknown kind, {algorithm}")
        digests = {name: hashlib.new(name) for name in (algorithm, "sha256")}
        with path.open("wb", buffering=1 << 20) as output:

            def write(chunk: bytes) -> None:
                output.write(chunk)
                for digest in digests.values():
                    digest.update(chunk)
                self._progress(f"Downloading {file.file}", output.tell(), size or None)

            if local := _local_path(file.url):
                with local.open("rb") as source:
                    while chunk := source.read(1 << 20):
                        write(chunk)
            else:
                download(self._http, file.url, write, limit=self._limit)
        is_listed = listed.lower() == digests[algorithm].hexdigest()
        mismatch = HashMismatch(file, f"{algorithm}={digests[algorithm].hexdigest()}")
        try:
            manifest = read_manifest(path, self._limit)
        except Unreadable:
            if is_listed:
                raise Refused(file, "it is not a readable archive") from None
            raise InstallError(f"the download of {file.file} is not a readable archive") from None
        except PastLimit as error:
            raise Unsupported(f"{file.file} {error}") from None
        except Unsafe as error:
            raise mismatch if listed and not is_listed else Refused(file, str(error)) from None
        if listed and not is_listed:
            raise mismatch
        description = json.dumps([digests["sha256"].hexdigest(), manifest])
        unfinished = path.with_name("unfinished")
        unfinished.write_text(f"{path.stat().st_size + manifest.unpacked_size}\n{description}")
        unfinished.replace(path.with_name(_DESCRIPTION))


def _local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def _footprint(entry: Path) -> int:
    """Return what a package takes, packed and unpacked; 0 for a download that was interrupted or has been damaged."""
    with suppress(OSError, ValueError), (entry / _DESCRIPTION).open("rb") as description:
        return int(description.readline())
    return 0
