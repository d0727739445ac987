"""The facts of the level `imports`: what importing an install would run, and what a build lost. Both are stored."""

import gc
import hashlib
import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from isal import isal_zlib
from msgspec import msgpack

from checks.imports.losses import find_losses
from checks.imports.summary import VERSION
from checks.imports.trace import trace_imports
from checks.model.imports import ImportQuery, ImportTrace, Loss
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.members import MemberReader, decode_source
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import installed
from monitor.binaries.store import FactStore
from monitor.binaries.summaries import InstallCode, Summaries

RECURSION_LIMIT = 10_000  # each module in a chain of imports takes a dozen of the tracer's own frames
# New objects between two collections. At Python's 700, syntax trees set off a full one for every few modules.
COLLECTION_THRESHOLD = 100_000
TRACES_AT_ONCE = 2  # one lists its files while the other is followed; more would only take more memory
UNLISTED = "site-packages"  # stands as the package of the files that no record lists

_Traced = TypeVar("_Traced")


class Tracer:
    """Safe to use from many threads. Reading may raise Unknown, FileNotServed or StorageError."""

    def __init__(self, reader: MemberReader, store: FactStore) -> None:
        self._reader, self._store = reader, store
        self._summaries = Summaries(store)
        self._turns = threading.Semaphore(TRACES_AT_ONCE)
        self._following = threading.Lock()
        sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
        gc.set_threshold(max(gc.get_threshold()[0], COLLECTION_THRESHOLD))

    def known_trace(self, files: Sequence[PackageFile], query: ImportQuery) -> ImportTrace | None:
        return self._stored(_key(files, query), ImportTrace)

    def trace(self, files: Sequence[PackageFile], query: ImportQuery) -> ImportTrace:
        return self._answer(files, query, ImportTrace, lambda: self._trace(files, query))

    def known_losses(self, before: PackageFile, after: PackageFile) -> list[Loss] | None:
        return self._stored(_key([before, after], "losses"), list[Loss])

    def losses(self, before: PackageFile, after: PackageFile) -> list[Loss]:
        return self._answer([before, after], "losses", list[Loss], lambda: self._losses(before, after))

    def _answer(
        self,
        files: Sequence[PackageFile],
        question: object,
        shape: type[_Traced],
        read: Callable[[], tuple[_Traced, bool]],
    ) -> _Traced:
        """Keep an answer that met damage for this hour only, since the host may repair the file under the same hash.

        What is installed can change at any time, so nothing is kept of it.
        """
        if any(file.is_installed for file in files):
            return read()[0]
        key = _key(files, question)
        if (answer := self._stored(key, shape)) is None:
            answer, met_damage = read()
            self._store.put(_this_hour(key) if met_damage else key, isal_zlib.compress(msgpack.encode(answer)))
        return answer

    def _stored(self, key: str, shape: type[_Traced]) -> _Traced | None:
        stored = self._store.get(key) or self._store.get(_this_hour(key))
        return msgpack.decode(isal_zlib.decompress(stored), type=shape) if stored else None

    def _trace(self, files: Sequence[PackageFile], query: ImportQuery) -> tuple[ImportTrace, bool]:
        with self._turns:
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
            code = InstallCode(by_name, lists, self._reader, self._summaries, query.python)
            versions = {file.name: file.version for file in files}
            with self._following:  # two at once would summarise the same modules, and share one core
                try:
                    trace = trace_imports(query._replace(complete=complete), lists, versions, code)
                finally:
                    self._summaries.save()
        return replace(trace, damaged=damage), bool(damage) or code.met_damage

    def _losses(self, before: PackageFile, after: PackageFile) -> tuple[list[Loss], bool]:
        old, new = self._reader.members_of_all([before, after])
        if old.problem or new.problem:
            return [], True

        def sources(paths: list[str]) -> Iterator[tuple[str, str]]:
            for path in paths:
                with suppress(InvalidArchive):
                    yield path, decode_source(self._reader.content(after, new.site + path))

        return find_losses(old.in_site(), new.in_site(), sources), False


def _key(files: Sequence[PackageFile], question: object) -> str:
    described = json.dumps([[(file.name, file.key) for file in files], question])
    return f"imports/{VERSION} {hashlib.sha256(described.encode()).hexdigest()}"


def _this_hour(key: str) -> str:
    return f"{key} {datetime.now(UTC):%Y-%m-%dT%H}"
