"""`platform-floor`: what a library asks of the system, against what its package promises."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, by_package, cause_in
from checks.linking.floors import REFUSES_EXECUTABLE_STACK, Floor, Promise, TooNew
from checks.model.cell import dotted
from checks.model.finding import Finding, Level
from checks.model.wording import listing

CHECK = Check("platform-floor")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    libraries = context.libraries
    # A publisher's promise holds for every CUDA that the package serves; an environment has only one.
    proof = libraries.reach.proof if context.environment else libraries.reach.proof_for_any_toolkit
    return map(_finding, by_package(context, libraries.too_new, lambda f: f.entry, lambda f: proof(f.entry)))


def _finding(package: PackageFaults[TooNew]) -> Finding:
    floors = [(fault.floor, fault) for fault in package.faults if fault.floor]
    floors.sort(key=lambda pair: pair[0].version, reverse=True)
    stacks = [fault.entry for fault in package.faults if not fault.floor]
    problems, fixes = [], []
    evidence = [f"{fault.entry.path} needs {_cause(floor, fault)}" for floor, fault in floors[:10]]
    if floors and (promise := floors[0][1].promise):
        worst = {floor.family: floor for floor, _ in reversed(floors)}
        needs = listing(_named(worst[family]) for family in sorted(worst, key=lambda family: family != "GLIBC"))
        problems.append(f"{needs}, but {_promised(promise, on_macos=not floors[0][0].name)}")
        fixes.append("Build for the oldest system that the package is for, or have the package state the newer one.")
    if stacks:
        problems.append(f"an executable stack, which glibc {dotted(REFUSES_EXECUTABLE_STACK)} and later refuse")
        evidence += [f"{entry.path} asks for an executable stack (PT_GNU_STACK)" for entry in stacks[:10]]
        fixes.append("Link with -Wl,-z,noexecstack, and give assembly sources a .note.GNU-stack section.")
    summary = f"{package.binary} needs {'; it also needs '.join(problems)}"
    breaks = any(fault.breaks for fault in package.faults)
    causes = [cause_in(fault.entry, floor.soname or None, filter(None, [floor.name])) for floor, fault in floors]
    causes += map(cause_in, stacks)
    return package.finding(CHECK.name, summary, evidence, " ".join(fixes), causes, breaks=breaks)


def _named(floor: Floor) -> str:
    if floor.family in ("", "GLIBC"):
        return f"{'glibc' if floor.name else 'macOS'} {dotted(floor.version)}"
    return f"a {floor.soname.partition('.')[0]} with {floor.name}"


def _promised(promise: Promise, *, on_macos: bool) -> str:
    if not promise.source:
        return f"the system has {'macOS' if on_macos else 'glibc'} {dotted(promise.version)}"
    return f"{promise.source} promises {'macOS' if on_macos else 'the systems of glibc'} {dotted(promise.version)}"


def _cause(floor: Floor, fault: TooNew) -> str:
    if not floor.name:
        return f"macOS {dotted(floor.version)}, its deployment target"
    imports = fault.entry.library.imports if fault.entry.library else ()
    symbols = listing(sorted(symbol.name[:100] for symbol in imports if symbol.version == floor.name), 4)
    return f"{floor.name} for {symbols}" if symbols else floor.name
