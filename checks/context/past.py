"""What earlier builds in a cell had: the GPUs that they ran on, their DLLs, and the libraries that loaded."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from checks.context.gpu_support import may_use_gpus
from checks.context.install import InstallContext
from checks.cuda.gpus import covered, is_jetson
from checks.linking.files import LibraryFile, is_bundled, stem
from checks.linking.gpu_targets import targets_of
from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.cell import fits_variant
from checks.model.evidence import BadFile, Binaries
from checks.model.groups import grouped
from checks.model.memory import Saved


class Span(NamedTuple):
    """The first and last versions that were seen to have something."""

    first: str
    first_night: str | None  # ISO
    last: str


def _grouped(spans: Mapping[str, Span]) -> list[dict[str, Any]]:
    """Store the items by span, since most things come and go together."""
    groups = grouped((span, item) for item, span in sorted(spans.items()))
    return [{**span._asdict(), "items": items} for span, items in groups.items()]


def _ungrouped(groups: list[dict[str, Any]]) -> dict[str, Span]:
    return {item: Span(*map(group.__getitem__, Span._fields)) for group in groups for item in group["items"]}


Spans = Annotated[Mapping[str, Span], PlainValidator(_ungrouped), PlainSerializer(_grouped)]


@dataclass(frozen=True)
class Past:
    native: Spans = field(default_factory=dict)  # by GPU target
    ptx: Spans = field(default_factory=dict)
    dlls: Spans = field(default_factory=dict)  # by name, in lower case

    def after(self, binary: Binary, build: Build, platform: str, imported: Collection[str] | None = None) -> "Past":
        """Add one more build. A DLL that it neither ships nor has among `imported` is forgotten."""
        gpus = covered(*targets_of(binary))
        # Jetson boards are Arm machines, and only code that names them is known to work there.
        is_arm = platform.endswith("aarch64")
        native = [gpu.target for gpu, how in gpus.items() if how == "native" and (is_arm or not is_jetson(gpu))]
        ptx = [gpu.target for gpu, how in gpus.items() if how == "ptx" and not is_jetson(gpu)]
        names = (path.rpartition("/")[2].lower() for path in binary.paths)
        dlls = [name for name in names if name.endswith(".dll")]
        wanted = {name: span for name, span in self.dlls.items() if imported is None or name in {*imported, *dlls}}
        return Past(extended(self.native, native, build), extended(self.ptx, ptx, build), extended(wanted, dlls, build))


COVER = Saved("cover", dict[str, Past])  # by package
LOADS = Saved("loads", dict[str, Spans])  # by package
NO_DRIVER = "imports with no driver"


class PastBuilds:
    """Answers from the cell's state, or on a first scan from the builds before."""

    def __init__(self, context: InstallContext) -> None:
        self._context = context
        self._cover: dict[str, Past | None] = {**(context.recall(COVER) or {})}  # None if it must be asked for again
        self._loads = context.recall(LOADS) or {}
        self._has_judged = self._is_postponed = False

    def of(self, binary: Binary) -> Past:
        """Return a subject's past, less what only later builds gained, which this one cannot have dropped."""
        if binary.package not in self._cover:
            self._cover[binary.package] = self._recall(binary)
        known, is_earlier = self._cover[binary.package] or Past(), cache(partial(not_later, self._context, binary))
        parts = known.native, known.ptx, known.dlls
        return Past(*({item: span for item, span in spans.items() if is_earlier(span)} for spans in parts))

    def _recall(self, binary: Binary) -> Past | None:
        context, cell = self._context, self._context.cell
        needs_gpus = may_use_gpus(cell) and not (context.policy.required_gpus(cell) == () and targets_of(binary))
        if not (needs_gpus or cell.system == "windows"):
            return Past()
        with context.side_read():
            with suppress(BadFile):
                if build := comparable_build(context, context.libraries.build(binary)):
                    before = context.evidence.facts(Binaries(int(needs_gpus)), build)[0]
                    if not before.faults:
                        return Past().after(before, build, cell.platform)
            return Past()
        return None

    def last_with(self, binary: Binary, item: str) -> str | None:
        """Name the last build in which a library's path loaded, a `search_item` was found, or NO_DRIVER held.

        That is remembered while the library is shipped, so a fault still counts on its second night.
        """
        context = self._context
        if binary not in _followed(context):
            return None
        if binary.package not in self._loads and not self._has_judged:
            self._has_judged = self._is_postponed = True
            with context.side_read():
                with suppress(BadFile):
                    self._loads = {**_judge_previous(context), **self._loads}
                self._is_postponed = False
        span = self._loads.get(binary.package, {}).get(item)
        return f"{binary.package} {span.last}" if span and not_later(context, binary, span) else None

    def remember(self) -> None:
        """Add this install's builds to the cell's state, for its next install."""
        context, libraries = self._context, self._context.libraries
        imported = {name.lower() for needs in libraries.loader.loaded.values() for name in needs}
        after = {}
        for binary in libraries.subjects:
            self.of(binary)
            past, build = self._cover[binary.package], libraries.build(binary)
            if past and not binary.faults and fits_variant(build.variant, context.cell.variant):
                after[binary.package] = past.after(binary, build, context.cell.platform, imported)
        context.remember(COVER, {name: past for name, past in self._cover.items() if past} | after)
        loads = dict(self._loads)
        for binary in _followed(context):
            if not binary.faults and not self._is_postponed:
                earlier, still_there = loads.get(binary.package, {}), {NO_DRIVER, *binary.paths}
                kept = {item: span for item, span in earlier.items() if item.partition("\n")[0] in still_there}
                loads[binary.package] = extended(kept, _what_works(context, binary), libraries.build(binary))
        context.remember(LOADS, loads)


def comparable_build(context: InstallContext, build: Build) -> Build | None:
    """Find the build before one, unless it is a source archive or of another variant."""
    before = context.previous(build)
    return before if before and not before.sdist and fits_variant(before.variant, context.cell.variant) else None


def extended(spans: Mapping[str, Span], items: Iterable[str], build: Build) -> dict[str, Span]:
    """Record that one more build has each of the items."""
    new = Span(build.version, _night(build), build.version)
    return {**spans, **{item: spans.get(item, new)._replace(last=build.version) for item in items}}


def not_later(context: InstallContext, binary: Binary, span: Span) -> bool:
    """Whether something was first seen in a package's installed build, or in one before it."""
    build = context.libraries.build(binary)
    if span.first == build.version or context.is_given:
        return True
    night = _night(build)
    by_night = not night or not span.first_night or span.first_night <= night
    if build.dated and span.first_night != night:
        return by_night
    listed = context.evidence.candidates(context.cell, build.name)
    first = next((other for other in listed if other.version == span.first), None)
    return bool(first.release <= build.release) if first else by_night


def _night(build: Build) -> str | None:
    return build.night.isoformat() if build.night else None


def _followed(context: InstallContext) -> list[Binary]:
    """Loading is followed for the tracked packages, and for the direct dependencies that hold their kernels."""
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
