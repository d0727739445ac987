"""The oldest system that a library can load on, and the oldest that its package promises to."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from checks.linking.files import Found, LibraryFile
from checks.linking.loader import Loader
from checks.linking.system import MANYLINUX_LIBRARIES, POLICIES
from checks.model.binary import Binary, Library
from checks.model.cell import dotted

Version = tuple[int, ...]

# Tags that are older count as these: publishers keep them for old installers, and no such system gets updates.
OLDEST_GLIBC, OLDEST_MACOS = (2, 17), (11, 0)
REFUSES_EXECUTABLE_STACK = (2, 41)


class TooNew(NamedTuple):
    """A library that asks for more than its package promises, or than the system has."""

    entry: LibraryFile
    breaks: bool  # the system would refuse it
    floor: Version = ()  # the oldest glibc or macOS that it loads on; empty if it asks for an executable stack
    limit: str = ""  # what that is above: "its tag promises macOS 12.0"
    name: str = ""  # the symbol version that sets the floor, such as "GLIBCXX_3.4.29"
    soname: str = ""  # the host's library that must have it


def too_new(loader: Loader, tracked: Collection[Binary], release: Version, *, installed: bool) -> Iterator[TooNew]:
    """Hold each loaded library against `release`, the system's glibc or macOS, and a subject's against its promise.

    What is `installed` already is judged by the system alone. dyld refuses no library for its minimum macOS, and
    many wheels that work state one above their tag, so there only the `tracked` packages are held to theirs.
    """
    on_macos = loader.system.kind == "macos"
    of_system = release, f"the system has {'macOS' if on_macos else 'glibc'} {dotted(release)}"
    for entry, library in () if loader.system.musl else loader.libraries.items():
        is_held = entry.binary in (tracked if on_macos else loader.subjects) and not installed
        oldest, limit = (_promise(entry.binary, on_macos=on_macos) if is_held else None) or of_system
        if on_macos and is_held and library.minimum_macos[:1] > oldest[:1] > ():  # tags name no minor version
            yield TooNew(entry, library.minimum_macos[:1] > release[:1] > (), library.minimum_macos, limit)
        # A conda package's libstdc++, or that of a real machine, need not be as old as the glibc beside it.
        only_glibc = installed or entry.binary.kind == "conda"
        for floor, name, soname in _floors(library, loader.loaded[entry]):
            if floor > oldest > () and (family(name) == "GLIBC" or not only_glibc):
                yield TooNew(entry, floor > release > (), floor, limit, name, soname)
        if library.executable_stack and (release >= REFUSES_EXECUTABLE_STACK or is_held):
            yield TooNew(entry, release >= REFUSES_EXECUTABLE_STACK)


def family(name: str) -> str:
    return name.partition("_")[0]


def _floors(library: Library, found: Mapping[str, Found | None]) -> Iterable[tuple[Version, str, str]]:
    """List the newest version of each family that an ELF library needs from the host, with its glibc and soname."""
    floors = [
        (glibc, name, soname)
        for soname, versions in library.versions_needed.items()
        if soname.startswith("ld-") or (soname in MANYLINUX_LIBRARIES and not found.get(soname))
        for name in versions
        if (glibc := _first_glibc(library.machine, name))
    ]
    floors.sort(key=lambda floor: (floor[0], _numbers(floor[1])))
    return {family(floor[1]): floor for floor in floors}.values()


@cache
def _first_glibc(machine: str, name: str) -> Version | None:
    """Return the oldest glibc whose systems have a symbol version; None if the policies do not know its family.

    A tag between two policies gets the later, so a version counts from just after the last policy without it.
    """
    is_glibc, numbers = family(name) == "GLIBC", _numbers(name)
    policies = {_numbers(f"GLIBC_{glibc}"): names.split() for glibc, names in POLICIES["versions"][machine].items()}
    if is_glibc and numbers:  # a policy may allow a later version, which its systems have backported
        return min([numbers[:2], *(glibc for glibc, names in policies.items() if name in names)])
    before: Version = (2, 0)
    known = False
    for glibc, names in policies.items():
        added = [version for version in names if family(version) == family(name)]
        known = known or bool(added)
        if name in added or (numbers and any(_numbers(version) > numbers for version in added)):
            return glibc if is_glibc else (before[0], before[1] + 1)
        before = glibc
    return (before[0], before[1] + 1) if known and numbers else None


def _numbers(name: str) -> Version:
    match = re.fullmatch(r"[A-Z]+_(\d{1,4}(?:\.\d{1,4})+)", name)
    return tuple(map(int, match[1].split("."))) if match else ()


def _promise(binary: Binary, *, on_macos: bool) -> tuple[Version, str] | None:
    """Return the oldest glibc or macOS that a package claims to run on, and in words. A `linux` tag claims none."""
    virtual, prefix, oldest = ("__osx", "macosx", OLDEST_MACOS) if on_macos else ("__glibc", "manylinux", OLDEST_GLIBC)
    if binary.kind == "conda":
        source, pick = f"its requirement on {virtual}", max
        found = re.findall(rf"(?m)^{virtual} *>= *(\d{{1,3}})(?:\.(\d{{1,3}}))?", "\n".join(binary.requires))
    else:
        source, pick = "its tag", min
        tags = re.sub(r"manylinux(1|2010|2014)_", "manylinux_2_17_", binary.file.rpartition("-")[2])
        found = re.findall(rf"{prefix}_(\d{{1,3}})_(\d{{1,3}})_", tags)
    if not found:
        return None
    version = max(oldest, pick((int(major), int(minor or 0)) for major, minor in found))
    return version, f"{source} promises {'macOS' if on_macos else 'the systems of glibc'} {dotted(version)}"
