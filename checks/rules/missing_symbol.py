"""`missing-symbol`: a library imports what no library of the install defines. NCCL has a check of its own."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.library_findings import PackageFaults, bare_name, by_package, causes_of, evidence_of, readable
from checks.linking.symbols import Undefined
from checks.model.finding import Finding, Level
from checks.model.wording import count, listing

CHECK = Check("missing-symbol")

LONGEST_NAMES = 100  # characters of them in a summary
MOST_PAIRS = 15  # of libraries, in the evidence


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    lacks = [lack for lack in context.libraries.undefined if not lack.from_nccl]
    return (_finding(context, package) for package in by_package(context, lacks))


def _finding(context: InstallContext, package: PackageFaults[Undefined]) -> Finding:
    binary, lacks = package.binary, package.faults
    symbols = list(dict.fromkeys(symbol for lack in lacks for symbol in lack.symbols))
    entries = [entry for lack in lacks for entry in lack.suspects]
    others = list(dict.fromkeys(entry.binary for entry in entries if entry.binary is not binary))
    providers = [other for other in others if other.kind != "system"]

    named = listing([*map(readable, symbols[:3]), *symbols[3:]], 3)
    if len(named) > LONGEST_NAMES:
        first = bare_name(symbols[0])[:LONGEST_NAMES]
        named = f"{first} and {count(len(symbols) - 1, 'other symbol')}" if symbols[1:] else first
    is_certain = all(lack.provider for lack in lacks)
    if is_certain and providers:
        where = f"not in {listing(map(str, providers))}"
    elif is_certain and others:
        where = f"not in this machine's {listing(dict.fromkeys(entry.name for entry in entries), 3)}"
    else:
        where = "in no library of the install"

    fix = f"Link the library that defines them into {binary.package}, or require the package that ships it."
    if providers:
        fix = (
            f"Require the version of {listing(provider.package for provider in providers)} that {binary.package} was "
            "built against, or build against the one that is installed."
        )
    evidence = list(evidence_of(context, lacks[:MOST_PAIRS]))
    if readable(symbols[0]) != symbols[0] and len(symbols[0]) < 3 * LONGEST_NAMES:
        evidence.append(f"the loader would name it {symbols[0]}")
    summary = f"{binary} imports {named}, which {'are' if symbols[1:] else 'is'} {where}"
    return package.finding(CHECK.name, summary, evidence, fix, causes_of(lacks))
