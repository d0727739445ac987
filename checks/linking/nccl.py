"""Which NCCL each package would load, and what it imports from it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from checks.cuda.nccl import first_tag, is_nccl_package, is_nccl_symbol, release_of
from checks.linking.files import Found, LibraryFile
from checks.linking.loader import Loader
from checks.linking.symbols import Undefined, is_nccl
from checks.model.binary import Binary, Import, definers
from checks.model.cell import dotted


@dataclass(frozen=True)
class NcclUse:
    """One package's use of NCCL."""

    binary: Binary
    symbols: tuple[str, ...]
    built_against: str | None
    gets: Found | None
    lacks: tuple[Undefined, ...]

    @property
    def missing(self) -> list[str]:
        return sorted({symbol for lack in self.lacks for symbol in lack.symbols})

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
    loaded = list(loader.loaded)
    for binary in dict.fromkeys(entry.binary for entry in loaded):
        entries = [entry for entry in loaded if entry.binary is binary and not is_nccl(entry)]
        libraries = [entry.library for entry in entries if entry.library]
        symbols = {symbol.name for library in libraries for symbol in library.imports if is_nccl_symbol(symbol.name)}
        lacks = tuple(lack for lack in undefined if lack.dependent.binary is binary and lack.from_nccl)
        found = [f for entry in entries for f in loader.loaded[entry].values() if f and is_nccl(f.entry)]
        if lacks and lacks[0].provider:
            found = [f for f in found if f.entry is lacks[0].provider] or [Found(lacks[0].provider, "preloaded")]
        built = next(filter(None, (library.nccl_built_against for library in libraries)), None)
        if symbols or found:
            yield NcclUse(binary, tuple(sorted(symbols)), built, found[0] if found else None, lacks)


def pinned_version(requirement: str) -> str | None:
    """Return the one NCCL release that a requirement admits: `==2.19.3`, or conda's `2.19.3.*`."""
    match = re.fullmatch(r"[\w.-]+\s*\(?\s*(?:={1,3}|\s)\s*(\d+\.\d+\.\d+)[\w.*+]*\)?([\s=][\w.*]+)?", requirement)
    return match[1] if match else None


def lacked_by_table(symbols: Collection[str], version: str) -> list[str]:
    return [symbol for symbol in symbols if (first_tag(symbol) or ()) > release_of(version)]


def lacked_by(binary: Binary, symbols: Collection[str]) -> list[str] | None:
    """List the symbols that a package's NCCL lacks; None if it holds none that could be read."""
    nccls = [library for library in binary.libraries if is_nccl(LibraryFile(binary, library.path, library))]
    if not nccls:
        return None
    return [symbol.name for symbol, has in definers(map(Import, symbols), {0: nccls[0].exports}).items() if not has]


def admits(requirement: str, version: str) -> bool:
    """Whether a range admits a plain version. False for the forms of conda's that PEP 440 does not share."""
    match = re.fullmatch(r"[\w.-]+\s*(\S*)(\s\S+)?", requirement)
    try:
        return match is not None and SpecifierSet(match[1]).contains(version)
    except InvalidSpecifier:
        return False
