"""Tells libraries of one package that do the same job, of which one is chosen at run time."""

import posixpath
import re
from functools import lru_cache

from checks.cuda.libraries import is_cuda_library, is_runtime_library
from checks.linking.files import LibraryFile, stem
from checks.linking.loader import Loader

_GPU_TARGET = re.compile(r"(sm|gfx|compute)_?\d+[a-f]?$")
_PLUG_IN_FOLDER = re.compile(r".*?/_?(plugins?|backends?|providers|vendors|qml)/", re.IGNORECASE)
_SHARED = 4  # letters that two names of one word must start or end with


def is_alternative(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    """Whether two libraries belong together, and `failing` lacks a library that `working` does without.

    They belong together if they are under one folder of plug-ins, or named as a pair, as are `MPI.mpich.so` and
    `MPI.openmpi.so`, `tbbpool.so` and `omppool.so`, or `codec4.so` and `codec5.so`.
    """
    folder = _PLUG_IN_FOLDER.match(failing.path, max(0, failing.path.rfind("-packages/")))
    are_plug_ins = folder and working.path.startswith(failing.path[: folder.end()])
    if not (are_plug_ins or _named_as_pair(failing.path, working.path)):
        return False
    lacks = _lacks(loader, failing)
    return bool(lacks) and lacks.isdisjoint(_needs(loader, working))


def is_for_other_toolkit(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    """Whether `failing` is an alternative to `working` for another GPU toolkit, or another version of it."""
    lacks = set(filter(is_runtime_library, _lacks(loader, failing)))
    has = set(filter(is_runtime_library, _needs(loader, working)))
    if not (lacks and has and is_alternative(loader, failing, working)):
        return False
    other_version = not {_unnumbered(name) for name in lacks}.isdisjoint(map(_unnumbered, has))
    return other_version or {is_cuda_library(name) for name in lacks}.isdisjoint(map(is_cuda_library, has))


def _lacks(loader: Loader, root: LibraryFile) -> set[str]:
    return {name for entry in loader.closure(root) for name in loader.absent(entry)}


def _needs(loader: Loader, root: LibraryFile) -> set[str]:
    return {name for entry in loader.closure(root) for name in loader.loaded[entry]}


def _unnumbered(name: str) -> str:
    """`cublas64_12.dll` has its version in its stem."""
    return stem(name).rstrip("0123456789_")


@lru_cache(maxsize=1 << 14)
def _words(path: str) -> list[str]:
    return re.findall(r"(?:sm|compute)_\d+[a-f]?|[^\W_]+", path.lower())


def _named_as_pair(first: str, second: str) -> bool:
    """Whether two paths differ in one word only. Code for two GPUs is no pair, since each serves its own users."""
    ours, theirs = _words(first), _words(second)
    differences = {(a, b) for a, b in zip(ours, theirs, strict=False) if a != b}
    if len(ours) != len(theirs) or len(differences) != 1:
        return False
    [(a, b)] = differences
    if _GPU_TARGET.search(a) and _GPU_TARGET.search(b):
        return False
    if stem(first).strip("_") != a.removeprefix("lib"):
        return True  # the names have another word in common
    a, b = a.removeprefix("lib"), b.removeprefix("lib")
    common = max(len(posixpath.commonprefix([a, b])), len(posixpath.commonprefix([a[::-1], b[::-1]])))
    return common >= _SHARED or a.rstrip("0123456789") == b.rstrip("0123456789")
