"""Tells libraries of one package that do the same job, of which one is chosen at run time."""

import re
from functools import lru_cache
from string import digits

from checks.cuda.libraries import cuda_major_of, is_cuda_library, is_runtime_library
from checks.linking.files import LibraryFile, stem
from checks.linking.loader import Loader
from checks.model.wording import shared_start

_GPU_TARGET = re.compile(r"(sm|gfx|compute)_?\d+[a-f]?$")
_TOOLKIT = re.compile(r"(cu|cuda|rocm)\d+x?$")
_PLUG_IN_FOLDER = re.compile(r".*?/_?(plugins?|backends?|providers|vendors|qml)/", re.IGNORECASE)
_SHARED = 4  # letters that two names of one word must start or end with


def is_alternative(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    """Whether two libraries belong together, and users may well need only the one that works.

    That holds under one folder of plug-ins, and for paths that differ in a number, as `codec4.so` and `codec5.so` do.
    Other pairs, such as `MPI.mpich.so` and `MPI.openmpi.so` or `tbbpool.so` and `omppool.so`, are easily matched by
    chance, so there `failing` must also lack a library that `working` does without.

    Libraries for two CUDA versions each serve their own users, so one is left out only where the install has the other.
    """
    if _toolkits(failing) and _toolkits(working) and _toolkits(failing) != _toolkits(working):
        return is_for_other_toolkit(loader, failing, working)
    return _belong_together(loader, failing, working)


def _belong_together(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    folder = _PLUG_IN_FOLDER.match(failing.path, max(0, failing.path.rfind("-packages/")))
    are_plug_ins = bool(folder and working.path.startswith(failing.path[: folder.end()]))
    words = _differing_words(failing.path, working.path)
    are_versions = bool(words and words[0].rstrip(digits) == words[1].rstrip(digits))
    if not (are_plug_ins or are_versions or (words and _are_alike(failing.path, *words))):
        return False
    if lacks := loader.lacks(failing):
        return lacks.isdisjoint(_needs(loader, working))
    return are_plug_ins or are_versions


def is_for_other_toolkit(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    """Whether `failing` does the job of `working` for a GPU toolkit, or a version, other than the installed one."""
    lacks = set(filter(is_runtime_library, loader.lacks(failing)))
    has = set(filter(is_runtime_library, _needs(loader, working) - loader.lacks(working)))
    if not (lacks and has and _belong_together(loader, failing, working)):
        return False
    # `cublas64_12.dll` has its version in its stem.
    lacked, had = ({stem(name).rstrip("0123456789_") for name in names} for names in (lacks, has))
    other_version = not lacked.isdisjoint(had)
    return other_version or {is_cuda_library(name) for name in lacks}.isdisjoint(map(is_cuda_library, has))


def _toolkits(entry: LibraryFile) -> set[object]:
    """Tell the toolkit that a library is for by the CUDA libraries that it needs, and by its path."""
    needed = map(cuda_major_of, entry.library.needs if entry.library else ())
    return {*filter(None, needed), *filter(_TOOLKIT.search, _words(entry.path.rpartition("-packages/")[2]))}


def _needs(loader: Loader, root: LibraryFile) -> set[str]:
    return {name for entry in loader.closure(root) for name in loader.loaded[entry]}


@lru_cache(maxsize=1 << 14)
def _words(path: str) -> list[str]:
    return re.findall(r"(?:sm|compute)_\d+[a-f]?|[^\W_]+", path.lower())


def _differing_words(first: str, second: str) -> tuple[str, str] | None:
    """Return the one word in which two paths differ. Code for two GPUs is no pair, since each serves its own users."""
    ours, theirs = _words(first), _words(second)
    differences = {(a, b) for a, b in zip(ours, theirs, strict=False) if a != b}
    if len(ours) != len(theirs) or len(differences) != 1:
        return None
    [(a, b)] = differences
    return None if _GPU_TARGET.search(a) and _GPU_TARGET.search(b) else (a, b)


def _are_alike(path: str, word: str, other: str) -> bool:
    """Whether the name at `path` still resembles itself with `other` in the place of `word`."""
    a, b = word.removeprefix("lib"), other.removeprefix("lib")
    if stem(path).strip("_") != a:
        return True  # the names have another word in common
    return max(shared_start(a, b), shared_start(a[::-1], b[::-1])) >= _SHARED
