"""A watch's last judgement, kept in the cache for the next `scan`, which asks all its questions again."""

import hashlib
import io
import pickle
import sys
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from checks.model.memory import Memory
from checks.model.report import WatchReport
from monitor import __version__
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.once import Once, Question, answer_of
from monitor.sources.rotation import LONGEST_UNASKED
from monitor.text import redact

# Beside the classes of `checks.model`, all that an entry may name. Whoever can write to the cache must not run code.
_ALLOWED = {
    "builtins": {"dict"},
    "datetime": {"date", "datetime", "timedelta", "timezone"},
    "functools": {"partial"},
    "monitor.fetch.once": {"Question"},
    "monitor.sources.files": {"_probe"},
    "monitor.sources.pip.installers": {"Installer"},
    "monitor.sources.pip.links": {"Ending"},
    "monitor.sources.pip.listings": {"Listing", "Location", "_read_listing", "_read_root"},
    "monitor.sources.pip.tags": {"Machines"},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module])[name]
        is_model = isinstance(found, type) and found.__module__.startswith("checks.model.")
        if not (is_model or name in _ALLOWED.get(module, ())):
            raise pickle.UnpicklingError(f"{module}.{name}")
        return found


class LastScan(NamedTuple):
    at: datetime
    report: WatchReport
    learned: Memory
    answers: Mapping[Hashable, tuple[Question, Any]]

    def still_holds(self, now: datetime, once: Once, http: Http) -> bool:
        """Ask for the pages and, if they are the same, for the files. A new judgement finds the answers in `once`."""
        if not self.at <= now < self.at + LONGEST_UNASKED:
            return False
        for about_file in (False, True):
            due = {key: kept for key, kept in self.answers.items() if kept[0].about_file == about_file}
            asked = {key: once.ask_ahead(key, question, http, answer) for key, (question, answer) in due.items()}
            if any(answer_of(future) != due[key][1] for key, future in asked.items()):
                return False
        return True


class LastScanFile:
    """One entry for each watch. It serves only the same release, with the same `inputs`."""

    def __init__(self, cache: Cache, watch: Watch, inputs: object) -> None:
        self._cache, self._key = cache, f"last scan {watch.name}"
        self._digest = hashlib.sha256(ascii((__version__, watch, inputs)).encode()).digest()

    def load(self) -> LastScan | None:
        stored = self._cache.get(self._key)
        if not (stored and stored.startswith(self._digest)):
            return None
        try:
            return LastScan(*_Unpickler(io.BytesIO(stored.removeprefix(self._digest))).load())
        except Exception:  # such as a class that was renamed between two releases
            return None

    def save(self, at: datetime, report: WatchReport, learned: Memory, once: Once) -> None:
        """Keep nothing if a request failed, or if an address holds a secret. CI jobs often upload their caches."""
        answers = {key: (question, answer_of(future)) for key, (question, future) in once.answered().items()}
        addresses = "\n".join(part for key in answers if isinstance(key, tuple) for part in map(str, key))
        if redact(addresses) == addresses and all(answer is not None for _, answer in answers.values()):
            self._cache.put(self._key, self._digest + pickle.dumps((at, report, learned, answers)))

    def forget(self) -> None:
        self._cache.forget(self._key)
