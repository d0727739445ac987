"""`file-clash`: two packages of one install write a shared library to the same path."""

from collections import defaultdict
from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.model.binary import Binary
from checks.model.finding import Finding, Level
from checks.model.groups import grouped
from checks.model.wording import listing

CHECK = Check("file-clash")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    binaries = sorted((*context.libraries.subjects, *context.libraries.others), key=lambda binary: binary.package)
    writers = grouped((path, binary) for binary in binaries for path in (*binary.paths, *binary.overwritten))
    shared: dict[Binary, dict[str, list[Binary]]] = defaultdict(dict)
    for path, (first, *rest) in sorted(writers.items()):
        if others := [other for other in rest if other.package != first.package]:
            shared[first][path] = others
    for first, paths in shared.items():
        rivals = listing(dict.fromkeys(str(other) for others in paths.values() for other in others))
        yield CHECK.warning(
            first.package,
            f"{first} and {rivals} both write {listing(paths, 2)}, so the one installed last wins",
            tuple(f"{path} is in {listing(one.file for one in (first, *paths[path]))}" for path in list(paths)[:20]),
            "Require only one of these packages, or have them install to different folders. "
            "Removing either later also deletes the other's library.",
        )
