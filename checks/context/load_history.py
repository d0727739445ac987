"""How the tracked packages' libraries, and their direct dependencies' kernels, loaded in a cell's earlier installs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from checks.context.install import InstallContext, cached_fact
from checks.context.past import Spans, comparable_build, extended, not_later
from checks.linking.files import LibraryFile, is_bundled, stem
from checks.model.binary import Binary
from checks.model.evidence import Unknown, Waiting
from checks.model.memory import Saved

LOADS = Saved("loads", dict[str, Spans])  # by package
NO_DRIVER = "imports with no driver"


class LoadHistory:
    """Answers from the cell's state, or on a first scan by judging the previous builds. Each answer names a build.

    What once worked is remembered while the library is shipped, so a fault still counts on its second night.
    """

    def __init__(self, context: InstallContext) -> None:
        self._context = context
        self._stored = context.recall(LOADS) or {}
        self._spans: dict[Binary, Spans] = {}
        self._is_postponed = False

    def remember(self) -> None:
        """Add this install's builds to the cell's state."""
        context, state = self._context, dict(self._stored)
        for binary in _followed(context):
            if not binary.faults and not self._is_postponed:
                earlier = state.get(binary.package, self._spans.get(binary, {}))
                still_there = {NO_DRIVER, *binary.paths}
                kept = {item: span for item, span in earlier.items() if item.partition("\n")[0] in still_there}
                build = context.libraries.build(binary)
                state[binary.package] = extended(kept, _what_works(context, binary), build)
        context.remember(LOADS, state)

    def last_with(self, binary: Binary, item: str) -> str | None:
        """`item` is the path of a library that loaded, a `search_item` that was found, or NO_DRIVER."""
        context = self._context
        if binary not in _followed(context):
            return None
        if binary not in self._spans:
            stored = self._stored.get(binary.package)
            self._spans[binary] = self._before.get(binary.package, {}) if stored is None else stored
        span = self._spans[binary].get(item)
        return f"{binary.package} {span.last}" if span and not_later(context, binary, span) else None

    @cached_fact
    def _before(self) -> Mapping[str, Spans]:
        with self._context.side_read():
            try:
                return _judge_previous(self._context)
            except (Unknown, Waiting):
                self._is_postponed = True
                raise
        return {}


def _followed(context: InstallContext) -> list[Binary]:
    return [*context.libraries.tracked, *context.libraries.kernel_holders]


def _judge_previous(context: InstallContext) -> Mapping[str, Spans]:
    """Judge the previous builds of the tracked packages together, with their own dependencies if those resolve."""
    builds = {build.name: build for build in map(partial(comparable_build, context), context.tracked) if build}
    if not builds:
        return {}
    install = context.previous_install() or replace(context.install, builds={**context.install.builds, **builds})
    tracked = tuple(install.pick(context.tracked_names))
    earlier = replace(context, install=install, tracked=tracked, previous=lambda build: None, state={})
    spans = {
        binary.package: extended({}, _what_works(earlier, binary), earlier.libraries.build(binary))
        for binary in _followed(earlier)
        if binary.package in builds or binary not in earlier.libraries.tracked
    }
    if earlier.postponed:
        raise earlier.postponed
    return spans


def _what_works(context: InstallContext, binary: Binary) -> Iterator[str]:
    """Yield the path of each library that loads, each need that a search finds, and whether a driver is needed."""
    libraries = context.libraries
    loader = libraries.loader
    for root in loader.roots:
        if root.binary is binary:
            is_known = not loader.lacks(root) or context.cell.system == "windows"
            if is_known and libraries.reach.loads(root) and not is_bundled(root.path):
                yield root.path
            needs = loader.loaded[root].items() if context.cell.system != "windows" else ()
            yield from (search_item(root, name) for name, found in needs if found and found.way != "preloaded")
    if libraries.trace.roots and not libraries.trace.faults and not libraries.imported_drivers:
        yield NO_DRIVER


def search_item(entry: LibraryFile, name: str) -> str:
    return f"{entry.path}\n{stem(name)}"
