"""`cuda-mismatch`: an NVIDIA library of the install, other than NCCL, belongs to another CUDA major.

In `inspect`, also a CUDA that is too new for the driver.
"""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.context.toolkit import ForeignLibraries
from checks.cuda.gpus import coverage
from checks.cuda.libraries import is_runtime_package, runtime_version
from checks.cuda.toolkits import driver_suffices, minimum_driver, oldest_driver
from checks.linking.gpu_targets import own_code, targets_of
from checks.model.cell import dotted
from checks.model.finding import Finding, Level, Skip

CHECK = Check("cuda-mismatch")

_FOREIGN = ForeignLibraries(CHECK.name, of_nccl=False)
CHECK.on_failure(_FOREIGN.in_target)


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    yield from _FOREIGN.in_install(context)
    # A required runtime tells the CUDA, which spares the search for a repair the download of such a build.
    install = context.install
    runtimes = {name: cuda for name, build in install.builds.items() if (cuda := runtime_version(name, build.version))}
    for name in context.tracked_names if context.policy.driver else ():
        if required := [(runtimes[other], other) for other in install.closure(name) if other in runtimes]:
            cuda, runtime = min(required)
            users = (build for build in reversed(install.chain([name], runtime)) if not is_runtime_package(build.name))
            user = next(users, install.builds[name])
            least = minimum_driver(cuda, context.cell.platform)
            yield from _too_old(context, user.name, {_built_with(user, cuda): least})


@CHECK.on_install(Level.LIBRARIES)
def against_driver(context: InstallContext) -> Iterator[Finding | Skip]:
    """Hold the install's CUDA, and the GPUs that were named, against the driver that `inspect` was given or found."""
    if not context.policy.driver or any(finding.check == CHECK.name for finding in context.findings):
        return
    libraries, platform = context.libraries, context.cell.platform
    binaries = [binary for binary in (*libraries.subjects, *libraries.others) if not is_runtime_package(binary.package)]
    holder = max(binaries, key=lambda binary: sum(code.size for code in own_code(binary)), default=None)
    cuda, gpus = libraries.cuda, libraries.gpus.required or ()
    if not (holder and own_code(holder) and cuda):
        if not context.environment:
            yield Skip(Level.LIBRARIES, "the driver, since no package that is built with CUDA was found")
        return
    by_ptx = any(coverage(gpu, *targets_of(holder)) == "ptx" for gpu in gpus)
    needs = {_built_with(holder, cuda): minimum_driver(cuda, platform, ptx=by_ptx)}
    needs |= {gpu.best_known: oldest_driver(gpu) for gpu in gpus}
    yield from _too_old(context, holder.package, needs)


def _built_with(package: object, cuda: tuple[int, ...]) -> str:
    return f"{package} is built with CUDA {dotted(cuda)}, which"


def _too_old(context: InstallContext, package: str, needs: dict[str, str | None]) -> Iterator[Finding]:
    """`needs` gives the oldest driver for each thing that asks for one."""
    driver = context.policy.driver or ""
    unmet = {what: least for what, least in needs.items() if not driver_suffices(driver, least)}
    if lacking := [f"{what} needs driver {least} or newer" for what, least in unmet.items()]:
        summary, fix = f"{lacking[0]}, and this one is {driver}", "Update the driver, or use a build for an older CUDA."
        yield CHECK.error(package, summary, tuple(lacking[1:]), fix)
