"""`source-build`: the install would compile a dependency from source."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.cuda.libraries import is_nvidia_wheel
from checks.model.finding import Finding, Level, Severity

CHECK = Check("source-build")


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    """A project that has never had a wheel is meant to be built. NVIDIA's source archives are stubs."""
    for build in context.install.builds.values():
        if build.sdist and build not in context.tracked:  # `outranked` tells of those
            chain = " → ".join(map(str, context.install.chain(context.tracked_names, build.name)))
            severity, summary = Severity.INFO, f"{build} is published only as source, so the install builds it"
            if not all(listed.sdist for listed in context.evidence.listed(context.cell, build.name)):
                severity, summary = Severity.WARNING, f"{build} has no wheel here, so the install would compile it"
            if is_nvidia_wheel(build.name):
                severity = Severity.ERROR
            fix = f"Publish a wheel of {build} for these cells, or require a version that has one."
            yield Finding(CHECK.name, severity, build.name, summary, (chain, f"File: {build.file}"), fix)
