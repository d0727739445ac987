"""`import-error`: importing meets a module that nothing provides, a name that is not there, or refused syntax."""

import fnmatch
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from checks.context.check import Check, NotChecked
from checks.context.install import InstallContext
from checks.imports.stdlib import minors_with
from checks.model.evidence import BadFile
from checks.model.finding import Cause, Finding, Level, Severity, Skip
from checks.model.imports import FaultKind, ImportFault, ImportFrame
from checks.model.memory import Saved
from checks.model.wording import listing

CHECK = Check("import-error")

SHOWN = 10  # faults of one package
NIGHTS = 7  # with a fault that would stop every user, after which we are more likely to have misread it

# Modules that Python or its installers used to bring, and the requirement that still does.
_NOW_PROVIDED_BY = {"pkg_resources": "setuptools<82", "distutils": "setuptools", "setuptools": "setuptools"}


@dataclass(frozen=True)
class Lasting:
    faults: tuple[str, ...]  # those that no build of the cell was seen to be free of


LASTING = Saved("import-faults", Lasting)


@CHECK.on_install(Level.IMPORTS)
def in_install(context: InstallContext) -> Iterator[Finding | Skip]:
    trace = context.imports.trace
    if damaged := trace.damaged.keys() & context.tracked_names:
        raise NotChecked(f"the file of {min(damaged)} is damaged: {trace.damaged[min(damaged)]}")
    yield from _skips(context)
    faults = [fault for fault in trace.faults if fault.kind is not FaultKind.OTHER_PYTHON]  # that is an `abi-mismatch`
    misread, own = _likely_misread(context, faults), _projects_own(context, faults)
    context.imports.remember()
    by_package: dict[str, list[ImportFault]] = {}
    for fault in faults:
        holder = fault.provider or next(iter(context.tracked_names), fault.root)
        by_package.setdefault(fault.chain[-1].package if fault.chain else holder, []).append(fault)
    for package, found in by_package.items():
        if proven := [fault for fault in found if fault not in (*misread, *own)]:
            yield _finding(context, package, proven)
        elif found[0] in own:
            why = "It fails with the older listed nights too, so no recent change upstream is the cause."
            yield _as_warning(replace(_finding(context, package, found), failing_imports=()), why)
        else:
            why = f"The last {NIGHTS} nights all have this, so it may be a misreading. `smoke` settles that."
            yield _as_warning(_finding(context, package, found, "fails on paper"), why)


def _skips(context: InstallContext) -> Iterator[Skip]:
    trace = context.imports.trace
    yield from (Skip(Level.IMPORTS, reason) for reason in (*trace.damaged.values(), *trace.unread[:SHOWN]))
    for glob in context.imports.globs:
        if not fnmatch.filter(context.imports.matched, glob):
            yield Skip(Level.IMPORTS, f"{glob}, which matches no module")
    failing = (name for name, imports in context.imports.matched.items() if not imports)
    if never := tuple(name for name in failing if name not in trace.roots):
        yield Skip(Level.IMPORTS, f"{listing(never, 5)}, which no earlier build was seen to import either", never)
    if trace.doubts:
        is_whole = not (trace.damaged or any(map(context.not_at_hand, context.install.builds)))
        origin = "made at run time" if is_whole else "made at run time, or come from a package that was not read"
        yield Skip(Level.IMPORTS, f"{listing(trace.doubts, 5)}, which may be {origin}", trace.doubts)


def _as_warning(finding: Finding, why: str) -> Finding:
    return replace(finding, severity=Severity.WARNING, breaks=False, evidence=(*finding.evidence, why))


def _key(fault: ImportFault) -> str:
    return f"{fault.kind} {fault.chain[-1].package if fault.chain else ''} {fault.module} {fault.name}"


