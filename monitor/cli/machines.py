"""The machine that options describe."""

from checks.advice.answers import Machine
from checks.cuda.gpus import Gpu, find_gpu
from checks.cuda.toolkits import driver_in
from monitor import machine as local
from monitor.errors import parsed


def machine_of(
    python: str | None, platform: str | None = None, gpu: str | None = None, driver: str | None = None
) -> Machine:
    """Fill in what is left out from this machine: its GPU if the platform is its own, its system if none is named."""
    named = platform or local.local_platform()
    gpus, driver = gpus_of([gpu] if gpu is not None else [], driver, detect=named == local.local_platform())
    system = (None, None, None) if platform else (local.local_glibc(), local.local_macos(), local.local_archspec())
    return Machine(named, python or local.local_python(), next(iter(gpus), None), driver, *system)


def gpus_of(names: list[str], driver: str | None, *, detect: bool) -> tuple[list[Gpu], str | None]:
    """Read `--gpu` and `--driver`. With `detect`, what is left out comes from `nvidia-smi`."""
    driver = None if driver is None else parsed("--driver", driver_in, driver)
    gpus = [parsed("--gpu", find_gpu, name) for name in names if name.strip().lower() != "none"]
    may_be_nvidia = not names or any(gpu.vendor == "NVIDIA" for gpu in gpus)
    own_gpu, own_driver = local.local_gpu() if detect and may_be_nvidia and not (gpus and driver) else (None, None)
    return gpus or list(filter(None, [own_gpu])), driver or own_driver
