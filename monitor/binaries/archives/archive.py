"""One visit to a package file, for the parts of its facts that are wanted."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

from checks.model.binary import Binary, Fault
from monitor.binaries.archives.conda import conda_listing, read_conda
from monitor.binaries.archives.source import Advance, ByteSource, LocalSource, RemoteSource, download
from monitor.binaries.archives.wheel import Wheel
from monitor.binaries.codec import Facts
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.versions import LISTING, WHOLE
from monitor.fetch.client import Http
from monitor.fetch.ranges import NoRanges
from monitor.progress import Progress

LIBRARIES_AT_ONCE = 2  # of one wheel: its largest takes about as long as all the others together


class Archive:
    def __init__(self, name: str, location: str | Path, http: Http, scratch: Path, progress: Progress) -> None:
        self._name, self._location = name, location
        self._http, self._scratch, self._progress = http, scratch, progress

    def read(self, parts: Sequence[str], *, by_ranges: bool) -> Iterator[tuple[str, Facts]]:
        """Each part with its facts. A file that had to be fetched whole gives all its parts, so that once is enough.

        Raises FileNotServed, Unknown, or with `by_ranges` NoRanges if only the whole file will do.
        """
        is_wheel, left = self._name.endswith(".whl"), dict.fromkeys(parts)
        try:
            with self._open(by_ranges and WHOLE not in parts) as source:
                if is_wheel:
                    found = self._wheel(source, parts if by_ranges else None)
                else:
                    found = self._conda(source, listing_only=by_ranges and WHOLE not in parts)
                for part, facts in found:
                    left.pop(part, None)
                    yield part, facts
            problem = "changed while it was read"
        except InvalidArchive as error:
            problem = str(error)
        whole = Binary("", "", "", faults=(Fault(problem),), kind="wheel" if is_wheel else "conda")
        for part in left:
            yield part, whole if part in (LISTING, WHOLE) else Fault(f"is in an archive that {problem}", part)

    @contextmanager
    def _open(self, by_ranges: bool) -> Iterator[ByteSource]:
        path = self._location
        if isinstance(path, str):
            if by_ranges:
                yield RemoteSource(self._http, path)
                return
            url, path, label = path, self._scratch / "package", f"Fetching {self._name}"
            try:
                download(self._http, url, path, lambda done, total: self._progress(label, done, total and total + 1))
            finally:
                self._progress(label, 1, 1)
        with path.open("rb") as file:
            yield LocalSource(file)

    def _wheel(self, source: ByteSource, parts: Sequence[str] | None) -> Iterator[tuple[str, Facts]]:
        wheel = Wheel(source, self._scratch)
        if parts is None or LISTING in parts:
            listing = wheel.listing()
            yield LISTING, listing
            parts = listing.paths if parts is None else ()
        with self._bar(sum(map(wheel.packed_size, parts))) as advance:
            largest_first = sorted(parts, key=wheel.packed_size, reverse=True)
            pool = ThreadPoolExecutor(LIBRARIES_AT_ONCE, thread_name_prefix="inflate")
            try:
                yield from zip(largest_first, pool.map(wheel.library, largest_first, repeat(advance)), strict=True)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _conda(self, source: ByteSource, *, listing_only: bool) -> Iterator[tuple[str, Facts]]:
        listing = conda_listing(source) if self._name.endswith(".conda") else None
        if not listing_only:
            with self._bar(source.size) as advance:
                whole = read_conda(source, self._name, self._scratch, advance)
            yield WHOLE, whole
            listing = listing or whole
        if not listing:
            raise NoRanges
        yield LISTING, listing

    @contextmanager
    def _bar(self, total: int) -> Iterator[Advance]:
        label, done = f"Reading {self._name}", 0

        def advance(size: int) -> None:
            nonlocal done
            done += size
            if done < total:
                self._progress(label, done, total)

        try:
            yield advance
        finally:
            if done:
                self._progress(label, total, total)
