"""Failures that come from the testing machine or the sandbox, and that users therefore need not meet."""

import re
from collections.abc import Sequence

from checks.linking.system import OPENMP, System
from checks.model.cell import Platform
from checks.model.smoke import SmokeFailure, SmokeOutcome

KILLED = "SIGKILL"
_NO_DRIVER = re.compile(
    r"Found no NVIDIA driver|NVIDIA driver on your system is too old|CUDA driver version is insufficient"
    r"|cudaError(InsufficientDriver|NoDevice)|CUDA_ERROR_(NO_DEVICE|STUB_LIBRARY)|CUDA driver library cannot be found"
    r"|no (CUDA|ROCm)-capable device|No (CUDA|HIP) GPUs are available|hipErrorNoDevice"
    r"|NVMLError_(LibraryNotFound|DriverNotLoaded)|(dlopen|Could not find module)\W+(libcuda\.so|nvcuda\.dll)",
    re.IGNORECASE,
)
_SANDBOX = (
    (re.compile(r"Network is unreachable|Temporary failure in name resolution"), "it needs the network"),
    (re.compile(r"Read-only file system"), "it writes outside its home folder and /tmp"),
    (re.compile(r"No space left on device|File too large"), "it writes more than the limit on disk"),
)
_NOT_LOADED = re.compile(r"([\w.+-]+\.so[\d.]*): cannot open shared object file")


def machine_fault(failure: SmokeFailure, provided: Sequence[str] | None, confined: bool) -> str | None:
    """Return why a failure says nothing about the build, or None. `provided` is the watch's `host_provides`."""
    if failure.outcome in (SmokeOutcome.HUNG, SmokeOutcome.OVER_LIMIT):
        return None
    if failure.what == KILLED:
        return "the system killed the test, most likely for lack of memory"
    # Packages print warnings about drivers and then carry on, so only the last words of a crash count.
    text = failure.text if failure.outcome is SmokeOutcome.RAISED else "\n".join(failure.output[-3:])
    if _NO_DRIVER.search(text):
        return "it needs a GPU and its driver, which the testing machine lacks"
    host = System(Platform("linux", "x86_64"), host_provides=OPENMP if provided is None else tuple(provided))
    for soname in _NOT_LOADED.findall(text):
        if host.promises(soname):
            return f"it needs {soname}, which users' machines provide and the testing machine lacks"
    for pattern, reason in _SANDBOX if confined else ():
        if pattern.search(text):
            return f"{reason}, which the sandbox does not allow"
    return None
