"""The shared libraries of one install, what each would load, and which of them users meet."""

import re
from functools import cache

from checks.context.check import NotChecked
from checks.context.gpu_support import VENDORS, GpuSupport
from checks.context.install import InstallContext, cached_fact
from checks.context.past import PastBuilds
from checks.context.reach import Reach
from checks.cuda.libraries import cuda_major_of, is_cuda_library, is_runtime_package, release_of, runtime_version
from checks.linking.abi import Mismatch, for_numpy1, for_other_python
from checks.linking.files import LibraryFile
from checks.linking.floors import TooNew, too_new
from checks.linking.gpu_targets import own_code, with_kernel_packs
from checks.linking.loader import Loader
from checks.linking.nccl import NcclUse, nccl_of, nccl_uses
from checks.linking.symbols import Undefined, undefined_symbols
from checks.linking.system import OPENMP, Search, System, is_driver, is_glibc, is_musl, is_musl_itself, python_of
from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.cell import ANY_PYTHON, parse_platform, parse_variant, variant_of
from checks.model.evidence import Binaries
from checks.model.imports import ImportTrace

_BUNDLED_DLL = re.compile(r"-[0-9a-f]{32}\.dll$", re.IGNORECASE)  # as delvewheel names its copies


class Libraries:
    """`subjects` are read whole, and `others` as far as importing or the subjects load them."""

    def __init__(self, context: InstallContext) -> None:
        self._context = context
        try:
            self.trace = context.imports.trace
        except NotChecked:  # the level `imports` says why
            self.trace = ImportTrace()
        self._imported = [load.path for load in self.trace.loads if load.sure]
        subjects = [build for build in (*context.tracked, *context.also_read) if not build.sdist]
        builds = context.install.pick(sorted(context.install.builds))
        others = [build for build in builds if not (build.sdist or build in subjects)]
        direct = _may_hold_kernels(context, others)
        rest = [build for build in others if build not in direct]
        request = Binaries(len(subjects) + len(direct), tuple(self._imported))
        binaries = context.evidence.facts(request, *subjects, *direct, *rest)
        self._host = [binary for binary in binaries if binary.kind == "system"]  # of an environment
        binaries = with_kernel_packs([binary for binary in binaries if binary.kind != "system"], context.install)
        self.subjects, self.others = binaries[: len(subjects)], binaries[len(subjects) :]
        self.kernel_holders = [binary for binary in self.others[: len(direct)] if own_code(binary)]
        self.tracked = [binary for binary in self.subjects if binary.package in context.tracked_names]
        self._unreadable = {binary.package for binary in binaries if any(not fault.path for fault in binary.faults)}
        self.absent = cache(self._absent)
        self.past = PastBuilds(context)
        self.loader = self._new_loader()
        self.undefined = self._find_undefined()

    def _new_loader(self) -> Loader:
        context, environment = self._context, self._context.environment
        cell, provided, musl = context.cell, context.policy.host_provides, is_musl((*self.subjects, *self.others))
        # An environment may have been made for another machine than the one that it lies on.
        here = environment if environment and environment.platform == cell.platform else None
        system = System(
            parse_platform(cell.platform),
            None if cell.python == ANY_PYTHON else cell.python,
            musl,
            OPENMP if provided is None else provided,
            here.search if here and not (musl and here.glibc) else Search(),
        )
        return Loader(self.subjects, [*self.others, *self._host], system, self._imported, self.kernel_holders)

    def build(self, binary: Binary) -> Build:
        return self._context.install.builds[binary.package]

    def whole(self, build: Build) -> Binary:
        """Read all the libraries of one file, which need not be in the install."""
        return self._context.evidence.facts(Binaries(), build)[0]

    def _absent(self, binary: Binary) -> list[str]:
        """List the dependencies of a package whose libraries are not known: not at hand, or in a damaged file."""
        damaged = self._unreadable.intersection(self._context.install.closure(binary.package))
        return sorted({*self._context.not_at_hand(binary.package), *damaged})

    def _find_undefined(self) -> list[Undefined]:
        """A symbol of no known source may be in a dependency that Python imports first, so those are then read."""
        context, undefined = self._context, undefined_symbols(self.loader, self.absent)
        dependents = {lack.entry.binary.package for lack in undefined if not lack.provider}
        names = {requirement.name for name in dependents for requirement in context.install.requires.get(name, ())}
        unread = [binary for binary in self.others if binary.package in names and binary.unread]
        if not unread:
            return undefined
        with context.side_read():
            whole = {binary: self.whole(self.build(binary)) for binary in unread}
            self.others = [whole.get(binary, binary) for binary in self.others]
            self.loader = self._new_loader()
            return undefined_symbols(self.loader, self.absent)
        return [lack for lack in undefined if lack.provider]

    @cached_fact
    def lacking(self) -> dict[LibraryFile, list[str]]:
        """For each loaded library, the needs that are sure not to be met."""
        absent = {entry: self.loader.absent(entry) for entry in self.loader.loaded}
        sure = {entry: [name for name in names if self._is_lacking(entry, name)] for entry, names in absent.items()}
        return {entry: names for entry, names in sure.items() if names}

    def _is_lacking(self, entry: LibraryFile, name: str) -> bool:
        system = self._context.cell.system
        if python_of(name) or is_musl_itself(name) or is_glibc(name) or (system == "macos" and name.startswith("/")):
            return True  # no dependency could bring these
        # The libraries of a dependency may rely on what the package that loads them brings.
        unknown = [package for binary in (entry.binary, *self.subjects) for package in self.absent(binary)]
        if system != "windows":
            return not unknown
        if name.lower() in self.once_shipped:
            return not any(map(is_runtime_package, unknown))  # it may have moved to one
        # Windows has no list of what the system provides, so only DLLs known not to be the system's count.
        return not unknown and bool(is_cuda_library(name) or _BUNDLED_DLL.search(name))

    def is_for_other_platform(self, name: str) -> bool:
        """Whether an unmet need is in the install for another processor, or is the DLL of another Python."""
        is_python_dll = self._context.cell.system == "windows" and python_of(name) is not None
        return is_python_dll or any(entry.foreign for entry in self.loader.files.named(name.rpartition("/")[2]))

    @cached_fact
    def once_shipped(self) -> dict[str, str]:
        """The DLLs of earlier builds, in lower case, each with the last build that had it."""
        subjects = self.subjects if self._context.cell.system == "windows" else ()
        return {dll: f"{one.package} {span.last}" for one in subjects for dll, span in self.past.of(one).dlls.items()}

    @cached_fact
    def too_new(self) -> list[TooNew]:
        context, environment = self._context, self._context.environment
        # Given files are for no system in particular.
        glibc, macos = (None, None) if context.is_given else (context.policy.glibc, context.policy.macos)
        release = macos if context.cell.system == "macos" else environment.glibc if environment else glibc
        return list(too_new(self.loader, self.tracked, release or (), installed=bool(environment)))

    @cached_fact
    def for_other_api(self) -> list[Mismatch]:
        numpy = self._context.install.builds.get("numpy")
        refused = for_numpy1(self.loader) if numpy and release_of(numpy.version) >= (2,) else ()
        return [*refused, *for_other_python(self.loader)]

    @cached_fact
    def reach(self) -> Reach:
        return Reach(self._context)

    @cached_fact
    def imported_drivers(self) -> list[tuple[LibraryFile, str]]:
        """Each need of a GPU driver's library that importing is sure to meet."""
        needs = ((entry, name) for entry in self.reach.imported for name in self.loader.loaded[entry])
        return [(entry, name) for entry, name in needs if is_driver(name) and entry.binary.kind != "system"]

    @cached_fact
    def gpus(self) -> GpuSupport:
        return GpuSupport(self._context)

    @cached_fact
    def nccl_uses(self) -> list[NcclUse]:
        return list(nccl_uses(self.loader, self.undefined))

    @property
    def nccl(self) -> str | None:
        """The version of the NCCL that the install gets, else the one that it was built against."""
        return next(filter(None, (*(use.version for use in self.nccl_uses), *map(nccl_of, self.subjects))), None)

    @property
    def cuda(self) -> tuple[int, ...]:
        """The CUDA version, from the variant or the tracked files' labels, else from the runtime that is linked."""
        context = self._context
        labels = [parse_variant(build.variant or "").cuda for build in context.tracked]
        named = max([variant_of(context.cell).cuda, *labels], key=len)
        if len(named) > 1:
            return named
        # A package may hold libraries for several CUDAs. Then the installed one counts, or with none the oldest.
        needed = [(cuda_major_of(name), needs[name]) for needs in self.loader.loaded.values() for name in needs]
        met = max((major for major, found in needed if major and found), default=None)
        major = named[0] if named else met or min((major for major, _ in needed if major), default=None)
        runtimes = (runtime_version(name, build.version) for name, build in context.install.builds.items())
        fitting = [version for version in runtimes if version and major in (None, version[0])]
        return max(fitting, default=(major,) if major else ())


def _may_hold_kernels(context: InstallContext, others: list[Build]) -> list[Build]:
    """Pick the direct dependencies to read whole, since nothing need link to their kernels: those of a GPU install."""
    if variant_of(context.cell).family not in VENDORS and not any(map(is_runtime_package, context.install.builds)):
        return []
    direct = {wanted.name for name in context.tracked_names for wanted in context.install.requires.get(name, ())}
    builds = [build for build in others if build.name in direct and not is_runtime_package(build.name)]
    # A conda package can only be fetched whole, and its build string says whether it is for a GPU.
    return [b for b in builds if context.policy.kind != "conda" or parse_variant(b.variant or "").family in VENDORS]
