"""Which NCCL each package would load, and what it imports from it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from checks.cuda.libraries import is_nccl_library, is_nccl_package, is_nccl_symbol, release_of
from checks.linking.files import Found
from checks.linking.loader import Loader
from checks.linking.symbols import Undefined, is_nccl
from checks.model.binary import Binary, Import, definers
from checks.model.cell import dotted


class NcclUse(NamedTuple):
    """One package's use of NCCL."""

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


def admits(requirement: str, version: str) -> bool:
    """Whether a range admits a plain version. False for the forms of conda's that PEP 440 does not share."""
    match = re.fullmatch(r"[\w.-]+\s*(\S*)(\s\S+)?", requirement)
    try:
        return match is not None and SpecifierSet(match[1]).contains(version)
    except InvalidSpecifier:
        return False
