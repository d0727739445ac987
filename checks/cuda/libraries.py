"""The libraries and packages of GPU makers, known by name."""

import re
from collections.abc import Iterable
from functools import lru_cache

from checks.model.cell import parse_variant, variant_in_name
from checks.model.tables import read_table

_TABLE = read_table("checks.cuda", "libraries.toml")
_CUDA_NAMES, _ROCM_NAMES, _WHEELS = "|".join(_TABLE["cuda"]), "|".join(_TABLE["rocm"]), _TABLE["wheels"]
_CUDA_LIBRARY = re.compile(rf"(lib)?({_CUDA_NAMES})", re.IGNORECASE)
_ROCM_LIBRARY = re.compile(rf"(lib)?({_ROCM_NAMES})", re.IGNORECASE)

_RUNTIME_PACKAGE = re.compile(
    rf"nvidia-.*|cuda-(?!python|bindings|core).*|cudatoolkit|rocm-sdk-.*|(lib)?({_CUDA_NAMES}|npp|cusparselt)\d*(-.*)?"
)

_NAMES_CUDA_MAJOR = re.compile(
    r"lib(?:cudart|cublas|cublasLt|nvrtc|cupti|nvJitLink)(?:-[0-9a-f]{8})?\.so\.(\d{1,2})\b"
    r"|(?:cudart|cublas|cublasLt|nvrtc)64_(1\d)",
    re.IGNORECASE,
)
_KERNEL_FILE = re.compile(
    r"(?:rocblas/library/|(?=[^/]*\.kpack$)).*?(gfx\d{1,2}(?:-\d)?-generic|gfx\d{2,3}[0-9a-f])(?![0-9a-z])"
)

# The runtime's wheel carries the CUDA version as its own. From CUDA 13 on, its name has no suffix.
RUNTIME_PROJECTS = ("nvidia-cuda-runtime-cu11", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime")

_OLDEST_MAJOR = 9  # anything lower is a placeholder that holds a name


def is_cuda_library(name: str) -> bool:
    """Whether a soname or DLL is the toolkit's or one of its companions'. The driver's are not."""
    return bool(_CUDA_LIBRARY.match(name))


def is_runtime_library(name: str) -> bool:
    """Whether a library is CUDA's or ROCm's, and so says nothing of the package that bundles it."""
    return bool(_CUDA_LIBRARY.match(name) or _ROCM_LIBRARY.match(name))


def is_runtime_package(name: str) -> bool:
    return bool(_RUNTIME_PACKAGE.fullmatch(name))


def is_cudart_package(name: str) -> bool:
    """Whether the package's version is that of its toolkit."""
    return library_of(name) in _TABLE["runtimes"]


def cuda_major_of(soname: str) -> int | None:
    """12 for `libcudart.so.12` and `cublas64_12.dll`; None for libraries with a numbering of their own."""
    match = _NAMES_CUDA_MAJOR.match(soname)
    return int(match[1] or match[2]) if match else None


def cuda_wheel_of(soname: str, cuda: tuple[int, ...]) -> str | None:
    """Name NVIDIA's wheel that ships a library, for the CUDA that its soname gives, or else for `cuda`."""
    match = re.match(r"lib([a-z]+?)(?:Lt|Mg|w|_\w+)?\.so\.(\d+)", soname.replace("nvJitLink", "nvjitlink"))
    major = cuda_major_of(soname) or (cuda[0] if cuda else None)
    if not match or not major or major < 11 or match[1] not in _WHEELS or "sparseLt" in soname:
        return None
    # From CUDA 13 on, the toolkit's own wheels have no suffix.
    suffix = f"-cu{major}" if major < 13 or match[1] in ("cudnn", "nccl") else ""
    return f"nvidia-{_WHEELS[match[1]]}{suffix}=={match[2]}.*" if match[1] != "nccl" else f"nvidia-nccl{suffix}"


def kernel_file_targets(paths: Iterable[str]) -> tuple[str, ...]:
    """List the AMD targets of rocBLAS's kernel files, and of kernel packs, among some paths."""
    matches = (_KERNEL_FILE.search(path) for path in paths if "gfx" in path)
    return tuple(sorted({match[1] for match in matches if match}))


def is_nvidia_wheel(name: str) -> bool:
    """Their source distributions only fetch the wheel from elsewhere, or fail."""
    return name.startswith("nvidia-")


@lru_cache(maxsize=4096)
def library_of(name: str) -> str:
    """`cublas` for `nvidia-cublas-cu12`, `nvidia-cublas` and conda's `libcublas`."""
    return re.sub(r"^(nvidia-|lib)|-cu\d+$", "", name)


def runtime_version(name: str, version: str) -> tuple[int, ...]:
    """The CUDA version, if this package is the CUDA runtime."""
    return release_of(version)[:2] if is_cudart_package(name) else ()


@lru_cache(maxsize=4096)
def foreign_to(cuda_major: int, name: str, version: str) -> str | None:
    """Why a package cannot belong to this CUDA major, as the end of a sentence; None if it can."""
    if re.search(r"-cu\d+$", name) and (named := parse_variant(variant_in_name(name) or "").cuda):
        return None if named[0] == cuda_major else f"is for CUDA {named[0]}"
    library, major = library_of(name), (release_of(version) or (0,))[0]
    if major < _OLDEST_MAJOR or not (name.startswith(("nvidia-", "lib", "cuda"))):
        return None
    if library in (*_TABLE["runtimes"], *_TABLE["in_step"]) and cuda_major >= 11 and major != cuda_major:
        return f"is for CUDA {major}"
    shipped = _TABLE["library_majors"].get(library, {}).get(str(cuda_major))
    return f"has a major version that CUDA {cuda_major} never shipped" if shipped and major not in shipped else None


def cuda_releases(runtime_versions: Iterable[str]) -> list[tuple[int, int]]:
    """Ascending. Pre-releases and placeholders are not a CUDA that is out."""
    finished = (re.fullmatch(r"(\d+)\.(\d+)[\d.]*(post\d+)?", version) for version in runtime_versions)
    return sorted({(int(match[1]), int(match[2])) for match in finished if match and int(match[1]) >= _OLDEST_MAJOR})


def is_nccl_library(name: str) -> bool:
    return bool(re.match(r"libnccl(-[0-9a-f]{8})?\.so", name))


@lru_cache(maxsize=4096)
def is_nccl_package(name: str) -> bool:
    return bool(re.fullmatch(r"(nvidia-|lib)?nccl(-cu\d+)?", name))


def is_nccl_symbol(name: str) -> bool:
    return name.startswith(("nccl", "pnccl"))


def release_of(version: str) -> tuple[int, ...]:
    """A library's own three numbers in a package's version: conda adds a fourth."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
