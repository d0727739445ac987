"""Turns faults in libraries into findings, whose severity follows from whether users meet them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, Protocol, TypeVar

from checks.context.install import InstallContext
from checks.context.reach import Proof, Reason
from checks.linking.files import LibraryFile
from checks.linking.symbols import Undefined
from checks.model.binary import Binary
from checks.model.finding import Cause, Finding, Severity
from checks.model.wording import listing

MOST_LINES = 20
MOST_PROOFS = 3
MOST_SYMBOLS = 12  # for each pair of libraries
LONGEST = 300  # characters shown of one symbol

_MSVC_QUALIFIERS = re.compile(r"\b(?:(?:public|protected|private): |(?:__cdecl|class|struct|enum|virtual) )| __ptr64")
_INNERMOST_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
_DEEPEST = 20  # of template arguments


class _InLibrary(Protocol):
    @property
    def entry(self) -> LibraryFile: ...


_Fault = TypeVar("_Fault", bound=_InLibrary)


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
    context: InstallContext, faults: Iterable[_Fault], proof_of: Callable[[_Fault], Proof | None] | None = None
) -> Iterator[PackageFaults[_Fault]]:
    """Group faults by the package to blame. For a library of the host, that is the package that loads it."""
    reach = context.libraries.reach
    graded: dict[Binary, dict[Severity, list[tuple[_Fault, Proof | None]]]] = defaultdict(lambda: defaultdict(list))
    for fault in faults:
        entry, on_host = fault.entry, fault.entry.binary.kind == "system"
        if proof := proof_of(fault) if proof_of else reach.proof(entry):
            graded[(proof.root if on_host else entry).binary][reach.severity(proof)].append((fault, proof))
        elif reach.is_back_end(entry) and not on_host:
            graded[entry.binary][Severity.INFO].append((fault, None))
    for binary, by_severity in graded.items():
        severity = max(by_severity, key=lambda severity: severity.rank)
        worst = by_severity[severity]
        proofs = dict.fromkeys(proof for reason in Reason for _, proof in worst if proof and proof.reason is reason)
        yield PackageFaults(binary, [fault for fault, _ in worst], list(proofs), severity)


def cause_in(
    entry: LibraryFile, library: str | None = None, symbols: Iterable[str] = (), provider: str | None = None
) -> Cause:
    file = entry.path.rpartition("-packages/")[2]
    return Cause(file=file, library=library, symbols=tuple(islice(symbols, MOST_LINES)), provider=provider)


def causes_of(lacks: Iterable[Undefined]) -> Iterator[Cause]:
    """Give a cause for each library that may be the one which ought to define the symbols."""
    for lack in lacks:
        for entry in lack.suspects or (None,):
            provider = entry.binary.package if entry and entry.binary.kind != "system" else None
            yield cause_in(lack.entry, entry.name if entry else None, lack.symbols, provider)


def evidence_of(context: InstallContext, lacks: Sequence[Undefined]) -> Iterator[str]:
    """In an environment, it starts with the files that would be loaded, where that may come as a surprise."""
    loader, first = context.libraries.loader, lacks[0]
    for found in loader.loaded[first.entry].values() if context.environment else ():
        if found and found.entry in first.suspects:
            if found.entry.binary.kind == "system" or found.way == "LD_LIBRARY_PATH" or first.from_nccl:
                yield f"{found.entry.path} would be loaded, {found.origin}"
            losers = (one for one in loader.binaries if found.entry.path in one.overwritten)
            yield from (f"{found.entry.binary} overwrote the file of {loser}" for loser in losers)
    for lack in lacks:
        names = listing([*map(readable, lack.symbols[:MOST_SYMBOLS]), *lack.symbols[MOST_SYMBOLS:]], MOST_SYMBOLS)
        suspects = listing(f"{suspect.path} of {suspect.binary}" for suspect in lack.suspects)
        others = "" if lack.provider else ", nor by any other library"
        yield f"{lack.entry.path} imports {names}; not defined by {suspects or 'the host'}{others}"


def readable(symbol: str) -> str:
    """Return a symbol as C++ source spells it, with its parameters and its version."""
    text, version = _demangled(symbol)
    return f"{text[: LONGEST - 1]}…" if len(text) > LONGEST else f"{text}{version[:LONGEST]}"


def bare_name(symbol: str) -> str:
    """Return a symbol with no return type, template arguments or parameters."""
    text = _demangled(symbol)[0][: 20 * LONGEST]
    for _ in range(_DEEPEST):
        text = _INNERMOST_ARGUMENTS.sub("", text)
    head, parameters, _ = text.partition("(")
    return head.rpartition(" ")[2] if parameters and "operator" not in head and head.strip() == head else head.strip()


def _demangled(symbol: str) -> tuple[str, str]:
    if not symbol.startswith(("_Z", "?")):
        return symbol, ""
    from demangle import demangle

    name, at, version = symbol.partition("@") if symbol.startswith("_Z") else (symbol, "", "")
    return _MSVC_QUALIFIERS.sub("", demangle(name, language=("itanium", "msvc"))), at + version
