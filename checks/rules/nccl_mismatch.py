"""`nccl-mismatch`: an NCCL for another CUDA, one that lacks symbols, or pins that disagree with the build."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, by_package, causes_of, evidence_of
from checks.context.scan import ScanContext
from checks.context.toolkit import ForeignLibraries
from checks.cuda.libraries import cuda_major_of, is_nccl_package, release_of
from checks.linking.nccl import FIRST_TAG, NcclUse, admitted, first_tag_with, lacked_by, lacked_by_table, pinned_version
from checks.linking.symbols import Undefined
from checks.model.build import Build, Requirement
from checks.model.cell import dotted, parse_variant, variant_in_name
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.wording import listing

CHECK = Check("nccl-mismatch")

_FOREIGN = ForeignLibraries(CHECK.name, of_nccl=True)
CHECK.on_install(Level.METADATA)(_FOREIGN.in_install)
CHECK.on_failure(_FOREIGN.in_target)


@CHECK.on_watch
def between_pythons(scan: ScanContext) -> Iterator[Finding]:
    for uneven in scan.uneven_nccl_pins:
        summary = f"{uneven.package} pins different NCCLs for different Pythons: {listing(uneven.cells_by_pin)}"
        evidence = tuple(
            f"{cells[0].variant}/{cells[0].platform}: {pin}: Python {listing((cell.python for cell in cells), 9)}"
            for pin, cells in uneven.cells_by_pin.items()
        )
        fix = "Take the NCCL pin of every Python's build from one place."
        names = tuple(cell.name for cells in uneven.cells_by_pin.values() for cell in cells)
        yield CHECK.warning(uneven.package, summary, evidence, fix, cells=names)


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    libraries = context.libraries
    lacks = (lack for lack in libraries.undefined if lack.from_nccl)
    lacking = {package.binary: package for package in by_package(context, lacks)}
    for use in libraries.nccl_uses:
        if package := lacking.get(use.binary):
            yield _lacks_symbols(context, use, package)
        elif finding := _other_cuda(context, use) or _range_too_wide(context, use) or _not_built_against(context, use):
            yield finding


def _lacks_symbols(context: InstallContext, use: NcclUse, package: PackageFaults[Undefined]) -> Finding:
    assert use.gets
    missing = sorted({symbol for lack in package.faults for symbol in lack.symbols})
    oldest, searched = None, False
    with suppress(Unknown, Waiting, BadFile):  # only the advice hangs on the other NCCLs
        if use.package and use.version and not context.is_given:
            oldest, searched = _oldest(context, use.package, missing, use.version), True
    got = f"NCCL {use.version}" if use.version else use.gets.entry.path
    evidence = list(evidence_of(context, package.faults[:10]))
    tags = [tag for symbol in missing if (tag := FIRST_TAG.get(symbol))]
    floor = dotted(max(tags)) if tags and max(tags) > release_of(use.version or "") else None
    if floor and len(tags) == len(missing):
        evidence.append(f"NCCL has {listing(missing)} from {floor} on")
    if use.built_against:
        evidence.append(f"{use.binary.package} was built against NCCL {use.built_against}")
    if oldest:
        evidence.append(f"the oldest listed version that has them is {use.package} {oldest}")
    elif searched:
        evidence.append(f"no listed version of {use.package} has them")
    wanted = f"{least} or newer" if (least := oldest or use.built_against or floor) else "in a version that has them"
    verb = "Ship" if use.gets.entry.binary is use.binary else "List and require" if searched else "Require"
    summary = f"{use.binary} imports {listing(missing, 4)}, which {got} lacks"
    fix = f"{'Require' if oldest else verb} {use.package or 'NCCL'} {wanted}, or build against {got}."
    return package.finding(CHECK.name, summary, evidence, fix, causes_of(package.faults))


def _other_cuda(context: InstallContext, use: NcclUse) -> Finding | None:
    """A package's name says which CUDA it is meant for. A library's banner only says which one built it."""
    if not use.gets or not use.gets.entry.library or use.binary.kind == "system":
        return None
    if any(finding.key == (CHECK.name, use.binary.package) for finding in context.findings):
        return None
    needs = (cuda_major_of(name) for library in use.binary.libraries for name in library.needs)
    label = parse_variant(context.libraries.build(use.binary).variant or "").cuda
    wanted = {label[0]} if label else set(filter(None, needs))
    provider = use.gets.entry.binary
    named = parse_variant(variant_in_name(provider.package) or "").cuda
    major = named[0] if named else use.gets.entry.library.nccl_cuda
    if not wanted or major is None or major in wanted or provider is use.binary:
        return None
    return Finding(
        CHECK.name,
        Severity.ERROR if named else Severity.WARNING,
        use.binary.package,
        f"{use.binary} is for CUDA {max(wanted)}, but gets an NCCL for CUDA {major}",
        (f"{use.gets.entry.name} is NCCL {use.version}, from {provider}",),
        f"Require the NCCL for CUDA {max(wanted)}.",
        breaks=bool(named),
        causes=(Cause(library=use.gets.entry.name, provider=provider.package),),
    )


def _declared(context: InstallContext, use: NcclUse) -> str:
    requirements = context.install.requires.get(use.binary.package, ())
    return next((str(requirement) for requirement in requirements if is_nccl_package(requirement.name)), "")


def _not_built_against(context: InstallContext, use: NcclUse) -> Finding | None:
    """A range may well give a newer NCCL; a pin, or an older one, is likely an oversight."""
    pin = pinned_version(_declared(context, use))
    version = (use.version if use.package or context.environment else None) or (None if use.gets else pin)
    if not (use.built_against and version):
        return None
    built, got = release_of(use.built_against), release_of(version)
    pinned = bool(pin and release_of(pin) == got)
    if got == built or (got > built and (context.environment or not pinned)):
        return None
    summary = f"{use.binary} was built against NCCL {use.built_against}, but {'pins' if pinned else 'gets'} {version}"
    evidence = (f"built against: {use.built_against}", f"{'pinned' if pinned else 'installed'}: {version}")
    fix = f"Pin NCCL {use.built_against}, or build against {version}."
    return CHECK.warning(use.binary.package, summary, evidence, fix)


def _range_too_wide(context: InstallContext, use: NcclUse) -> Finding | None:
    """Find out whether the oldest NCCL that the install accepts would fail. An environment has the one it has."""
    if not use.symbols or context.environment:
        return None
    if context.is_given:
        for version in admitted(requirement := _declared(context, use)):
            if version != use.version and (missing := lacked_by_table(use.symbols, version)):
                return _admits_too_old(use, requirement, version, missing, dotted(first_tag_with(use.symbols)))
    elif use.package:
        with context.side_read():
            return _too_wide_by_listing(context, use, use.package)
    return None


def _too_wide_by_listing(context: InstallContext, use: NcclUse, package: str) -> Finding | None:
    everyone = (context.evidence.roots(context.cell), *context.install.requires.values())
    requirements = [requirement for listed in everyone for requirement in listed if requirement.name == package]
    if any(pinned_version(str(requirement)) for requirement in requirements):
        return None
    got = context.install.builds[package].version
    oldest = next(iter(_listed(context, package, requirements)), None)
    if not oldest or release_of(oldest.version) >= release_of(got):
        return None
    version, missing = oldest.version, None
    with suppress(BadFile):
        missing = lacked_by(context.libraries.whole(oldest), use.symbols)
    if missing is None:
        missing = lacked_by_table(use.symbols, version)
    if not missing:
        return None
    wording = " and ".join(dict.fromkeys(map(str, requirements)))
    return _admits_too_old(use, wording, version, missing, _oldest(context, package, missing, version) or got)


def _admits_too_old(use: NcclUse, requirement: str, version: str, missing: Collection[str], oldest: str) -> Finding:
    summary = f"{use.binary} accepts NCCL {version}, which lacks {listing(sorted(missing), 4)}"
    evidence = (
        f"the requirement is {requirement}",
        f"whoever has {version} installed keeps it, and the import fails",
        f"the oldest version that has all that {use.binary.package} imports is {oldest}",
    )
    return CHECK.warning(use.binary.package, summary, evidence, f"Raise the lower bound to {oldest}.")


def _listed(context: InstallContext, package: str, requirements: Collection[Requirement] = ()) -> list[Build]:
    """List the best file of each version, oldest first."""
    builds = context.evidence.candidates(context.cell, package)
    usable = [build for build in builds if all(requirement.matches(build) for requirement in requirements)]
    best = {release_of(build.version): build for build in reversed(usable) if not build.sdist}
    return [best[release] for release in sorted(best)]


def _oldest(context: InstallContext, package: str, symbols: Collection[str], lacking: str) -> str | None:
    """Find the oldest listed version with the symbols that version `lacking` lacks.

    Each look at an NCCL downloads it, so the table answers where it can, and else the search halves.
    """

    newer = [build for build in _listed(context, package) if release_of(build.version) > release_of(lacking)]
    newer = [build for build in newer if release_of(build.version) >= first_tag_with(symbols)]
    explained = len(lacked_by_table(symbols, lacking)) == len(symbols)
    whole = context.libraries.whole
    position = 0 if explained else bisect_left(newer, True, key=lambda build: lacked_by(whole(build), symbols) == [])
    return newer[position].version if position < len(newer) else None
