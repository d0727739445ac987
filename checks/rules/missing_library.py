"""`missing-library`: a needed shared library is neither in the install nor the host's to provide, or is not found."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, by_package, cause_in
from checks.context.past import NO_DRIVER, search_item
from checks.context.reach import Proof
from checks.cuda.libraries import (
    cuda_major_of,
    cuda_wheel_of,
    foreign_to,
    is_cuda_library,
    is_cudart_package,
    is_runtime_library,
    is_runtime_package,
)
from checks.linking.files import LibraryFile, stem
from checks.linking.gpu_targets import own_code
from checks.linking.system import is_driver, is_glibc, is_musl_itself, python_of
from checks.model.binary import Binary, required_name
from checks.model.finding import Cause, Finding, Level, Severity, Skip
from checks.model.groups import grouped
from checks.model.wording import listing

CHECK = Check("missing-library")

_COMMON_WORDS = ("cuda", "nvidia", "python")
_EXTRA = re.compile(r"\bextra\s*==\s*.([\w.-]+)")


class Lack(NamedTuple):
    entry: LibraryFile
    name: str
    out_of_reach: LibraryFile | None = None  # the file of that name, which the search paths no longer find
    last_good: str | None = None  # the build that still shipped or found it


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding | Skip]:
    libraries = context.libraries
    for binary in libraries.subjects:
        if binary.libraries and (unknown := libraries.absent(binary)):
            why = "not given" if context.is_given else "not read"
            yield Skip(Level.LIBRARIES, f"what {binary.package} may load from {listing(unknown)} ({why})")

    def proof_of(lack: Lack) -> Proof | None:
        return libraries.reach.proof(lack.entry, offered=not lack.out_of_reach and _is_offered(context, lack))

    packages = by_package(context, [*_absent(context), *_out_of_reach(context)], proof_of)
    findings = {package.binary.package: _finding(context, package) for package in packages}
    for warning in (*_new_driver_needs(context), *_without_runtime(context)):
        if (other := findings.get(warning.package or "")) is None or other.severity is Severity.INFO:
            findings[warning.package or ""] = warning
    yield from findings.values()


def _absent(context: InstallContext) -> Iterator[Lack]:
    libraries = context.libraries
    for entry, names in libraries.lacking.items():
        for name in names:
            if not libraries.is_for_other_platform(name):
                yield Lack(entry, name, last_good=libraries.once_shipped.get(name.lower()))
    if libraries.loader.system.search.system:  # a real machine, which was searched for the driver too
        for entry, name in libraries.imported_drivers:
            if not libraries.loader.loaded[entry][name]:
                yield Lack(entry, name)


def _out_of_reach(context: InstallContext) -> Iterator[Lack]:
    """Find the needs that only a preloaded file could meet, though an earlier build found them by searching."""
    libraries = context.libraries
    for entry in libraries.loader.roots if context.cell.system != "windows" else ():
        for name, found in libraries.loader.loaded[entry].items():
            is_lost = found and found.way == "preloaded" and found.entry not in libraries.reach.preloaded
            if found and is_lost and (build := libraries.past.last_with(entry.binary, search_item(entry, name))):
                yield Lack(entry, name, found.entry, build)


def _finding(context: InstallContext, package: PackageFaults[Lack]) -> Finding:
    binary = package.binary
    by_name = grouped((lack.name, lack) for lack in sorted(package.faults, key=lambda lack: lack.name))
    absent = [name for name, lacks in by_name.items() if not lacks[0].out_of_reach]
    lost = [name for name in by_name if name not in absent]
    nobody = "no package of the install provides"
    if context.environment:
        nobody = "neither this environment nor this machine has"
    problems = [f"needs {listing(absent, 4)}, which {nobody}"] if absent else []
    problems += [f"no longer finds {listing(lost, 4)} by its search paths"] if lost else []
    evidence = [line for lacks in by_name.values() for line in _evidence(lacks)]
    fixes = dict.fromkeys(_fix(context, lacks[0]) for lacks in by_name.values())
    summary = f"{binary} {', and '.join(problems)}"
    # Removing one of two packages that shared a path deletes the other's file.
    deleted = {posixpath.basename(path): one for one in context.libraries.loader.binaries for path in one.deleted}
    evidence += (f"{deleted[name]} installed {name}, which has been deleted" for name in absent if name in deleted)
    providers = {name: one.package for name, one in deleted.items()}
    causes = (cause_in(lacks[0].entry, name, provider=providers.get(name)) for name, lacks in by_name.items())
    remedy = _cuda_wheels(context, binary, absent) if binary.kind == "wheel" else ()
    return package.finding(CHECK.name, summary, evidence, " ".join(list(fixes)[:3]), causes, remedy=remedy)


def _cuda_wheels(context: InstallContext, binary: Binary, names: list[str]) -> tuple[str, ...]:
    """Name NVIDIA's wheels with the libraries, and those of the package's extras, which it may open at run time."""
    cuda = context.libraries.cuda
    wheels = list(filter(None, (cuda_wheel_of(name, cuda) for name in names)))
    for text in filter(_EXTRA.search, binary.requires) if wheels and cuda else ():
        line, name = text.partition(";")[0].strip(), required_name(text)
        bound = re.search(r"[=>]\s*(\d+)", line)
        if is_runtime_package(name) and not foreign_to(cuda[0], name, bound[1] if bound else ""):
            wheels.append(line)
    return tuple(dict.fromkeys(wheels))


def _is_offered(context: InstallContext, lack: Lack) -> bool:
    """Whether one of a package's extras, or of its conda constraints, names a package that would bring a library."""
    binary = lack.entry.binary
    extras = set(map(required_name, filter(_EXTRA.search, binary.requires))) - context.install.builds.keys()
    offered = [*map(required_name, binary.constrains), *extras]
    # One may be named after the library, as `cutensor` is after `libcutensorMg.so.2`.
    words = {word.removeprefix("lib") for name in offered for word in name.split("-")}
    if any(len(word) > 2 and word not in _COMMON_WORDS and stem(lack.name).startswith(word) for word in words):
        return True
    return is_runtime_library(lack.name) and any(map(is_runtime_package, extras))


