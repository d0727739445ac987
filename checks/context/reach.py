"""Which libraries users are sure to meet, so that their faults are errors. Any other is an optional back end."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache
from string import digits
from typing import NamedTuple

from checks.context.install import InstallContext, cached_fact
from checks.cuda.libraries import cuda_major_of, cuda_wheel_of, is_cuda_library, is_runtime_library, is_runtime_package
from checks.linking.files import LibraryFile, is_bundled, stem
from checks.linking.gpu_targets import holds_own_gpu_code
from checks.linking.loader import Loader
from checks.model.binary import Binary
from checks.model.finding import Severity
from checks.model.groups import grouped
from checks.model.imports import ImportTrace, Load
from checks.model.wording import shared_start

_RUNS_KERNELS = re.compile(r"(lib)?(cudart|nvrtc)")  # CUDA's other libraries each serve some operations only
# These are loaded on request, and only on clusters that have MPI or InfiniBand.
_FOR_CLUSTERS = re.compile(r"libcufile_rdma|nvshmem_(bootstrap|transport)_|libnccl-(net|tuner|profiler)")
_GPU_TARGET = re.compile(r"(sm|gfx|compute)_?\d+[a-f]?$")
_TOOLKIT = re.compile(r"(cu|cuda|rocm)\d+x?$")
_PLUG_IN_FOLDER = re.compile(r".*?/_?(plugins?|backends?|providers|vendors|qml)/", re.IGNORECASE)
_SHARED = 4  # letters that two names of one word must start or end with


class Reason(Enum):
    """The surest first."""

    IMPORTED = "importing loads {path}: {detail}"
    GPU_CODE = "{path} holds GPU code of {package}"
    RUNS_KERNELS = "{package} uses the GPU through {path}"  # it calls CUDA's runtime or compiler, beside a GPU
    LOADED_BEFORE = "{path} still loaded in {detail}"
    NOTHING_IMPORTED = "importing is not sure to load any library of {package}, so {path} counts as needed"


class Proof(NamedTuple):
    """Why users meet a library: because of `root`, which is that library or loads it."""

    reason: Reason
    root: LibraryFile
    detail: str = ""  # the modules that lead to it, or the build in which it loaded
    user_imports: str | None = None  # the module whose import is sure to load it

    def __str__(self) -> str:
        return self.reason.value.format(path=self.root.path, package=self.root.binary.package, detail=self.detail)


class Reach:
    def __init__(self, context: InstallContext) -> None:
        libraries = self._libraries = context.libraries
        loader, trace = self._loader, self._trace = libraries.loader, libraries.trace
        self._tracked, self._installed = libraries.tracked, bool(context.environment)
        damaged = {fault.path for binary in loader.binaries for fault in binary.faults}
        self._failing = {
            *libraries.lacking,
            *(fault.entry for fault in libraries.for_other_api + libraries.undefined + libraries.too_new),
            *(entry for entry in loader.loaded if entry.foreign or entry.path in damaged),
        }
        loads = {loader.files.at(load.path): load for load in reversed(trace.loads) if load.sure}
        self.imported = self._spread(_by_import(entry, loads[entry], trace) for entry in loader.imported)
        # What importing loads under a guard, or under a condition that could not be decided.
        self._tried = {entry for load in trace.loads if not load.sure and (entry := loader.files.at(load.path))}
        tried_and_loading = (entry for entry in self._tried if entry.library and self.loads(entry))
        self._unreached = set(self._tracked) - {entry.binary for entry in (*self.imported, *tried_and_loading)}

    def proof(self, entry: LibraryFile, *, offered: bool = False) -> Proof | None:
        """Tell why users meet a library's fault. `offered` says that an extra offers what it lacks."""
        needed = None if offered else self._needed.get(entry)
        if proof := self.imported.get(entry) or self._for_this_gpu.get(entry) or needed:
            return proof
        past = self._libraries.past
        before = ((root, past.last_with(root.binary, root.path)) for root in self._followed_roots.get(entry, ()))
        return next((Proof(Reason.LOADED_BEFORE, root, build) for root, build in before if build), None)

    def severity(self, proof: Proof) -> Severity:
        """Whoever has an environment that imports, and whose GPU code loads, may well have all that they use."""
        is_doubtful = proof.reason in (Reason.LOADED_BEFORE, Reason.NOTHING_IMPORTED)
        return Severity.WARNING if is_doubtful and self._installed else Severity.ERROR

    def is_back_end(self, entry: LibraryFile) -> bool:
        """Whether a library is a tracked package's, or is loaded by one, so that a fault in it is worth a note."""
        return any(root.binary in self._tracked for root in self._followed_roots.get(entry, ()))

    def loads(self, entry: LibraryFile) -> bool:
        return self._failing.isdisjoint(self._loader.closure(entry))

    def may_be_used(self, entry: LibraryFile, *, others_load: bool) -> bool:
        """Whether a library counts as needed because importing reaches none of its package's."""
        if entry.binary not in self._unreached:
            return False
        if tried := [other for other in self._tried if other.binary is entry.binary]:
            return entry in tried
        is_named = stem(entry.name) in map(stem, self._trace.library_names.get(entry.binary.package, ()))
        # A trace that ends at a fault does not show which libraries a sound import would reach.
        return is_named or not (others_load and (self._installed or self._trace.faults))

    @cached_fact
    def preloaded(self) -> set[LibraryFile]:
        """What the Python that importing runs may load: the libraries that it names, and their needs."""
        trace = self._trace
        stems = {stem(name) for package in trace.preloaders for name in trace.library_names.get(package, ())}
        named = (entry for entry in self._loader.files.entries if stem(entry.name) in stems)
        return set(self._loader.closure(*named, surely=True))

    @cached_fact
    def _needed(self) -> dict[LibraryFile, Proof]:
        return self._spread(proof for binary in self._loader.subjects for proof in self._needed_of(binary))

    @cached_fact
    def gpu_code(self) -> dict[LibraryFile, Proof]:
        judged = [b for b in self._loader.subjects if b in self._tracked or not is_runtime_package(b.package)]
        roots = (root for root in self._loader.roots if root.binary in judged and holds_own_gpu_code(root))
        return self._spread(Proof(Reason.GPU_CODE, root) for root in roots)

    @cached_fact
    def _for_this_gpu(self) -> dict[LibraryFile, Proof]:
        """What a GPU cannot be used without, and that lacks nothing but libraries of CUDA itself."""
        proofs = []
        for root in self._loader.roots if self._installed and self._libraries.gpus.has_nvidia else ():
            lacks = self._loader.lacks(root)
            if lacks and all(cuda_wheel_of(name, (12,)) for name in lacks) and not self._is_for_other_toolkit(root):
                if root in self.gpu_code:
                    proofs.append(self.gpu_code[root])
                elif root.binary in self._tracked and any(map(_RUNS_KERNELS.match, lacks)):
                    proofs.append(Proof(Reason.RUNS_KERNELS, root))
        return self._spread(proofs)

    def _is_for_other_toolkit(self, root: LibraryFile) -> bool:
        siblings = (other for other in self._loader.roots if other.binary is root.binary and self.loads(other))
        return not self.loads(root) and any(_is_toolkit_twin(self._loader, root, other) for other in siblings)

    def _needed_of(self, binary: Binary) -> Iterator[Proof]:
        own = [root for root in self._loader.roots if root.binary is binary and not is_bundled(root.path)]
        working = [root for root in own if self.loads(root)]
        for root in own:
            if root in self.gpu_code and holds_own_gpu_code(root) and not self._is_for_other_toolkit(root):
                yield Proof(Reason.GPU_CODE, root)
        if binary in self._unreached:
            for root in self._without_alternatives(own, working):
                if self.may_be_used(root, others_load=bool(working)):
                    yield Proof(Reason.NOTHING_IMPORTED, root)

    def _without_alternatives(self, own: list[LibraryFile], working: list[LibraryFile]) -> list[LibraryFile]:
        """Leave out the failing alternatives to a library that loads, and what only those need."""
        loader = self._loader
        needed = {found.entry for root in own for found in loader.loaded[root].values() if found}
        outermost = [root for root in own if root not in needed]
        choices = [root for root in outermost if root in working]
        optional = [
            root
            for root in outermost
            if root not in working and root not in self._tried
            if _FOR_CLUSTERS.match(root.name) or any(_is_alternative(loader, root, other) for other in choices)
        ]
        excused = {*loader.closure(*optional)} - {*loader.closure(*(r for r in outermost if r not in optional))}
        return [root for root in own if root not in excused]

    @cached_fact
    def _followed_roots(self) -> dict[LibraryFile, list[LibraryFile]]:
        """For each library, those that are it or load it: the tracked packages', and their dependencies' kernels."""
        loader = self._loader
        followed = (root for root in loader.roots if root.binary in self._tracked or root.binary not in loader.subjects)
        return grouped((entry, root) for root in followed for entry in loader.closure(root))

    def _spread(self, proofs: Iterable[Proof]) -> dict[LibraryFile, Proof]:
        """Give each library the first proof whose root loads it."""
        spread: dict[LibraryFile, Proof] = {}
        for proof in proofs:
            for entry in self._loader.closure(proof.root):
                spread.setdefault(entry, proof)
        return spread


def _by_import(entry: LibraryFile, load: Load, trace: ImportTrace) -> Proof:
    modules = list(dict.fromkeys((*(frame.module for frame in load.chain), load.module)))
    root = next((root for root in trace.roots if f"{root}.".startswith(f"{modules[0]}.")), modules[0])
    return Proof(Reason.IMPORTED, entry, " → ".join(modules), root)


def _is_alternative(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
    """Whether two libraries belong together, and users may well need only the one that works.

    That holds under one folder of plug-ins, and for paths that differ in a number, as `codec4.so` and `codec5.so` do.
    Other pairs, such as `MPI.mpich.so` and `MPI.openmpi.so` or `tbbpool.so` and `omppool.so`, are easily matched by
    chance, so there `failing` must also lack a library that `working` does without.

    Libraries for two CUDA versions each serve their own users, so one is left out only where the install has the other.
    """
    if _toolkits(failing) and _toolkits(working) and _toolkits(failing) != _toolkits(working):
        return _is_toolkit_twin(loader, failing, working)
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


def _is_toolkit_twin(loader: Loader, failing: LibraryFile, working: LibraryFile) -> bool:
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
