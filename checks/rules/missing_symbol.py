"""`missing-symbol`: a library imports what no library of the install defines. NCCL has a check of its own."""

from collections import defaultdict
from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.linking.symbols import Undefined, describe
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.wording import count, listing

CHECK = Check("missing-symbol")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    by_package: dict[Binary, list[Undefined]] = defaultdict(list)
    for lack in context.libraries.undefined:
        if not lack.from_nccl:
            by_package[lack.dependent.binary].append(lack)
    for binary, lacks in by_package.items():
        symbols = list(dict.fromkeys(symbol for lack in lacks for symbol in lack.symbols))
        entries = [entry for lack in lacks for entry in ((lack.provider,) if lack.provider else lack.suspects)]
        providers = list(dict.fromkeys(entry.binary for entry in entries if entry.binary is not binary))
        certain = providers and all(lack.provider for lack in lacks)
        named = listing(symbols, 3) if len("".join(symbols[:3])) < 100 else count(len(symbols), "symbol")
        which = f"are not in {listing(map(str, providers))}" if certain else "are in no library of the install"
        if len(symbols) == 1:
            which = which.replace("are", "is", 1)
        fix = f"Link the library that defines them into {binary.package}, or require the package that ships it."
        if providers:
            fix = (
                f"Require the version of {listing(other.package for other in providers)} that {binary.package} was "
                "built against, or build against the one that is installed."
            )
        yield Finding(
            CHECK.name,
            Severity.ERROR,
            binary.package,
            f"{binary} imports {named}, which {which}",
            tuple(map(describe, lacks[:20])),
            fix,
            breaks=True,
        )
