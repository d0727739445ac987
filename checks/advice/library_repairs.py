"""What the owner of an environment can do about libraries that do not load."""

import posixpath
import shlex
from dataclasses import replace

from checks.advice.repairs import Advised, Repair
from checks.context.install import InstallContext
from checks.cuda.libraries import cuda_wheel_of
from checks.cuda.nccl import first_tag_with, is_nccl_package, release_of
from checks.linking.files import Found
from checks.linking.nccl import NcclUse, admits, lacked_by_table, nccl_version, pinned_version
from checks.linking.symbols import is_nccl
from checks.model.build import Requirement
from checks.model.finding import Finding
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
    """Say which package put a library there, and how the loader comes to it."""
    binary = found.entry.binary
    owner = "no package of this environment" if binary.kind == "system" or not binary.version else str(binary)
    return f"installed by {owner}, {_WAYS[found.way]}"


def missing_library(context: InstallContext, finding: Finding) -> Advised:
    libraries = context.libraries
    dependents = [entry for entry in libraries.loader.loaded if entry.binary.package == finding.package]
    names = sorted({name for entry in dependents for name in libraries.lacking.get(entry, ())})
    for binary in libraries.loader.binaries:  # removing one of two packages that shared a path deletes the other's file
        if gone := [path for path in binary.deleted if posixpath.basename(path) in names]:
            deleted = (f"{binary} installed {path}, which has been deleted" for path in gone)
            finding = replace(finding, evidence=(*finding.evidence, *deleted), fix=f"Install {binary.package} again.")
            return finding, Repair(binary.kind, reinstall=(f"{binary.package}=={binary.version}",))
    wheels = [cuda_wheel_of(name, libraries.cuda) for name in names]
    if names and all(wheels) and dependents[0].binary.kind == "wheel":
        packages = tuple(dict.fromkeys(filter(None, wheels)))
        fix = f"Install {listing(packages)}. If that is not enough, add its lib folder to LD_LIBRARY_PATH."
        return replace(finding, fix=fix), Repair(install=packages)
    if any(name in finding.summary for _, name in libraries.imported_drivers):
        return replace(finding, fix="Install the GPU's driver, or a build for CPUs."), None
    what = listing(names, 3) or "what is missing"
    return replace(finding, fix=f"Install {what} with your system's package manager, or with conda."), None


def missing_symbol(context: InstallContext, finding: Finding) -> Advised:
    loader, name = context.libraries.loader, finding.package or ""
    lacks = [
        lack for lack in context.libraries.undefined if lack.dependent.binary.package == name and not lack.from_nccl
    ]
    blamed = {entry for lack in lacks for entry in (lack.provider, *lack.suspects)}
    got = list(
        dict.fromkeys(f for lack in lacks for f in loader.loaded[lack.dependent].values() if f and f.entry in blamed)
    )
    outside = [found for found in got if found.entry.binary.kind == "system" or found.way == "LD_LIBRARY_PATH"]
    origins = (f"{found.entry.path} would be loaded, {describe_origin(found)}" for found in outside[:5])
    finding = replace(finding, evidence=(*finding.evidence, *origins))
    if folders := sorted({posixpath.dirname(found.entry.path) for found in got if found.way == "LD_LIBRARY_PATH"}):
        return replace(finding, fix=f"Take {listing(folders)} out of LD_LIBRARY_PATH."), _without(context, folders)
    providers = list(
        dict.fromkeys(f.entry.binary.package for f in got if f not in outside and f.entry.binary.package != name)
    )
    if outside and not providers:
        return replace(
            finding, fix=f"Update this machine's {listing(f.entry.name for f in outside)}, or use an older {name}."
        ), None
    kind = lacks[0].dependent.binary.kind if lacks else "wheel"
    if not providers:
        return replace(finding, fix=f"Upgrade {name}: this build is not whole."), Repair(kind, upgrade=(name,))
    fix = (
        f"{name} was built for another version of {listing(providers)}. Install releases that were made for each other."
    )
    return replace(finding, fix=fix), Repair(kind, upgrade=(name, *providers))


