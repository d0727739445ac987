"""Telling an absence from a host's bad day: a 403 or an empty listing counts only if its source still serves."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from checks.model.evidence import Unknown
from monitor.text import printable, redact

KNOWN_LISTINGS = 3  # listings kept for each source
ASK_AFTER = 100  # absent files, after which the sources are asked at once rather than at the end
EMPTY = 200  # in place of a status: the listing is well formed and holds no file
NOT_FOUND = (404, 410)  # unlike 403, these say outright that something is absent

Each = Callable[[Callable[[Any], bool], Iterable[Any]], Iterable[bool]]  # a `map` that may run side by side


class Witness(Protocol):
    """Asks a host again."""

    def lists_files(self, url: str) -> bool: ...

    def is_refused(self, url: str) -> bool: ...


@dataclass
class SourceHealth:
    """What is known of one configured address, across all its variants."""

    served_before: list[str]  # listings that held files in earlier scans
    closed_pages_before: bool
    is_down: bool = False
    served: set[str] = field(default_factory=set)  # listings that held files in this scan
    absent: dict[str, int] = field(default_factory=dict)  # listing -> its status, or EMPTY
    roots: set[str] = field(default_factory=set)  # further pages that could show it to be alive
    has_closed_page: bool = False
    has_unclosed_page: bool = False  # that was taken as whole

    def needs_proof(self, files_absent: bool, found_errors: bool) -> bool:
        statuses = set(self.absent.values())
        if self.served:
            return bool(statuses) or files_absent
        # A source that has always been empty may be meant so; that matters only if something is missed.
        return 403 in statuses or (EMPTY in statuses and (found_errors or bool(self.served_before)))

    def still_serves(self, witness: Witness) -> bool:
        listings = [*sorted(self.served)[:KNOWN_LISTINGS], *self._not_lost(), *sorted(self.roots)[:KNOWN_LISTINGS]]
        return any(map(witness.lists_files, dict.fromkeys(listings)))

    def absences_are_real(self, witness: Witness, each: Each) -> bool:
        """In this order, a single outage cannot both cause an absence and confirm it."""

        def is_still_absent(url: str) -> bool:
            return not witness.lists_files(url) if self.absent[url] == EMPTY else witness.is_refused(url)

        doubtful = [url for url, status in dict(self.absent).items() if status not in NOT_FOUND]
        return self.still_serves(witness) and all(each(is_still_absent, doubtful))

    def known_listings(self) -> list[str]:
        earlier = self.served_before if self.is_down else self._not_lost()
        return list(dict.fromkeys([*earlier, *sorted(map(_key, list(self.served)))]))[:KNOWN_LISTINGS]

    def _not_lost(self) -> list[str]:
        lost = set(map(_key, list(self.absent)))
        return [url for url in self.served_before if url not in lost]


class HealthLedger:
    """Collects one scan's absences, which are taken on trust at first and then held against their sources.

    A scan cannot wait for proof: an index may refuse every name but one, which is only asked for later. So
    `confirm` runs after the judgement, and if it fails, the scan is repeated with `repeated()`. In that scan the
    absences at the failing sources are Unknown.

    `known` is what `remembered` gave at the end of the last scan. `max_empty` is how long an own listing may answer
    200 without files before that counts as absence; None if the watch has never had a file. `source_of` finds the
    configured address that one variant's label came from.
    """

    def __init__(
        self,
        now: datetime | None = None,
        known: Mapping[str, Any] | None = None,
        max_empty: timedelta | None = None,
        source_of: Callable[[str], str] = str,
    ) -> None:
        self._now, self._max_empty, self._source_of = now or datetime.now(UTC), max_empty, source_of
        self._known = known or {}
        self._sources: dict[str, SourceHealth] = {}
        self._absent_files: set[str] = set()
        self._faults: dict[str, list[str]] = {}  # each with its fingerprint, and the time when it began
        self._failed = False
        self._lock = threading.Lock()

    def served(self, label: str, url: str, closed: bool = False) -> None:
        """Note a listing that holds files. `closed` says that it ends with HTML's closing tags."""
        source = self._source(label)
        source.served.add(url)
        source.has_closed_page |= closed

    def absent(self, label: str, url: str, status: int, root: str | None = None) -> None:
        """Note a listing that answers 403, 404 or 410, or is EMPTY. Raises Unknown if its source is down."""
        source = self._source(label)
        if source.is_down:
            answer = "lists nothing" if status == EMPTY else f"HTTP {status}"
            raise Unknown(redact(url), f"{answer}, and nothing else at {label} answers steadily")
        source.absent[url] = status
        source.roots.update(filter(None, [root]))

    def absent_file(self, witness: Witness, url: str, status: int) -> None:
        """Note a listed file that answers 403, 404 or 410. Raises Unknown if a source is down."""
        with self._lock:
            self._absent_files.add(url)
            if len(self._absent_files) % ASK_AFTER == 0 and not self._down:  # spares a refusing host thousands more
                self._mark_down([one for one in self._all() if one.served and not one.still_serves(witness)])
        if down := self._down:
            raise Unknown(redact(url), f"HTTP {status}, while {down} does not answer steadily")

    def unclosed(self, label: str, url: str) -> None:
        """Note a page that opens HTML and does not close it. Raises Unknown if its source's pages do close."""
        source = self._source(label)
        if not source.closed_pages_before:
            source.has_unclosed_page = True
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
        starts = (since for key, (_, since) in list(self._faults.items()) if key.startswith("no files "))
        return any(self._now - datetime.fromisoformat(start) > (self._max_empty or timedelta.max) for start in starts)

    def lasted(self, fault: str, fingerprint: str = "") -> timedelta:
        """Note a fault, and return for how long every scan has met it with this fingerprint."""
        known = self._known.get(key := _key(fault))
        since = min(datetime.fromisoformat(known[1]), self._now) if known and known[0] == fingerprint else self._now
        self._faults[key] = [fingerprint, since.isoformat()]
        return self._now - since

    def confirm(self, witness: Witness, each: Each = map, found_errors: bool = True) -> bool:
        """Ask the sources whether this scan's absences are real."""
        files = list(self._absent_files)
        doubted = [one for one in self._all() if not one.is_down and one.needs_proof(bool(files), found_errors)]
        failing = [source for source in doubted if not source.absences_are_real(witness, each)]
        if not (failing or self._down or all(each(witness.is_refused, files))):
            failing = [source for source in self._all() if source.served]
        self._mark_down(failing)
        return not (self._failed or any(source.has_closed_page and source.has_unclosed_page for source in self._all()))

    @property
    def problem(self) -> str:
        """Why `confirm` failed."""
        return f"{self._down} does not answer steadily" if self._down else "a page is cut short"

    def repeated(self) -> "HealthLedger":
        """Return what to scan again with, after `confirm` has failed."""
        again = HealthLedger(self._now, {**self._known, **self.remembered()}, self._max_empty, self._source_of)
        for name, source in list(self._sources.items()):
            again._source(name).is_down = source.is_down
        return again

    def remembered(self) -> dict[str, Any]:
        """Return what the next scan needs, as JSON without secrets. It stays equal while the sources do."""
        kept = {key: value for key, value in self._known.items() if key.startswith(("serves ", "closes "))}
        for name, source in sorted(self._sources.items()):
            if listings := source.known_listings():
                kept[f"serves {name}"] = listings
            if source.has_closed_page:
                kept[f"closes {name}"] = True
        return kept | self._faults

    @property
    def _down(self) -> str | None:
        return min((name for name, source in list(self._sources.items()) if source.is_down), default=None)

    def _mark_down(self, sources: Iterable[SourceHealth]) -> None:
        for source in sources:
            self._failed |= not source.is_down
            source.is_down = True

    def _source(self, label: str) -> SourceHealth:
        name, known = self._source_of(label), self._known
        return self._sources.setdefault(name, SourceHealth(known.get(f"serves {name}", []), f"closes {name}" in known))

    def _all(self) -> list[SourceHealth]:
        return list(self._sources.values())


def _key(text: str) -> str:
    return printable(redact(text))
