"""`no-gpu-code`: a GPU variant's package lost all its GPU code, or no library of the install holds any."""

from collections.abc import Iterator, Sequence

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.past import Past
from checks.cuda.gpus import target_order
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.wording import listing

CHECK = Check("no-gpu-code", supersedes=("size-jump",))

_FIX = "Check that the build found the GPU toolkit, and that its list of architectures was not empty."


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    gpus = context.libraries.gpus
    for binary in gpus.subjects:
        if gpus.is_gpu_build(binary) and gpus.lost_its_code(binary):
            yield _lost(binary, context.libraries.past.of(binary))
    if gpus.vendor and any(binary.libraries for binary in gpus.without_code):
        yield _never_any(gpus.blamed, gpus.without_code, context.cell.variant)


def _lost(binary: Binary, past: Past) -> Finding:
    spans = past.native or past.ptx
    evidence = [f"no library of its own in {binary.file} holds GPU code"]
    for version in dict.fromkeys(span.last for span in spans.values()):
        gpus = sorted((target for target, span in spans.items() if span.last == version), key=target_order)
        evidence.append(f"{binary.package} {version} still ran on {' '.join(gpus)}")
    summary = f"{binary} has lost all its GPU code"
    return Finding(CHECK.name, Severity.ERROR, binary.package, summary, tuple(evidence), _FIX, breaks=True)


def _never_any(binary: Binary, binaries: Sequence[Binary], variant: str) -> Finding:
    libraries = listing(library.path for package in binaries for library in package.libraries)
    return Finding(
        CHECK.name,
        Severity.ERROR,
        binary.package,
        f"{binary} is published as {variant}, but no library of the install holds GPU code",
        (f"none in {libraries}",),
        _FIX,
        breaks=True,
    )
