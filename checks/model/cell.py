"""Cells of the build matrix: their variants, platforms and Pythons, and how sets of them are named."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

DEFAULT = "default"
ROCM_PREVIEW = "rocm-preview"
# Each platform, with its folder in a conda channel.
SUBDIRS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "windows-x86_64": "win-64",
    "windows-arm64": "win-arm64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-64",
}
PLATFORMS = tuple(SUBDIRS)
ANY_PYTHON = "any"
LATEST_PATCH = 99  # a cell stands for the latest patch release of its Python
DEFAULT_MACOS = (14, 0)

_LABEL = re.compile(
    r"(?<![a-z])(?:cu(?:da)?(?P<cuda>\d+(?:\.\d{1,2}(?![a-z\d]))?)"
    r"|(?P<rocm>rocm\d+(?:\.\d+(?![a-z\d]))*)|(?P<plain>cpu|xpu)(?![a-z]))"
)
_MARKER_NAMES = {
    "linux": ("posix", "linux", "Linux"),
    "windows": ("nt", "win32", "Windows"),
    "macos": ("posix", "darwin", "Darwin"),
}


class Variant(NamedTuple):
    """The accelerator that a build is for. `cu126` is `("cu", (12, 6))`; a name with no version is its own family."""

    family: str
    version: tuple[int, ...] = ()

    @property
    def cuda(self) -> tuple[int, ...]:
        """The CUDA version as far as the name gives it; empty for other families."""
        return self.version if self.family == "cu" else ()

    @property
    def is_gpu(self) -> bool:
        return self.family in ("cu", "rocm", "xpu")


@lru_cache(maxsize=1024)
def parse_variant(name: str) -> Variant:
    if match := re.fullmatch(r"cu(\d+)", name):
        digits = match[1]
        cut = 2 if digits[0] in "12" else 1  # cu92 is 9.2, cu102 is 10.2, cu12 is 12
        return Variant("cu", tuple(int(part) for part in (digits[:cut], digits[cut:]) if part))
    if match := re.fullmatch(r"rocm(\d+(?:\.\d+)*)", name):
        return Variant("rocm", tuple(map(int, match[1].split("."))))
    return Variant("rocm" if name == ROCM_PREVIEW else name)


def preview_variant(version: str) -> str | None:
    """Name the folder that may hold a build for an unreleased toolkit, such as `2.15.0+rocm10.2.0a20260916`."""
    return ROCM_PREVIEW if re.search(r"\+.*rocm[\d.]+(a|b|rc|dev)\d", version) else None


def split_label(text: str) -> tuple[str | None, str]:
    """The variant that a local version or conda build string names, and the text without it.

    >>> split_label("g1a2b3c4.cu129")
    ('cu129', 'g1a2b3c4')
    """
    match = _LABEL.search(text)
    if not match:
        return None, text
    name = "cu" + match["cuda"].replace(".", "") if match["cuda"] else match["rocm"] or match["plain"]
    return name, (text[: match.start()].rstrip(".") + text[match.end() :]).strip(".")


@lru_cache(maxsize=4096)
def variant_in_name(project: str) -> str | None:
    """`cu12` for `cudf-cu12`, `jax-cuda12-plugin` and `cupy-cuda12x`."""
    match = re.search(r"-cu(?:da)?(\d{2,3})x?(?:-|$)", project)
    return f"cu{match[1]}" if match else None


@lru_cache(maxsize=4096)
def fits_variant(labelled: str | None, wanted: str) -> bool:
    """Whether a file with this label serves a cell of `wanted`. `cu12` and `cu126` match each other."""
    if labelled is None or wanted == DEFAULT:
        return True
    have, want = parse_variant(labelled), parse_variant(wanted)
    if not want.version and want.family not in ("cpu", "xpu"):  # a publisher's own name: cpu-cxx11-abi, rocm
        inner = split_label(wanted)[0]
        return fits_variant(labelled, inner) if inner else have.family == want.family
    return have.family == want.family and all(a == b for a, b in zip(have.version, want.version, strict=False))


def family_name(variant: str, beside: str) -> str:
    """Name a variant as users do, such as `CUDA`; by its label if it is of one family with `beside`."""
    family = parse_variant(variant).family
    names = {"cu": "CUDA", "rocm": "ROCm", "cpu": "CPU", "xpu": "XPU"}
    return variant if family == parse_variant(beside).family else names.get(family, variant)


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def is_glob(variant: str) -> bool:
    return any(mark in variant for mark in "*?[")


class Platform(NamedTuple):
    """`linux-x86_64` is `("linux", "x86_64")`."""

    system: str  # linux, windows or macos
    processor: str  # as that system spells it: x86_64, aarch64 or arm64

    def __str__(self) -> str:
        return f"{self.system}-{self.processor}"

    @property
    def machine(self) -> str:
        """The processor under one name on every system, as `Library.machine` gives it."""
        return "aarch64" if self.processor == "arm64" else self.processor

    @classmethod
    def of(cls, system: str, machine: str) -> "Platform":
        """Name a platform from any usual spelling of its parts, such as `Darwin` and `AMD64`."""
        system = system.lower().replace("darwin", "macos")
        processor = machine.lower().replace("amd64", "x86_64")
        if processor in ("aarch64", "arm64"):
            processor = "aarch64" if system == "linux" else "arm64"
        return cls(system, processor)


@cache
def parse_platform(name: str) -> Platform:
    system, _, processor = name.partition("-")
    return Platform(system, processor)


@cache
def marker_environment(platform: str, python: str, macos: tuple[int, int] = DEFAULT_MACOS) -> dict[str, str]:
    """Return the PEP 508 marker values of CPython on a platform. Callers share the result, and must not change it."""
    system, processor = parse_platform(platform)
    os_name, sys_platform, platform_system = _MARKER_NAMES[system]
    minor = python.rstrip("t")
    darwin = f"{macos[0] + 9 if macos[0] < 26 else macos[0] - 1}.0.0"
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{minor}.{LATEST_PATCH}",
        "os_name": os_name,
        "platform_machine": processor.replace("x86_64", "amd64").upper() if system == "windows" else processor,
        "platform_python_implementation": "CPython",
        "platform_release": {"linux": "6.0.0", "windows": "11", "macos": darwin}[system],
        "platform_system": platform_system,
        "platform_version": "",
        "python_full_version": f"{minor}.{LATEST_PATCH}",
        "python_version": minor,
        "sys_platform": sys_platform,
    }


class Verdict(StrEnum):
    OK = "ok"
    PENDING = "pending"
    STALE = "stale"
    WRONG_VARIANT = "wrong-variant"
    FAILS = "fails"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    RETIRED = "retired"

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.STALE, Verdict.WRONG_VARIANT, Verdict.FAILS, Verdict.BROKEN)


class Cell(NamedTuple):
    variant: str
    platform: str
    python: str

    @property
    def name(self) -> str:
        return "/".join(self)

    @property
    def system(self) -> str:
        return parse_platform(self.platform).system

    @classmethod
    def parse(cls, name: str) -> "Cell":
        """The cell of a `variant/platform/python` name. Raises ValueError for any other shape."""
        variant, platform, python = name.split("/")
        return cls(variant, platform, python)


@lru_cache(maxsize=1024)
def variant_of(cell: Cell) -> Variant:
    """Parse a cell's variant. A publisher's own name, such as `cu126-full`, counts as the variant within it."""
    return parse_variant(split_label(cell.variant)[0] or cell.variant)


def python_order(python: str) -> tuple[int, ...]:
    """3.9 before 3.10, 3.13 before 3.13t, `any` last."""
    if python == ANY_PYTHON:
        return (99,)
    return (*map(int, python.rstrip("t").split(".")), python.endswith("t"))


def oldest_supported_python(today: date) -> str:
    """Name the oldest Python that CPython still supports: 3.9 ended in October 2025, and one more ends each year."""
    return f"3.{max(6, today.year - 2016 + (today.month > 10))}"


def cell_order(cell: Cell) -> tuple[object, ...]:
    return parse_variant(cell.variant), PLATFORMS.index(cell.platform), python_order(cell.python)


def matches_any(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def as_globs(names: Collection[str], among: Collection[str]) -> list[str]:
    """A short list of globs that selects exactly `names` from the cell names in `among`.

    >>> as_globs(["cpu/linux-x86_64/3.12"], ["cpu/linux-x86_64/3.12", "cpu/macos-arm64/3.12"])
    ['cpu/linux-x86_64/3.12']
    """
    chosen = set(names)
    selects: dict[str, set[str]] = {}
    for name in dict.fromkeys([*among, *names]):
        variant, platform, python = Cell.parse(name)
        system = f"{parse_platform(platform).system}-*"
        for parts in product((variant, "*"), (platform, system, "*"), (python, "*")):
            selects.setdefault("/".join(parts), set()).add(name)
    exact = {glob: cells for glob, cells in selects.items() if cells <= chosen}
    globs = []
    while chosen:
        # Of globs that select as many, the most specific tells the reader the most.
        best = max(exact, key=lambda glob: (len(exact[glob] & chosen), -glob.count("*")))
        globs.append(best)
        chosen -= exact.pop(best)
    return globs
