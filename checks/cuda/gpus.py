"""GPUs by name and by compile target, and which code runs on which."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from checks.model.tables import read_table
from checks.model.wording import listing

_TABLE = read_table("checks.cuda", "gpus.toml")  # which says what each part means

NAME_REWRITES: list[list[str]] = _TABLE["rewrites"]  # each a pattern and its replacement

Coverage = Literal["native", "ptx"]


class Gpu(Struct, frozen=True):
    """All the GPUs that share one compile target."""

    target: str  # "sm_35", "gfx90a"
    family: str
    names: tuple[str, ...]

    @property
    def vendor(self) -> Literal["NVIDIA", "AMD"]:
        return "NVIDIA" if self.target.startswith("sm_") else "AMD"

    @property
    def capability(self) -> int:
        """Ten times NVIDIA's compute capability; 0 for AMD."""
        return int(self.target[3:]) if self.vendor == "NVIDIA" else 0

    @property
    def best_known(self) -> str:
        """Its most used card, with the target: `V100 (sm_70)`."""
        return f"{self.names[0]} ({self.target})" if self.names else self.target

    def __str__(self) -> str:
        return f"{self.target} ({', '.join(self.names)})" if self.names else self.target


GPUS = tuple(Gpu(target, family, tuple(names)) for target, (family, names, _) in _TABLE["targets"].items())
_BY_TARGET = {gpu.target: gpu for gpu in GPUS}

# Builds are only known to work on these boards when they name the board's own target.
_JETSONS = frozenset({53, 62, 72, 87, 110})
_RENAMED = {101: 110}  # Thor was 10.1 before CUDA 13

_NVIDIA_TARGET = re.compile(r"(?:sm|compute)_(\d{2,3})([af]?)")
_AMD_TARGET = re.compile(r"gfx(\d{1,2})(\d)([0-9a-f])")


@lru_cache(maxsize=256)
def find_gpu(name: str) -> Gpu:
    """Find the GPU of a product name, a compile target or a compute capability. Raises ValueError.

    >>> [find_gpu(name).target for name in ("Tesla K40m", "NVIDIA A100-SXM4-80GB", "8.6", "MI300X")]
    ['sm_35', 'sm_80', 'sm_86', 'gfx942']
    """
    text = name.strip().lower()
    if match := re.fullmatch(r"(?:sm|compute|cc)?[ _-]?(\d{1,2})\.?(\d)[af]?", text):
        gpu = gpu_of(f"sm_{match[1]}{match[2]}")
        if gpu and (gpu in GPUS or (text.startswith("sm") and gpu.capability > max(one.capability for one in GPUS))):
            return gpu
    elif text.startswith("gfx") and (gpu := gpu_of(text.partition(":")[0])):
        return gpu
    words = _words(text[:200])
    found = [(len(match[0]), gpu) for pattern, gpu in name_patterns() for match in re.finditer(pattern, words)]
    if found and (gpu := max(found, key=lambda length_and_gpu: length_and_gpu[0])[1]):  # "Orin Nano" is no "Nano"
        return gpu
    raise ValueError(
        f"{name!r} is not a GPU known here. Give a product name (A100, RTX 4090, MI300X), "
        "a compute capability (8.6) or a target (sm_80, gfx942)"
    )


def coverage(gpu: Gpu, targets: Iterable[str], ptx: Iterable[str] = ()) -> Coverage | None:
    """How a build with machine code for `targets` and with `ptx` runs on a GPU; None if it does not."""
    if gpu.vendor == "AMD":
        served = (name == gpu.target or re.fullmatch(_TABLE["generic"].get(name, "$^"), gpu.target) for name in targets)
        return "native" if any(served) else None
    if any(_runs(target, gpu.capability, compiled=True) for target in targets):
        return "native"
    return "ptx" if any(_runs(target, gpu.capability, compiled=False) for target in ptx) else None


def covered(targets: Iterable[str], ptx: Iterable[str] = ()) -> dict[Gpu, Coverage]:
    """Every GPU that a build runs on, ascending, with those that only its own targets tell of."""
    targets, ptx = tuple(targets), tuple(ptx)
    named = {gpu for target in targets if (gpu := gpu_of(target))}
    gpus = sorted({*GPUS, *named}, key=lambda gpu: target_order(gpu.target))
    return {gpu: how for gpu in gpus if (how := coverage(gpu, targets, ptx))}


def gpu_of(target: str) -> Gpu | None:
    """The GPU that a target is named after, even one that is not in the table; None for a generic target."""
    if match := _NVIDIA_TARGET.fullmatch(target):
        name = f"sm_{_RENAMED.get(int(match[1]), int(match[1]))}"
        return _BY_TARGET.get(name) or Gpu(name, "NVIDIA", ())
    return _BY_TARGET.get(target) or (Gpu(target, "AMD", ()) if _AMD_TARGET.fullmatch(target) else None)


def is_jetson(gpu: Gpu) -> bool:
    return gpu.capability in _JETSONS


def target_order(target: str) -> tuple[int, int, str]:
    """NVIDIA before AMD, and by number: sm_90 comes before sm_100, gfx90a before gfx1030."""
    if match := _NVIDIA_TARGET.fullmatch(target):
        return 0, int(match[1]), match[2]
    if match := _AMD_TARGET.fullmatch(target):
        return 1, int(match[1]), match[2] + match[3]
    return 2, 0, target


def _runs(target: str, capability: int, *, compiled: bool) -> bool:
    match = _NVIDIA_TARGET.fullmatch(target)
    if not match:
        return False
    number, suffix = _RENAMED.get(int(match[1]), int(match[1])), match[2]
    if suffix == "a" or (compiled and capability in _JETSONS):
        return capability == number
    if compiled or suffix == "f":
        return capability // 10 == number // 10 and capability >= number
    return capability >= number


def cards(gpus: Iterable[Gpu], most: int = 4) -> str:
    """List the best known card of each, the most used first."""
    ranks = {target: rank for rank, target in enumerate(_TABLE["most_used"])}
    ordered = sorted(gpus, key=lambda gpu: (ranks.get(gpu.target, len(ranks)), target_order(gpu.target)))
    return listing((gpu.best_known for gpu in ordered), most)


def name_patterns() -> list[tuple[str, Gpu | None]]:
    """List the patterns that a name is searched for after NAME_REWRITES. The longest match wins; None refuses it."""
    patterns = {gpu: [*_TABLE["targets"][gpu.target][2].split(" | "), *map(_words, gpu.names)] for gpu in GPUS}
    rows = [(None, [_TABLE["other_hardware"]]), *patterns.items()]
    return [(rf"\b(?:{pattern})\b", gpu) for gpu, own in rows for pattern in own if pattern]


def _words(text: str) -> str:
    words = text.lower()
    for pattern, replacement in NAME_REWRITES:
        words = re.sub(pattern, replacement, words)
    return words
