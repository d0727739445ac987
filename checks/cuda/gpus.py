"""GPUs by name and by compile target, and which code runs on which."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Coverage = Literal["native", "ptx"]


@dataclass(frozen=True, slots=True)
class Gpu:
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

    def __str__(self) -> str:
        return f"{self.target} ({', '.join(self.names)})" if self.names else self.target


# Target, family, names to show, and a pattern for the other words that name a GPU of this target.
_TABLE = (
    ("sm_30", "Kepler", "Tesla K10, GTX 680", r"k10|gtx (6[5-9]0|7[67]0)|k([2-5]000|4200)|k520"),
    ("sm_35", "Kepler", "Tesla K20, Tesla K40, GTX 780", r"k[24]0(xm|[cmstx]|st)?|gtx titan|k6000|k5200"),
    ("sm_37", "Kepler", "Tesla K80", r"k80"),
    ("sm_50", "Maxwell", "GTX 750, Quadro K2200", r"k620|k1200|k2200|m10|gtx (8[56]0|9[56]0)m|9[34]0mx?"),
    ("sm_52", "Maxwell", "Tesla M40, Tesla M60, GTX 970, GTX 980", r"m[46]0?|m[2456]000|gtx 9[5-8]0m?|gtx titan x"),
    ("sm_53", "Maxwell", "Jetson Nano", r"nano|tx1|tegra x1"),
    ("sm_60", "Pascal", "Tesla P100", r"g?p100"),
    ("sm_61", "Pascal", "Tesla P4, Tesla P40, GTX 10 series", r"p40?|p6|p[1-6][02]00|gtx? 10[3-8]0|titan xp?"),
    ("sm_62", "Pascal", "Jetson TX2", r"tx2"),
    ("sm_70", "Volta", "V100, Titan V", r"g?v100s?"),
    ("sm_72", "Volta", "Jetson Xavier", r"xavier"),
    (
        "sm_75", "Turing", "T4, GTX 16 series, RTX 20 series",
        r"t4g|t(400|[56]00|1000|1200|2000)|gtx 16[3-6]0|rtx 20[678]0|titan rtx|quadro rtx \d000|rtx 8000",
    ),
    ("sm_80", "Ampere", "A100, A30", r"a800|a100x"),
    ("sm_86", "Ampere", "A10, A40, RTX A6000, RTX 30 series", r"a10[gm]|a16|a2|a[1-6][05]00|rtx (30[5-9]|205)0"),
    ("sm_87", "Ampere", "Jetson Orin", r"orin( nano)?"),
    ("sm_89", "Ada", "L4, L40, RTX 40 series", r"l40[sg]|l20?|rtx 40[5-9]0d?|(rtx \d{3,4} )?ada"),
    ("sm_90", "Hopper", "H100, H200, GH200", r"h800|h20"),
    ("sm_100", "Blackwell", "B200, GB200", r"b100"),
    ("sm_103", "Blackwell", "B300, GB300", r"gb300"),
    ("sm_110", "Blackwell", "Jetson Thor", r"thor"),
    ("sm_120", "Blackwell", "RTX 50 series, RTX PRO 6000", r"rtx 50[5-9]0d?|rtx pro \d{3,4}"),
    ("sm_121", "Blackwell", "GB10, DGX Spark", r"spark"),
    ("gfx803", "GCN 4", "Radeon RX 580", r"rx [45][78]0|mi[68]"),
    ("gfx900", "Vega", "Instinct MI25, Radeon RX Vega", r"mi25|vega (56|64)"),
    ("gfx906", "Vega", "Instinct MI50, Instinct MI60, Radeon VII", r"mi[56]0|radeon pro vii"),
    ("gfx908", "CDNA", "Instinct MI100", r"mi100"),
    ("gfx90a", "CDNA 2", "Instinct MI210, Instinct MI250", r"mi2[015]0x?"),
    ("gfx942", "CDNA 3", "Instinct MI300X, Instinct MI300A, Instinct MI325X", r"mi3(00|08|25)[ax]?"),
    ("gfx950", "CDNA 4", "Instinct MI350X, Instinct MI355X", r"mi35[05]x?"),
    ("gfx1010", "RDNA", "Radeon RX 5700", r"rx 5[67]00"),
    ("gfx1030", "RDNA 2", "Radeon RX 6800, Radeon RX 6900, Radeon PRO W6800", r"rx 6(80|90|95)0|w6800|v620"),
    ("gfx1031", "RDNA 2", "Radeon RX 6700", r"rx 67[05]0"),
    ("gfx1032", "RDNA 2", "Radeon RX 6600", r"rx 66[05]0|w6600"),
    ("gfx1100", "RDNA 3", "Radeon RX 7900, Radeon PRO W7900", r"(rx )?7900|w7[89]00"),
    ("gfx1101", "RDNA 3", "Radeon RX 7800, Radeon RX 7700", r"(rx )?7[78]00|w7700|v710"),
    ("gfx1102", "RDNA 3", "Radeon RX 7600", r"rx 7600"),
    ("gfx1103", "RDNA 3", "Radeon 780M", r"7[68]0m"),
    ("gfx1150", "RDNA 3.5", "Radeon 890M", r"8[89]0m|strix point"),
    ("gfx1151", "RDNA 3.5", "Radeon 8060S", r"80[56]0s|strix halo|ryzen ai max"),
    ("gfx1200", "RDNA 4", "Radeon RX 9060", r"rx 9060"),
    ("gfx1201", "RDNA 4", "Radeon RX 9070, Radeon AI PRO R9700", r"rx 9070|r9700"),
)  # fmt: skip

GPUS = tuple(Gpu(target, family, tuple(names.split(", "))) for target, family, names, _ in _TABLE)
_BY_TARGET = {gpu.target: gpu for gpu in GPUS}

# Builds are only known to work on these boards when they name the board's own target.
_JETSONS = frozenset({53, 62, 72, 87, 110})
_RENAMED = {101: 110}  # Thor was 10.1 before CUDA 13

# AMD's generic targets, each with the processors that it serves.
_GENERIC = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(4\d|50)",
    "gfx10-1-generic": r"gfx101\d",
    "gfx10-3-generic": r"gfx103\d",
    "gfx11-generic": r"gfx11[05]\d",
    "gfx12-generic": r"gfx120\d",
}

_NVIDIA_TARGET = re.compile(r"(?:sm|compute)_(\d{2,3})([af]?)")
_AMD_TARGET = re.compile(r"gfx(\d{1,2})(\d)([0-9a-f])")


def find_gpu(name: str) -> Gpu:
    """The GPU of a product name, a compile target or a compute capability. Raises ValueError.

    >>> [find_gpu(name).target for name in ("Tesla K40m", "NVIDIA A100-SXM4-80GB", "8.6", "MI300X")]
    ['sm_35', 'sm_80', 'sm_86', 'gfx942']
    """
    text = name.strip().lower()
    if match := re.fullmatch(r"(?:sm|compute|cc)?[ _-]?(\d{1,2})\.?(\d)[af]?", text):
        number = int(match[1] + match[2])
        if gpu := _BY_TARGET.get(f"sm_{_RENAMED.get(number, number)}"):
            return gpu
        if text.startswith("sm") and number > max(gpu.capability for gpu in GPUS):
            return Gpu(f"sm_{number}", "NVIDIA", ())
    elif _AMD_TARGET.fullmatch(target := text.partition(":")[0]):
        return _BY_TARGET.get(target) or Gpu(target, "AMD", ())
    else:
        words = _words(text)
        found = [(len(match[0]), gpu) for gpu, pattern in _patterns() for match in pattern.finditer(words)]
        if found:
            return max(found, key=lambda each: each[0])[1]  # "Orin Nano" is no "Nano"
    raise ValueError(
        f"{name!r} is not a GPU known here. Give a product name (A100, RTX 4090, MI300X), "
        "a compute capability (8.6) or a target (sm_80, gfx942)"
    )


def coverage(gpu: Gpu, targets: Iterable[str], ptx: Iterable[str] = ()) -> Coverage | None:
    """How a build with machine code for `targets` and with `ptx` runs on a GPU; None if it does not."""
    if gpu.vendor == "AMD":
        served = (each == gpu.target or re.fullmatch(_GENERIC.get(each, "$^"), gpu.target) for each in targets)
        return "native" if any(served) else None
    if any(_runs(each, gpu.capability, compiled=True) for each in targets):
        return "native"
    return "ptx" if any(_runs(each, gpu.capability, compiled=False) for each in ptx) else None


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


def _words(text: str) -> str:
    """Lower-case words, with a maker's prefix parted from its number: `RTX4090Ti` is `rtx 4090 ti`."""
    spaced = re.sub(r"\b(rtx|gtx|rx)(?=a?\d)", r"\1 ", re.sub(r"[^a-z0-9]+", " ", text.lower()))
    return re.sub(r"(?<=\d)(?=(ti|super|xtx?)\b)", " ", spaced).strip()


@lru_cache(maxsize=1)
def _patterns() -> list[tuple[Gpu, re.Pattern[str]]]:
    return [
        (gpu, re.compile(rf"\b(?:{alternative})\b"))
        for gpu, row in zip(GPUS, _TABLE, strict=True)
        for alternative in (row[3], *map(_words, gpu.names))
    ]
