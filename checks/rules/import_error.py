"""`import-error`: importing meets a module that nothing provides, a name that is not there, or refused syntax."""

import re
from collections.abc import Iterator, Sequence

from checks.context.check import Check, NotChecked
from checks.context.install import InstallContext
from checks.model.finding import Finding, Severity
from checks.model.imports import FaultKind, ImportFault
from checks.model.level import Level, Skip

CHECK = Check("import-error")

SHOWN = 10  # faults of one package

# Modules that Python or its installers used to bring, and the requirement that still does.
_NOW_PROVIDED_BY = {"pkg_resources": "setuptools<82", "distutils": "setuptools", "setuptools": "setuptools"}


@CHECK.on_install(Level.IMPORTS)
def in_install(context: InstallContext) -> Iterator[Finding | Skip]:
    trace = context.imports.trace
    if damaged := set(trace.damaged).intersection(context.tracked_names):
        raise NotChecked(f"the file of {min(damaged)} is damaged: {trace.undecided[0]}")
    yield from (Skip(Level.IMPORTS, reason) for reason in trace.undecided)
    by_package: dict[str, list[ImportFault]] = {}
    for fault in trace.faults:
        if fault.kind is not FaultKind.OTHER_PYTHON:  # that is an `abi-mismatch`
            by_package.setdefault(_importer(context, fault), []).append(fault)
    for package, faults in by_package.items():
        yield _finding(context, package, faults)


def _importer(context: InstallContext, fault: ImportFault) -> str:
    if fault.chain:
        return fault.chain[-1].package
    return fault.provider or next(iter(context.tracked_names), fault.root)


def _finding(context: InstallContext, package: str, faults: Sequence[ImportFault]) -> Finding:
    first, who = faults[0], _named(context, package)
    evidence = [_place(context, first)]
    if len(first.chain) > 1:
        evidence.append(f"Chain of imports: {' → '.join(dict.fromkeys(frame.module for frame in first.chain))}")
        evidence += (f"via {frame}" for frame in first.chain[:-1][-3:])
    evidence += (_place(context, fault) for fault in faults[1:SHOWN])
    if len(faults) > SHOWN:
        evidence.append(f"and {len(faults) - SHOWN} more")
    fix, remedy = _fix(context, package, first)
    return Finding(
        CHECK.name,
        Severity.ERROR,
        package,
        f"import {first.root} fails: {f'{who} ' if first.chain else ''}{_problem(context, first)}",
        tuple(evidence),
        fix,
        breaks=True,
        remedy=remedy,
        failing_imports=tuple(dict.fromkeys(fault.root for fault in faults)),
    )


def _named(context: InstallContext, package: str | None) -> str:
    if package == "":
        return f"Python {context.imports.python} on {context.cell.system}"
    return str(context.install.builds.get(package or "", package or "the install")).strip()


def _place(context: InstallContext, fault: ImportFault) -> str:
    where = f"{fault.chain[-1]}: " if fault.chain else ""
    note = f" ({fault.detail})" if fault.kind is FaultKind.NO_NAME and fault.detail else ""
    return f"{where}{_problem(context, fault)}{note}"


def _problem(context: InstallContext, fault: ImportFault) -> str:
    """Word a fault as the rest of a sentence that starts with the importer."""
    provider = _named(context, fault.provider)
    match fault.kind:
        case FaultKind.NO_MODULE:
            lacking = "no package of the install provides" if fault.provider is None else f"{provider} does not hold"
            if _left_python(fault):
                lacking = f"is not in {_named(context, '')}"
            if not fault.chain:
                return f"{lacking} {fault.module}" if not _left_python(fault) else f"{fault.module} {lacking}"
            fallback = f" for want of {fault.detail}" if fault.detail else ""
            return f"imports {fault.module}{fallback}, which {lacking}"
        case FaultKind.NO_NAME:
            return f"needs {fault.name} from {fault.module}, which has no such name in {provider}"
        case FaultKind.NO_METADATA:
            return f"asks for the version of {fault.module}, and no package of the install has that name"
        case FaultKind.UNDEFINED:
            return f"uses the name {fault.name}, which {fault.module} never defines"
        case FaultKind.SYNTAX:
            return f"has syntax in {fault.module} that Python {context.imports.python} refuses: {fault.detail}"
    return f"raises in {fault.module}: {fault.detail}"


def _left_python(fault: ImportFault) -> bool:
    from checks.imports.stdlib import minors_with

    return fault.provider == "" or (fault.provider is None and bool(minors_with(fault.module)))


def _fix(context: InstallContext, package: str, fault: ImportFault) -> tuple[str, tuple[str, ...]]:
    """Return what the publisher should do, and the requirements that would mend the install."""
    missing = f"{fault.module}.{fault.name}" if fault.name else fault.module
    match fault.kind:
        case FaultKind.SYNTAX:
            return f"Mend the line, or raise Requires-Python so that {package} is not installed on this Python.", ()
        case FaultKind.UNDEFINED:
            return f"Import or define {fault.name} before it is used.", ()
        case FaultKind.NO_METADATA:
            return f"Ask for the name that the package is published under, or declare {missing} as a requirement.", ()
        case FaultKind.GENERATED_CODE:
            wanted = re.search(r"for protobuf ([\d.]+),", fault.detail)
            runtime = f"protobuf>={wanted[1]}" if wanted else "protobuf<4"
            return f"Generate {fault.module} again with a protoc that fits, or require {runtime}.", (runtime,)
        case FaultKind.RAISES:
            return f"Declare what {package} checks for in its requirements, or publish no build for these cells.", ()
    if fault.module in _NOW_PROVIDED_BY and not fault.name:
        requirement = _NOW_PROVIDED_BY[fault.module]
        return f"Stop importing {fault.module}, or declare {requirement} as a requirement of {package}.", (requirement,)
    if _left_python(fault):
        return _fix_for_python(context, fault, missing), ()
    if fault.provider == package:
        if fault.name:
            return f"Define {fault.name} in {fault.module} before it is asked for, or pack the module of that name.", ()
        return f"Pack {missing}: look for a folder that the build's list of packages leaves out.", ()
    if fault.provider is None:
        if not fault.chain:
            return f"Pack {missing}, or correct the name in `imports`.", ()
        return f"Declare the package that provides {missing} as a requirement of {package}, or guard the import.", ()
    if bound := context.imports.bound_that_works(fault):
        return f"Require {bound}, which has {missing}, or stop using it.", (bound,)
    return f"Bound the requirement on {fault.provider} to releases that have {missing}, or stop using it.", ()


def _fix_for_python(context: InstallContext, fault: ImportFault, missing: str) -> str:
    from checks.imports.stdlib import minors_with

    minors, minor = minors_with(fault.module, fault.name), int(context.imports.python.rstrip("t").split(".")[1])
    if minors and minor >= minors.stop:
        return (
            f"Stop using {missing}, which left Python in 3.{minors.stop}, or set Requires-Python to <3.{minors.stop}."
        )
    if minors and minor < minors.start:
        return f"Set Requires-Python to >=3.{minors.start}, which brought {missing}, or use a backport."
    return f"Use {missing} only on the systems that have it."
