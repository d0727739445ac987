"""Checks that each needed library is there, and there once: `missing-library` and `file-clash`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from checks.cuda.libraries import is_cuda_library
from checks.linking.host import host_provides
from checks.linking.loader import LibraryFile, Loader, stem
from checks.model.binary import Binary, required_name
from checks.model.finding import Finding, Severity
from checks.model.wording import listing
from checks.rules.past import Past


def absent_needs(loader: Loader, entry: LibraryFile) -> list[str]:
    return [name for name, found in loader.loaded[entry].items() if not found and not host_provides(name)]


def missing_libraries(
    loader: Loader, platform: str, pasts: Mapping[str, Past], elsewhere: Callable[[Binary, str], bool]
) -> Iterator[Finding]:
    """`elsewhere` tells whether a package may get a library from something that is not among the binaries."""
    lacking: dict[Binary, dict[str, list[LibraryFile]]] = defaultdict(lambda: defaultdict(list))
    once_shipped = {dll: f"{name} {span.last}" for name, past in pasts.items() for dll, span in past.dlls.items()}
    for entry in loader.loaded_on(platform):
        for name in absent_needs(loader, entry):
            # Windows has no list of what the system provides, so only DLLs known not to be the system's count.
            counts = not platform.startswith("windows") or is_cuda_library(name) or name.lower() in once_shipped
            if counts and not names_library(entry.binary.constrains, name) and not elsewhere(entry.binary, name):
                lacking[entry.binary][name].append(entry)
    for binary, dependents in lacking.items():
        names = sorted(dependents)
        evidence = [f"{name} is needed by {listing((e.path for e in dependents[name]), 3)}" for name in names[:20]]
        evidence += [f"{once_shipped[n.lower()]} still shipped {n}" for n in names[:20] if n.lower() in once_shipped]
        them = "it" if len(names) == 1 else "them"
        yield Finding(
            "missing-library",
            Severity.ERROR,
            binary.package,
            f"{binary} needs {listing(names, 4)}, which no package of the install provides",
            tuple(evidence),
            f"Ship {them} in {binary.package}, require the package that provides {them}, or build without {them}.",
            breaks=True,
        )


def names_library(requirements: Sequence[str], library: str) -> bool:
    """Whether one of the requirements is named after the library, as `cutensor` is after `libcutensorMg.so.2`."""
    words = {word.removeprefix("lib") for text in requirements for word in re.split("-", required_name(text))}
    return any(len(word) > 2 and word != "cuda" and stem(library).startswith(word) for word in words)


def file_clashes(binaries: Sequence[Binary]) -> Iterator[Finding]:
    writers: dict[str, list[Binary]] = defaultdict(list)
    for binary in sorted(binaries, key=lambda each: each.package):
        for path in (*binary.paths, *binary.overwritten):
            writers[path].append(binary)
    shared: dict[Binary, dict[str, list[Binary]]] = defaultdict(dict)
    for path, (first, *rest) in sorted(writers.items()):
        if others := [each for each in rest if each.package != first.package]:
            shared[first][path] = others
    for first, paths in shared.items():
        rivals = listing(dict.fromkeys(str(each) for others in paths.values() for each in others))
        yield Finding(
            "file-clash",
            Severity.WARNING,
            first.package,
            f"{first} and {rivals} both write {listing(paths, 2)}, so the one installed last wins",
            tuple(f"{path} is in {listing(e.file for e in (first, *paths[path]))}" for path in list(paths)[:20]),
            "Require only one of these packages, or have them install to different folders. "
            "Removing either later also deletes the other's library.",
        )
