"""What each CUDA toolkit asks of a driver, and the GPUs that it can build for."""

import re

from checks.cuda.gpus import Gpu
from checks.model.platform import parse_platform

# For text in lower case. An exported dashboard uses it too, in JavaScript.
DRIVER_PATTERN = r"(?:^[rv]?|driver(?: version)? *:? *)([1-9]\d{2,3}(?:\.\d{1,5})*)(?:\.[x*]+)*(?![^\s|])"

# The driver that each toolkit came with, on Linux and on Windows. PTX needs it.
_DRIVER_OF_MINOR = {
    (9, 0): ("384.81", "385.54"),
    (9, 1): ("390.46", "391.29"),
    (9, 2): ("396.26", "397.44"),
    (10, 0): ("410.48", "411.31"),
    (10, 1): ("418.39", "418.96"),
    (10, 2): ("440.33", "441.22"),
    (11, 0): ("450.80.02", "452.39"),
    (11, 1): ("455", "456"),
    (11, 2): ("460", "460"),
    (11, 3): ("465", "465"),
    (11, 4): ("470", "471"),
    (11, 5): ("495", "496"),
    (11, 6): ("510", "511"),
    (11, 7): ("515", "516"),
    (11, 8): ("520", "520"),
    (12, 0): ("525.60.13", "528.33"),
    (12, 1): ("530", "531"),
    (12, 2): ("535", "536"),
    (12, 3): ("545", "545"),
    (12, 4): ("550", "551"),
    (12, 5): ("555", "555"),
    (12, 6): ("560", "560"),
    (12, 8): ("570", "570"),
    (12, 9): ("575", "576"),
    (13, 0): ("580.65.06", "580"),
    (13, 1): ("590", "590"),
    (13, 2): ("595", "595"),
    (13, 3): ("610", "610"),
    (13, 4): ("615", "615"),
    (13, 5): ("620", "620"),
}
_FIRST_WITH_MINOR_COMPATIBILITY = 11

_OLDEST_GPU = {9: 30, 10: 30, 11: 35, 12: 50, 13: 75}

# The first toolkit whose machine code runs on each later GPU: code for 8.0 serves 8.6 and 8.9 too.
_FIRST_TOOLKIT = {
    75: (10, 0), 80: (11, 0), 86: (11, 0), 87: (11, 4), 89: (11, 0), 90: (11, 8),
    100: (12, 8), 103: (12, 8), 107: (12, 8), 110: (12, 8), 120: (12, 8), 121: (12, 8),
}  # fmt: skip

# The first driver branch that knows a GPU: that of the first toolkit to name its target.
_FIRST_DRIVER = {
    70: "384", 75: "410", 80: "450", 86: "455", 89: "520", 90: "520",
    100: "570", 103: "575", 107: "615", 110: "580", 120: "570", 121: "575",
}  # fmt: skip


def oldest_driver(gpu: Gpu, platform: str = "linux-x86_64") -> str | None:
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
    if gpu.vendor != "NVIDIA":
        return False
    if too_old_for(cuda, gpu):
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
