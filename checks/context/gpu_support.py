"""Where an install's GPU code is, and which GPUs it is for."""

import re
from collections.abc import Iterable

from checks.context.install import InstallContext
from checks.cuda.gpus import find_gpu
from checks.cuda.libraries import is_runtime_package
from checks.linking.gpu_targets import Targets, holds_gpu_code, needs_kernel_packs, own_code, targets_of
from checks.model.binary import Binary
from checks.model.cell import Cell, fits_variant, parse_variant, variant_of

VENDORS = {"cu": "NVIDIA", "rocm": "AMD"}  # of the families whose GPU code can be read
_SUGGESTS_GPU_CODE = re.compile(r"cuda|gpu|rocm|[/_]hip|[/_]cu[a-z]", re.IGNORECASE)  # in a path


def may_use_gpus(cell: Cell) -> bool:
    return variant_of(cell).family not in ("cpu", "xpu") and cell.system != "macos"


class GpuSupport:
    """Finding out may read dependencies whole, since nothing need link to the library that holds the kernels."""

    def __init__(self, context: InstallContext) -> None:
        libraries, names = context.libraries, context.policy.required_gpus(context.cell)
        self._libraries = libraries
        self.vendor = VENDORS.get(variant_of(context.cell).family)
        # The GPUs that the watch or the user names; None leaves it to what earlier builds ran on.
        self.required = None if names is None else {g for g in map(find_gpu, names) if self.vendor in (None, g.vendor)}
        self.has_nvidia = any(gpu.vendor == "NVIDIA" for gpu in self.required or ())
        # The subjects that show what the cell's builds hold. Damage and a wrong variant are findings of their own.
        self.subjects = [
            binary
            for binary in libraries.subjects
            if not binary.faults and fits_variant(libraries.build(binary).variant, context.cell.variant)
        ]
        # Of the first subject that has any, else of `holder`. None where that says nothing of the install: only
        # the GPU maker's runtime holds code, as under a package that compiles at run time.
        self.targets: Targets | None = Targets()
        self.holder: Binary | None = None  # the dependency with the kernels, when no subject has its own
        self.without_code: list[Binary] = []  # all that was searched, if none of it holds any
        if not may_use_gpus(context.cell):
            self.subjects = []
            return
        self.targets = next(filter(None, map(targets_of, libraries.subjects)), Targets())
        all_known = len(self.subjects) == len(libraries.subjects) and not any(b.faults for b in libraries.others)
        if not self.targets and any(map(needs_kernel_packs, self.subjects)):
            self.targets = None  # `no-gpu-code` says so
        elif self.subjects and all_known and not self.targets and not any(map(self.lost_its_code, self.subjects)):
            with context.side_read():
                self._search_dependencies()

    def lost_its_code(self, binary: Binary) -> bool:
        """Whether the package holds no GPU code, though an earlier build did."""
        return not targets_of(binary) and bool((past := self._libraries.past.of(binary)).native or past.ptx)

    @property
    def dependencies(self) -> list[Binary]:
        """The dependencies whose GPU code users meet: the holder, and those that importing reaches."""
        libraries = self._libraries
        loaded = (libraries.loader.files.at(load.path) for load in libraries.trace.loads)
        reached = {entry.binary.package for entry in libraries.loader.closure(*filter(None, loaded))}
        reached |= libraries.trace.packages
        found = [b for b in libraries.others if b.package in reached and not is_runtime_package(b.package)]
        holders = {binary.package: binary for binary in (*found, self.holder) if binary and targets_of(binary)}
        return list(holders.values()) if self.subjects else []

    def is_gpu_build(self, binary: Binary) -> bool:
        return bool(self.vendor) or parse_variant(self._libraries.build(binary).variant or "").family in VENDORS

    @property
    def blamed(self) -> Binary:
        """The subject to name when the GPU code is in none of them."""
        return next((binary for binary in self.subjects if binary.libraries), self.subjects[0])

    def _search_dependencies(self) -> None:
        """Read the likely dependencies whole, and in a GPU variant all of them, until one holds GPU code."""
        libraries = self._libraries
        binaries = {binary.package: binary for binary in (*libraries.subjects, *libraries.others)}

        def best(among: Iterable[Binary]) -> Binary | None:
            holders = filter(holds_gpu_code, among)
            return max(holders, key=lambda b: max((code.size for code in own_code(b)), default=0), default=None)

        def first(among: Iterable[Binary]) -> Binary | None:
            for binary in among:
                if binary.unread:
                    whole = binaries[binary.package] = libraries.whole(libraries.build(binary))
                    if holds_gpu_code(whole):
                        return whole
            return None

        runtime = [binary for binary in libraries.others if is_runtime_package(binary.package)]
        rest = [binary for binary in binaries.values() if binary not in runtime]
        likely = [binary for binary in rest if any(map(_SUGGESTS_GPU_CODE.search, binary.paths))]
        unlikely = [binary for binary in rest if binary not in likely and self.vendor]
        holder = best(rest) or first(likely) or best(runtime) or first([*runtime, *unlikely])
        if holder and targets_of(holder) and not is_runtime_package(holder.package):
            self.holder, self.targets = holder, targets_of(holder)
        elif holder or any(map(libraries.absent, self.subjects)):
            self.targets = None
        else:
            self.without_code = list(binaries.values())
