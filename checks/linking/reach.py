"""Which libraries users are sure to meet, so that their faults are errors. Any other is an optional back end."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from checks.cuda.libraries import cuda_wheel_of, is_plug_in, is_runtime_package, runs_kernels
from checks.linking.alternatives import is_alternative, is_for_other_toolkit
from checks.linking.files import LibraryFile, is_bundled, stem
from checks.linking.gpu_targets import holds_own_gpu_code
from checks.linking.loader import Loader
from checks.model.binary import Binary
from checks.model.imports import ImportTrace, Load


class Reason(Enum):
    IMPORTED = auto()
    GPU_CODE = auto()
    RUNS_KERNELS = auto()  # it calls CUDA's runtime or compiler, on a machine that has a GPU
    LOADED_BEFORE = auto()
    NOTHING_IMPORTED = auto()  # importing reaches none of its package's libraries, so any may be the one that is used


class Proof(NamedTuple):
    """Why users meet a library: because of `root`, which is that library or loads it."""

    reason: Reason
    root: LibraryFile
    detail: str = ""  # the modules that lead to it, or the build in which it loaded
    user_imports: str | None = None  # the module whose import is sure to load it

    def __str__(self) -> str:
        path, package = self.root.path, self.root.binary.package
        match self.reason:
            case Reason.IMPORTED:
                return f"importing loads {path}: {self.detail}"
            case Reason.GPU_CODE:
                return f"{path} holds GPU code of {package}"
            case Reason.RUNS_KERNELS:
                return f"{package} uses the GPU through {path}"
            case Reason.LOADED_BEFORE:
                return f"{path} still loaded in {self.detail}"
        return f"importing is not sure to load any library of {package}, so {path} counts as needed"


class Reach:
    def __init__(
        self,
        loader: Loader,
        trace: ImportTrace,
        tracked: Sequence[Binary],
        failing: Set[LibraryFile],
        loaded_before: Callable[[LibraryFile], str | None],
        *,
        installed: bool,
        has_gpu: bool,
    ) -> None:
        """`failing` are the libraries with a fault of their own. `loaded_before` names a build in which one loaded."""
        self._loader, self._trace, self._tracked = loader, trace, tracked
        self._failing, self._loaded_before, self._has_gpu = failing, loaded_before, has_gpu
        # A trace that ends at a fault does not show which libraries a sound import would reach.
        self._asks_for_more = installed or bool(trace.faults)
        loads = {loader.files.at(load.path): load for load in reversed(trace.loads) if load.sure}
        self.imported = self._spread(_by_import(entry, loads[entry], trace) for entry in loader.imported)
        # What importing loads under a guard, or under a condition that could not be decided.
        self._tried = {entry for load in trace.loads if not load.sure and (entry := loader.files.at(load.path))}
        tried_and_loading = (entry for entry in self._tried if entry.library and self.loads(entry))
        self._unreached = set(tracked) - {entry.binary for entry in (*self.imported, *tried_and_loading)}

    def proof(self, entry: LibraryFile, *, offered: bool = False) -> Proof | None:
        """Tell why users meet a library's fault. `offered` says that an extra offers what it lacks."""
        needed = None if offered else self._needed.get(entry)
        if proof := self.imported.get(entry) or self._for_this_gpu.get(entry) or needed:
            return proof
        before = ((root, self._loaded_before(root)) for root in self._followed_roots.get(entry, ()))
        return next((Proof(Reason.LOADED_BEFORE, root, build) for root, build in before if build), None)

    def proof_for_any_toolkit(self, entry: LibraryFile) -> Proof | None:
        """The same for a fault that would also meet those who have another CUDA than this install."""
        return self.proof(entry) or self._gpu_code.get(entry)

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
        return is_named or not (self._asks_for_more and others_load)

    @cached_property
    def preloaded(self) -> set[LibraryFile]:
        """What the Python that importing runs may load: the libraries that it names, and their needs."""
        trace = self._trace
        stems = {stem(name) for package in trace.preloaders for name in trace.library_names.get(package, ())}
        named = (entry for entry in self._loader.files.entries if stem(entry.name) in stems)
        return set(self._loader.closure(*named, surely=True))

    @cached_property
    def _needed(self) -> dict[LibraryFile, Proof]:
        return self._spread(proof for binary in self._loader.subjects for proof in self._needed_of(binary))

    @cached_property
    def _gpu_code(self) -> dict[LibraryFile, Proof]:
        judged = [b for b in self._loader.subjects if b in self._tracked or not is_runtime_package(b.package)]
        roots = (root for root in self._loader.roots if root.binary in judged and holds_own_gpu_code(root))
        return self._spread(Proof(Reason.GPU_CODE, root) for root in roots)

    @cached_property
    def _for_this_gpu(self) -> dict[LibraryFile, Proof]:
        """What a GPU cannot be used without, and that lacks nothing but libraries of CUDA itself."""
        proofs = []
        for root in self._loader.roots if self._has_gpu else ():
            lacks = [name for entry in self._loader.closure(root) for name in self._loader.absent(entry)]
            if lacks and all(cuda_wheel_of(name, (12,)) for name in lacks) and not self._is_for_other_toolkit(root):
                if root in self._gpu_code:
                    proofs.append(self._gpu_code[root])
                elif root.binary in self._tracked and any(map(runs_kernels, lacks)):
                    proofs.append(Proof(Reason.RUNS_KERNELS, root))
        return self._spread(proofs)

    def _is_for_other_toolkit(self, root: LibraryFile) -> bool:
        siblings = (other for other in self._loader.roots if other.binary is root.binary and self.loads(other))
        return not self.loads(root) and any(is_for_other_toolkit(self._loader, root, other) for other in siblings)

    def _needed_of(self, binary: Binary) -> Iterator[Proof]:
        own = [root for root in self._loader.roots if root.binary is binary and not is_bundled(root.path)]
        working = [root for root in own if self.loads(root)]
        for root in own:
            if root in self._gpu_code and holds_own_gpu_code(root) and not self._is_for_other_toolkit(root):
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

        def is_optional(root: LibraryFile) -> bool:
            if root in self._tried:
                return False
            return is_plug_in(root.name) or any(is_alternative(loader, root, other) for other in choices)

        optional = [root for root in outermost if root not in working and is_optional(root)]
        excused = {*loader.closure(*optional)} - {*loader.closure(*(r for r in outermost if r not in optional))}
        return [root for root in own if root not in excused]

    @cached_property
    def _followed_roots(self) -> dict[LibraryFile, list[LibraryFile]]:
        """For each library, those that are it or load it: the tracked packages', and their dependencies' kernels."""
        roots = defaultdict(list)
        for root in self._loader.roots:
            is_followed = root.binary in self._tracked or root.binary not in self._loader.subjects
            for entry in self._loader.closure(root) if is_followed else ():
                roots[entry].append(root)
        return roots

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
