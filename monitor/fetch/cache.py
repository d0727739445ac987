"""Content kept between scans. A damaged or unwritable entry is a miss, never an error."""

import hashlib
import logging
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from monitor.errors import StorageError, explained
from monitor.secrets import holds_secret

log = logging.getLogger(__name__)

DAY = 24 * 3600
KEEP_UNUSED = 30 * DAY


class CacheRemoved(StorageError):
    """The cache was deleted while a file in it was in use. Starting afresh makes it anew."""


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries = folder / "content"
        self._scratch = folder / "scratch"
        self._warned = False
        with explained(OSError, StorageError, f"cannot use the cache folder {folder}"):
            self._make_folders()
        for entry in (folder / "entries").glob("[0-9a-f]" * 40):  # earlier releases kept pages with secrets there
            with suppress(OSError):
                entry.unlink()

    def _make_folders(self) -> None:
        """Make the folders, which may be deleted while a service runs. A private index's pages are its user's alone."""
        for folder in (self._entries, self._scratch):
            folder.mkdir(0o700, parents=True, exist_ok=True)

    def path(self, key: str) -> Path:
        return self._entries / hashlib.sha256(key.encode()).hexdigest()[:40]

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), self.path(key).open("rb", buffering=0) as file:
            checksum, content = file.read(4), file.readall()
            if os.fstat(file.fileno()).st_mtime < time.time() - DAY:
                self.path(key).touch()
            return content if checksum == _checksum(key, content) else None
        return None

    def put(self, key: str, content: bytes) -> None:
        """Store an entry. Readers that meet a half-written one see a wrong checksum, so no lock is needed.

        Content that holds a secret is not stored, since CI jobs upload their caches.
        """
        if holds_secret(content):
            return self.forget(key)
        try:
            if not self._entries.exists():
                self._make_folders()
            with self.path(key).open("wb") as file:
                file.writelines((_checksum(key, content), content))
        except OSError as error:
            if not self._warned:
                self._warned = True
                log.warning("cannot write to the cache in %s: %s", self.folder, error.strerror)

    def forget(self, key: str) -> None:
        with suppress(OSError):
            self.path(key).unlink()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a temporary folder inside the cache. Disk errors within the block become StorageError."""
        with self.disk_errors():
            self._make_folders()
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
                yield Path(folder)

    @contextmanager
    def disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None:
                raise
            # `mkdir(exist_ok=True)` says "File exists" of a folder that is deleted before it has looked at it.
            failure = CacheRemoved if isinstance(error, FileNotFoundError | FileExistsError) else StorageError
            raise failure(f"cannot write to the cache in {self.folder}: {error.strerror}") from None

    def prune(self) -> None:
        """At most once a day, delete entries unused for a month and what killed processes left behind."""
        stamp, now = self.folder / "pruned", time.time()
        with suppress(OSError):
            if stamp.exists() and stamp.stat().st_mtime > now - DAY:
                return
            stamp.touch()
            for entry in self._entries.iterdir():
                if entry.stat().st_mtime < now - KEEP_UNUSED:
                    entry.unlink()
            for folder in self._scratch.iterdir():
                if folder.stat().st_mtime < now - DAY:
                    shutil.rmtree(folder)


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4, "big")