def _likely_misread(context: InstallContext, faults: Sequence[ImportFault]) -> list[ImportFault]:
    """Return the faults that involve no dependency, that the last nights all have, and that no build was free of."""
    known, suspects = context.recall(LASTING), []
    for fault in faults:
        parties = {frame.package for frame in fault.chain} | ({fault.provider} if fault.provider else set())
        is_alone = len(parties) == 1 and parties.issubset(context.tracked_names)
        if fault.chain and is_alone and (known is None or _key(fault) in known.faults):
            suspects.append(fault)
    tried = set()
    for back, there in _earlier_faults(context) if suspects else ():
        tried.add(back)
        if back < NIGHTS or not there:  # a much older night may fail in other ways beside today's dependencies
            suspects = [fault for fault in suspects if _key(fault) in map(_key, there)]
        if not suspects:
            break
    context.remember(LASTING, Lasting(tuple(map(_key, suspects))))
    return suspects if tried.issuperset(range(1, NIGHTS)) else []


def _projects_own(context: InstallContext, faults: Sequence[ImportFault]) -> list[ImportFault]:
    """Return the faults of the watched project's imports that older nights have too."""
    project = context.imports.project
    own = [fault for fault in faults if project and fault.chain and fault.chain[0].package == project.name]
    for _, there in _earlier_faults(context) if own else ():
        # An older night may fail sooner on the same line, as when it lacks the whole module.
        keys, lines = set(map(_key, there)), set(map(_project_line, there))
        own = [fault for fault in own if _key(fault) in keys or _project_line(fault) in lines]
        if not own:
            break
    return own


def _earlier_faults(context: InstallContext) -> Iterator[tuple[int, Sequence[ImportFault]]]:
    """Yield how far back a night is, and its faults: for the last ones, those 8, 16, 32… back, and the oldest."""
    earlier = list(context.imports.earlier_installs())
    for back, install in enumerate(earlier, 1):
        is_sampled = back < NIGHTS or back.bit_count() == 1 or back == len(earlier)
        if is_sampled and not any(install.builds[name].sdist for name in context.tracked_names):
            with suppress(BadFile):
                yield back, context.imports.faults_in(install)


def _project_line(fault: ImportFault) -> ImportFrame | None:
    """Return the last line of a chain that lies in the package with which it starts."""
    return next((frame for frame in reversed(fault.chain) if frame.package == fault.chain[0].package), None)


def _finding(context: InstallContext, package: str, faults: Sequence[ImportFault], verb: str = "fails") -> Finding:
    first = faults[0]
    who = f"{_named(context, package)} " if first.chain else ""
    evidence = [_place(context, first)]
    if len(first.chain) > 1:
        evidence.append(f"Chain of imports: {' → '.join(dict.fromkeys(frame.module for frame in first.chain))}")
        evidence += (f"via {frame}" for frame in first.chain[:-1][-3:])
    evidence += (_place(context, fault) for fault in faults[1:SHOWN])
    if len(faults) > SHOWN:
        evidence.append(f"and {len(faults) - SHOWN} more")
    fix, remedy = _fix(context, package, first)
    return CHECK.error(
        package,
        f"import {first.root} {verb}: {who}{_problem(context, first)}",
        tuple(evidence),
        fix,
        breaks=True,
        remedy=remedy,
        failing_imports=tuple(dict.fromkeys(fault.root for fault in faults)),
        causes=tuple(_cause(context, fault) for fault in faults[:SHOWN]),
    )


def _cause(context: InstallContext, fault: ImportFault) -> Cause:
    cause = Cause(fault.module, fault.name or None, provider=fault.provider or None)
    if not fault.chain:
        return cause
    project, place = context.policy.project, fault.chain[-1]
    if project and project.package and place.package == project.package.name:
        return cause._replace(file=project.prefix + place.path, line=place.line, in_project=True)
    return cause._replace(file=place.path, line=place.line)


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
    message = f": {fault.detail}" if fault.detail else ""
    return f"raises {fault.exception or 'an exception'} in {fault.module}{message}"


def _left_python(fault: ImportFault) -> bool:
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
            fix = f"Generate {fault.module} again with a generator that fits, or require {fault.remedy}."
            return fix, (fault.remedy,)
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
    minors, minor = minors_with(fault.module, fault.name), int(context.imports.python.rstrip("t").split(".")[1])
    if minors and minor >= minors.stop:
        left = f"3.{minors.stop}"
        return f"Stop using {missing}, which left Python in {left}, or set Requires-Python to <{left}."
    if minors and minor < minors.start:
        return f"Set Requires-Python to >=3.{minors.start}, which brought {missing}, or use a backport."
    return f"Use {missing} only on the systems that have it."
