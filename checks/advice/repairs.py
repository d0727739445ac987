"""How the owner of an installed environment mends what does not load."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import replace

from checks.context.install import InstallContext
from checks.cuda.nccl import first_tag_with, is_nccl_package, release_of
from checks.linking.files import Found
from checks.linking.loader import Loader
from checks.linking.nccl import NcclUse, admits, lacked_by_table, nccl_version, pinned_version
from checks.linking.symbols import Undefined, is_nccl
from checks.model.build import Requirement
from checks.model.finding import Finding
from checks.model.level import Level
from checks.model.variant import dotted
from checks.model.wording import listing

_WAYS = {
    "RPATH": "found by RPATH, which comes before LD_LIBRARY_PATH",
    "LD_LIBRARY_PATH": "found through LD_LIBRARY_PATH",
    "RUNPATH": "found by RUNPATH",
    "system": "found among the system's libraries",
    "path": "found by its path",
    "loaded": "loaded already by then",
    "preloaded": "found only if it is loaded beforehand",
}


def describe_origin(found: Found) -> str:
    """Which package put a library there, and how the loader comes to it."""
    binary = found.entry.binary
    owner = "no package of this environment" if binary.kind == "system" or not binary.version else str(binary)
    return f"installed by {owner}, {_WAYS[found.way]}"


def for_user(context: InstallContext, finding: Finding) -> Finding:
    """Reword a finding in an installed environment for its owner, who cannot change what was published."""
    if finding.level is not Level.LIBRARIES:
        return finding
    libraries = context.libraries
    if finding.check == "missing-library":
        return _mend_libraries(finding, libraries.loader)
    if finding.check == "missing-symbol":
        return _mend_symbols(finding, libraries.loader, libraries.undefined)
    if finding.check == "nccl-mismatch":
        use = next(use for use in libraries.nccl_uses if use.binary.package == finding.package)
        requirements = context.install.requires.get(use.binary.package, ())
        declared = next((requirement for requirement in requirements if is_nccl_package(requirement.name)), None)
        return _mend_nccl(finding, use, libraries.loader, declared)
    return finding


def _mend_libraries(finding: Finding, loader: Loader) -> Finding:
    """For a `missing-library`. Removing one of two packages that shared a path deletes the other's file."""
    dependents = [entry for entry in loader.loaded if entry.binary.package == finding.package]
    names = {name for entry in dependents for name in loader.absent(entry)}
    for binary in loader.binaries:
        if gone := [path for path in binary.deleted if posixpath.basename(path) in names]:
            tool = "conda" if binary.kind == "conda" else "python -m pip"
            pin = shlex.quote(f"{binary.package}=={binary.version}")
            return replace(
                finding,
                evidence=(*finding.evidence, *(f"{binary} installed {path}, which has been deleted" for path in gone)),
                fix=f"Install {binary.package} again.",
                workaround=f"{tool} install --force-reinstall --no-deps {pin}",
            )
    return replace(
        finding, fix="Install the package that provides what is missing, or add its folder to LD_LIBRARY_PATH."
    )


def _mend_symbols(finding: Finding, loader: Loader, undefined: Sequence[Undefined]) -> Finding:
    """For a `missing-symbol`."""
    lacks = [each for each in undefined if each.dependent.binary.package == finding.package and not each.from_nccl]
    blamed = {entry for each in lacks for entry in (each.provider, *each.suspects)}
    ways = (found for each in lacks for found in loader.loaded[each.dependent].values() if found)
    got = list(dict.fromkeys(found for found in ways if found.entry in blamed))
    folders = sorted({posixpath.dirname(found.entry.path) for found in got if found.way == "LD_LIBRARY_PATH"})
    fix = f"Install the versions of its dependencies that {finding.package} requires."
    if folders:
        fix = f"Take {listing(folders)} out of LD_LIBRARY_PATH."
    evidence = (f"{found.entry.path} would be loaded, {describe_origin(found)}" for found in got[:5])
    return replace(finding, evidence=(*finding.evidence, *evidence), fix=fix)


def _mend_nccl(finding: Finding, use: NcclUse, loader: Loader, declared: Requirement | None) -> Finding:
    """The finding, speaking to a user instead of a publisher."""
    if not use.gets:
        return finding
    loaded, owner = use.gets.entry, use.gets.entry.binary
    evidence = [*finding.evidence, f"{loaded.path} would be loaded, {describe_origin(use.gets)}"]
    good = [
        entry
        for entry in loader.files.entries
        if entry is not loaded and entry.binary.kind != "system" and entry.library and is_nccl(entry)
        if all(map(entry.library.exports.defines, use.symbols))
    ]
    losers = [binary for binary in loader.binaries if loaded.path in binary.overwritten]
    spec = _requirement(use, declared, losers[0].package if losers else use.package)
    install = f"conda install {spec}" if use.binary.kind == "conda" else f"python -m pip install {spec}"
    reinstall = install.replace(" install ", " install --force-reinstall --no-deps ", 1)
    if use.gets.way == "LD_LIBRARY_PATH" and good:
        evidence.append(f"{good[0].binary} has NCCL {nccl_version(good[0])} at {good[0].path}, which is passed over")
        folder = posixpath.dirname(good[0].path)
        fix = f"Take {posixpath.dirname(loaded.path)} out of LD_LIBRARY_PATH, or put {folder} before it."
        command = f'export LD_LIBRARY_PATH={shlex.quote(folder)}:"$LD_LIBRARY_PATH"'
    elif losers or (declared and use.package and declared.name != use.package and owner.kind == "wheel"):
        evidence += [f"{owner} overwrote the file of {loser}" for loser in losers]
        fix = f"Remove {owner.package}, then install the right NCCL again, since the removal deletes its file too."
        remove = "conda remove --force -y" if owner.kind == "conda" else "python -m pip uninstall -y"
        command = f"{remove} {shlex.quote(owner.package)} && {reinstall}"
    else:
        fix, command = f"Install the NCCL that {use.binary.package} needs into this environment.", install
        if use.gets.way == "LD_LIBRARY_PATH":
            fix = f"Take {posixpath.dirname(loaded.path)} out of LD_LIBRARY_PATH. {fix}"
        elif use.package and release_of(owner.version) != release_of(use.version or ""):
            evidence.append(f"the file is NCCL {use.version}, so something replaced that of {owner}")
            command = reinstall
    return replace(finding, evidence=tuple(evidence), fix=fix, workaround=command)


def _requirement(use: NcclUse, declared: Requirement | None, package: str | None) -> str:
    """The package's own pin if that would work, else a lower bound. Quoted for a shell."""
    pin = pinned_version(str(declared)) if declared else None
    works = pin and not lacked_by_table(use.symbols, pin) and pin != use.version
    if declared and (works or (not pin and use.version and not admits(str(declared), use.version))):
        return shlex.quote(str(declared))
    name = declared.name if declared else package or ("nccl" if use.binary.kind == "conda" else None)
    cuda = use.gets.entry.library.nccl_cuda if use.gets and use.gets.entry.library else None
    least = use.built_against or dotted(first_tag_with(use.symbols))
    bound = f">={least}" if release_of(least) > release_of(use.version or "") else f">{use.version}"
    return shlex.quote(f"{name or f'nvidia-nccl-cu{cuda or 12}'}{bound}")
