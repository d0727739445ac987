"""`no-gpu-code`: a GPU variant's package lost all its GPU code, or no library of the install holds any."""

import fnmatch
import re
from collections.abc import Collection, Iterator, Sequence

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.past import Past
from checks.cuda.gpus import Gpu, cards, target_order
from checks.cuda.toolkits import driver_suffices, minimum_driver
from checks.linking.gpu_targets import holds_gpu_code, needs_kernel_packs, targets_of
from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.cell import parse_variant
from checks.model.finding import Finding, Level, Severity, Skip
from checks.model.tables import read_table
from checks.model.wording import listing

CHECK = Check("no-gpu-code", supersedes=("size-jump",))

_FIX = "Check that the build found the GPU toolkit, and that its list of architectures was not empty."

FRAMEWORKS = read_table("checks.cuda", "frameworks.toml")


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding | Skip]:
    gpus = context.libraries.gpus
    for binary in gpus.subjects:
        if needs_kernel_packs(binary) and not targets_of(binary):
            yield _without_packs(context, binary)
        elif gpus.is_gpu_build(binary) and gpus.lost_its_code(binary):
            yield _lost(binary, context.libraries.past.of(binary))
    if gpus.vendor and (paths := [library.path for binary in gpus.without_code for library in binary.libraries]):
        summary = f"{gpus.blamed} is published as {context.cell.variant}, but no library of the install holds GPU code"
        yield CHECK.error(gpus.blamed.package, summary, (f"none in {listing(paths)}",), _FIX, breaks=True)
    if context.environment and gpus.required:
        yield from _in_environment(context, gpus.required)


def _in_environment(context: InstallContext, required: Collection[Gpu]) -> Iterator[Finding]:
    """Tell a user who has a GPU that a package is a CPU build, or that nothing here has code for any."""
    install, tracked = context.install, context.tracked_names
    named = cards(required, 6)
    used = {name for root in tracked for name in (root, *install.closure(root))}
    for_cpus = [build for build in install.builds.values() if build.name in used and _is_cpu_build(context, build)]
    for build in for_cpus:
        # One that builds on another CPU build, as torchvision does on torch, goes with that.
        if not any(other.name in install.closure(build.name) for other in for_cpus):
            is_conda = context.libraries.whole(build).kind == "conda"
            framework = {} if is_conda else FRAMEWORKS.get(build.name, {})
            severity = Severity.WARNING if framework.get("suits_cpus") and build.name not in tracked else Severity.ERROR
            for_gpus = framework.get("for_gpus", [f"{build.name} * *cuda*" if is_conda else build.name])
            remedy = _for_driver(context, for_gpus if {gpu.vendor for gpu in required} == {"NVIDIA"} else ())
            summary = f"{build} is a CPU build, so it cannot use {named}"
            fix = f"Install {remedy[0] if remedy and build.name in FRAMEWORKS else 'a build'} for this GPU."
            yield Finding(CHECK.name, severity, build.name, summary, fix=fix, remedy=remedy)
    if not for_cpus and context.libraries.gpus.without_code:
        yield CHECK.note(None, f"No package here holds GPU code, so none would use {named}")


def _is_cpu_build(context: InstallContext, build: Build) -> bool:
    libraries, framework = context.libraries, FRAMEWORKS.get(build.name)
    if build.variant == "cpu" and not framework:
        # Many conda packages have a CPU build that no one expects to use a GPU, so those count only if nothing does.
        return "+" in build.version or bool(libraries.gpus.without_code)
    if not framework or context.cell.system == "macos" or parse_variant(build.variant or "cpu").family != "cpu":
        return False
    has_plug_in = fnmatch.filter(context.install.builds, framework.get("plug_ins", ""))
    return not (has_plug_in or holds_gpu_code(libraries.whole(build)))


def _for_driver(context: InstallContext, requirements: Sequence[str]) -> tuple[str, ...]:
    """Pick the first requirement that names no CUDA which is too new for the driver."""
    driver, platform = context.policy.driver, context.cell.platform
    for requirement in requirements:
        cuda = tuple(map(int, re.findall(r"cuda(\d+)", requirement)))
        if not driver or driver_suffices(driver, minimum_driver(cuda, platform)):
            return (requirement,)
    return ()


def _without_packs(context: InstallContext, binary: Binary) -> Finding | Skip:
    if context.is_given and not context.environment:
        return Skip(Level.LIBRARIES, f"the GPUs of {binary.package}, whose kernel packs were not given")
    summary = f"{binary} keeps its GPU code in kernel packs, and the install has none"
    fix = "Install the device package for the GPU, as an extra such as [device-gfx942] does."
    return CHECK.error(binary.package, summary, fix=fix, breaks=True)


def _lost(binary: Binary, past: Past) -> Finding:
    spans = past.native or past.ptx
    evidence = [f"no library of its own in {binary.file} holds GPU code"]
    for version in dict.fromkeys(span.last for span in spans.values()):
        gpus = sorted((target for target, span in spans.items() if span.last == version), key=target_order)
        evidence.append(f"{binary.package} {version} still ran on {' '.join(gpus)}")
    return CHECK.error(binary.package, f"{binary} has lost all its GPU code", tuple(evidence), _FIX, breaks=True)
