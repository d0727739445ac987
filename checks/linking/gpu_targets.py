"""The GPU targets that a package is built for, out of all those that occur in its libraries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from checks.cuda.gpus import covered, target_order
from checks.cuda.libraries import is_runtime_library, is_runtime_package
from checks.linking.files import LibraryFile, is_bundled
from checks.model.binary import Binary, GpuCode
from checks.model.build import Install


class Targets(NamedTuple):
    gpus: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.gpus or self.ptx)

    def __str__(self) -> str:
        return " ".join((*self.gpus, *self.ptx)) or "no GPU code"


def targets_of(binary: Binary) -> Targets:
    """Return the targets of the package's own library with the most GPU code.

    A union would be wrong: libraries that it bundles or links in bring lists of their own. Where it ships rocBLAS's
    kernel files, only their targets count, since rocBLAS aborts on a GPU that it has no file for.
    """
    code = max(own_code(binary), key=lambda code: code.size, default=None)
    targets = _usual(code) if code else list(binary.kernel_files)
    if amd := binary.kernel_files and [target for target in targets if target.startswith("gfx")]:
        served = {gpu.target for gpu in covered(amd).keys() & covered(binary.kernel_files).keys()}
        targets = [*served, *(target for target in targets if target not in amd)]
    targets.sort(key=target_order)
    ptx = tuple(target for target in targets if target.startswith("compute_"))
    return Targets(tuple(target for target in targets if target not in ptx), ptx)


def own_code(binary: Binary) -> list[GpuCode]:
    libraries = [library for library in binary.libraries if not is_bundled(library.path)]
    if not is_runtime_package(binary.package):
        libraries = [library for library in libraries if not is_runtime_library(library.name)] or libraries
    return [library.gpu_code for library in libraries if library.gpu_code]


def holds_gpu_code(binary: Binary) -> bool:
    return bool(binary.kernel_files) or any(library.gpu_code for library in binary.libraries)


def holds_own_gpu_code(entry: LibraryFile) -> bool:
    if not (entry.library and (entry.library.gpu_code or entry.library.kernel_packs)) or is_bundled(entry.path):
        return False
    return is_runtime_package(entry.binary.package) or not is_runtime_library(entry.name)


def needs_kernel_packs(binary: Binary) -> bool:
    return any(library.kernel_packs for library in binary.libraries)


def with_kernel_packs(binaries: Sequence[Binary], install: Install) -> list[Binary]:
    """Count the targets of AMD's device wheels, which hold kernels alone, for the package that they were split from.

    That is the one that requires them, or that they are named after; failing both, any that refers to packs.
    """
    packs = [binary for binary in binaries if binary.kernel_files and not binary.paths]
    merged = {binary: binary for binary in binaries}
    for binary in (binary for binary in binaries if packs and not targets_of(binary)):
        required = {requirement.name for requirement in install.requires.get(binary.package, ())}
        own = [pack for pack in packs if pack.package in required or f"-{binary.package}-" in f"-{pack.package}"]
        loose = [pack for pack in packs if not is_runtime_package(pack.package) and needs_kernel_packs(binary)]
        if own := [pack for pack in own if not is_runtime_package(pack.package)] or loose or own:
            merged[binary] = replace(binary, kernel_files=tuple({t: None for pack in own for t in pack.kernel_files}))
            merged |= {pack: replace(pack, kernel_files=()) for pack in own}
    return list(merged.values())


def _usual(code: GpuCode) -> list[str]:
    """Return the targets that a library as a whole is built for.

    Where every source file is built for one list, a few files' extra targets do not make a GPU work.
    Where no target is nearly everywhere, each architecture has kernels of its own, and all of them count.
    """
    share = 0.5 if max(code.counts.values()) >= 0.9 * code.containers else 0.01
    return [target for target, containers in code.counts.items() if containers >= share * code.containers]
