"""Member lists, the content of small members, what installers would refuse, and a file's hash."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from checks.model.members import FileChanges, MemberList, Refusal, compare_members
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.packages.content import served_digest
from monitor.binaries.packages.wheel import Wheel, as_refusal, refusals
from monitor.binaries.source_text import content_key, decode_source
from monitor.binaries.store import FactCache, FactKind, FactStore
from monitor.fetch.threads import side_by_side
from monitor.text import conceal

MEMBERS = FactKind[MemberList]("members", 2, MemberList, lambda members: members.problem)
DIFFERENCES = FactKind[FileChanges | None]("differences", 1, FileChanges | None, lambda changes: not changes)
TEXT = FactKind[str]("text", 2, str)
DIGEST = FactKind[str]("digest", 1, str)
REFUSALS = FactKind[tuple[Refusal, ...]]("refusals", 1, tuple[Refusal, ...], bool)


class MemberReader:
    """Safe to use from many threads. Any method may raise Unknown, FileNotServed or StorageError."""

    def __init__(self, packages: Packages, store: FactStore) -> None:
        self._packages, self._facts = packages, FactCache(store)
        self._editable: dict[str, MemberList] = {}

    def members(self, file: PackageFile) -> MemberList:
        """List a package. Damage is no exception, but the list's `problem`."""
        if not file.is_editable:
            return self._facts.obtain(MEMBERS, file.key, lambda: self._list(file))
        return self._editable.get(file.key) or self._editable.setdefault(file.key, self._list(file))

    def members_of_all(self, files: Collection[PackageFile]) -> list[MemberList]:
        return side_by_side(self.members, files)

    def differences(self, old: PackageFile, new: PackageFile) -> FileChanges | None:
        def compare() -> FileChanges | None:
            before, after = self.members_of_all([old, new])
            return None if before.problem or after.problem else compare_members(new.name, before, after)

        is_editable = old.is_editable or new.is_editable
        return compare() if is_editable else self._facts.obtain(DIFFERENCES, f"{old.key} {new.key}", compare)

    def refusals(self, files: Sequence[PackageFile]) -> list[tuple[Refusal, ...]]:
        """Find what would make an installer refuse each of some wheels."""
        return self._facts.obtain_all(REFUSALS, files, self._refusals)

    def digest(self, file: PackageFile, algorithm: str) -> str:
        def read() -> str:
            with (meter := self._packages.meter(file)).expecting(file.size or 0):
                return served_digest(self._packages.http, str(file.location), algorithm, file.validator, meter)

        return self._facts.obtain(DIGEST, f"{algorithm} {file.key}", read)

    def texts(self, file: PackageFile, paths: Collection[str]) -> dict[str, str]:
        """Return the text of a few members, and store it. One that is absent, damaged or too large is left out."""
        texts, members = {}, self.members(file)
        for path in filter(members.files.__contains__, paths):
            key = content_key(file, members, path)
            stored = self._facts.get(TEXT, key) if key else None
            with suppress(InvalidArchive):
                texts[path] = stored[0] if stored else decode_source(self.content(file, path))
                if key and not stored:
                    self._facts.put(TEXT, key, conceal(texts[path]))
        return texts

    def content(self, file: PackageFile, path: str) -> bytes:
        """Return a listed member. Raises InvalidArchive."""
        limits.at_most(self.members(file).files[path].size, limits.TEXT, "bytes")
        with self._packages.package(file) as package, package.open(path) as member:
            return member.read(limits.TEXT)

    def _list(self, file: PackageFile) -> MemberList:
        try:
            with self._packages.package(file) as package:
                return package.members()
        except InvalidArchive as error:
            return MemberList(problem=str(error))

    def _refusals(self, file: PackageFile) -> tuple[Refusal, ...]:
        try:
            with self._packages.archive(file) as archive:
                return refusals(archive) if isinstance(archive, Wheel) else ()
        except InvalidArchive as error:
            return (as_refusal(error),)
