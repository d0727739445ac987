"""The facts of the level `imports`: what importing an install would run, and what a build lost. Both are stored."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from checks.imports.losses import find_losses
from checks.imports.summary import VERSION
from checks.model.imports import ImportQuery, ImportTrace, Loss
from monitor.binaries.child import Child
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import installed
from monitor.binaries.source_text import decode_source
from monitor.binaries.store import THIS_HOUR, FactCache, FactKind, FactStore
from monitor.binaries.summaries import LARGEST_MODULE, Follower, MemberLists

LARGE_INSTALL = 5000  # files; following their imports takes longer than starting a process for it
TRACES_AT_ONCE = 2  # one lists its files while the other is followed; more would only take more memory
UNLISTED = "site-packages"  # stands as the package of the files that no record lists

T = TypeVar("T")

# Each answer comes with whether its reading met damage.
TRACE = FactKind[tuple[ImportTrace, bool]]("trace", VERSION, tuple[ImportTrace, bool], itemgetter(1))
LOSSES = FactKind[tuple[list[Loss], bool]]("losses", VERSION, tuple[list[Loss], bool], itemgetter(1))


class Tracer:
    """Safe to use from many threads. Reading may raise Unknown, FileNotServed or StorageError."""

    def __init__(self, reader: MemberReader, store: FactStore) -> None:
        self._reader, supplier = reader, _Supplier(reader, store)
        self._here, self._child = Follower(supplier), Child(Follower, supplier)
        self.close = self._child.close
        self._facts = FactCache(store, decoded=0, damage_lasts=THIS_HOUR)  # a host may mend a file under the same hash
        self._turns = {urgent: threading.Semaphore(TRACES_AT_ONCE) for urgent in (True, False)}
        self._following = threading.Lock()

    def trace(self, files: Sequence[PackageFile], query: ImportQuery, urgent: bool = False) -> ImportTrace:
        return self._obtain(TRACE, files, query, lambda: self._trace(files, query, urgent))[0]

    def losses(self, before: PackageFile, after: PackageFile) -> list[Loss]:
        return self._obtain(LOSSES, [before, after], None, lambda: self._losses(before, after))[0]

    def _obtain(self, kind: FactKind[T], files: Sequence[PackageFile], question: object, read: Callable[[], T]) -> T:
        """What is installed can change at any time, so nothing is kept of it."""
        is_installed = any(file.is_installed for file in files)
        return read() if is_installed else self._facts.obtain(kind, _key(files, question), read)

    def _trace(self, files: Sequence[PackageFile], query: ImportQuery, urgent: bool) -> tuple[ImportTrace, bool]:
        with self._turns[urgent]:
            by_name = {file.name: file for file in files}
            lists = dict(zip(by_name, self._reader.members_of_all(by_name.values()), strict=True))
            damage = {name: f"{by_name[name].file} {found.problem}" for name, found in lists.items() if found.problem}
            complete = query.complete and not damage
            if records := {name: lists.pop(name) for name, file in by_name.items() if file.is_installed}:
                by_name[UNLISTED] = record = replace(by_name[next(iter(records))], name=UNLISTED)
                site = installed.site_in_use(records.values(), Path(record.location))
                records = {name: members for name, members in records.items() if members.site == site}
                lists = {**records, UNLISTED: installed.unlisted_members(site), **lists}
                complete = complete and not installed.sees_system_packages(site)
            is_large = not records and sum(len(members.files) for members in lists.values()) > LARGE_INSTALL
            follow = self._child if is_large else self._here  # which leaves this process to download and read libraries
            versions = {file.name: file.version for file in files}
            with self._following:  # two at once would summarise the same modules
                trace, met_damage = follow(query._replace(complete=complete), by_name, MemberLists(lists), versions)
        return replace(trace, damaged=damage), bool(damage) or met_damage

    def _losses(self, before: PackageFile, after: PackageFile) -> tuple[list[Loss], bool]:
        old, new = self._reader.members_of_all([before, after])
        if old.problem or new.problem:
            return [], True

        def sources(paths: list[str]) -> Iterator[tuple[str, str]]:
            for path in paths:
                with suppress(InvalidArchive):
                    yield path, decode_source(self._reader.content(after, new.site + path))

        return find_losses(old.in_site(), new.in_site(), sources), False


class _Supplier:
    def __init__(self, reader: MemberReader, store: FactStore) -> None:
        self._reader, self.get, self.put = reader, store.get, store.put

    def content(self, file: PackageFile, path: str) -> bytes | InvalidArchive:
        try:
            if file.is_installed:  # perhaps in no record
                with installed.open_on_disk(Path(path)) as opened:
                    return opened.read(LARGEST_MODULE)
            return self._reader.content(file, path)
        except InvalidArchive as error:
            return error


def _key(files: Sequence[PackageFile], question: object) -> str:
    described = json.dumps([[(file.name, file.key) for file in files], question])
    return hashlib.sha256(described.encode()).hexdigest()
