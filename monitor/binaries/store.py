"""Where the facts of files are kept, so that each file is read once."""

import threading
from contextlib import AbstractContextManager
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

    def held(self, key: str) -> AbstractContextManager[object]:
        with self._guard:
            return self._locks.setdefault(key, threading.Semaphore())


class CacheStore:
    """Facts in the cache folder. Two processes may both read a file, and then store the same facts."""

    def __init__(self, cache: Cache) -> None:
        self.get, self.put, self.lock = cache.get, cache.put, Locks().held
