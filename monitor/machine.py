"""What this machine is, and the machine that options describe."""

import logging
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from checks.advice.answers import Machine
from checks.cuda.gpus import Gpu, find_gpu
from checks.cuda.toolkits import driver_in, driver_order
from checks.model.cell import Platform
from monitor.errors import parsed

log = logging.getLogger(__name__)

PATIENCE = 15  # seconds; nvidia-smi hangs when its driver does


def local_platform() -> str:
    return str(Platform.of(platform.system(), platform.machine()))


def local_python() -> str:
    threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return f"{sys.version_info.major}.{sys.version_info.minor}{threading}"


def local_glibc() -> tuple[int, int] | None:
    name, version = platform.libc_ver()
    return _major_minor(version) if name == "glibc" else None


def local_macos() -> tuple[int, int] | None:
    return _major_minor(platform.mac_ver()[0])


def local_archspec() -> str | None:
    """This processor's level of x86-64, as conda names it."""
    flags = set(Path("/proc/cpuinfo").read_text().split()) if local_platform() == "linux-x86_64" else set()
    levels = (("x86_64_v4", "avx512vl"), ("x86_64_v3", "avx2"), ("x86_64_v2", "sse4_2"), ("x86_64", "sse2"))
    return next((level for level, flag in levels if flag in flags), None)


def _major_minor(version: str) -> tuple[int, int] | None:
    match = re.match(r"(\d+)\.(\d+)", version)
    return (int(match[1]), int(match[2])) if match else None


def local_gpu() -> tuple[Gpu | None, str | None]:
    """The first GPU that `nvidia-smi` lists, which CUDA programs use by default, and its driver's version."""
    program = shutil.which("nvidia-smi")
    if not program:
        return None, None
    # Drivers before 510 refuse the whole query if it asks for the capability.
    row = _query(program, "driver_version,name,compute_cap") or _query(program, "driver_version,name")
    if not row:
        log.warning("nvidia-smi lists no GPU; name yours with --gpu and --driver")
        return None, None
    driver, *descriptions = row
    for description in reversed(descriptions):
        with suppress(ValueError):
            return find_gpu(f"sm_{description}" if description[:1].isdigit() else description), driver
    log.warning("nvidia-smi lists a GPU that is not known here (%s); name its target with --gpu", descriptions[0])
    return None, driver


def _query(program: str, fields: str) -> list[str] | None:
    command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE, check=True)
        row = [field.strip() for field in done.stdout.partition("\n")[0].split(",")]
        driver_order(row[0])
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return row if len(row) > 1 else None


def machine_of(
    python: str | None, platform: str | None = None, gpu: str | None = None, driver: str | None = None
) -> Machine:
    """Fill in what is left out from this machine: its GPU if the platform is its own, its system if none is named."""
    named = platform or local_platform()
    gpus, driver = gpus_of([gpu] if gpu is not None else [], driver, detect=named == local_platform())
    system = (None, None, None) if platform else (local_glibc(), local_macos(), local_archspec())
    return Machine(named, python or local_python(), next(iter(gpus), None), driver, *system)


def gpus_of(names: list[str], driver: str | None, *, detect: bool) -> tuple[list[Gpu], str | None]:
    """Read `--gpu` and `--driver`. With `detect`, what is left out comes from `nvidia-smi`."""
    driver = None if driver is None else parsed("--driver", driver_in, driver)
    gpus = [parsed("--gpu", find_gpu, name) for name in names if name.strip().lower() != "none"]
    may_be_nvidia = not names or any(gpu.vendor == "NVIDIA" for gpu in gpus)
    own_gpu, own_driver = local_gpu() if detect and may_be_nvidia and not (gpus and driver) else (None, None)
    return gpus or list(filter(None, [own_gpu])), driver or own_driver
