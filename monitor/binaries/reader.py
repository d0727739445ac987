"""The libraries of an install's packages: from the store where it has their facts, else from the packages."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from checks.linking.loader import unread_files
from checks.model.binary import Binary, Fault
from checks.model.groups import grouped
from monitor.binaries.formats.library import LibraryFact, named_like_library, read_library, with_facts
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Archive, Packages
from monitor.binaries.store import FactCache, FactKind, FactStore, Locks
from monitor.fetch.threads import FILES_AT_ONCE, side_by_side

LISTING = FactKind[Binary]("listing", 4, Binary, lambda binary: binary.faults)
LIBRARY = FactKind[LibraryFact]("library", 6, LibraryFact, lambda found: isinstance(found, Fault))

UNPACKING = 2  # files at a time; each keeps up to two cores busy, and has its largest libraries on disk
AT_ONCE = 8  # libraries of one file: most are small, and cost little but the wait for two requests


class Reader:
    """Safe to use from many threads. Each library's facts are stored as soon as it has been read."""

    def __init__(self, packages: Packages, store: FactStore) -> None:
        self._packages, self._store, self._facts = packages, store, FactCache(store)
        self._files = Locks()
        self._parsing = threading.Lock()  # two at once would share one core, and take twice the memory
        self._unpacking, self._listing = threading.Semaphore(UNPACKING), threading.Semaphore(FILES_AT_ONCE)

    def gather(
        self, subjects: Sequence[PackageFile], others: Sequence[PackageFile] = (), imported: Sequence[str] = ()
    ) -> list[Binary]:
        """Read all of the subjects. Of the others, read the listing, the paths in `imported`, and what these load.

        Raises Unknown, FileNotServed or StorageError. Damage is no exception, but a fault in the Binary.
        """
        files = [*subjects, *others]
        listings = self._facts.obtain_all(LISTING, files, self._listing_of)
        binaries = [
            replace(listing, file=file.file, package=file.name, version=file.version)
            for file, listing in zip(files, listings, strict=True)
        ]
        wanted = {number: list(listings[number].paths) for number in range(len(subjects))}
        while True:  # in rounds, since what a library needs is only known once it is read
            answers = side_by_side(lambda entry: self._libraries(files[entry[0]], entry[1]), wanted.items())
            for number, answer in zip(wanted, answers, strict=True):
                binaries[number] = with_facts(binaries[number], answer)
            unread = unread_files(binaries[: len(subjects)], binaries[len(subjects) :], imported)
            if not (wanted := grouped((binaries.index(binary), path) for binary, path in unread)):
                return binaries
            # One library of a conda package costs the whole of it.
            wanted |= {number: list(listings[number].paths) for number in wanted if not files[number].is_wheel}

    def _listing_of(self, file: PackageFile) -> Binary:
        try:
            with self._listing, self._packages.archive(file) as archive:
                return archive.listing()
        except InvalidArchive as error:
            return Binary(faults=(error.fault(),), kind="wheel" if file.is_wheel else "conda")

    def _stored(self, file: PackageFile, paths: Collection[str]) -> dict[str, LibraryFact]:
        return {path: held[0] for path in paths if (held := self._facts.get(LIBRARY, f"{file.key} {path!a}"))}

    def _libraries(self, file: PackageFile, paths: Sequence[str]) -> Mapping[str, LibraryFact]:
        if len(found := self._stored(file, paths)) < len(paths):
            # In this order, a thread that waits for another's file takes up neither a slot nor a lock of the store.
            with self._files.held(file.key), self._unpacking, self._store.lock(file.key):
                found |= self._stored(file, [path for path in paths if path not in found])
                found |= self._read(file, [path for path in paths if path not in found])
        return found

    def _read(self, file: PackageFile, paths: Sequence[str]) -> dict[str, LibraryFact]:
        def keep(path: str, found: LibraryFact) -> tuple[str, LibraryFact]:
            self._facts.put(LIBRARY, f"{file.key} {path!a}", found)
            return path, found

        if not paths:
            return {}
        try:
            with self._packages.archive(file) as archive, archive.fetching(paths):
                members = archive.members().files
                largest_first = sorted(paths, key=lambda path: members.get(path, (0,)), reverse=True)
                return dict(side_by_side(lambda path: keep(path, self._library(archive, path)), largest_first, AT_ONCE))
        except InvalidArchive as error:
            return dict(keep(path, error.fault()) for path in paths)

    def _library(self, archive: Archive, path: str) -> LibraryFact:
        if target := archive.link(path):  # a file under any other name is not read, and so cannot be judged
            return target if named_like_library(target) and not target.startswith("/") else None
        try:
            with archive.open(path) as file, self._parsing:
                return read_library(file, path)
        except InvalidArchive as error:
            return error.fault(path)
