"""Following imports, over summaries of Python that are kept by content, to serve every cell and the next night."""

import hashlib
import struct
import sys
import zlib
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from isal import isal_zlib
from msgspec.msgpack import Decoder, encode

from checks.imports.finder import ModuleFile, UnreadableMember
from checks.imports.summary import VERSION, FunctionSummary, ModuleSummary, summarize_function, summarize_module
from checks.imports.trace import trace_imports
from checks.model.imports import ImportQuery, ImportTrace
from checks.model.members import MemberList
from monitor.binaries.limits import MIB, InvalidArchive
from monitor.binaries.package_file import PackageFile
from monitor.binaries.recent import Recent
from monitor.binaries.source_text import content_key, decode_source, member_key

HELD_SUMMARIES = 20 * MIB  # as MessagePack; decoded, they take about five times that
STORED_SUMMARIES = 24 * MIB  # of one project; one build of TensorFlow has a fifth of that
RECURSION_LIMIT = 10_000  # each module in a chain of imports takes a dozen of the tracer's own frames
LARGEST_MODULE = 8 * MIB  # a syntax tree takes up to a hundred times the room of its source

T = TypeVar("T")

_MODULE, _TEXT, _ANSWER = Decoder(ModuleSummary), Decoder(str), Decoder(bool)
_ENTRY = Decoder(dict[str, bytes])
_FUNCTION: Decoder[FunctionSummary | None] = Decoder(FunctionSummary | None)
_LISTS = Decoder(dict[str, MemberList])


class Supplier(Protocol):
    """The store of facts, and the members of packages. It may be in another process."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, content: bytes) -> None: ...

    def content(self, file: PackageFile, path: str) -> bytes | InvalidArchive: ...


class MemberLists(dict[str, MemberList]):
    """By package. They reach another process as MessagePack, in a fifth of the time that pickle takes."""

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return _decode_lists, (encode(self),)


def _decode_lists(encoded: bytes) -> dict[str, MemberList]:
    return _LISTS.decode(encoded)


class Follower:
    """Follows one trace at a time, and tells whether its reading met damage."""

    def __init__(self, supplier: Supplier) -> None:
        self._summaries = Summaries(supplier)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))

    def __call__(
        self, query: ImportQuery, files: Mapping[str, PackageFile], lists: MemberLists, versions: Mapping[str, str]
    ) -> tuple[ImportTrace, bool]:
        code = InstallCode(files, lists, self._summaries, query.python)
        try:
            return trace_imports(query, lists, versions, code), code.met_damage
        finally:
            self._summaries.save()


class Summaries:
    """What was worked out from members' content: from memory, else from the store, else anew. For one trace at a time.

    The store has one entry for each project, since thousands of small ones would add a seventh to a first trace.
    """

    def __init__(self, supplier: Supplier) -> None:
        self.supplier = supplier
        self._recent: Recent[str, tuple[Any]] = Recent(HELD_SUMMARIES)
        self._opened: dict[str, dict[str, bytes]] = {}  # by project and key, the one used last at the end
        self._changed: set[str] = set()

    def get(self, project: str, key: str, decoder: Decoder[T], compute: Callable[[], T]) -> T:
        """Callers share the value, and must not change it."""
        if held := self._recent.get(key):
            return cast(T, held[0])
        if project not in self._opened:
            stored = self.supplier.get(f"python/{VERSION} {project}")
            self._opened[project] = _ENTRY.decode(isal_zlib.decompress(stored)) if stored else {}
        if encoded := self._opened[project].pop(key, None):
            value = decoder.decode(encoded)
        else:
            encoded = encode(value := compute())
            self._changed.add(project)
        self._opened[project][key] = encoded
        self._recent.put(key, (value,), len(encoded))
        return value

    def save(self) -> None:
        opened, changed, self._opened, self._changed = self._opened, self._changed, {}, set()
        for project in changed:
            entry = opened[project]
            totals = accumulate(map(len, reversed(entry.values())))
            kept = dict(list(entry.items())[sum(total > STORED_SUMMARIES for total in totals) :])
            self.supplier.put(f"python/{VERSION} {project}", isal_zlib.compress(encode(kept)))


class InstallCode:
    def __init__(self, files: Mapping[str, PackageFile], lists: MemberLists, summaries: Summaries, python: str) -> None:
        self._files, self._lists, self._summaries = files, lists, summaries
        self._bytecode = f".cpython-{python.replace('.', '').rstrip('t')}.pyc"
        self._keys: dict[ModuleFile, str] = {}
        self.met_damage = False

    def module(self, source: ModuleFile) -> ModuleSummary:
        if self._files[source.package].is_installed and self._was_compiled(Path(self._path(source))):
            return self._kept(source, "outline", _MODULE, lambda: summarize_module(self._text(source), compiles=True))
        return self._kept(source, "module", _MODULE, lambda: self._summarize(source))

    def function(self, source: ModuleFile, first: int, last: int) -> FunctionSummary | None:
        what = f"function {first}"
        return self._kept(source, what, _FUNCTION, lambda: summarize_function(self._text(source), first, last))

    def text(self, source: ModuleFile) -> str:
        return self._kept(source, "text", _TEXT, lambda: self._text(source))

    def size(self, source: ModuleFile) -> int:
        return self._lists[source.package].files[self._path(source)].size

    def holds(self, source: ModuleFile, word: str) -> bool:
        """A stub is asked for hundreds of words, so its text is kept. Of an extension, only the answers are."""
        if source.path.endswith(".pyi"):
            return word in self.text(source)
        return self._kept(source, f"holds {word!a}", _ANSWER, lambda: word.encode() in self._content(source))

    def _kept(self, source: ModuleFile, what: str, decoder: Decoder[T], compute: Callable[[], T]) -> T:
        return self._summaries.get(source.package, f"{self._key(source)} {what}", decoder, compute)

    def _summarize(self, source: ModuleFile) -> ModuleSummary:
        """A wheel for Windows often holds the Python of the others with other line ends, and so under another key."""
        content = self._content(source)
        plain = content.replace(b"\r\n", b"\n")
        if len(plain) == len(content):
            return summarize_module(decode_source(plain))
        key = member_key(source.package, source.path, len(plain), f"{zlib.crc32(plain):08x}") + " module"
        return self._summaries.get(source.package, key, _MODULE, lambda: summarize_module(decode_source(plain)))

    def _was_compiled(self, path: Path) -> bool:
        """Tell whether the install's Python has bytecode that it would take for a file (PEP 552)."""
        bytecode = path.parent / "__pycache__" / (path.stem + self._bytecode)
        try:
            if not bytecode.is_file():
                return False
            status = path.stat()
            with bytecode.open("rb", buffering=0) as file:
                return file.read(16)[4:] == struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
        except (OSError, struct.error):
            return False

    def _key(self, source: ModuleFile) -> str:
        if source not in self._keys:
            key = content_key(self._files[source.package], self._lists[source.package], self._path(source))
            self._keys[source] = key or hashlib.sha256(self._content(source)).hexdigest()
        return self._keys[source]

    def _path(self, source: ModuleFile) -> str:
        return self._lists[source.package].site + source.path

    def _text(self, source: ModuleFile) -> str:
        return decode_source(self._content(source))

    def _content(self, source: ModuleFile) -> bytes:
        if self.size(source) > LARGEST_MODULE:
            raise UnreadableMember(f"is larger than the limit of {LARGEST_MODULE // MIB} MiB")
        content = self._summaries.supplier.content(self._files[source.package], self._path(source))
        if isinstance(content, InvalidArchive):
            self.met_damage = True
            raise UnreadableMember(str(content))
        return content
