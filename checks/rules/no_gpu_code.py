"""`no-gpu-code`: a GPU variant's package lost all its GPU code, or no library of the install holds any."""

from collections.abc import Collection, Iterator, Sequence

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.past import Past
from checks.cuda.gpus import Gpu, most_used_first, target_order
from checks.cuda.packages import CUDA_COUNTERPARTS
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
    if context.environment and gpus.required:
        yield from _in_environment(context, gpus.required)


def _in_environment(context: InstallContext, required: Collection[Gpu]) -> Iterator[Finding]:
    """Tell a user who asks about a GPU that a package is a CPU build, or that nothing here has code for any."""
    install, gpus = context.install, context.libraries.gpus
    cards = listing(gpu.best_known for gpu in most_used_first(required))
    used = [name for tracked in context.tracked_names for name in (tracked, *install.closure(tracked))]
    # Many conda packages have a CPU build that no one expects to use a GPU, so those count only if nothing else does.
    builds = (install.builds[name] for name in used if name in install.builds)
    for_cpus = [build for build in builds if build.variant == "cpu" and (gpus.without_code or "+" in build.version)]
    if build := max(for_cpus, key=lambda build: len(install.dependents(build.name)), default=None):
        yield Finding(CHECK.name, Severity.ERROR, build.name, f"{build} is a CPU build, so it cannot use {cards}")
    elif gpus.without_code:
        summary = f"No package of this environment holds GPU code, so none can use {cards}"
        yield Finding(CHECK.name, Severity.ERROR, _meant_for_gpus(context, gpus.without_code), summary)


def _meant_for_gpus(context: InstallContext, binaries: Sequence[Binary]) -> str | None:
    """Name a framework, else the one tracked package. Most others, such as SciPy, have no GPU build to offer."""
    frameworks = [binary for binary in binaries if binary.package in ("torch", *CUDA_COUNTERPARTS)]
    tracked = [binary for binary in binaries if {binary.package} == set(context.tracked_names) and binary.libraries]
    sizes = {b.package: sum(len(library.exports.digests) for library in b.libraries) for b in frameworks or tracked}
    return max(sizes, key=sizes.__getitem__, default=None)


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
