"""Variants: the accelerator that a build is for, as publishers spell it."""

import re
from functools import lru_cache
from typing import NamedTuple

DEFAULT = "default"
ROCM_PREVIEW = "rocm-preview"

_LABEL = re.compile(
    r"(?<![a-z])(?:cu(?:da)?(?P<cuda>\d+(?:\.\d{1,2}(?![a-z\d]))?)"
    r"|(?P<rocm>rocm\d+(?:\.\d+(?![a-z\d]))*)|(?P<plain>cpu|xpu)(?![a-z]))"
)


class Variant(NamedTuple):
    """`cu126` is `("cu", (12, 6))`; a name with no version, such as `cpu`, is its own family."""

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
