"""Turns faults in libraries into findings, whose severity follows from whether users meet them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from checks.linking.files import LibraryFile
from checks.linking.reach import Proof, Reach
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity

T = TypeVar("T")

MOST_LINES = 20
MOST_PROOFS = 3


class PackageFaults(NamedTuple, Generic[T]):
    """The faults of one package that users meet. If there are none, those of its optional back ends, with no proofs."""

    binary: Binary
    faults: list[T]
    proofs: list[Proof]

    def finding(
        self,
        check: str,
        summary: str,
        evidence: Iterable[str],
        fix: str,
        *,
        breaks: bool = True,
        remedy: tuple[str, ...] = (),
    ) -> Finding:
        lines = list(dict.fromkeys(evidence))[:MOST_LINES]
        if not self.proofs:
            lines.append("importing is not sure to load any of these libraries")
            return Finding(
                check, Severity.INFO, self.binary.package, f"optional back end: {summary}", tuple(lines), fix
            )
        return Finding(
            check,
            Severity.ERROR,
            self.binary.package,
            summary,
            (*lines, *map(str, self.proofs[:MOST_PROOFS])),
            fix,
            breaks=breaks,
            failing_imports=failing_imports(self.proofs) if breaks else (),
            remedy=remedy,
        )


def by_package(
    reach: Reach,
    faults: Iterable[T],
    entry_of: Callable[[T], LibraryFile],
    is_offered: Callable[[T], bool] = lambda fault: False,
) -> Iterator[PackageFaults[T]]:
    """Group faults by the package to blame. For a library of the host, that is the package that loads it."""
    sure: dict[Binary, list[tuple[T, Proof]]] = defaultdict(list)
    optional: dict[Binary, list[T]] = defaultdict(list)
    for fault in faults:
        entry = entry_of(fault)
        on_host = entry.binary.kind == "system"
        if proof := reach.proof(entry, offered=is_offered(fault)):
            sure[(proof.root if on_host else entry).binary].append((fault, proof))
        elif reach.is_back_end(entry) and not on_host:
            optional[entry.binary].append(fault)
    for binary, pairs in sure.items():
        proofs = sorted(dict.fromkeys(proof for _, proof in pairs), key=lambda proof: proof.reason.value)
        yield PackageFaults(binary, [fault for fault, _ in pairs], proofs)
    yield from (PackageFaults(binary, found, []) for binary, found in optional.items() if binary not in sure)


def failing_imports(proofs: Sequence[Proof]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(proof.user_imports for proof in proofs if proof.user_imports))
