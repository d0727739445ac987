"""All the binary checks on files that were given, or on an installed environment."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from checks.cuda.gpus import Gpu
from checks.cuda.libraries import cuda_major_of, is_runtime_library, is_runtime_package
from checks.cuda.nccl import TAGS, first_tag_with
from checks.linking.gpu_targets import holds_gpu_code, targets_of
from checks.linking.loader import LibraryFile, Loader, Search
from checks.linking.symbols import missing_symbols, undefined_symbols
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity
from checks.model.variant import Variant, dotted, parse_variant, split_label, variant_in_name
from checks.rules import nccl
from checks.rules.archives import bad_archives
from checks.rules.declared import Declarations, Declared, admits
from checks.rules.gpus import gpu_dropped, lost_gpu_code, never_any_gpu_code
from checks.rules.libraries import absent_needs, file_clashes, missing_libraries
from checks.rules.mending import mend_libraries, mend_nccl, mend_symbols
from checks.rules.past import Past
from checks.rules.platform_floor import platform_floors

_PLATFORMS = {
    "linux-aarch64": r"linux\w*[-_]aarch64",
    "linux-x86_64": r"linux",
    "windows-arm64": r"win[-_]arm64",
    "windows-x86_64": r"win[-_]",
    "macos-arm64": r"osx\w*[-_]arm64",
    "macos-x86_64": r"osx",
}


@dataclass(frozen=True)
class Environment:
    """What a real machine adds to the packages that are installed on it."""

    search: Search
    glibc: tuple[int, ...] | None


@dataclass(frozen=True)
class Inspection:
    binaries: Sequence[Binary]
    findings: Sequence[Finding]  # worst first
    nccl: Sequence[nccl.NcclUse]


def inspect_binaries(
    binaries: Sequence[Binary],
    previous: Sequence[Binary] = (),
    required_gpus: Collection[Gpu] | None = None,
    environment: Environment | None = None,
) -> Inspection:
    packages = [binary for binary in binaries if binary.kind != "system"]
    platform = platform_of(packages)
    declared = Declarations(packages, platform)
    loader = loader_for(binaries, environment)
    earlier = {binary.package: Past().after(binary, None, platform) for binary in previous}

    def incomplete(binary: Binary) -> bool:
        return not environment and bool(declared.absent(binary))

    def elsewhere(binary: Binary, library: str) -> bool:
        if library.lower() in earlier.get(binary.package, Past()).dlls:  # it may have moved to a runtime package
            return any(map(is_runtime_package, declared.absent(binary)))
        # The libraries of a dependency may rely on what the package that loads them brings.
        dependents = [binary] if binary in loader.subjects else [binary, *loader.subjects]
        return any(map(incomplete, dependents)) or declared.is_optional(binary, library)

    undefined = undefined_symbols(loader, platform, incomplete)
    uses = list(nccl.nccl_uses(loader, platform, undefined))
    failing = {each.dependent for each in undefined} | {entry for entry in loader.loaded if absent_needs(loader, entry)}
    lenient = {
        binary.package
        for binary in loader.subjects
        if (environment or declared.is_required(binary)) and _partly_loads(binary, loader, failing)
    }
    linking = [
        *(
            mend_libraries(f, loader) if environment else f
            for f in missing_libraries(loader, platform, earlier, elsewhere)
        ),
        *(mend_symbols(f, loader, undefined) if environment else f for f in missing_symbols(undefined)),
    ]
    glibc = environment.glibc if environment else None
    findings = [
        *bad_archives(loader, whole=not environment),
        *(finding for binary in previous for finding in bad_archives(Loader([], [binary]))),
        *filter(None, (_nccl_finding(use, loader, declared.nccl(use.binary), bool(environment)) for use in uses)),
        *(_as_warning(finding) if finding.package in lenient else finding for finding in linking),
        *_gpu_findings(loader, earlier, required_gpus, complete=not any(map(incomplete, loader.subjects))),
        *platform_floors(loader, platform, glibc, installed=bool(environment)),
        *file_clashes(packages),
    ]
    return Inspection(packages, sorted(findings, key=lambda finding: -finding.severity.rank), uses)


def loader_for(binaries: Sequence[Binary], environment: Environment | None) -> Loader:
    """A GPU maker's runtime is full of plug-ins, so it is judged as far as it is loaded, unless there is nothing else.

    The same holds for the libraries under a conda environment's Python packages.
    """
    packages = [binary for binary in binaries if binary.kind != "system"]
    subjects = [binary for binary in packages if not is_runtime_package(binary.package)]
    if not any(binary.paths or binary.faults for binary in subjects):
        subjects = packages
    if environment:
        subjects = [
            binary
            for binary in subjects
            if _is_for_gpus(binary)
            or any("-packages/" in path for path in binary.paths)
            or not any(other.declares(binary.package) for other in packages)
        ]
    others = [binary for binary in binaries if binary not in subjects]
    return Loader(subjects, others, environment.search if environment else None)


def platform_of(binaries: Sequence[Binary]) -> str:
    """What most of the files are named for; where none says, what most of their libraries are."""
    votes: Counter[str] = Counter()
    for binary in binaries:
        tags = binary.file.rpartition("-")[2] if binary.file.endswith(".whl") else " ".join(binary.tags)
        votes.update([name for name, pattern in _PLATFORMS.items() if re.search(pattern, tags)][:1])
    if not votes:
        for library in (library for binary in binaries for library in binary.libraries):
            name = f"{'linux' if library.format == 'elf' else 'windows'}-{library.machine}"
            votes[name.replace("windows-aarch64", "windows-arm64")] += 1
    return votes.most_common(1)[0][0] if votes else "linux-x86_64"


def _is_for_gpus(binary: Binary) -> bool:
    needs = (name for library in binary.libraries for name in library.needs)
    return holds_gpu_code([binary]) or any(map(is_runtime_library, needs))


def _partly_loads(binary: Binary, loader: Loader, failing: set[LibraryFile]) -> bool:
    """Whether what fails in a bystander may be an optional back end, such as one for each threading library."""
    roots = [root for root in loader.roots if root.binary is binary]
    return not _is_for_gpus(binary) and any(failing.isdisjoint(loader.closure(root)) for root in roots)


def _as_warning(finding: Finding) -> Finding:
    note = f"other libraries of {finding.package} do load, so these may be optional"
    return replace(finding, severity=Severity.WARNING, breaks=False, evidence=(*finding.evidence, note))


def _variant(binary: Binary) -> tuple[str, Variant]:
    """By the local version or the conda build string. A `-cu12` in the name does not promise kernels."""
    label = binary.file.rpartition("-")[2] if binary.kind == "conda" else binary.version.partition("+")[2]
    name = split_label(label.removesuffix(".conda").removesuffix(".tar.bz2"))[0] or ""
    return name, parse_variant(name)


def _gpu_findings(
    loader: Loader, earlier: dict[str, Past], required: Collection[Gpu] | None, *, complete: bool
) -> Iterator[Finding]:
    nothing_holds_any = complete and not any(each.faults or holds_gpu_code([each]) for each in loader.binaries)
    for binary in loader.binaries:
        name, variant = _variant(binary)
        targets, past = targets_of(binary), earlier.get(binary.package, Past())
        wanted = required if binary in loader.subjects else None
        if binary.faults or variant.family in ("cpu", "xpu"):
            continue
        if targets:
            yield from filter(None, [gpu_dropped(binary, targets, past, wanted)])
        elif past.native or past.ptx:
            yield lost_gpu_code(binary, past)
        elif nothing_holds_any and binary in loader.subjects and binary.libraries and (variant.is_gpu or required):
            nothing_holds_any = False
            yield never_any_gpu_code(binary, loader.binaries, name or "a build for GPUs")


def _nccl_finding(use: nccl.NcclUse, loader: Loader, declared: Declared | None, installed: bool) -> Finding | None:
    pin = nccl.pinned_version(declared.text) if declared else None
    finding = (
        (nccl.lacks_symbols(use, None) if use.lacks else None)
        or _other_cuda(use)
        or (_range_too_wide(use, declared, pin) if declared and not installed else None)
        or (nccl.not_built_against(use, pin, pinned=True) if not installed or pin == use.version else None)
        or nccl.not_built_against(use, use.version, pinned=False)
    )
    return mend_nccl(finding, use, loader, declared) if finding and installed else finding


def _other_cuda(use: nccl.NcclUse) -> Finding | None:
    """A package's name says which CUDA it is meant for. A library's banner only says which one built it."""
    needs = (cuda_major_of(name) for library in use.binary.libraries for name in library.needs)
    label = _variant(use.binary)[1].cuda or parse_variant(variant_in_name(use.binary.package) or "").cuda
    wanted = {label[0]} if label else set(filter(None, needs))
    if not use.gets or not use.gets.entry.library or not wanted:
        return None
    provider = use.gets.entry.binary
    named = parse_variant(variant_in_name(provider.package) or "").cuda
    major = named[0] if named else use.gets.entry.library.nccl_cuda
    if major is None or major in wanted or provider is use.binary:
        return None
    return Finding(
        "nccl-mismatch",
        Severity.ERROR if named else Severity.WARNING,
        use.binary.package,
        f"{use.binary} is for CUDA {max(wanted)}, but gets an NCCL for CUDA {major}",
        (f"{posixpath.basename(use.gets.entry.path)} is NCCL {use.version}, from {provider}",),
        f"Require the NCCL for CUDA {max(wanted)}.",
        breaks=bool(named),
    )


def _range_too_wide(use: nccl.NcclUse, declared: Declared, pin: str | None) -> Finding | None:
    """With no index to list NCCLs, by the versions that the requirement names and the table of first tags."""
    floor = first_tag_with(use.symbols)
    versions = [*re.findall(r"\d+\.\d+(?:\.\d+)?", declared.text), *map(dotted, reversed(TAGS))]
    for version in [pin] if pin else filter(lambda each: admits(declared, each), versions):
        if version != use.version and (missing := nccl.lacked_by_table(use.symbols, version)):
            return nccl.admits_too_old(use, declared.text, version, missing, dotted(floor))
    return None
