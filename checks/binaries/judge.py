"""All the binary checks on what one cell installs."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from checks.binaries import nccl
from checks.binaries.archives import bad_archives
from checks.binaries.floor import platform_floors
from checks.binaries.gpus import gpu_dropped, lost_gpu_code, never_any_gpu_code
from checks.binaries.libraries import file_clashes, missing_libraries
from checks.binaries.loader import Loader
from checks.binaries.past import Past, Span
from checks.binaries.symbols import Undefined, missing_symbols, undefined_symbols
from checks.binaries.targets import Targets, holds_gpu_code, own_code, targets_of
from checks.cuda.gpus import Gpu, find_gpu
from checks.cuda.libraries import cuda_major_of, is_cuda_library, is_cudart_package, is_runtime_package
from checks.cuda.nccl import release_of
from checks.model.binary import Binary
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Evidence, Unknown, Waiting
from checks.model.finding import Finding, Severity
from checks.model.variant import fits_variant, parse_variant, split_label

_VENDOR = {"cu": "NVIDIA", "rocm": "AMD"}  # of the families whose GPU code can be read


@dataclass(frozen=True)
class BinaryJudgement:
    findings: tuple[Finding, ...]
    cover: Mapping[str, Any]  # plain JSON, to be passed in at the next scan
    gpus: tuple[str, ...]
    ptx: tuple[str, ...]
    nccl: str | None
    cuda: tuple[int, ...]


def judge_binaries(
    cell: Cell,
    install: Install,
    tracked: Sequence[str],
    evidence: Evidence,
    *,
    glibc: tuple[int, int],
    required_gpus: Sequence[str] | None,
    cover: Mapping[str, Any] | None,
    previous: Callable[[str], Build | None],
) -> BinaryJudgement:
    """Raises Unknown, Waiting or BadFile, unless the trouble is with a file beside the install and an error is proven.

    `previous` is asked only about packages that `cover` does not know.
    """
    judge = _Judge(cell, install, tracked, evidence)
    pasts = {binary.package: judge.past(binary, cover or {}, previous) for binary in judge.subjects}
    earlier = {name: judge.before(name, past or Past()) for name, past in pasts.items()}
    shipped = {name: {dll: span.last for dll, span in past.dlls.items()} for name, past in earlier.items()}
    undefined = judge.undefined()
    loader = judge.loader
    uses = list(nccl.nccl_uses(loader, cell.platform, undefined))
    gpu_findings, targets = judge.gpus(earlier, required_gpus)
    findings = (
        *bad_archives(loader),
        *filter(None, map(judge.nccl_finding, uses)),
        *missing_libraries(loader, cell.platform, shipped, lambda binary, name: judge.has_unreadable_file),
        *missing_symbols(undefined),
        *gpu_findings,
        *(platform_floors(loader, cell.platform, glibc) if cell.platform.startswith("linux") else ()),
        *file_clashes(loader.binaries),
    )
    if judge.trouble and not any(finding.severity is Severity.ERROR for finding in findings):
        raise judge.trouble
    versions = [*(use.version for use in uses), *map(nccl.nccl_of, judge.subjects)]
    return BinaryJudgement(
        findings, {**(cover or {}), **judge.cover(pasts)}, *targets, next(filter(None, versions), None), judge.cuda()
    )


class _Judge:
    """Holds the install's facts, and fetches those of other files where a check turns out to need them."""

    def __init__(self, cell: Cell, install: Install, tracked: Sequence[str], evidence: Evidence) -> None:
        self._cell, self._install, self._evidence = cell, install, evidence
        builds = {name: build for name, build in install.builds.items() if not build.sdist}
        subjects = [builds[name] for name in tracked if name in builds]
        binaries = evidence.binaries(subjects, [builds[name] for name in sorted(builds) if name not in tracked])
        self.subjects, self._others = binaries[: len(subjects)], list(binaries[len(subjects) :])
        self.loader = Loader(self.subjects, self._others)
        self.has_unreadable_file = any(fault.path is None for binary in binaries for fault in binary.faults)
        self.trouble: Unknown | Waiting | None = None
        self._family = parse_variant(split_label(cell.variant)[0] or cell.variant).family
        self._for_gpus = self._family not in ("cpu", "xpu") and not cell.platform.startswith("macos")

    @contextmanager
    def _extra(self) -> Iterator[None]:
        """Around the reading of a file that the install's own errors do not depend on."""
        try:
            yield
        except BadFile:
            pass
        except (Unknown, Waiting) as trouble:
            self.trouble = self.trouble or trouble

    def _whole(self, build: Build) -> Binary:
        return self._evidence.binaries([build])[0]

    def _night(self, build: Build) -> str | None:
        return build.night.isoformat() if build.night else None

    def _right_variant(self, build: Build) -> bool:
        return fits_variant(build.variant, self._cell.variant)

    def past(self, binary: Binary, cover: Mapping[str, Any], previous: Callable[[str], Build | None]) -> Past | None:
        """None if the look back must be tried again at the next scan."""
        if binary.package in cover:
            return Past.from_json(cover[binary.package])
        if not (self._for_gpus or self._cell.platform.startswith("windows")):
            return Past()
        with self._extra():
            with suppress(BadFile):
                build = previous(binary.package)
                if build and not build.sdist and self._right_variant(build):
                    facts = self._whole(build) if self._for_gpus else self._evidence.binaries([], [build])[0]
                    return Past().after(facts, self._night(build), self._cell.platform)
            return Past()
        return None

    def before(self, name: str, past: Past) -> Past:
        """What builds up to the installed one had. It is not blamed for what only later ones gained."""
        build = self._install.builds[name]
        releases: dict[str, Any] = {}

        def not_later(span: Span) -> bool:
            if span.first == build.version:
                return True
            if build.dated and build.night and span.first_night and span.first_night != self._night(build):
                return span.first_night < build.night.isoformat()
            if not releases:
                releases.update({each.version: each.release for each in self._evidence.candidates(self._cell, name)})
            if span.first in releases:
                return bool(releases[span.first] <= build.release)
            return (span.first_night or "") <= (self._night(build) or "9")

        return past.only(not_later)

    def cover(self, pasts: Mapping[str, Past | None]) -> dict[str, Any]:
        imported = {name.lower() for needs in self.loader.loaded.values() for name in needs}
        cover = {}
        for binary in self.subjects:
            build, past = self._install.builds[binary.package], pasts[binary.package]
            if past is not None:
                if self._right_variant(build) and not binary.faults:
                    past = past.after(binary, self._night(build), self._cell.platform, imported)
                cover[binary.package] = past.to_json()
        return cover

    def undefined(self) -> list[Undefined]:
        """A symbol of no known source may be in a dependency that Python imports first, so those are then read."""

        def search() -> list[Undefined]:
            return undefined_symbols(self.loader, self._cell.platform, lambda binary: self.has_unreadable_file)

        undefined = search()
        needers = {each.needer.binary.package for each in undefined if not each.provider}
        names = {requirement.name for name in needers for requirement in self._install.requires.get(name, ())}
        unread = [binary for binary in self._others if binary.package in names and binary.unread]
        if not unread:
            return undefined
        with self._extra():
            whole = {binary: self._whole(self._install.builds[binary.package]) for binary in unread}
            self._others = [whole.get(binary, binary) for binary in self._others]
            self.loader = Loader(self.subjects, self._others)
            return search()
        return [each for each in undefined if each.provider]

    def gpus(self, earlier: Mapping[str, Past], names: Sequence[str] | None) -> tuple[list[Finding], Targets]:
        """The findings, and the targets of the first tracked package that has any."""
        if not self._for_gpus:
            return [], Targets()
        vendor = _VENDOR.get(self._family)
        required = None if names is None else {gpu for gpu in map(find_gpu, names) if vendor in (None, gpu.vendor)}
        targets = {binary: targets_of(binary) for binary in self.subjects}
        sound = [b for b in self.subjects if not b.faults and self._right_variant(self._install.builds[b.package])]
        findings = [self._lost(binary, targets[binary], earlier[binary.package], required) for binary in sound]
        ran_on = next(filter(None, targets.values()), Targets())
        if not ran_on and not any(findings) and sound and len(sound) == len(self.subjects):
            with self._extra():
                holder = self._holder_of_gpu_code(search=bool(vendor or required))
                ran_on = targets_of(holder) if holder else Targets()
                blamed = next((binary for binary in sound if binary.libraries), sound[0])
                if vendor and not holder and any(binary.libraries for binary in (*sound, *self._others)):
                    findings.append(never_any_gpu_code(blamed, [*sound, *self._others], self._cell.variant))
                elif required and (ran_on or (blamed.libraries and not holder)):
                    findings.append(gpu_dropped(holder or blamed, ran_on, Past(), required, blame=blamed.package))
        return list(filter(None, findings)), ran_on

    def _lost(self, binary: Binary, targets: Targets, past: Past, required: Collection[Gpu] | None) -> Finding | None:
        if targets:
            return gpu_dropped(binary, targets, past, required)
        if not (past.native or past.ptx):
            return None
        label = parse_variant(self._install.builds[binary.package].variant or "")
        if self._family in _VENDOR or label.family in _VENDOR:
            return lost_gpu_code(binary, past)
        return gpu_dropped(binary, targets, past, required)

    def _holder_of_gpu_code(self, *, search: bool) -> Binary | None:
        """Where the kernels are, when no tracked package has its own. With `search`, even if nothing links to them."""
        if holders := [binary for binary in (*self.subjects, *self._others) if holds_gpu_code([binary])]:
            return max(
                holders,
                key=lambda b: (not is_runtime_package(b.package), max((c.size for c in own_code(b)), default=0)),
            )
        unread = [binary for binary in self._others if binary.unread and search and not self.has_unreadable_file]
        unread.sort(
            key=lambda binary: not any(is_cuda_library(p.rpartition("/")[2]) or "cuda" in p for p in binary.paths)
        )
        for binary in unread:
            whole = self._whole(self._install.builds[binary.package])
            if holds_gpu_code([whole]):
                return whole
        return next((binary for binary in self._others if binary.faults), None)  # it may be in what is damaged

    def nccl_finding(self, use: nccl.NcclUse) -> Finding | None:
        if use.lacks:
            # Only advice hangs on the other NCCLs here, so no trouble with them matters.
            with suppress(Unknown, Waiting, BadFile):
                if use.package and use.version:
                    oldest = self._oldest_nccl(use.package, use.missing, use.version)
                    return nccl.lacks_symbols(use, oldest, searched=True)
            return nccl.lacks_symbols(use, None)
        if not use.package:
            return None
        with self._extra():
            if finding := self._too_wide(use, use.package):
                return finding
        own = [each for each in self._install.requires.get(use.binary.package, ()) if each.name == use.package]
        return nccl.not_built_against(use, use.version, pinned=any(nccl.pinned_version(str(each)) for each in own))

    def _nccls(self, package: str, admitted: Callable[[Build], bool] = bool) -> list[Build]:
        """The best file of each version, oldest first."""
        usable = [each for each in self._evidence.candidates(self._cell, package) if not each.sdist and admitted(each)]
        best = {release_of(each.version): each for each in reversed(usable)}
        return [best[release] for release in sorted(best)]

    def _oldest_nccl(self, package: str, symbols: Collection[str], lacking: str) -> str | None:
        builds = self._nccls(package)
        found = nccl.oldest_with(
            symbols, lacking, builds, lambda each: nccl.lacked_by(self._whole(each), symbols) == []
        )
        return found.version if found else None

    def _too_wide(self, use: nccl.NcclUse, package: str) -> Finding | None:
        """Whether the oldest NCCL that everything in the install accepts would fail."""
        requirements = [
            *(each for listed in self._install.requires.values() for each in listed if each.name == package),
            *(each for each in self._evidence.roots(self._cell) if each.name == package),
        ]
        got = self._install.builds[package].version
        if not use.symbols or any(nccl.pinned_version(str(each)) for each in requirements):
            return None
        admitted = self._nccls(package, lambda build: all(each.matches(build) for each in requirements))
        if not admitted or release_of(admitted[0].version) >= release_of(got):
            return None
        version, missing = admitted[0].version, None
        with suppress(BadFile):
            missing = nccl.lacked_by(self._whole(admitted[0]), use.symbols)
        if missing is None:
            missing = nccl.lacked_by_table(use.symbols, version)
        if not missing:
            return None
        wording = " and ".join(dict.fromkeys(map(str, requirements)))
        return nccl.admits_too_old(use, wording, version, missing, self._oldest_nccl(package, missing, version) or got)

    def cuda(self) -> tuple[int, ...]:
        """From the variant or the tracked files' labels, else from what the libraries link to."""
        builds = self._install.builds
        labels = [self._cell.variant, *(builds[binary.package].variant or "" for binary in self.subjects)]
        named = max((parse_variant(label).cuda for label in labels), key=len)
        if len(named) > 1:
            return named
        needed = (cuda_major_of(name) for needs in self.loader.loaded.values() for name in needs)
        major = named[0] if named else max(filter(None, needed), default=None)
        runtimes = [release_of(build.version)[:2] for name, build in builds.items() if is_cudart_package(name)]
        fitting = [version for version in runtimes if major is None or version[:1] == (major,)]
        return max(fitting, default=(major,) if major else ())
