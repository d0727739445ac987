"""How NCCL is recognised in binaries, and when each of its functions appeared."""

import re
from collections.abc import Iterable
from functools import lru_cache

Release = tuple[int, ...]

BANNER = re.compile(rb"NCCL version (\d{1,3}\.\d{1,3}\.\d{1,3})(?:\+cuda(\d{1,2})\.)?")

# torch::cuda::nccl::version(), which returns the constant major << 32 | minor << 16 | patch.
BUILT_AGAINST_FUNCTION = b"_ZN5torch4cuda4nccl7versionEv"

# The first tag of NCCL whose nccl.h declares each function.
_ADDED = {
    (2, 0, 0): "GetUniqueId CommInitRank CommInitAll CommDestroy CommCount CommCuDevice CommUserRank GetErrorString "
    "GetVersion Reduce Bcast Broadcast AllReduce ReduceScatter AllGather GroupStart GroupEnd",
    (2, 4, 2): "CommAbort CommGetAsyncError",
    (2, 7, 3): "Send Recv",
    (2, 11, 4): "RedOpCreatePreMulSum RedOpDestroy",
    (2, 13, 4): "GetLastError",
    (2, 14, 3): "CommFinalize CommInitRankConfig",
    (2, 18, 1): "CommSplit",
    (2, 19, 1): "CommRegister CommDeregister MemAlloc MemFree",
    (2, 22, 3): "GroupSimulateEnd",
    (2, 23, 4): "CommInitRankScalable",
    (2, 27, 3): "CommShrink CommWindowRegister CommWindowDeregister",
    (2, 28, 3): "AlltoAll Gather Scatter",
    (2, 28, 7): "CommRevoke",
    (2, 29, 2): "CommGrow CommGetUniqueId PutSignal Signal WaitSignal",
    (2, 29, 7): "CommSuspend CommResume CommMemStats",
}
_FIRST_TAG = {f"nccl{name}": release for release, names in _ADDED.items() for name in names.split()}

TAGS: tuple[Release, ...] = tuple(_ADDED)


def is_nccl_library(name: str) -> bool:
    return bool(re.match(r"libnccl(-[0-9a-f]{8})?\.so", name))


@lru_cache(maxsize=4096)
def is_nccl_package(name: str) -> bool:
    return bool(re.fullmatch(r"(nvidia-|lib)?nccl(-cu\d+)?", name))


def is_nccl_symbol(name: str) -> bool:
    return name.startswith(("nccl", "pnccl"))


def first_tag(symbol: str) -> Release | None:
    return _FIRST_TAG.get(symbol)


def first_tag_with(symbols: Iterable[str]) -> Release:
    """No NCCL before this one has all the symbols. Those that the table lacks may need a later one."""
    return max((first_tag(symbol) or TAGS[0] for symbol in symbols), default=TAGS[0])


def release_of(version: str) -> Release:
    """NCCL's own three numbers in a package's version: conda adds a fourth."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
