"""Where the facts of files are kept, so that each file is read once. Those in recent use stay decoded."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

import msgspec
from isal import isal_zlib

from checks.model.evidence import Waiting
from monitor.binaries.package_file import PackageFile
from monitor.binaries.recent import Recent
from monitor.fetch.cache import Cache
from monitor.fetch.threads import side_by_side

T = TypeVar("T")

DECODED = 16 << 20  # bytes as encoded; decoded, they take about three times that
TODAY, THIS_HOUR = "%Y-%m-%d", "%Y-%m-%dT%H"


class FactStore(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, content: bytes) -> None:
        """A key that is put again may get newer content. Readers may meet either."""

    def lock(self, key: str) -> AbstractContextManager[object]:
        """Held while a file is read. A thread holds one at a time."""


class Locks:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._guard = threading.Lock()

    def held(self, key: str) -> AbstractContextManager[object]:
        with self._guard:
            return self._locks.setdefault(key, threading.Semaphore())


class CacheStore:
    """Facts in the cache folder. Two processes may both read a file, and then store the same facts."""

    def __init__(self, cache: Cache) -> None:
        self.get, self.put, self.lock = cache.get, cache.put, Locks().held


class StoredOnly:
    """A store for whoever leaves the reading to others: asking for a fact that it lacks raises Waiting."""

    def __init__(self, store: FactStore) -> None:
        self.get, self.put = store.get, store.put

    def lock(self, key: str) -> AbstractContextManager[object]:
        raise Waiting


class FactKind(Generic[T]):
    """Raise the version when its reader learns something new. Only facts of that kind are then read again."""

    def __init__(
        self, name: str, version: int | str, shape: Any, is_damage: Callable[[T], object] | None = None
    ) -> None:
        self.prefix, self.is_damage = f"{name}/{version}", is_damage
        self.decode: Callable[[bytes], tuple[T]] = msgspec.msgpack.Decoder(tuple[shape]).decode


class FactCache:
    """Safe to use from many threads. Damage is kept only for a while, since it may have happened on the way."""

    def __init__(self, store: FactStore, decoded: int = DECODED, damage_lasts: str = TODAY) -> None:
        self._store, self._reading = store, Locks()
        self._period = datetime.now(UTC).strftime(damage_lasts)
        self._recent: Recent[str, tuple[Any]] = Recent(decoded)

    def get(self, kind: FactKind[T], key: str) -> tuple[T] | None:
        """Return a stored fact in a tuple, since None can be a fact too."""
        name = f"{kind.prefix} {key}"
        if held := self._recent.get(name):
            return held
        if stored := self._store.get(name) or self._store.get(f"{name} {self._period}"):
            with suppress(msgspec.DecodeError):
                held = kind.decode(encoded := isal_zlib.decompress(stored))
                self._recent.put(name, held, len(encoded))
        return held

    def put(self, kind: FactKind[T], key: str, fact: T) -> None:
        name, encoded = f"{kind.prefix} {key}", msgspec.msgpack.encode((fact,))
        is_damage = kind.is_damage and kind.is_damage(fact)
        self._store.put(f"{name} {self._period}" if is_damage else name, isal_zlib.compress(encoded, 1))
        self._recent.put(name, (fact,), len(encoded))

    def obtain_all(self, kind: FactKind[T], files: Sequence[PackageFile], read: Callable[[PackageFile], T]) -> list[T]:
        """Return a fact of each file. Threads are started only if some must be read."""
        known = [held[0] for file in files if (held := self.get(kind, file.key))]
        if len(known) == len(files):
            return known
        return side_by_side(lambda file: self.obtain(kind, file.key, partial(read, file)), files)

    def obtain(self, kind: FactKind[T], key: str, read: Callable[[], T]) -> T:
        """Return a stored fact, or read it while the threads that want the same wait."""
        if not (held := self.get(kind, key)):
            if isinstance(self._store, StoredOnly):
                raise Waiting
            with self._reading.held(f"{kind.prefix} {key}"):
                if not (held := self.get(kind, key)):
                    self.put(kind, key, fact := read())
                    return fact
        return held[0]
