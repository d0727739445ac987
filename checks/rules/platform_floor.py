"""`platform-floor`: what a library asks of the system, against what its package promises."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.linking.host import is_libc
from checks.linking.loader import LibraryFile, Loader
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.variant import dotted
from checks.model.wording import listing

CHECK = Check("platform-floor")

Version = tuple[int, ...]

MANYLINUX2014 = (2, 17)
REFUSES_EXECUTABLE_STACK = (2, 41)

# The newest GLIBCXX and CXXABI that auditwheel's policies allow with each glibc. A glibc between two gets the later.
_LIBSTDCXX = {
    (2, 17): {"GLIBCXX": (3, 4, 19), "CXXABI": (1, 3, 7)},
    (2, 24): {"GLIBCXX": (3, 4, 22), "CXXABI": (1, 3, 10)},
    (2, 28): {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)},
    (2, 31): {"GLIBCXX": (3, 4, 28), "CXXABI": (1, 3, 12)},
    (2, 34): {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13)},
    (2, 38): {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)},
    (2, 39): {"GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15)},
}
_UNNUMBERED = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


class VersionNeed(NamedTuple):
    family: str  # GLIBC, GLIBCXX or CXXABI
    version: Version
    entry: LibraryFile

    def exceeds(self, glibc: Version) -> bool:
        if self.family == "GLIBC":
            return self.version[:2] > glibc
        allowed = next((limits for newest, limits in _LIBSTDCXX.items() if glibc <= newest), None)
        return bool(allowed and self.version > allowed[self.family])

    def __str__(self) -> str:
        if self.family == "GLIBC":
            return f"glibc {dotted(self.version)}"
        return f"a libstdc++ with {self.family}_{dotted(self.version)}"


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    """What is already installed is judged by the system that it is on, and not by its promise."""
    loader, platform = context.libraries.loader, context.cell.platform
    glibc, installed = context.glibc, bool(context.environment)
    by_package: dict[Binary, list[LibraryFile]] = defaultdict(list)
    for entry in loader.roots_on(platform):
        by_package[entry.binary].append(entry)
    for binary, entries in by_package.items():
        promised = None if installed else _promised(binary)
        limit, whose = promised or (glibc, f"the system has glibc {dotted(glibc or ())}")
        needs = [need for entry in entries for need in _needs(loader, entry)]
        if installed or binary.kind == "conda":  # a libstdc++ need not be as old as the glibc beside it
            needs = [need for need in needs if need.family == "GLIBC"]
        excess = sorted((n for n in needs if limit and n.exceeds(limit)), key=lambda need: need.version, reverse=True)
        refused = bool(glibc and glibc >= REFUSES_EXECUTABLE_STACK)
        stacks = [e for e in entries if e.library and e.library.executable_stack and (refused or not installed)]
        if excess or stacks:
            breaks = bool(stacks and refused) or any(glibc and need.exceeds(glibc) for need in excess)
            yield _finding(binary, excess, whose, stacks, breaks)


def _promised(binary: Binary) -> tuple[Version, str] | None:
    """The oldest glibc that a package claims to run on. A plain `linux` tag claims none."""
    if binary.kind == "conda":
        bounds = [re.match(r"__glibc\s*>=\s*(\d{1,3})\.(\d{1,3})", text) for text in binary.requires]
        source = "its requirement on __glibc"
    else:
        tags = re.sub(r"manylinux(1|2010|2014)_", "manylinux_2_17_", binary.file.rpartition("-")[2])
        bounds = list(re.finditer(r"manylinux_(\d{1,3})_(\d{1,3})_", tags))
        source = "its tag"
    versions = [(int(match[1]), int(match[2])) for match in bounds if match]
    if not versions:
        return None
    version = max(max(versions) if binary.kind == "conda" else min(versions), MANYLINUX2014)
    return version, f"{source} promises the systems of glibc {dotted(version)}"


def _needs(loader: Loader, entry: LibraryFile) -> Iterator[VersionNeed]:
    """The newest version of each family that a library needs from the host."""
    newest: dict[str, Version] = {}
    for library, versions in entry.library.versions_needed.items() if entry.library else ():
        if is_libc(library) or (library == "libstdc++.so.6" and not loader.loaded[entry].get(library)):
            for version in versions:
                match = re.fullmatch(r"(GLIBC|GLIBCXX|CXXABI)_(\d+(?:\.\d+)+)", _UNNUMBERED.get(version, version))
                if match:
                    newest[match[1]] = max(newest.get(match[1], ()), tuple(map(int, match[2].split("."))))
    return (VersionNeed(family, version, entry) for family, version in newest.items())


def _finding(
    binary: Binary, excess: list[VersionNeed], promise: str, stacks: list[LibraryFile], breaks: bool
) -> Finding:
    problems, fixes = [], []
    evidence = [f"{need.entry.path} needs {need.family}_{dotted(need.version)}{_for(need)}" for need in excess[:10]]
    if excess:
        worst = {need.family: need for need in reversed(excess)}
        problems.append(
            f"{listing(str(worst[family]) for family in sorted(worst, key=lambda f: f != 'GLIBC'))}, but {promise}"
        )
        fixes.append("Build on the oldest system that the package is for, or have the package state the newer one.")
    if stacks:
        problems.append(f"an executable stack, which glibc {dotted(REFUSES_EXECUTABLE_STACK)} and later refuse")
        evidence += [f"{entry.path} asks for an executable stack (PT_GNU_STACK)" for entry in stacks[:10]]
        fixes.append("Link with -Wl,-z,noexecstack, and give assembly sources a .note.GNU-stack section.")
    summary = f"{binary} needs {'; it also needs '.join(problems)}"
    return Finding(CHECK.name, Severity.ERROR, binary.package, summary, tuple(evidence), " ".join(fixes), breaks=breaks)


def _for(need: VersionNeed) -> str:
    version = f"{need.family}_{dotted(need.version)}"
    imports = need.entry.library.imports if need.entry.library else ()
    symbols = listing(sorted(symbol.name[:100] for symbol in imports if symbol.version == version), 4)
    return f" for {symbols}" if symbols else ""
