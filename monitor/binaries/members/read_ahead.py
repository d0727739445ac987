"""Summarising the modules that a trace is about to reach. It only fills the store, so it may fail or fall behind."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from queue import LifoQueue

from checks.imports.calls import absolute_name
from checks.imports.finder import Finder, Source
from checks.imports.state import UnreadableMember
from checks.imports.steps import Step
from checks.imports.summary import ModuleSummary, summarize_module
from monitor.binaries.members.code import InstallCode, Summarize
from monitor.binaries.summarizer import Summarizer

log = logging.getLogger(__name__)

WORTH_A_PROCESS = 100  # modules that the trace has had to summarise itself


class ReadAhead:
    """Takes the last import first, while the trace takes the first, so that they seldom wait for each other."""

    def __init__(self, finder: Finder, new_code: Callable[[Summarize], InstallCode]) -> None:
        self._finder, self._new_code = finder, new_code
        self._wanted: LifoQueue[Source | None] = LifoQueue()
        self._seen: set[Source] = set()
        self._misses, self._is_closed = 0, False
        self._summarizer: Summarizer | None = None

    def summarize(self, text: str) -> ModuleSummary:
        """Summarise for the trace. Parsing holds the interpreter's lock, which would keep the reading ahead waiting."""
        return self._summarizer.summarize(text) if self._summarizer else summarize_module(text)

    def after(self, source: Source, summary: ModuleSummary) -> None:
        """Take note of a module that the store did not have. What it imports is likely to be new too."""
        self._want_imports_of(source, summary)
        self._misses += 1
        if self._misses == WORTH_A_PROCESS:
            self._summarizer = Summarizer()
            threading.Thread(target=self._work, name="read ahead", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._wanted.put(None)
        if self._summarizer:
            self._summarizer.close()

    def _work(self) -> None:
        try:
            with closing(Summarizer()) as summarizer:
                code = self._new_code(summarizer.summarize)
                while (source := self._wanted.get()) and not self._is_closed:
                    with suppress(UnreadableMember):
                        self._want_imports_of(source, code.module(source))
        except Exception as error:  # the trace meets the same trouble, or does without help
            log.debug("reading ahead ended: %r", error)

    def _want_imports_of(self, importer: Source, summary: ModuleSummary) -> None:
        for name in _imported(summary.steps or [], package=importer.path.rpartition("/")[0].replace("/", ".")):
            if (source := self._finder.python_file(name)) and source not in self._seen:
                self._seen.add(source)
                self._wanted.put(source)


def _imported(steps: list[Step], package: str) -> Iterator[str]:
    for step in steps:
        match step:
            case ["import", _, name, _]:
                yield name
            case ["from", _, level, name, names]:
                yield (name := absolute_name(name, level, package) if level else name)
                yield from (f"{name}.{original}" for original, _ in names)
