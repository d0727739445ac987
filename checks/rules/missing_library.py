"""`missing-library`: a needed shared library is neither in the install nor the host's to provide."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.cuda.libraries import is_cuda_library, is_runtime_package
from checks.linking.loader import LibraryFile, stem
from checks.linking.symbols import absent_needs
from checks.model.binary import Binary, required_name
from checks.model.finding import Finding, Severity
from checks.model.level import Level, Skip
from checks.model.wording import listing

CHECK = Check("missing-library")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding | Skip]:
    libraries, platform = context.libraries, context.cell.platform
    loader = libraries.loader
    for binary in libraries.subjects:
        if binary.libraries and (unknown := libraries.absent(binary)):
            why = "not given" if context.is_given else "not read"
            yield Skip(Level.LIBRARIES, f"what {binary.package} may load from {listing(unknown)} ({why})")
    pasts = {binary.package: libraries.past.of(binary) for binary in libraries.subjects}
    lacking: dict[Binary, dict[str, list[LibraryFile]]] = defaultdict(lambda: defaultdict(list))
    once_shipped = {dll: f"{name} {span.last}" for name, past in pasts.items() for dll, span in past.dlls.items()}
    for entry in loader.loaded_on(platform):
        for name in absent_needs(loader, entry):
            # Windows has no list of what the system provides, so only DLLs known not to be the system's count.
            counts = not platform.startswith("windows") or is_cuda_library(name) or name.lower() in once_shipped
            if not counts or _is_optional(context, entry.binary, name):
                continue
            # The libraries of a dependency may rely on what the package that loads them brings.
            absent = {package for binary in (entry.binary, *libraries.subjects) for package in libraries.absent(binary)}
            if name.lower() in once_shipped:  # it may have moved to a runtime package
                absent = set(filter(is_runtime_package, absent))
            if not absent:
                lacking[entry.binary][name].append(entry)
    for binary, dependents in lacking.items():
        names = sorted(dependents)
        evidence = [f"{name} is needed by {listing((e.path for e in dependents[name]), 3)}" for name in names[:20]]
        evidence += [f"{once_shipped[n.lower()]} still shipped {n}" for n in names[:20] if n.lower() in once_shipped]
        them = "it" if len(names) == 1 else "them"
        yield Finding(
            CHECK.name,
            Severity.ERROR,
            binary.package,
            f"{binary} needs {listing(names, 4)}, which no package of the install provides",
            tuple(evidence),
            f"Ship {them} in {binary.package}, require the package that provides {them}, or build without {them}.",
            breaks=True,
        )


def _is_optional(context: InstallContext, binary: Binary, library: str) -> bool:
    """Whether a library would come with one of the package's extras or conda constraints."""
    offered = (required_name(text) for text in binary.requires if re.search(r"\bextra\s*==", text))
    names = [name for name in offered if name not in context.install.builds]
    return _names_library((*binary.constrains, *names), library) or (
        is_cuda_library(library) and any(map(is_runtime_package, names))
    )


def _names_library(requirements: Sequence[str], library: str) -> bool:
    """Whether one of the requirements is named after the library, as `cutensor` is after `libcutensorMg.so.2`."""
    words = {word.removeprefix("lib") for text in requirements for word in re.split("-", required_name(text))}
    return any(len(word) > 2 and word != "cuda" and stem(library).startswith(word) for word in words)
