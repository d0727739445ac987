"""How NCCL is recognised in binaries, and when each of its functions appeared."""

import re
from collections.abc import Iterable
from functools import lru_cache

from checks.model.tables import read_table

_ADDED = {tuple(map(int, tag.split("."))): names for tag, names in read_table("checks.cuda", "nccl.toml").items()}
FIRST_TAG = {f"nccl{name}": release for release, names in _ADDED.items() for name in names}
TAGS = tuple(_ADDED)


def is_nccl_library(name: str) -> bool:
    return bool(re.match(r"libnccl(-[0-9a-f]{8})?\.so", name))


@lru_cache(maxsize=4096)
def is_nccl_package(name: str) -> bool:
    return bool(re.fullmatch(r"(nvidia-|lib)?nccl(-cu\d+)?", name))


def is_nccl_symbol(name: str) -> bool:
    return name.startswith(("nccl", "pnccl"))


def lacked_by_table(symbols: Iterable[str], version: str) -> list[str]:
    return [symbol for symbol in symbols if FIRST_TAG.get(symbol, ()) > release_of(version)]


def first_tag_with(symbols: Iterable[str]) -> tuple[int, ...]:
    """No NCCL before this one has all the symbols. Those that the table lacks may need a later one."""
    return max((FIRST_TAG.get(symbol, TAGS[0]) for symbol in symbols), default=TAGS[0])


def release_of(version: str) -> tuple[int, ...]:
    """NCCL's own three numbers in a package's version: conda adds a fourth."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
