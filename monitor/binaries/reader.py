"""The facts of an install's files: from the store where it has them, else from the files."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from checks.linking.loader import unread_files
from checks.model.binary import Binary, Fault, Library
from monitor.binaries.codec import Facts
from monitor.binaries.fact_cache import FactCache
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import FactStore, Locks
from monitor.binaries.versions import LISTING, WHOLE
from monitor.fetch.client import Http
from monitor.fetch.ranges import NoRanges
from monitor.progress import Progress, no_progress

UNPACKING = 2  # files at a time; each keeps up to two cores busy, and has as many libraries on disk
LISTING_AT_ONCE = 6

Parts = Mapping[str, Facts]


class Reader:
    """Reads package files. It is safe to use from many threads."""

    def __init__(self, http: Http, store: FactStore, progress: Progress = no_progress) -> None:
        self._http, self._store, self._progress = http, store, progress
        self._facts = FactCache(store)
        self._files = Locks()
        self._unpacking = threading.Semaphore(UNPACKING)
        self._listing = threading.Semaphore(LISTING_AT_ONCE)

    def gather(
        self, subjects: Sequence[PackageFile], others: Sequence[PackageFile] = (), imported: Sequence[str] = ()
    ) -> list[Binary]:
        """Read all of the subjects. Of the others, read the listing, the paths in `imported`, and what these load.

        Raises Unknown, FileNotServed or StorageError. Damage is no exception, but a fault in the Binary.
        """
        pool = ThreadPoolExecutor(LISTING_AT_ONCE, thread_name_prefix="binaries")
        try:
            binaries = self._assemble(
                subjects, others, imported, lambda wanted: list(pool.map(lambda parts: self._obtain(*parts), wanted))
            )
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        assert binaries is not None
        return binaries

    def known(
        self, subjects: Sequence[PackageFile], others: Sequence[PackageFile] = (), imported: Sequence[str] = ()
    ) -> list[Binary] | None:
        """Return what `gather` would give, if that needs no file to be read."""
        return self._assemble(subjects, others, imported, lambda wanted: [self._stored(*parts) for parts in wanted])

    def _assemble(
        self,
        subjects: Sequence[PackageFile],
        others: Sequence[PackageFile],
        imported: Sequence[str],
        get: Callable[[list[tuple[PackageFile, list[str]]]], list[Parts]],
    ) -> list[Binary] | None:
        """Get the parts in rounds, since what a library needs is only known once it is read."""
        files, count = [*subjects, *others], len(subjects)
        parts: list[dict[str, Facts]] = [{} for _ in files]
        wanted = {
            number: [LISTING if file.is_wheel or (number >= count and file.file.endswith(".conda")) else WHOLE]
            for number, file in enumerate(files)
        }
        binaries: list[Binary] = []
        while wanted:
            answers = get([(files[number], names) for number, names in wanted.items()])
            for (number, names), answer in zip(wanted.items(), answers, strict=True):
                if len(answer) < len(names):
                    return None
                parts[number].update(answer)
            binaries = [_binary(file, held) for file, held in zip(files, parts, strict=True)]
            unread = {number: sorted(binary.unread) for number, binary in enumerate(binaries[:count]) if binary.unread}
            if not unread:
                for binary, path in unread_files(binaries[:count], binaries[count:], imported):
                    unread.setdefault(binaries.index(binary), []).append(path)
            wanted = {number: paths if files[number].is_wheel else [WHOLE] for number, paths in unread.items()}
        return binaries

    def _stored(self, file: PackageFile, names: Collection[str]) -> dict[str, Facts]:
        return {name: found[0] for name in names if (found := self._facts.get(file.key, name))}

    def _obtain(self, file: PackageFile, names: Collection[str]) -> Parts:
        parts = self._stored(file, names)
        if len(parts) == len(names):
            return parts
        # In this order, a thread that waits for another's file takes up neither a slot nor a lock of the store.
        with self._files.held(file.key):
            try:
                with self._listing if LISTING in names else self._unpacking:
                    return self._read(file, names, by_ranges=True)
            except NoRanges:
                with self._unpacking:
                    return self._read(file, names, by_ranges=False)

    def _read(self, file: PackageFile, names: Collection[str], *, by_ranges: bool) -> Parts:
        from monitor.binaries.archives.archive import Archive

        with self._store.lock(file.key):
            parts = self._stored(file, names)
            if lacking := [name for name in names if name not in parts]:
                with self._http.cache.scratch() as scratch:
                    archive = Archive(file.file, file.location, self._http, scratch, self._progress)
                    for name, facts in archive.read(lacking, by_ranges=by_ranges):
                        self._facts.put(file.key, name, facts)
                        if name in names:
                            parts[name] = facts
        return parts


def _binary(file: PackageFile, parts: Parts) -> Binary:
    base = parts.get(WHOLE) or parts[LISTING]
    assert isinstance(base, Binary)
    members = [parts[path] for path in base.paths if path in parts]
    return replace(
        base,
        file=file.file,
        package=file.name,
        version=file.version,
        libraries=(*base.libraries, *(facts for facts in members if isinstance(facts, Library))),
        faults=(*base.faults, *(facts for facts in members if isinstance(facts, Fault))),
        unread=base.unread - parts.keys(),
    )
