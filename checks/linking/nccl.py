"""Which NCCL each package would load, and what it imports from it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from checks.cuda.libraries import is_nccl_library, is_nccl_package, is_nccl_symbol, release_of
from checks.linking.files import Found
from checks.linking.loader import Loader
from checks.linking.symbols import Undefined, is_nccl
from checks.model.binary import Binary, Import, definers
from checks.model.cell import dotted
from checks.model.tables import read_table

_ADDED = read_table("checks.cuda", "nccl.toml")
FIRST_TAG = {f"nccl{name}": release_of(tag) for tag, names in _ADDED.items() for name in names}


class NcclUse(NamedTuple):
    binary: Binary
    symbols: tuple[str, ...]
    built_against: str | None
    gets: Found | None

    @property
    def version(self) -> str | None:
        """Of the NCCL that it gets."""
        if not self.gets:
            return None
        library, binary = self.gets.entry.library, self.gets.entry.binary
        return (library and library.nccl_is) or (dotted(release_of(binary.version)) if self.package else None)

    @property
    def package(self) -> str | None:
        """The package that it gets NCCL from, if NCCL is all that this package is."""
        name = self.gets.entry.binary.package if self.gets else ""
        return name if is_nccl_package(name) else None


def nccl_of(binary: Binary) -> str | None:
    """Return the version that a package was built against, or that it is."""
    built = [library.nccl_built_against for library in binary.libraries]
    return next(filter(None, (*built, *(library.nccl_is for library in binary.libraries))), None)


def nccl_uses(loader: Loader, undefined: Sequence[Undefined]) -> Iterator[NcclUse]:
    for binary in dict.fromkeys(entry.binary for entry in loader.loaded):
        entries = [entry for entry in loader.loaded if entry.binary is binary and not is_nccl(entry)]
        libraries = [entry.library for entry in entries if entry.library]
        symbols = {symbol.name for library in libraries for symbol in library.imports if is_nccl_symbol(symbol.name)}
        found = [f for entry in entries for f in loader.loaded[entry].values() if f and is_nccl(f.entry)]
        if wanting := next((one.provider for one in undefined if one.entry.binary is binary and one.from_nccl), None):
            found = [f for f in found if f.entry is wanting] or [Found(wanting, "preloaded")]
        built = next(filter(None, (library.nccl_built_against for library in libraries)), None)
        if symbols or found:
            yield NcclUse(binary, tuple(sorted(symbols)), built, found[0] if found else None)


def pinned_version(requirement: str) -> str | None:
    """Return the one NCCL release that a requirement admits: `==2.19.3`, or conda's `2.19.3.*`."""
    match = re.fullmatch(r"[\w.-]+\s*\(?\s*(?:={1,3}|\s)\s*(\d+\.\d+\.\d+)[\w.*+]*\)?([\s=][\w.*]+)?", requirement)
    return match[1] if match else None


def lacked_by(binary: Binary, symbols: Collection[str]) -> list[str] | None:
    """List the symbols that a package's NCCL lacks; None if it holds none that could be read."""
    nccls = {one.path: one.exports for one in binary.libraries if is_nccl_library(one.soname or one.name)}
    return [one.name for one, paths in definers(map(Import, symbols), nccls).items() if not paths] if nccls else None


def lacked_by_table(symbols: Iterable[str], version: str) -> list[str]:
    return [symbol for symbol in symbols if FIRST_TAG.get(symbol, ()) > release_of(version)]


def first_tag_with(symbols: Iterable[str]) -> tuple[int, ...]:
    """No NCCL before this one has all the symbols. Those that the table lacks may need a later one."""
    return max((FIRST_TAG[symbol] for symbol in symbols if symbol in FIRST_TAG), default=min(FIRST_TAG.values()))


def admitted(requirement: str) -> list[str]:
    """With no index to list NCCLs, try the versions that a requirement names and those that added a function."""
    if pin := pinned_version(requirement):
        return [pin]
    with suppress(InvalidSpecifier):  # a form of conda's that PEP 440 does not share
        if match := re.fullmatch(r"[\w.-]+\s*(\S*)(\s\S+)?", requirement):
            versions = [*re.findall(r"\d+\.\d+(?:\.\d+)?", requirement), *reversed(_ADDED)]
            return list(SpecifierSet(match[1]).filter(versions))
    return []
