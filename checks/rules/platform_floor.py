"""`platform-floor`: what a library asks of the system, against what its package promises."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, by_package, cause_in
from checks.linking.floors import REFUSES_EXECUTABLE_STACK, TooNew, family
from checks.model.cell import dotted
from checks.model.finding import Finding, Level
from checks.model.wording import listing

CHECK = Check("platform-floor")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    faults, reach = context.libraries.too_new, context.libraries.reach
    # A publisher's promise holds for every CUDA that the package serves; an environment has only one.
    any_toolkit = {} if context.environment else reach.gpu_code
    return map(_finding, by_package(context, faults, lambda f: reach.proof(f.entry) or any_toolkit.get(f.entry)))


def _finding(package: PackageFaults[TooNew]) -> Finding:
    floors = sorted((fault for fault in package.faults if fault.floor), key=lambda fault: fault.floor, reverse=True)
    stacks = [fault for fault in package.faults if not fault.floor]
    problems, fixes = [], []
    if floors:
        worst = {family(fault.name): fault for fault in reversed(floors)}
        needs = listing(_named(worst[name]) for name in sorted(worst, key=lambda name: name != "GLIBC"))
        problems.append(f"{needs}, but {floors[0].limit}")
        fixes.append("Build for the oldest system that the package is for, or have the package state the newer one.")
    if stacks:
        problems.append(f"an executable stack, which glibc {dotted(REFUSES_EXECUTABLE_STACK)} and later refuse")
        fixes.append("Link with -Wl,-z,noexecstack, and give assembly sources a .note.GNU-stack section.")
    summary = f"{package.binary} needs {'; it also needs '.join(problems)}"
    breaks = any(fault.breaks for fault in package.faults)
    causes = (cause_in(fault.entry, fault.soname or None, filter(None, [fault.name])) for fault in (*floors, *stacks))
    evidence = map(_evidence, (*floors[:10], *stacks[:10]))
    return package.finding(CHECK.name, summary, evidence, " ".join(fixes), causes, breaks=breaks)


def _named(fault: TooNew) -> str:
    if family(fault.name) in ("", "GLIBC"):
        return f"{'glibc' if fault.name else 'macOS'} {dotted(fault.floor)}"
    return f"a {fault.soname.partition('.')[0]} with {fault.name}"


def _evidence(fault: TooNew) -> str:
    path, imports = fault.entry.path, fault.entry.library.imports if fault.entry.library else ()
    if not fault.floor:
        return f"{path} asks for an executable stack (PT_GNU_STACK)"
    if not fault.name:
        return f"{path} needs {_named(fault)}, its deployment target"
    symbols = listing(sorted(symbol.name[:100] for symbol in imports if symbol.version == fault.name), 4)
    return f"{path} needs {fault.name} for {symbols}" if symbols else f"{path} needs {fault.name}"
