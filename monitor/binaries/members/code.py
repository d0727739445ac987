"""Summaries of Python, kept by the content of its file, so that one serves every cell and the next night."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from isal import isal_zlib

from checks.imports.finder import Source
from checks.imports.state import UnreadableMember
from checks.imports.summary import VERSION, FunctionSummary, ModuleSummary, summarize_function, summarize_module
from checks.model.members import MemberList
from monitor.binaries.limits import MIB, InvalidArchive
from monitor.binaries.members.reader import MemberReader, decode_source, member_key
from monitor.binaries.package_file import PackageFile
from monitor.binaries.recent import Recent
from monitor.binaries.store import FactStore, Locks

HELD_SUMMARIES = 24 * MIB  # as JSON; decoded, they take about ten times that
LARGEST_MODULE = 8 * MIB  # a syntax tree takes up to a hundred times the room of its source

Summarize = Callable[[str], ModuleSummary]


class Summaries:
    """What was worked out from members' content: from memory, else from the store, else anew."""

    def __init__(self, store: FactStore) -> None:
        self._store = store
        self._recent: Recent[str, tuple[Any]] = Recent(HELD_SUMMARIES)
        self._computing = Locks()

    def known(self, key: str) -> Any:
        """Return None for what was never worked out, or has left the store."""
        if held := self._recent.get(key):
            return held[0]
        stored = self._store.get(f"python/{VERSION} {key}")
        return self._held(key, isal_zlib.decompress(stored)) if stored else None

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return a value as JSON gives it back. Callers share it, and must not change it."""
        if held := self._recent.get(key):
            return held[0]
        with self._computing.held(key):  # traces of two cells reach the same modules at the same time
            if (value := self.known(key)) is not None:
                return value
            encoded = json.dumps(compute(), separators=(",", ":")).encode()
            self._store.put(f"python/{VERSION} {key}", isal_zlib.compress(encoded))
            return self._held(key, encoded)

    def _held(self, key: str, encoded: bytes) -> Any:
        value = json.loads(encoded)
        self._recent.put(key, (value,), len(encoded))
        return value


class InstallCode:
    """The Python of one install, for one trace. It notes what the trace asked, for `LastTrace`."""

    def __init__(
        self,
        files: Mapping[str, PackageFile],
        lists: Mapping[str, MemberList],
        reader: MemberReader,
        summaries: Summaries,
        summarize: Summarize = summarize_module,
        on_new_module: Callable[[Source, ModuleSummary], None] | None = None,
    ) -> None:
        self._files, self._lists, self._reader, self._summaries = files, lists, reader, summaries
        self._summarize_text, self._on_new_module = summarize, on_new_module
        self.keys: dict[Source, str] = {}  # of the content of each member that was asked about
        self.summarized: set[Source] = set()
        self.words: dict[Source, dict[str, bool]] = defaultdict(dict)  # what `holds` answered
        self.looked_into: set[Source] = set()  # the members of which anything else was asked
        self.met_damage = False

    def key(self, source: Source) -> str:
        if source not in self.keys:
            key = self._reader.content_key(self._files[source.package], self._path(source))
            self.keys[source] = key or hashlib.sha256(self._content(source)).hexdigest()
        return self.keys[source]

    def module(self, source: Source) -> ModuleSummary:
        self.summarized.add(source)
        return ModuleSummary(*self._summaries.get(f"{self.key(source)} module", lambda: self._summarize(source)))

    def earlier_module(self, key: str) -> ModuleSummary | None:
        """Return the summary of content that another install had."""
        known = self._summaries.known(f"{key} module")
        return ModuleSummary(*known) if known else None

    def _summarize(self, source: Source) -> Any:
        """A wheel for Windows often holds the Python of the others with other line ends, and so under another key."""
        content = self._content(source)

        def summarize() -> ModuleSummary:
            summary = self._summarize_text(decode_source(content))
            if self._on_new_module:
                self._on_new_module(source, summary)
            return summary

        if b"\r\n" not in content:
            return summarize()
        plain = content.replace(b"\r\n", b"\n")
        key = member_key(source.package, source.path, len(plain), f"{zlib.crc32(plain):08x}")
        return self._summaries.get(f"{key} module", summarize)

    def function(self, source: Source, first: int, last: int) -> FunctionSummary:
        part = f"function {first}"
        return FunctionSummary(
            *self._get(source, part, lambda: summarize_function(decode_source(self._content(source)), first, last))
        )

    def text(self, source: Source) -> str:
        return str(self._get(source, "text", lambda: decode_source(self._content(source))))

    def size(self, source: Source) -> int:
        if not self._files[source.package].is_installed:  # whose key would take reading it, and is never kept
            self.key(source)
        self.looked_into.add(source)
        return self._size(source)

    def holds(self, source: Source, word: str) -> bool:
        """A stub is asked for hundreds of words, so its text is kept. Of an extension, only the answers are."""
        key, words = self.key(source), self.words[source]
        try:
            if source.path.endswith(".pyi"):
                words[word] = word in self._summaries.get(f"{key} text", lambda: decode_source(self._content(source)))
            else:
                words[word] = self._summaries.get(
                    f"{key} holds {word!a}", lambda: word.encode() in self._content(source)
                )
        except UnreadableMember:
            self.looked_into.add(source)
            raise
        return words[word]

    def _get(self, source: Source, part: str, compute: Callable[[], Any]) -> Any:
        self.looked_into.add(source)
        return self._summaries.get(f"{self.key(source)} {part}", compute)

    def _size(self, source: Source) -> int:
        return self._lists[source.package].files[self._path(source)].size

    def _path(self, source: Source) -> str:
        return self._lists[source.package].site + source.path

    def _content(self, source: Source) -> bytes:
        if self._size(source) > LARGEST_MODULE:
            raise UnreadableMember(f"is larger than the limit of {LARGEST_MODULE // MIB} MiB")
        try:
            return self._reader.content(self._files[source.package], self._path(source))
        except InvalidArchive as error:
            self.met_damage = True
            raise UnreadableMember(str(error)) from None