def _evidence(lacks: list[Lack]) -> Iterator[str]:
    entry, name, out_of_reach, last_good = lacks[0]
    yield f"{name} is needed by {listing((lack.entry.path for lack in lacks), 3)}"
    if out_of_reach and entry.library:
        folders = ":".join(entry.library.runpath or entry.library.rpath) or "empty"
        yield f"it is at {out_of_reach.path}, but the search path is {folders}; {last_good} still found it"
    elif last_good:
        yield f"{last_good} still shipped {name}"


def _fix(context: InstallContext, lack: Lack) -> str:
    package, name = lack.entry.binary.package, lack.name
    on_macos = context.cell.system == "macos"
    if lack.out_of_reach:
        there, here = (f"/_/_/_/{posixpath.dirname(entry.path)}" for entry in (lack.out_of_reach, lack.entry))
        origin = "@loader_path" if on_macos else "$ORIGIN"
        return f"Put {origin}/{posixpath.relpath(there, here)} back in the search path of {lack.entry.name}."
    if python_of(name):
        return f"Build for Python {context.cell.python}, and do not link extensions to libpython."
    if is_musl_itself(name):
        return "It was built on a musl system, such as Alpine: tag it musllinux, or build it on manylinux."
    if context.libraries.loader.system.musl and is_glibc(name):
        return "It was built on a glibc system: tag it manylinux, or build it on musllinux."
    if is_driver(name):
        return "Install the GPU's driver, or a build that needs none."
    if context.environment and is_cuda_library(name):
        return "Install CUDA's libraries, from NVIDIA's wheels, conda or a toolkit."
    if context.environment:
        return "Install what is missing with your system's package manager, or with conda."
    if on_macos and name.startswith("/"):
        return "A library is named by its path on the build machine: bundle it, as delocate does."
    if _is_offered(context, lack):
        return f"Install the optional dependencies of {package} that provide what is missing."
    return (
        f"Ship what is missing in {package}, require the package that provides it, or build without it. "
        "If users install it themselves, list it in the watch's `host_provides`."
    )


def _without_runtime(context: InstallContext) -> Iterator[Finding]:
    """Some packages open CUDA's libraries by name, and fall back on the CPU. Only an extra shows the need."""
    libraries, environment = context.libraries, context.environment
    if not (environment and libraries.gpus.has_nvidia):
        return
    names = (*environment.host_runtimes, *(entry.name for entry in libraries.loader.files.entries))
    majors = {str(cuda_major_of(name)) for name in names if "cudart" in name}
    for binary in libraries.subjects:
        lines = (text for text in binary.requires if is_cudart_package(required_name(text)))
        found = next(filter(None, (re.search(rf"(\d\d).*{_EXTRA.pattern}", text) for text in lines)), None)
        if found and found[1] not in majors and own_code(binary):
            wanted, cause = f"{binary.package}[{found[2]}]", Cause(library=f"libcudart.so.{found[1]}")
            summary = f"{binary} is likely to run on the CPU, since CUDA {found[1]} is not installed; {wanted} has it"
            yield CHECK.warning(binary.package, summary, fix=f"Install {wanted}.", causes=(cause,))


def _new_driver_needs(context: InstallContext) -> Iterator[Finding]:
    """A driver is the host's to provide, but machines with no GPU could import the build before."""
    libraries = context.libraries
    is_provided = libraries.loader.system.user_provides
    needs = [(entry, name) for entry, name in libraries.imported_drivers if not is_provided(name)]
    builds = (libraries.past.last_with(binary, NO_DRIVER) for binary in libraries.tracked)
    if not needs or not (build := next(filter(None, builds), None)):
        return
    for binary in dict.fromkeys(entry.binary for entry, _ in needs):
        own = [(entry, name) for entry, name in needs if entry.binary is binary]
        names = listing(dict.fromkeys(name for _, name in own))
        needers = [f"{name} is needed by {entry.path}" for entry, name in own[:10]]
        yield CHECK.warning(
            binary.package,
            f"{binary} now needs {names} at import, so it fails on machines with no GPU driver",
            (*needers, str(libraries.reach.imported[own[0][0]]), f"{build} imported without a driver"),
            f"Open {names} at first use instead of linking to it. "
            "If the need is deliberate, list it in the watch's `host_provides`.",
            causes=tuple(cause_in(entry, name) for entry, name in own[:10]),
        )
