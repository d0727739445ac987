"""The facts of the level `imports`: what importing an install would run, and what a build lost. Both are stored."""

import gc
import hashlib
import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from isal import isal_zlib

from checks.imports.finder import Finder
from checks.imports.losses import find_losses
from checks.imports.roots import user_modules
from checks.imports.state import Target
from checks.imports.summary import VERSION
from checks.imports.trace import trace_imports
from checks.model.imports import ImportQuery, ImportTrace, Loss
from checks.model.platform import parse_platform
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.members import installed
from monitor.binaries.members.code import InstallCode, Summaries
from monitor.binaries.members.read_ahead import ReadAhead
from monitor.binaries.members.reader import MemberReader, decode_source
from monitor.binaries.members.reuse import LastTrace
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import FactStore

RECURSION_LIMIT = 10_000  # each module in a chain of imports takes a dozen of the tracer's own frames
# New objects between two collections. At Python's 700, syntax trees set off a full one for every few modules.
COLLECTION_THRESHOLD = 100_000
TRACES_AT_ONCE = 2  # one lists its files while the other is followed; more would only take more memory
UNLISTED = "site-packages"  # stands as the package of the files that no record lists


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
        stored = self._stored(_key(files, query))
        return None if stored is None else ImportTrace.from_json(stored)

    def trace(self, files: Sequence[PackageFile], query: ImportQuery) -> ImportTrace:
        return ImportTrace.from_json(self._answer(files, query, lambda: self._trace(files, query)))

    def known_losses(self, before: PackageFile, after: PackageFile) -> list[Loss] | None:
        stored = self._stored(_key([before, after], "losses"))
        return None if stored is None else [Loss(*loss) for loss in stored]

    def losses(self, before: PackageFile, after: PackageFile) -> list[Loss]:
        return [Loss(*loss) for loss in self._answer([before, after], "losses", lambda: self._losses(before, after))]

    def _answer(self, files: Sequence[PackageFile], question: object, read: Callable[[], tuple[Any, bool]]) -> Any:
        """Keep an answer that met damage for this hour only, since the host may repair the file under the same hash.

        What is installed can change at any time, so nothing is kept of it.
        """
        if any(file.is_installed for file in files):
            return read()[0]
        key = _key(files, question)
        if (answer := self._stored(key)) is None:
            answer, met_damage = read()
            self._store.put(_this_hour(key) if met_damage else key, isal_zlib.compress(json.dumps(answer).encode()))
        return answer

    def _stored(self, key: str) -> Any:
        stored = self._store.get(key) or self._store.get(_this_hour(key))
        return json.loads(isal_zlib.decompress(stored)) if stored else None

    def _trace(self, files: Sequence[PackageFile], query: ImportQuery) -> tuple[Any, bool]:
        with self._turns:
            by_name = {file.name: file for file in files}
            lists = dict(zip(by_name, self._reader.members_of_all(by_name.values()), strict=True))
            damage = {name: f"{by_name[name].file} {found.problem}" for name, found in lists.items() if found.problem}
            complete = query.complete and not damage
            if record := next((file for file in files if file.is_installed), None):
                site = installed.site_in_use(lists.values(), Path(record.location))
                lists = {name: members for name, members in lists.items() if members.site == site}
                lists[UNLISTED] = installed.unlisted_members(site, lists.values())
                by_name[UNLISTED] = replace(record, name=UNLISTED)
                complete = complete and not installed.sees_system_packages(site)
            paths = {name: members.in_site() for name, members in lists.items()}
            roots = query.roots or [
                root for name in query.tracked if name in paths for root in user_modules(name, paths)
            ]
            versions = {file.name: file.version for file in files}
            target = Target(parse_platform(query.platform), query.python, versions, complete, query.tracked)
            new_code = partial(InstallCode, by_name, lists, self._reader, self._summaries)
            finder, roots = Finder(lists, target.platform, target.python), list(dict.fromkeys(roots))
            key = None if record or damage else _key([], [query, roots, finder.fingerprint()])
            last = LastTrace.decode(stored) if key and (stored := self._store.get(key)) else None
            if last and last.holds_for(new_code(), finder, versions):
                return last.trace, False
            with self._following, closing(ReadAhead(finder, new_code)) as read_ahead:
                code = new_code(read_ahead.summarize, read_ahead.after)
                trace = _with_room_for_frames(partial(trace_imports, roots, finder, code, target))
            if key and not code.met_damage:
                self._store.put(key, LastTrace.of(trace, code, finder, versions).encode())
        trace = replace(trace, undecided=(*damage.values(), *trace.undecided), damaged=tuple(damage))
        return trace.to_json(), bool(damage) or code.met_damage

    def _losses(self, before: PackageFile, after: PackageFile) -> tuple[Any, bool]:
        old, new = self._reader.members_of_all([before, after])
        if old.problem or new.problem:
            return [], True

        def sources(paths: list[str]) -> Iterator[tuple[str, str]]:
            for path in paths:
                with suppress(InvalidArchive):
                    yield path, decode_source(self._reader.content(after, new.site + path))

        return find_losses(old.in_site(), new.in_site(), sources), False


def _with_room_for_frames(follow: Callable[[], ImportTrace]) -> ImportTrace:
    """CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a call crosses an edge.

    That adds a fifth to a trace. This function claims a large frame, whose block has room for all that it calls.
    """
    return follow()


_with_room_for_frames.__code__ = _with_room_for_frames.__code__.replace(co_stacksize=1 << 17)


def _key(files: Sequence[PackageFile], question: object) -> str:
    described = json.dumps([[(file.name, file.key) for file in files], question])
    return f"imports/{VERSION} {hashlib.sha256(described.encode()).hexdigest()}"


def _this_hour(key: str) -> str:
    return f"{key} {datetime.now(UTC):%Y-%m-%dT%H}"
