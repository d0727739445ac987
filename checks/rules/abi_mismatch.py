"""`abi-mismatch`: an extension is for NumPy 1 beside NumPy 2, or for another Python or processor."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import by_package
from checks.linking.files import LibraryFile, is_stand_in
from checks.linking.system import FORMATS, python_of, python_of_extension
from checks.model.binary import Binary, Library
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.wording import listing

CHECK = Check("abi-mismatch")

_SYSTEMS = {"elf": "Linux", "pe": "Windows", "macho": "macOS"}


class Mismatch(NamedTuple):
    entry: LibraryFile
    built_for: str  # "NumPy 1"
    but: str  # "the install has NumPy 2.0.2"
    evidence: str
    fix: str
    remedy: tuple[str, ...] = ()


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    libraries = context.libraries
    reported = {finding.package for finding in context.findings if finding.check == CHECK.name}
    mismatches = [*_for_numpy1(context), *_loaded_in_vain(context)]
    for package in by_package(libraries.reach, mismatches, lambda mismatch: mismatch.entry):
        if package.binary.package not in reported:
            reported.add(package.binary.package)
            evidence = (mismatch.evidence for mismatch in package.faults)
            fixes = dict.fromkeys(mismatch.fix for mismatch in package.faults)
            yield package.finding(
                CHECK.name,
                _summary(package.binary, package.faults[0]),
                evidence,
                " ".join(fixes),
                remedy=package.faults[0].remedy,
            )
    for binary in libraries.tracked:
        if binary.package not in reported and (unusable := list(_unusable(context, binary))):
            evidence = (mismatch.evidence for mismatch in unusable[:10])
            summary = _summary(binary, unusable[0])
            yield Finding(
                CHECK.name, Severity.ERROR, binary.package, summary, tuple(evidence), unusable[0].fix, breaks=True
            )


def _summary(binary: Binary, mismatch: Mismatch) -> str:
    return f"{binary} has a library for {mismatch.built_for}, but {mismatch.but}"


def _for_numpy1(context: InstallContext) -> Iterator[Mismatch]:
    for entry in context.libraries.for_numpy1:
        yield Mismatch(
            entry,
            "NumPy 1",
            f"the install has {context.install.builds['numpy']}",
            f"{entry.path} looks for NumPy's C API in numpy.core only",
            f"Build {entry.binary.package} against NumPy 2, which serves NumPy 1 too, or require numpy<2.",
            ("numpy<2",),
        )


def _loaded_in_vain(context: InstallContext) -> Iterator[Mismatch]:
    """Find what importing opens or a library needs, and is for another platform or Python."""
    libraries = context.libraries
    yield from (_other_platform(context, entry, entry) for entry in libraries.loader.imported if entry.foreign)
    for entry, names in libraries.lacking.items():
        for name in names:
            if not libraries.is_for_other_platform(name):
                continue
            if python := python_of(name):
                yield _other_python(context, entry, python, f"{entry.path} needs {name}")
            else:
                yield _other_platform(context, entry, libraries.loader.files.named(posixpath.basename(name))[0])


def _unusable(context: InstallContext, binary: Binary) -> Iterator[Mismatch]:
    """Find the libraries of a package that importing does not reach, where none of those that it ships can stand in.

    A package for any platform may well hold helpers for some, and .NET's libraries all claim to be for i386.
    """
    libraries, system = context.libraries, context.libraries.loader.system
    if not libraries.reach.is_unreached(binary) or any(re.search(r"\b(any|noarch)$", tag) for tag in binary.tags):
        return
    entries = [
        entry for entry in libraries.loader.files.entries if entry.binary is binary and not is_stand_in(entry.path)
    ]
    usable = {_module(entry) for entry in entries if entry in libraries.loader.loaded and entry.library}
    for entry in entries:
        if entry.library and (python := python_of_extension(entry.name)) and _module(entry) not in usable:
            yield _other_python(context, entry, python, f"{entry.path} is named for Python {python}")
        elif (library := entry.foreign) and _module(entry) not in usable:
            is_same_system = library.format == FORMATS[system.platform.system]
            is_only_kind = not usable and (library.uses_python or (is_same_system and library.machine != "i386"))
            if is_only_kind or (
                is_same_system
                and python_of_extension(entry.name) == system.python
                and system.platform.processor in entry.name
            ):
                yield _other_platform(context, entry, entry)


def _module(entry: LibraryFile) -> str:
    return posixpath.join(posixpath.dirname(entry.path), entry.name.partition(".")[0])


def _other_python(context: InstallContext, entry: LibraryFile, python: str, evidence: str) -> Mismatch:
    return Mismatch(entry, f"Python {python}", f"is installed for {_python(context)}", evidence, _rebuild(context))


def _other_platform(context: InstallContext, entry: LibraryFile, foreign: LibraryFile) -> Mismatch:
    assert foreign.foreign
    built_for = _platform(foreign.foreign)
    needed = "" if foreign is entry else f", and {entry.path} needs it"
    evidence = f"{foreign.path} is for {built_for}{needed}"
    return Mismatch(entry, built_for, f"is installed on {context.cell.platform}", evidence, _rebuild(context))


def _platform(library: Library) -> str:
    machines = listing(part.machine for part in library.slices)
    return (
        f"{_SYSTEMS[library.format]} on {machines if library.format == 'elf' else machines.replace('aarch64', 'arm64')}"
    )


def _python(context: InstallContext) -> str:
    return f"Python {context.cell.python} on {context.cell.platform}"


def _rebuild(context: InstallContext) -> str:
    return f"Build it for {_python(context)} in a clean folder, or give the file the tags of what it holds."
