"""`smoke-failed`: really importing the install, or running the watch's script, fails.

A smoke test is also the last word on what other checks claim about importing.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from checks.context.check import Check, NotChecked
from checks.context.install import InstallContext
from checks.model.evidence import BadFile, Defect
from checks.model.finding import Cause, Finding, Level, Severity, Skip
from checks.model.smoke import SmokeFailure, SmokeOutcome, SmokeState, Step
from checks.model.wording import listing
from checks.rules import import_error, platform_floor

CHECK = Check("smoke-failed")

_FIXES = {
    SmokeOutcome.REFUSED: "Build the file again, and try to install it before the upload.",
    SmokeOutcome.HUNG: "Find what it waits for; a smoke test has no network. If it is only slow, raise smoke_timeout.",
    SmokeOutcome.OVER_LIMIT: "Find what takes so much. If the memory is needed, raise smoke_memory_gb.",
}


@CHECK.on_install(Level.SMOKE)
def by_running(context: InstallContext) -> Iterator[Finding | Skip]:
    result = context.smoke
    if result.wrong_hash:
        name, served = result.wrong_hash
        build = context.install.builds[name]
        hashes = f"Listed: {build.digest}", f"Served: {served}"
        raise BadFile(build, Defect.WRONG_HASH, "does not match its listed hash", *hashes)
    failures = _proven_failures(context)
    reasons = [result.skipped] if result.skipped else []
    reasons += (_not_given(context, failure) or "" for failure in result.failures if failure not in failures)
    is_unfinished = not result.imported or result.state is SmokeState.POSTPONED
    if reasons and not failures and (is_unfinished or _is_open(context)):
        raise NotChecked(reasons[0])
    yield from (Skip(Level.SMOKE, reason) for reason in reasons)
    yield from (_finding(context, one) for one in failures if not _explanation(context, one, context.findings))


@CHECK.after(Level.SMOKE)
def last_word(context: InstallContext, findings: Sequence[Finding]) -> list[Finding]:
    """Make a claim that was proven wrong a note, and add each traceback to the finding that explains it."""
    passed = set(context.smoke.imported)
    reviewed = [_as_note(finding) if _is_disproven(finding, passed) else finding for finding in findings]
    for failure in _proven_failures(context):
        if cause := _explanation(context, failure, reviewed):
            told = f"A smoke test confirms it: {_what_happened(failure)}", *_traceback(failure)
            confirmed = replace(cause, severity=Severity.ERROR, evidence=(*cause.evidence, *told), breaks=True)
            reviewed[reviewed.index(cause)] = confirmed
    return reviewed


def _proven_failures(context: InstallContext) -> list[SmokeFailure]:
    return [failure for failure in context.smoke.failures if not _not_given(context, failure)]


def _not_given(context: InstallContext, failure: SmokeFailure) -> str | None:
    """Say why a failure does not count, if what it lacks may be in a dependency that `inspect` was not given."""
    absent = list(dict.fromkeys(name for tracked in context.tracked_names for name in context.not_at_hand(tracked)))
    is_whole_module, is_whole_library = failure.module and not failure.name, failure.library and not failure.symbols
    if not (absent and (is_whole_module or is_whole_library or failure.distribution)):
        return None
    top = (failure.module or "").partition(".")[0]
    if any(frame.package and frame.path.startswith(f"{top}/") for frame in failure.frames):
        return None  # a package lacks a module of its own
    return f"{_action(failure)}, which needs what may be in {listing(absent)} (not given)"


def _is_open(context: InstallContext) -> bool:
    """Return whether the cell has an open finding, which a test that ran only in part must not end."""
    return any(found.check == CHECK.name and context.cell.name in found.cells for found in context.memory.open_findings)


def _is_claim(finding: Finding) -> bool:
    """Tell whether a finding says that something fails. The warnings of `import-error` do, and wait for this test."""
    is_waiting = finding.severity is Severity.WARNING and finding.check == import_error.CHECK.name
    return is_waiting or finding.severity is Severity.ERROR


def _is_disproven(finding: Finding, passed: set[str]) -> bool:
    claims = _is_claim(finding) and finding.check != platform_floor.CHECK.name  # that is about older systems
    return claims and bool(finding.failing_imports) and passed.issuperset(finding.failing_imports)


def _as_note(finding: Finding) -> Finding:
    note = f"A smoke test imported {listing(finding.failing_imports)} all the same, so this is only a note."
    return replace(finding, severity=Severity.INFO, breaks=False, evidence=(*finding.evidence, note))


def _explanation(context: InstallContext, failure: SmokeFailure, findings: Sequence[Finding]) -> Finding | None:
    """Pick the finding of another check that is this failure's cause: one that names what the failure names."""
    # The packages that were being imported are in every finding about them, whatever its cause.
    importers = {frame.package for frame in failure.frames if frame.function == "<module>"}
    packages = _named_packages(context, failure) - importers

    def likelihood(finding: Finding) -> int:
        in_loader = any(_is_same_library(cause, failure) for cause in finding.causes)
        if failure.step is not Step.IMPORT or failure.subject not in finding.failing_imports:
            return 2 * in_loader
        if in_loader or any(_is_same_place(cause, failure) for cause in finding.causes):
            return 4
        names_package = not packages.isdisjoint({finding.package, *(cause.provider for cause in finding.causes)})
        return 3 * names_package or failure.is_loading

    claims = (found for found in findings if _is_claim(found) and found.check != CHECK.name)
    return max(filter(likelihood, claims), key=likelihood, default=None)


