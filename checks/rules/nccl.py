"""The `nccl-mismatch` check, as far as it rests on symbols and on the version built against."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from checks.cuda.nccl import first_tag, first_tag_with, is_nccl_package, is_nccl_symbol, release_of
from checks.linking.loader import Found, LibraryFile, Loader
from checks.linking.symbols import Undefined, describe, is_nccl
from checks.model.binary import Binary
from checks.model.build import Build
from checks.model.finding import Finding, Severity
from checks.model.variant import dotted
from checks.model.wording import listing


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
        return sorted({symbol for each in self.lacks for symbol in each.symbols})

    @property
    def version(self) -> str | None:
        """Of the NCCL that it gets."""
        return nccl_version(self.gets.entry) if self.gets else None

    @property
    def package(self) -> str | None:
        """The package that it gets NCCL from, if NCCL is all that this package is."""
        name = self.gets.entry.binary.package if self.gets else ""
        return name if is_nccl_package(name) else None


def nccl_version(entry: LibraryFile) -> str | None:
    stated = dotted(release_of(entry.binary.version)) if is_nccl_package(entry.binary.package) else None
    return (entry.library and entry.library.nccl_is) or stated


def nccl_of(binary: Binary) -> str | None:
    """The version that a package was built against, or that it is."""
    built = [library.nccl_built_against for library in binary.libraries]
    return next(filter(None, (*built, *(library.nccl_is for library in binary.libraries))), None)


def nccl_uses(loader: Loader, platform: str, undefined: Sequence[Undefined]) -> Iterator[NcclUse]:
    loaded = loader.loaded_on(platform)
    for binary in dict.fromkeys(entry.binary for entry in loaded):
        entries = [entry for entry in loaded if entry.binary is binary and not is_nccl(entry)]
        libraries = [entry.library for entry in entries if entry.library]
        symbols = {each.name for library in libraries for each in library.imports if is_nccl_symbol(each.name)}
        lacks = tuple(each for each in undefined if each.dependent.binary is binary and each.from_nccl)
        found = [f for entry in entries for f in loader.loaded[entry].values() if f and is_nccl(f.entry)]
        if lacks and lacks[0].provider:
            found = [f for f in found if f.entry is lacks[0].provider] or [Found(lacks[0].provider, "preloaded")]
        built = next(filter(None, (library.nccl_built_against for library in libraries)), None)
        if symbols or found:
            yield NcclUse(binary, tuple(sorted(symbols)), built, found[0] if found else None, lacks)


def lacks_symbols(use: NcclUse, oldest: str | None, *, searched: bool = False) -> Finding:
    """`oldest` is the oldest listed version that has them. `searched` says that there is none if it is None."""
    assert use.gets
    got = f"NCCL {use.version}" if use.version else use.gets.entry.path
    evidence = [*map(describe, use.lacks[:10])]
    tags = [tag for symbol in use.missing if (tag := first_tag(symbol))]
    floor = dotted(max(tags)) if tags and max(tags) > release_of(use.version or "") else None
    if floor and len(tags) == len(use.missing):
        evidence.append(f"NCCL has {listing(use.missing)} from {floor} on")
    if use.built_against:
        evidence.append(f"{use.binary.package} was built against NCCL {use.built_against}")
    if oldest:
        evidence.append(f"the oldest listed version that has them is {use.package} {oldest}")
    elif searched:
        evidence.append(f"no listed version of {use.package} has them")
    wanted = f"{least} or newer" if (least := oldest or use.built_against or floor) else "in a version that has them"
    verb = "Ship" if use.gets.entry.binary is use.binary else "List and require" if searched else "Require"
    return Finding(
        "nccl-mismatch",
        Severity.ERROR,
        use.binary.package,
        f"{use.binary} imports {listing(use.missing, 4)}, which {got} lacks",
        tuple(evidence),
        f"{'Require' if oldest else verb} {use.package or 'NCCL'} {wanted}, or build against {got}.",
        breaks=True,
    )


def pinned_version(requirement: str) -> str | None:
    """The one NCCL release that a requirement admits: `==2.19.3`, or conda's `2.19.3.*`."""
    match = re.fullmatch(r"[\w.-]+\s*\(?\s*(?:={1,3}|\s)\s*(\d+\.\d+\.\d+)[\w.*+]*\)?([\s=][\w.*]+)?", requirement)
    return match[1] if match else None


def not_built_against(use: NcclUse, version: str | None, *, pinned: bool) -> Finding | None:
    """A range may well give a newer NCCL; a pin, or an older one, is likely an oversight."""
    if not (use.built_against and version):
        return None
    built, got = release_of(use.built_against), release_of(version)
    if got == built or (got > built and not pinned):
        return None
    return Finding(
        "nccl-mismatch",
        Severity.WARNING,
        use.binary.package,
        f"{use.binary} was built against NCCL {use.built_against}, but {'pins' if pinned else 'gets'} {version}",
        (f"built against: {use.built_against}", f"{'pinned' if pinned else 'installed'}: {version}"),
        f"Pin NCCL {use.built_against}, or build against {version}.",
    )


def admits_too_old(use: NcclUse, requirement: str, version: str, missing: Collection[str], oldest: str) -> Finding:
    return Finding(
        "nccl-mismatch",
        Severity.WARNING,
        use.binary.package,
        f"{use.binary} accepts NCCL {version}, which lacks {listing(sorted(missing), 4)}",
        (
            f"the requirement is {requirement}",
            f"whoever has {version} installed keeps it, and the import fails",
            f"the oldest version that has all that {use.binary.package} imports is {oldest}",
        ),
        f"Raise the lower bound to {oldest}.",
    )


def lacked_by_table(symbols: Collection[str], version: str) -> list[str]:
    return [symbol for symbol in symbols if (first_tag(symbol) or ()) > release_of(version)]


def lacked_by(binary: Binary, symbols: Collection[str]) -> list[str] | None:
    """None if the package holds no NCCL that could be read."""
    nccls = [each for each in binary.libraries if is_nccl(LibraryFile(binary, each.path, each))]
    return [symbol for symbol in symbols if not nccls[0].exports.defines(symbol)] if nccls else None


def oldest_with(
    symbols: Collection[str], lacking: str, builds: Sequence[Build], has_them: Callable[[Build], bool]
) -> Build | None:
    """The oldest of `builds` (ascending) with the symbols that version `lacking` lacks.

    Each call of `has_them` downloads an NCCL, so the table answers where it can, and else the search halves.
    """
    floor = first_tag_with(symbols)
    newer = [each for each in builds if release_of(each.version) >= floor]
    newer = [each for each in newer if release_of(each.version) > release_of(lacking)]
    explained = len(lacked_by_table(symbols, lacking)) == len(symbols)
    position = 0 if explained else bisect_left(newer, True, key=has_them)
    return newer[position] if position < len(newer) else None
