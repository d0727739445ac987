"""Telling an absence from a host's bad day: a 403 or an empty listing counts only if its source still serves."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from checks.model.evidence import Unknown
from monitor.text import printable, redact

KNOWN_LISTINGS = 3  # listings kept for each source
ASK_AFTER = 100  # absent files, after which the sources are asked at once rather than at the end
EMPTY = 200  # in place of a status: the listing is well formed and holds no file
NOT_FOUND = (404, 410)  # unlike 403, these say outright that something is absent


@dataclass
class _Source:
    served: set[str] = field(default_factory=set)  # listings that held files in this scan
    absent: dict[str, int] = field(default_factory=dict)  # listing -> its status, or EMPTY
    confirmed: set[str] = field(default_factory=set)  # absent listings that were held against it during the scan
    roots: set[str] = field(default_factory=set)  # further pages that could show it to be alive
    has_closed_page: bool = False
    unclosed_pages: int = 0  # that were taken as whole


class Liveness:
    """Collects one scan's absences, which are taken on trust at first and then held against their sources.

    A scan cannot wait for proof: an index may refuse every name but one, which is only asked for later. So
    `confirm` runs after the judgement, and if it fails, the scan is repeated with `repeated()`. In that scan the
    absences at the failing sources are Unknown.

    A source is a configured address with its placeholders; `source_of` finds it from one variant's label.
    `known` is what `remembered` gave at the end of the last scan. `max_empty` is how long an own listing may answer
    200 without files before that counts as absence; None if the watch has never had a file.
    """

    def __init__(
        self,
        now: datetime | None = None,
        known: Mapping[str, Any] | None = None,
        max_empty: timedelta | None = None,
        source_of: Callable[[str], str] = str,
        down: frozenset[str] = frozenset(),
    ) -> None:
        self._now, self._known, self._max_empty = now or datetime.now(UTC), known or {}, max_empty
        self._source_of, self._down = source_of, set(down)
        self._sources: dict[str, _Source] = {}
        self._absent_files: dict[str, int] = {}
        self._faults: dict[str, list[str]] = {}  # key -> [fingerprint, when first seen]
        self._failed = False
        self._lock, self._confirming = threading.Lock(), threading.Lock()
        # Both make a request. They are set by whoever knows the kind of source.
        self.lists_files: Callable[[str], bool] = lambda url: True
        self.is_refused: Callable[[str], bool] = lambda url: True

    def served(self, label: str, url: str, closed: bool = False) -> None:
        """Note a listing that holds files. `closed` says that it ends with HTML's closing tags."""
        source = self._source(label)
        source.served.add(url)
        source.has_closed_page |= closed

    def absent(self, label: str, url: str, status: int, root: str | None = None) -> None:
        """Note a listing that answers 403, 404 or 410, or is EMPTY. Raises Unknown if its source is down."""
        if self._source_of(label) in self._down:
            answer = "lists nothing" if status == EMPTY else f"HTTP {status}"
            raise Unknown(redact(url), f"{answer}, and nothing else at {label} answers steadily")
        source = self._source(label)
        source.absent[url] = status
        source.roots.update(filter(None, [root]))

    def absent_file(self, url: str, status: int) -> None:
        """Note a listed file that answers 403, 404 or 410. Raises Unknown if a source is down."""
        with self._lock:
            self._absent_files[url] = status
            if len(self._absent_files) % ASK_AFTER == 0 and not self._down:  # spares a refusing host thousands more
                self._mark_down(
                    {name for name, source in self._by_name() if source.served and not self._serves(name, source)}
                )
        if self._down:
            raise Unknown(redact(url), f"HTTP {status}, while {min(self._down)} does not answer steadily")

    def unclosed(self, label: str, url: str) -> None:
        """Note a page that opens HTML and does not close it. Raises Unknown if its source's pages do close."""
        if not self._known.get(f"closes {self._source_of(label)}"):
            self._source(label).unclosed_pages += 1
        elif self.lasted(f"unclosed {url}") <= (self._max_empty or timedelta.max):
            raise Unknown(redact(url), "the page is cut short")

    def has_been_without_files(self, url: str) -> bool:
        """Note an own listing that answers 200 with no file, and tell whether it has done so for too long."""
        return self._max_empty is not None and self.lasted(f"no files {url}") > self._max_empty

    def unanswered(self, url: str) -> None:
        """Note a listing that could not be fetched, which neither starts nor ends its time without files."""
        if fault := self._known.get(key := _key(f"no files {url}")):
            self._faults[key] = fault

    @property
    def has_been_empty_too_long(self) -> bool:
        """Whether some own listing has answered 200 without files for too long."""
        starts = (start for key, (_, start) in list(self._faults.items()) if key.startswith("no files "))
        return any(self._now - datetime.fromisoformat(start) > (self._max_empty or timedelta.max) for start in starts)

    def lasted(self, fault: str, fingerprint: str = "") -> timedelta:
        """Note a fault, and return for how long every scan has met it with this fingerprint."""
        key = _key(fault)
        known = self._known.get(key)
        start = min(datetime.fromisoformat(known[1]), self._now) if known and known[0] == fingerprint else self._now
        self._faults[key] = [fingerprint, start.isoformat()]
        return self._now - start

    def confirm_early(self) -> None:
        """Ask about the listings that are absent so far, beside the scan's other work. `confirm` has the last word."""
        with self._confirming:
            for name, source in self._by_name():
                absent = dict(source.absent)
                if source.served and absent and name not in self._down and self._are_real(name, source, absent, map):
                    source.confirmed.update(absent)

    def confirm(self, each: Callable[..., Any] = map, found_errors: bool = True) -> bool:
        """Ask the sources whether this scan's absences are real. `each` is a `map` that may run side by side."""
        files = dict(self._absent_files)
        failing = set()
        with self._confirming:
            for name, source in self._by_name():
                absent = {url: status for url, status in dict(source.absent).items() if url not in source.confirmed}
                needs_proof = name not in self._down and self._needs_proof(name, absent, bool(files), found_errors)
                if needs_proof and not self._are_real(name, source, absent, each):
                    failing.add(name)
                self._failed |= source.has_closed_page and source.unclosed_pages > 0
        if not (failing or self._down or all(each(self.is_refused, files))):
            failing = {name for name, source in self._by_name() if source.served}
        self._mark_down(failing)
        return not self._failed

    @property
    def problem(self) -> str:
        """Why `confirm` failed."""
        return f"{min(self._down)} does not answer steadily" if self._down else "a page is cut short"

    def repeated(self) -> "Liveness":
        """Return what to scan again with, after `confirm` has failed."""
        known = {**self._known, **self.remembered()}
        return Liveness(self._now, known, self._max_empty, self._source_of, frozenset(self._down))

    def remembered(self) -> dict[str, Any]:
        """Return what the next scan needs, as JSON without secrets. It stays equal while the sources do."""
        kept: dict[str, Any] = {
            key: value for key, value in self._known.items() if key.startswith(("serves", "closes"))
        }
        for name, source in self._by_name():
            lost = set(map(_key, list(source.absent))) if name not in self._down else set()
            earlier = [url for url in self._known.get(f"serves {name}", ()) if url not in lost]
            if listings := list(dict.fromkeys([*earlier, *sorted(map(_key, list(source.served)))]))[:KNOWN_LISTINGS]:
                kept[f"serves {name}"] = listings
            if source.has_closed_page:
                kept[f"closes {name}"] = True
        return kept | self._faults

    def _are_real(self, name: str, source: _Source, absent: Mapping[str, int], each: Callable[..., Any]) -> bool:
        """In this order, a single outage cannot both cause an absence and confirm it."""
        doubtful = [(url, status) for url, status in absent.items() if status not in NOT_FOUND]
        return self._serves(name, source) and all(each(self._is_still_absent, doubtful))

    def _needs_proof(self, name: str, absent: Mapping[str, int], files_absent: bool, found_errors: bool) -> bool:
        statuses = set(absent.values())
        if self._sources[name].served:
            return bool(statuses) or files_absent
        # A source that has always been empty may be meant so; that matters only if something is missed.
        return 403 in statuses or (EMPTY in statuses and (found_errors or f"serves {name}" in self._known))

    def _serves(self, name: str, source: _Source) -> bool:
        absent = set(map(_key, list(source.absent)))
        earlier = [url for url in self._known.get(f"serves {name}", ()) if url not in absent]
        listings = [*sorted(source.served)[:KNOWN_LISTINGS], *earlier, *sorted(source.roots)[:KNOWN_LISTINGS]]
        return any(map(self.lists_files, dict.fromkeys(listings)))

    def _is_still_absent(self, absence: tuple[str, int]) -> bool:
        url, status = absence
        return not self.lists_files(url) if status == EMPTY else self.is_refused(url)

    def _mark_down(self, names: set[str]) -> None:
        self._failed |= bool(names - self._down)
        self._down |= names

    def _source(self, label: str) -> _Source:
        return self._sources.setdefault(self._source_of(label), _Source())

    def _by_name(self) -> list[tuple[str, _Source]]:
        return sorted(self._sources.items())


def _key(text: str) -> str:
    return printable(redact(text))
