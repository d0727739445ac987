"""Turns faults in libraries into findings, whose severity follows from whether users meet them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from checks.context.install import InstallContext
from checks.linking.files import LibraryFile
from checks.linking.reach import Proof, Reason
from checks.linking.symbols import Undefined
from checks.model.binary import Binary
from checks.model.finding import Cause, Finding, Severity

_Fault = TypeVar("_Fault")

MOST_LINES = 20
MOST_PROOFS = 3


class PackageFaults(NamedTuple, Generic[_Fault]):
    """The faults of one package that users meet. If there are none, those of its optional back ends, with no proofs."""

    binary: Binary
    faults: list[_Fault]
    proofs: list[Proof]
    severity: Severity

    def finding(
        self,
        check: str,
        summary: str,
        evidence: Iterable[str],
        fix: str,
        causes: Iterable[Cause],
        *,
        breaks: bool = True,
        remedy: tuple[str, ...] = (),
    ) -> Finding:
        lines = list(dict.fromkeys(evidence))[:MOST_LINES]
        lines += list(map(str, self.proofs[:MOST_PROOFS])) or ["importing is not sure to load any of these libraries"]
        breaks = breaks and self.severity is Severity.ERROR
        imports = (proof.user_imports for proof in self.proofs if proof.user_imports and breaks)
        return Finding(
            check,
            self.severity,
            self.binary.package,
            summary if self.proofs else f"optional back end: {summary}",
            tuple(lines),
            fix,
            breaks=breaks,
            failing_imports=tuple(dict.fromkeys(imports)),
            remedy=remedy,
            causes=tuple(dict.fromkeys(causes))[:MOST_LINES],
        )


def by_package(
    context: InstallContext,
    faults: Iterable[_Fault],
    entry_of: Callable[[_Fault], LibraryFile],
    proof_of: Callable[[_Fault], Proof | None] | None = None,
) -> Iterator[PackageFaults[_Fault]]:
    """Group faults by the package to blame. For a library of the host, that is the package that loads it."""
    reach = context.libraries.reach
    graded: dict[Binary, dict[Severity, list[tuple[_Fault, Proof | None]]]] = defaultdict(lambda: defaultdict(list))
    for fault in faults:
        entry = entry_of(fault)
        on_host = entry.binary.kind == "system"
        if proof := proof_of(fault) if proof_of else reach.proof(entry):
            graded[(proof.root if on_host else entry).binary][severity_of(context, proof)].append((fault, proof))
        elif reach.is_back_end(entry) and not on_host:
            graded[entry.binary][Severity.INFO].append((fault, None))
    for binary, by_severity in graded.items():
        severity = max(by_severity, key=lambda severity: severity.rank)
        proofs = dict.fromkeys(proof for _, proof in by_severity[severity] if proof)
        worst = [fault for fault, _ in by_severity[severity]]
        yield PackageFaults(binary, worst, sorted(proofs, key=lambda proof: proof.reason.value), severity)


def severity_of(context: InstallContext, proof: Proof) -> Severity:
    """Whoever has an environment that imports, and whose GPU code loads, may well have all that they use."""
    is_sure = proof.reason in (Reason.IMPORTED, Reason.GPU_CODE, Reason.RUNS_KERNELS)
    return Severity.ERROR if is_sure or not context.environment else Severity.WARNING


def cause_in(
    entry: LibraryFile, library: str | None = None, symbols: Iterable[str] = (), provider: str | None = None
) -> Cause:
    file = entry.path.rpartition("-packages/")[2]
    return Cause(file=file, library=library, symbols=tuple(islice(symbols, MOST_LINES)), provider=provider)


def causes_of(lack: Undefined) -> Iterator[Cause]:
    """Give a cause for each library that may be the one which ought to define the symbols."""
    for entry in (lack.provider,) if lack.provider else lack.suspects or (None,):
        provider = entry.binary.package if entry and entry.binary.kind != "system" else None
        yield cause_in(lack.dependent, entry.name if entry else None, lack.symbols, provider)


def origins(context: InstallContext, lack: Undefined) -> Iterator[str]:
    """In an environment, say which file would be loaded where that may come as a surprise."""
    for found in context.libraries.loader.loaded[lack.dependent].values() if context.environment else ():
        if found and found.entry in (lack.provider, *lack.suspects):
            is_outside = found.entry.binary.kind == "system" or found.way == "LD_LIBRARY_PATH"
            if is_outside or lack.from_nccl:
                yield f"{found.entry.path} would be loaded, {found.origin}"
            losers = (one for one in context.libraries.loader.binaries if found.entry.path in one.overwritten)
            yield from (f"{found.entry.binary} overwrote the file of {loser}" for loser in losers)