def _is_same_library(cause: Cause, failure: SmokeFailure) -> bool:
    if failure.symbols:
        return not set(failure.symbols).isdisjoint(cause.symbols)
    return bool(failure.library) and failure.library == cause.library


def _is_same_place(cause: Cause, failure: SmokeFailure) -> bool:
    if (failure.name and failure.name == cause.name) or (cause.module and cause.module == failure.module):
        return True
    return failure.place is not None and (failure.place.path, failure.place.line) == (cause.file, cause.line)


def _named_packages(context: InstallContext, failure: SmokeFailure) -> set[str]:
    """Return the packages of the install that the exception's own words name."""
    return context.install.builds.keys() & re.findall(r"[\w-]+", failure.text.lower())


def _finding(context: InstallContext, failure: SmokeFailure) -> Finding:
    install, top = context.install, failure.subject.partition(".")[0].lower().replace("_", "-")
    candidates = failure.package, top, *context.tracked_names
    build = next((install.builds[name] for name in candidates if name and name in install.builds), None)
    chain = install.chain(context.tracked_names, build.name) if build else []
    required = [f"Installed through {' → '.join(map(str, chain))}"] if len(chain) > 1 else []
    involved = [*(frame.package for frame in reversed(failure.frames)), *sorted(_named_packages(context, failure))]
    others = [install.builds[name] for name in dict.fromkeys(involved) if name and name in install.builds]
    others = [other for other in others if other not in chain]
    beside = [f"Installed beside {listing(map(str, others), 6)}"] if others else []
    file, line = failure.place[:2] if failure.place else (None, None)
    cause = Cause(failure.module, failure.name, file, line, failure.library, failure.symbols, _holder(context, failure))
    return CHECK.error(
        build.name if build else None,
        f"{build or 'The install'} fails a smoke test: {_what_happened(failure)}",
        (*_traceback(failure), *required, *beside),
        _FIXES.get(failure.outcome, "Fix the line that fails, or bound the dependency whose change broke it."),
        breaks=True,
        causes=(cause, *(Cause(provider=other.name) for other in others)),
    )


def _holder(context: InstallContext, failure: SmokeFailure) -> str | None:
    """Return the package that holds the module which a failure names, or its nearest parent."""
    parts = failure.module.split(".") if failure.module else []
    with suppress(NotChecked, BadFile):
        holders = context.imports.trace.holders if parts else {}
        for length in range(len(parts), 0, -1):
            if holder := holders.get(".".join(parts[:length])):
                return holder
    return None


def _action(failure: SmokeFailure) -> str:
    return {
        Step.INSTALL: f"installing {failure.subject}",
        Step.START: "starting Python",
        Step.IMPORT: f"importing {failure.subject}",
        Step.SCRIPT: f"running {failure.subject}",
        Step.EXIT: f"exiting Python after {failure.subject}",
    }[failure.step]


def _what_happened(failure: SmokeFailure) -> str:
    first_line = failure.message.partition("\n")[0].strip()
    ending = {
        SmokeOutcome.REFUSED: f"is refused: {first_line[:200]}",
        SmokeOutcome.RAISED: f"raises {failure.what}" + (f": {first_line[:120]}" if first_line else ""),
        SmokeOutcome.CRASHED: f"crashes with {failure.what}",
        SmokeOutcome.EXITED: f"ends the process with {failure.what}",
        SmokeOutcome.HUNG: f"does not finish in {failure.what}",
        SmokeOutcome.OVER_LIMIT: f"takes more than the limit of {failure.what}",
    }[failure.outcome]
    return f"{_action(failure)} {ending}"


def _traceback(failure: SmokeFailure) -> Iterator[str]:
    for frame in failure.frames:
        yield f"{frame.path}, line {frame.line}, in {frame.function}" + (f": {frame.source}" if frame.source else "")
    if failure.outcome is SmokeOutcome.RAISED:
        yield from f"{failure.what}: {failure.message}".removesuffix(": ").splitlines()
    elif failure.outcome is SmokeOutcome.REFUSED:
        yield from failure.message.splitlines()
    yield from (f"Caused by {cause}" for cause in failure.causes)
    printed = failure.output[-3:] if failure.outcome is SmokeOutcome.RAISED else failure.output
    yield from (f"Printed: {line}" for line in printed)
