"""The shared libraries of one install, and what each would load."""

from functools import cached_property

from checks.context.check import NotChecked
from checks.context.gpu_support import GpuSupport
from checks.context.install import InstallContext
from checks.context.past import PastBuilds
from checks.cuda.libraries import cuda_major_of, is_cudart_package
from checks.cuda.nccl import release_of
from checks.linking.loader import Loader
from checks.linking.nccl import NcclUse, nccl_of, nccl_uses
from checks.linking.symbols import Undefined, undefined_symbols
from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.variant import parse_variant


class Libraries:
    """`subjects` are read whole, and `others` as far as the subjects load them."""

    def __init__(self, context: InstallContext) -> None:
        if context.cell.system == "macos":
            raise NotChecked("the libraries of macOS builds are not read")
        self._context = context
        subjects = [build for build in (*context.tracked, *context.also_read) if not build.sdist]
        others = [
            build for _, build in sorted(context.install.builds.items()) if not (build.sdist or build in subjects)
        ]
        binaries = context.evidence.binaries(subjects, others)
        self.subjects, self.others = binaries[: len(subjects)], binaries[len(subjects) :]
        self._unreadable = {binary.package for binary in binaries if any(not fault.path for fault in binary.faults)}
        self._absent: dict[str, list[str]] = {}
        self.loader = self._new_loader()
        self.undefined = self._find_undefined()

    def _new_loader(self) -> Loader:
        if environment := self._context.environment:
            return Loader(self.subjects, [*self.others, environment.system], environment.search)
        return Loader(self.subjects, self.others)

    def build(self, binary: Binary) -> Build:
        return self._context.install.builds[binary.package]

    def whole(self, build: Build) -> Binary:
        """Read all the libraries of one file, which need not be in the install."""
        return self._context.evidence.binaries([build])[0]

    def absent(self, binary: Binary) -> list[str]:
        """List the dependencies of a package whose libraries are not known: not at hand, or in a damaged file."""
        name = binary.package
        if name not in self._absent:
            damaged = self._unreadable.intersection(self._context.install.closure(name))
            self._absent[name] = sorted({*self._context.not_at_hand(name), *damaged})
        return self._absent[name]

    def _find_undefined(self) -> list[Undefined]:
        """A symbol of no known source may be in a dependency that Python imports first, so those are then read."""
        context = self._context

        def search() -> list[Undefined]:
            return undefined_symbols(self.loader, context.cell.platform, lambda binary: bool(self.absent(binary)))

        undefined = search()
        dependents = {lack.dependent.binary.package for lack in undefined if not lack.provider}
        names = {requirement.name for name in dependents for requirement in context.install.requires.get(name, ())}
        unread = [binary for binary in self.others if binary.package in names and binary.unread]
        if not unread:
            return undefined
        with context.side_read():
            whole = {binary: self.whole(self.build(binary)) for binary in unread}
            self.others = [whole.get(binary, binary) for binary in self.others]
            self.loader = self._new_loader()
            return search()
        return [lack for lack in undefined if lack.provider]

    @cached_property
    def past(self) -> PastBuilds:
        return PastBuilds(self._context)

    @cached_property
    def gpus(self) -> GpuSupport:
        return GpuSupport(self._context)

    @cached_property
    def nccl_uses(self) -> list[NcclUse]:
        return list(nccl_uses(self.loader, self._context.cell.platform, self.undefined))

    @property
    def nccl(self) -> str | None:
        """The version of the NCCL that the install gets, else the one that it was built against."""
        return next(filter(None, (*(use.version for use in self.nccl_uses), *map(nccl_of, self.subjects))), None)

    @property
    def cuda(self) -> tuple[int, ...]:
        """The CUDA version, from the variant or the tracked files' labels, else from the runtime that is linked."""
        context = self._context
        labels = [context.cell.variant, *(build.variant or "" for build in context.tracked)]
        named = max((parse_variant(label).cuda for label in labels), key=len)
        if len(named) > 1:
            return named
        needed = (cuda_major_of(name) for needs in self.loader.loaded.values() for name in needs)
        major = named[0] if named else max(filter(None, needed), default=None)
        builds = context.install.builds.values()
        runtimes = [release_of(build.version)[:2] for build in builds if is_cudart_package(build.name)]
        fitting = [version for version in runtimes if major is None or version[:1] == (major,)]
        return max(fitting, default=(major,) if major else ())