def nccl_mismatch(context: InstallContext, finding: Finding) -> Advised:
    loader = context.libraries.loader
    use = next((use for use in context.libraries.nccl_uses if use.binary.package == finding.package), None)
    if not use or not use.gets:
        return replace(finding, fix=f"Install a build of {finding.package} and an NCCL for the same CUDA."), None
    requirements = context.install.requires.get(use.binary.package, ())
    declared = next((requirement for requirement in requirements if is_nccl_package(requirement.name)), None)
    loaded, owner, kind = use.gets.entry, use.gets.entry.binary, use.binary.kind
    folder, on_path = posixpath.dirname(loaded.path), use.gets.way == "LD_LIBRARY_PATH"
    evidence = [*finding.evidence, f"{loaded.path} would be loaded, {describe_origin(use.gets)}"]
    good = [
        entry
        for entry in loader.files.entries
        if entry is not loaded and entry.binary.kind != "system" and entry.library and is_nccl(entry)
        if all(map(entry.library.exports.defines, use.symbols))
    ]
    losers = [binary for binary in loader.binaries if loaded.path in binary.overwritten]
    spec = _nccl_requirement(use, declared, losers[0].package if losers else use.package)
    fix, repair = (
        f"Install the NCCL that {use.binary.package} needs into this environment.",
        Repair(kind, install=(spec,)),
    )
    if on_path and good:
        evidence.append(f"{good[0].binary} has NCCL {nccl_version(good[0])} at {good[0].path}, which is passed over")
        better = posixpath.dirname(good[0].path)
        fix = f"Take {folder} out of LD_LIBRARY_PATH, or put {better} before it."
        repair = Repair(shell=f'export LD_LIBRARY_PATH={shlex.quote(better)}:"$LD_LIBRARY_PATH"')
    elif on_path:
        fix, repair = (
            f"Take {folder} out of LD_LIBRARY_PATH. {fix}",
            replace(repair, shell=_without(context, [folder]).shell),
        )
    elif losers or (declared and use.package and declared.name != use.package and owner.kind == "wheel"):
        evidence += [f"{owner} overwrote the file of {loser}" for loser in losers]
        fix = f"Remove {owner.package}, then install the right NCCL again, since the removal deletes its file too."
        repair = Repair(kind, remove=(owner.package,), reinstall=(spec,))
    elif use.package and release_of(owner.version) != release_of(use.version or ""):
        evidence.append(f"the file is NCCL {use.version}, so something replaced that of {owner}")
        repair = Repair(kind, reinstall=(spec,))
    return replace(finding, evidence=tuple(evidence), fix=fix), repair


def _without(context: InstallContext, folders: list[str]) -> Repair:
    assert context.environment
    kept = ":".join(folder for folder in context.environment.search.library_path if folder not in folders)
    return Repair(shell=f"export LD_LIBRARY_PATH={shlex.quote(kept)}" if kept else "unset LD_LIBRARY_PATH")


def _nccl_requirement(use: NcclUse, declared: Requirement | None, package: str | None) -> str:
    """Return the package's own requirement if meeting it would work, else a lower bound."""
    pin = pinned_version(str(declared)) if declared else None
    works = pin and not lacked_by_table(use.symbols, pin) and pin != use.version
    if declared and (works or (not pin and use.version and not admits(str(declared), use.version))):
        return str(declared)
    name = declared.name if declared else package or ("nccl" if use.binary.kind == "conda" else None)
    cuda = use.gets.entry.library.nccl_cuda if use.gets and use.gets.entry.library else None
    least = use.built_against or dotted(first_tag_with(use.symbols))
    bound = f">={least}" if release_of(least) > release_of(use.version or "") else f">{use.version}"
    return f"{name or f'nvidia-nccl-cu{cuda or 12}'}{bound}"
