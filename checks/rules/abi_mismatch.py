"""`abi-mismatch`: an extension is for NumPy 1 beside NumPy 2, or for another Python or processor."""

import posixpath
import re
from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, by_package, cause_in
from checks.context.reach import Proof, Reason
from checks.linking.abi import NUMPY_1, Mismatch
from checks.linking.files import LibraryFile, is_stand_in
from checks.linking.system import FORMATS, System, python_of, python_of_extension
from checks.model.binary import Binary, Library
from checks.model.cell import ANY_PYTHON
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.groups import grouped
from checks.model.imports import FaultKind
from checks.model.wording import listing

CHECK = Check("abi-mismatch")

SHOWN = 10  # files of one package

_SYSTEMS = {"elf": "Linux", "pe": "Windows", "macho": "macOS"}
_IMPORT_WITHOUT_NUMPY = ("torch",)  # they fail only where they use its API


@CHECK.on_install(Level.IMPORTS)
def in_imports(context: InstallContext) -> Iterator[Finding]:
    """Report the modules that importing needs and that are only there under a name for another Python or platform."""
    misnamed = (fault for fault in context.imports.trace.faults if fault.kind is FaultKind.OTHER_PYTHON)
    for package, faults in grouped((fault.provider, fault) for fault in misnamed if fault.provider).items():
        first, build = faults[0], context.install.builds.get(package, package)
        python = python_of_extension(first.detail)
        is_for_other_python = python not in (None, context.imports.python)
        built_for = f"Python {python}" if is_for_other_python else posixpath.basename(first.detail).partition(".")[2]
        files = (f"{fault.detail} is the only file of {fault.module}" for fault in faults[:SHOWN])
        yield CHECK.error(
            package,
            f"{build} has {first.module} only for {built_for}, but is installed for {_python(context)}",
            (*files, *(f"import {first.root} needs it at {frame}" for frame in first.chain[-1:])),
            _rebuild(context),
            breaks=True,
            failing_imports=tuple(dict.fromkeys(fault.root for fault in faults)),
            causes=tuple(Cause(fault.module, provider=package) for fault in faults[:SHOWN]),
        )


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    libraries = context.libraries
    packages = {found.binary: found for found in by_package(context, _loaded_in_vain(context))}
    for binary in libraries.tracked:
        if not (binary in packages and packages[binary].proofs) and (unusable := list(_unusable(context, binary))):
            proof = Proof(Reason.NOTHING_IMPORTED, unusable[0].entry)
            packages[binary] = PackageFaults(binary, unusable, [proof], libraries.reach.severity(proof))
    reported = {finding.package for finding in context.findings if finding.check == CHECK.name}
    return (_finding(context, package) for binary, package in packages.items() if binary.package not in reported)


def _finding(context: InstallContext, package: PackageFaults[Mismatch]) -> Finding:
    first, name = package.faults[0], package.binary.package
    providers = ["numpy" if fault.built_for == NUMPY_1 else None for fault in package.faults]
    if all(providers) and name in _IMPORT_WITHOUT_NUMPY and context.environment and package.severity is Severity.ERROR:
        package = package._replace(severity=Severity.WARNING)
    where = f"on {context.cell.platform}" if first.on_other_platform else f"for {_python(context)}"
    but = f"the install has {context.install.builds['numpy']}" if providers[0] else f"is installed {where}"
    for_numpy = f"Build {name} against NumPy 2, which serves NumPy 1 too, or require numpy<2."
    return package.finding(
        CHECK.name,
        f"{package.binary} has a library for {first.built_for}, but {but}",
        [mismatch.evidence for mismatch in package.faults[:SHOWN]],
        " ".join(dict.fromkeys(for_numpy if provider else _rebuild(context) for provider in providers)),
        (cause_in(fault.entry, provider=provider) for fault, provider in zip(package.faults, providers, strict=True)),
        remedy=("numpy<2",) if providers[0] else (),
    )


def _loaded_in_vain(context: InstallContext) -> Iterator[Mismatch]:
    """Find what importing opens or a library needs, and is for another C API, platform or Python."""
    libraries = context.libraries
    yield from libraries.for_other_api
    yield from (_other_platform(entry, entry) for entry in libraries.loader.imported if entry.foreign)
    for entry, names in libraries.lacking.items():
        for name in filter(libraries.is_for_other_platform, names):
            if python := python_of(name):
                yield Mismatch(entry, f"Python {python}", f"{entry.path} needs {name}")
            else:
                copies = libraries.loader.files.named(posixpath.basename(name))
                yield _other_platform(entry, next(copy for copy in copies if copy.foreign))


def _unusable(context: InstallContext, binary: Binary) -> Iterator[Mismatch]:
    """Find the libraries that can never be loaded here, in a package of which importing reaches none.

    A package for any platform may well hold helpers for some.
    """
    loader = context.libraries.loader
    if any(re.search(r"\b(any|noarch)$", tag) for tag in binary.tags):
        return
    usable = {_module(root) for root in loader.roots if root.binary is binary}
    for entry in loader.files.entries:
        is_left_over = entry.binary is binary and _module(entry) not in usable and not is_stand_in(entry.path)
        if is_left_over and context.libraries.reach.may_be_used(entry, others_load=bool(usable)):
            if entry.library and (python := python_of_extension(entry.name)):
                yield Mismatch(entry, f"Python {python}", f"{entry.path} is named for Python {python}")
            elif entry.foreign and _is_meant_for(loader.system, entry.foreign, is_only_kind=not usable):
                yield _other_platform(entry, entry)


def _is_meant_for(system: System, library: Library, *, is_only_kind: bool) -> bool:
    """Whether a library for another platform takes the place of one for this. .NET's all claim to be for i386."""
    if library.format != FORMATS[system.platform.system]:
        return is_only_kind and library.uses_python
    if python_of_extension(library.name) and re.search(rf"darwin|{system.platform.processor}|win_amd64", library.name):
        return True
    return is_only_kind and library.machine != "i386"


def _module(entry: LibraryFile) -> str:
    return posixpath.join(posixpath.dirname(entry.path), entry.name.partition(".")[0])


def _other_platform(entry: LibraryFile, foreign: LibraryFile) -> Mismatch:
    assert foreign.foreign
    kind, machines = foreign.foreign.format, listing(part.machine for part in foreign.foreign.slices)
    built_for = f"{_SYSTEMS[kind]} on {machines if kind == 'elf' else machines.replace('aarch64', 'arm64')}"
    needed = "" if foreign is entry else f", and {entry.path} needs it"
    return Mismatch(entry, built_for, f"{foreign.path} is for {built_for}{needed}", on_other_platform=True)


def _python(context: InstallContext) -> str:
    python = context.cell.python
    if python == ANY_PYTHON and "python" in context.install.builds:
        python = context.imports.python
    return f"Python {python} on {context.cell.platform}"


def _rebuild(context: InstallContext) -> str:
    return f"Build it for {_python(context)} in a clean folder, or give the file the tags of what it holds."
