"""Where the facts of files are kept, so that each file is read once."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol
from weakref import WeakValueDictionary

from monitor.fetch.cache import Cache


class FactStore(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, content: bytes) -> None:
        """A key that is put again may get newer content. Readers may meet either."""

    def lock(self, key: str) -> AbstractContextManager[object]:
        """Held while a file is read. A thread holds one at a time."""


class Locks:
    """A lock for each key, which lasts while someone holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._guard = threading.Lock()

    @contextmanager
    def held(self, key: str) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(key, threading.Semaphore())
        with lock:
            yield


class CacheStore:
    """Facts in the cache folder. Two processes may both read a file, and then store the same facts."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._locks = Locks()

    def get(self, key: str) -> bytes | None:
        return self._cache.get(key)

    def put(self, key: str, content: bytes) -> None:
        self._cache.put(key, content)

    def lock(self, key: str) -> AbstractContextManager[object]:
        return self._locks.held(key)
