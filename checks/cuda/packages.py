"""What the names and versions of NVIDIA's packages say about their CUDA."""

import re
from collections.abc import Iterable
from functools import lru_cache

from checks.model.cell import parse_variant, variant_in_name
from checks.model.tables import read_table

# The runtime's wheel carries the CUDA version as its own. From CUDA 13 on, its name has no suffix.
RUNTIME_PROJECTS = ("nvidia-cuda-runtime-cu11", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime")

_RUNTIMES = ("cuda-runtime", "cuda-cudart", "cudatoolkit")
# Libraries whose major version is the CUDA major.
_IN_STEP = (*_RUNTIMES, "cuda-toolkit", "cublas", "cuda-nvrtc", "cuda-cupti", "nvjitlink", "cuda-nvcc", "nvjpeg", "npp")
_OLDEST_MAJOR = 9  # anything lower is a placeholder that holds a name


def is_nvidia_wheel(name: str) -> bool:
    """Their source distributions only fetch the wheel from elsewhere, or fail."""
    return name.startswith("nvidia-")


@lru_cache(maxsize=4096)
def library_of(name: str) -> str:
    """`cublas` for `nvidia-cublas-cu12`, `nvidia-cublas` and conda's `libcublas`."""
    return re.sub(r"^(nvidia-|lib)|-cu\d+$", "", name)


def _numbers(version: str) -> tuple[int, ...]:
    match = re.match(r"(\d+)(?:\.(\d+))?", version)
    return tuple(int(part) for part in match.groups() if part) if match else ()


def runtime_version(name: str, version: str) -> tuple[int, ...]:
    """The CUDA version, if this package is the CUDA runtime."""
    return _numbers(version) if library_of(name) in _RUNTIMES else ()


@lru_cache(maxsize=4096)
def foreign_to(cuda_major: int, name: str, version: str) -> str | None:
    """Why a package cannot belong to this CUDA major, as the end of a sentence; None if it can."""
    if re.search(r"-cu\d+$", name) and (named := parse_variant(variant_in_name(name) or "").cuda):
        return None if named[0] == cuda_major else f"is for CUDA {named[0]}"
    library, major = library_of(name), (_numbers(version) or (0,))[0]
    if major < _OLDEST_MAJOR or not (name.startswith(("nvidia-", "lib", "cuda"))):
        return None
    if library in _IN_STEP and cuda_major >= 11 and major != cuda_major:
        return f"is for CUDA {major}"
    shipped = read_table("checks.cuda", "toolkits.toml")["library_majors"].get(library, {}).get(str(cuda_major))
    return f"has a major version that CUDA {cuda_major} never shipped" if shipped and major not in shipped else None


def cuda_releases(runtime_versions: Iterable[str]) -> list[tuple[int, int]]:
    """Ascending. Pre-releases and placeholders are not a CUDA that is out."""
    finished = (_numbers(version) for version in runtime_versions if re.fullmatch(r"[\d.]+(post\d+)?", version))
    return sorted({(parts[0], parts[1]) for parts in finished if len(parts) == 2 and parts[0] >= _OLDEST_MAJOR})
