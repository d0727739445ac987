"""The oldest system that a library can load on, and the oldest that its package promises to."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from checks.linking.files import LibraryFile
from checks.linking.loader import Loader
from checks.linking.system import MANYLINUX_LIBRARIES, POLICIES
from checks.model.binary import Binary

Version = tuple[int, ...]

# Tags that are older count as these: publishers keep them for old installers, and no such system gets updates.
OLDEST_GLIBC, OLDEST_MACOS = (2, 17), (11, 0)
REFUSES_EXECUTABLE_STACK = (2, 41)


class Floor(NamedTuple):
    """The oldest system that a library loads on, by one thing that it needs."""

    version: Version  # of glibc or macOS
    name: str = ""  # the symbol version that sets it, such as "GLIBCXX_3.4.29"
    soname: str = ""  # the host's library that must have it

    @property
    def family(self) -> str:
        return self.name.partition("_")[0]


class Promise(NamedTuple):
    version: Version
    source: str | None  # "its tag"; None for the system that the install is judged for


class TooNew(NamedTuple):
    """A library that asks for more than its package promises, or than the system has."""

    entry: LibraryFile
    floor: Floor | None  # None if it asks for an executable stack
    promise: Promise | None
    breaks: bool  # the system would refuse it


def too_new(
    loader: Loader, tracked: Collection[Binary], release: Version | None, *, installed: bool
) -> Iterator[TooNew]:
    """Hold each loaded library against `release`, the system's glibc or macOS, and a subject's against its promise.

    What is `installed` already is judged by the system alone. dyld refuses no library for its minimum macOS, and
    many wheels that work state one above their tag, so there only the `tracked` packages are held to theirs.
    """
    on_macos = loader.system.platform.system == "macos"
    for entry in loader.loaded:
        if not entry.library or entry.binary.kind == "system" or loader.system.musl:
            continue
        is_held = entry.binary in (tracked if on_macos else loader.subjects) and not installed
        promised = _promise(entry.binary, on_macos=on_macos) if is_held else None
        promise = promised or (Promise(release, None) if release else None)
        if on_macos:
            # Tags name no minor version from macOS 11 on.
            minimum = entry.library.minimum_macos
            if is_held and promise and minimum[:1] > promise.version[:1]:
                yield TooNew(entry, Floor(minimum), promise, bool(release and minimum[:1] > release[:1]))
            continue
        # A conda package's libstdc++, or that of a real machine, need not be as old as the glibc beside it.
        only_glibc = installed or entry.binary.kind == "conda"
        for floor in _floors(loader, entry):
            if promise and floor.version > promise.version and (floor.family == "GLIBC" or not only_glibc):
                yield TooNew(entry, floor, promise, bool(release and floor.version > release))
        refused = bool(release and release >= REFUSES_EXECUTABLE_STACK)
        if entry.library.executable_stack and (refused or is_held):
            yield TooNew(entry, None, None, refused)


def _floors(loader: Loader, entry: LibraryFile) -> list[Floor]:
    """List the newest version of each family that an ELF library needs from the host."""
    assert entry.library
    floors = [
        Floor(glibc, name, soname)
        for soname, versions in entry.library.versions_needed.items()
        if soname.startswith("ld-") or (soname in MANYLINUX_LIBRARIES and not loader.loaded[entry].get(soname))
        for name in versions
        if (glibc := _first_glibc(entry.library.machine, name))
    ]
    floors.sort(key=lambda floor: (floor.version, _numbers(floor.name)))
    return list({floor.family: floor for floor in floors}.values())


@cache
def _first_glibc(machine: str, name: str) -> Version | None:
    """Return the oldest glibc whose systems have a symbol version; None if the policies do not know its family.

    A tag between two policies gets the later, so a version counts from just after the last policy without it.
    """
    family, numbers = name.partition("_")[0], _numbers(name)
    policies = {_numbers(f"GLIBC_{glibc}"): names.split() for glibc, names in POLICIES["versions"][machine].items()}
    if family == "GLIBC" and numbers:  # a policy may allow a later version, which its systems have backported
        return min([numbers[:2], *(glibc for glibc, names in policies.items() if name in names)])
    before: Version = (2, 0)
    known = False
    for glibc, names in policies.items():
        added = [version for version in names if version.startswith(f"{family}_")]
        known = known or bool(added)
        if name in added or (numbers and any(_numbers(version) > numbers for version in added)):
            return glibc if family == "GLIBC" else (before[0], before[1] + 1)
        before = glibc
    return (before[0], before[1] + 1) if known and numbers else None


def _numbers(name: str) -> Version:
    match = re.fullmatch(r"[A-Z]+_(\d{1,4}(?:\.\d{1,4})+)", name)
    return tuple(map(int, match[1].split("."))) if match else ()


def _promise(binary: Binary, *, on_macos: bool) -> Promise | None:
    """Return the oldest glibc or macOS that a package claims to run on. A plain `linux` tag claims none."""
    virtual, prefix, oldest = ("__osx", "macosx", OLDEST_MACOS) if on_macos else ("__glibc", "manylinux", OLDEST_GLIBC)
    if binary.kind == "conda":
        bounds = (re.match(rf"{virtual}\s*>=\s*(\d{{1,3}})(?:\.(\d{{1,3}}))?", text) for text in binary.requires)
        versions = [(int(match[1]), int(match[2] or 0)) for match in bounds if match]
        return Promise(max(*versions, oldest), f"its requirement on {virtual}") if versions else None
    tags = re.sub(r"manylinux(1|2010|2014)_", "manylinux_2_17_", binary.file.rpartition("-")[2])
    versions = [(int(major), int(minor)) for major, minor in re.findall(rf"{prefix}_(\d{{1,3}})_(\d{{1,3}})_", tags)]
    return Promise(max(min(versions), oldest), "its tag") if versions else None
