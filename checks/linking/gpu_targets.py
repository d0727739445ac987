"""The GPU targets that a package is built for, out of all those that occur in its libraries."""

from collections.abc import Iterable
from typing import NamedTuple

from checks.cuda.gpus import target_order
from checks.cuda.libraries import is_runtime_library, is_runtime_package
from checks.linking.loader import is_bundled
from checks.model.binary import Binary, GpuCode


class Targets(NamedTuple):
    gpus: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.gpus or self.ptx)

    def __str__(self) -> str:
        return " ".join((*self.gpus, *self.ptx)) or "no GPU code"


def targets_of(binary: Binary) -> Targets:
    """Those of the package's own library with the most GPU code.

    A union would be wrong: libraries that it bundles or links in bring lists of their own.
    """
    code = max(own_code(binary), key=lambda each: each.size, default=None)
    targets = sorted(_usual(code) if code else binary.kernel_files, key=target_order)
    return Targets(
        tuple(target for target in targets if not target.startswith("compute_")),
        tuple(target for target in targets if target.startswith("compute_")),
    )


def own_code(binary: Binary) -> list[GpuCode]:
    libraries = [library for library in binary.libraries if not is_bundled(library.path)]
    if not is_runtime_package(binary.package):
        libraries = [library for library in libraries if not is_runtime_library(library.name)] or libraries
    return [library.gpu_code for library in libraries if library.gpu_code]


def holds_gpu_code(binaries: Iterable[Binary]) -> bool:
    return any(binary.kernel_files or any(each.gpu_code for each in binary.libraries) for binary in binaries)


def _usual(code: GpuCode) -> list[str]:
    """Where every source file is built for one list, a few files' extra targets do not make a GPU work.

    Where no target is nearly everywhere, each architecture has kernels of its own, and all of them count.
    """
    share = 0.5 if max(code.counts.values()) >= 0.9 * code.containers else 0.01
    return [target for target, containers in code.counts.items() if containers >= share * code.containers]
