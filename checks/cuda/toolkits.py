"""What each CUDA toolkit asks of a driver, and the GPUs that it can build for."""

import re
from functools import lru_cache

from checks.cuda.gpus import Gpu
from checks.model.cell import parse_platform
from checks.model.tables import read_table

# For text in lower case. An exported dashboard uses it too, in JavaScript.
DRIVER_PATTERN = r"(?:^[rv]?|driver(?: version)? *:? *)([1-9]\d{2,3}(?:\.\d{1,5})*)(?:\.[x*]+)*(?![^\s|])"

_TABLE = read_table("checks.cuda", "toolkits.toml")
_DRIVER_OF_MINOR: dict[tuple[int, ...], list[str]] = {
    tuple(map(int, toolkit.split("."))): drivers for toolkit, drivers in _TABLE["driver_of_toolkit"].items()
}
_OLDEST_GPU: dict[int, int] = {int(major): gpu for major, gpu in _TABLE["oldest_gpu"].items()}
_FIRST_TOOLKIT: dict[int, tuple[int, ...]] = {int(gpu): tuple(cuda) for gpu, cuda in _TABLE["first_toolkit"].items()}
_FIRST_DRIVER: dict[int, str] = {int(gpu): driver for gpu, driver in _TABLE["first_driver"].items()}
_FIRST_WITH_MINOR_COMPATIBILITY = 11


def oldest_driver(gpu: Gpu) -> str | None:
    """Return the oldest driver that knows a GPU, whatever toolkit a build was made with. None if any will do.

    For a GPU newer than the table, that of the newest before it, which is a lower bound. Branches are the same on
    every platform.
    """
    earlier = [capability for capability in _FIRST_DRIVER if capability <= gpu.capability]
    return _FIRST_DRIVER[max(earlier)] if earlier else None


def minimum_driver(cuda: tuple[int, ...], platform: str, *, ptx: bool = False) -> str | None:
    """The oldest driver that runs a toolkit's machine code, or with `ptx` compiles its PTX.

    For a toolkit newer than the table, that of the newest one in it, which is a lower bound. None if unknown.
    """
    if not cuda:
        return None
    exact = len(cuda) > 1 and (ptx or cuda[0] < _FIRST_WITH_MINOR_COMPATIBILITY)
    wanted = (cuda[0], cuda[1] if exact else 0)
    known = [version for version in _DRIVER_OF_MINOR if version <= wanted]
    return _DRIVER_OF_MINOR[max(known)][parse_platform(platform).system == "windows"] if known else None


def toolkit_supports(cuda: tuple[int, ...], gpu: Gpu) -> bool | None:
    """Whether a toolkit can make machine code that runs on a GPU; None if that cannot be told."""
    if not cuda:
        return None
    if gpu.vendor != "NVIDIA" or too_old_for(cuda, gpu):
        return False
    if cuda[0] not in _OLDEST_GPU or gpu.capability > max(_FIRST_TOOLKIT):
        return None
    first = _FIRST_TOOLKIT.get(gpu.capability, (0, 0))
    if len(cuda) == 1 and cuda[0] == first[0] and first[1]:
        return None
    return (*cuda, 0)[:2] >= first


def too_old_for(cuda: tuple[int, ...], gpu: Gpu) -> bool:
    """Whether the toolkit has given the GPU up, so that not even PTX can reach it."""
    floors = [oldest for major, oldest in _OLDEST_GPU.items() if cuda and major <= cuda[0]]
    return gpu.vendor == "NVIDIA" and gpu.capability < max(floors, default=0)


def driver_in(text: str) -> str:
    """Take the version out of `R535`, `535.x` or the top line of `nvidia-smi`. Raises ValueError."""
    if match := re.search(DRIVER_PATTERN, text.strip().lower()):
        return match[1]
    raise ValueError(f"{text!r} is not an NVIDIA driver version such as 535.104.05 or 550")


def driver_order(driver: str) -> tuple[int, ...]:
    """Raises ValueError."""
    return tuple(map(int, driver_in(driver).split(".")))


def driver_suffices(driver: str, minimum: str | None) -> bool:
    """A driver given by its branch alone, as `525`, counts as the newest of that branch."""
    have = driver_order(driver)
    return minimum is None or have >= driver_order(minimum)[: len(have)]


@lru_cache(maxsize=4096)  # an export asks for every machine
def needed_driver(cuda: tuple[int, ...], platform: str, gpu: Gpu | None, *, ptx: bool = False) -> str | None:
    """Return the oldest driver that both runs the toolkit's code and knows the GPU."""
    drivers = [minimum_driver(cuda, platform, ptx=ptx), oldest_driver(gpu) if gpu else None]
    return max(filter(None, drivers), key=driver_order, default=None)
