"""`cuda-mismatch`: an NVIDIA library of the install, other than NCCL, belongs to another CUDA major."""

from collections.abc import Iterable, Iterator

from checks.context.check import Check
from checks.context.diagnosis import Diagnosis
from checks.context.install import InstallContext
from checks.context.toolkit import ForeignLibrary, foreign_in_install, foreign_libraries
from checks.cuda.packages import is_nccl
from checks.model.finding import Finding, Severity
from checks.model.level import Level

CHECK = Check("cuda-mismatch")


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    return _describe(foreign_in_install(context))


@CHECK.on_failure
def in_target(diagnosis: Diagnosis) -> Iterator[Finding]:
    return _describe(foreign_libraries(diagnosis.cell, diagnosis.partial_install, diagnosis.tracked))


def _describe(libraries: Iterable[ForeignLibrary]) -> Iterator[Finding]:
    for library in libraries:
        if not is_nccl(name := library.build.name):
            yield Finding(CHECK.name, Severity.ERROR, name, library.summary, library.evidence, library.fix)
