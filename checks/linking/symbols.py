"""Imports that nothing defines."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from checks.cuda.libraries import is_nccl_library, is_nccl_symbol
from checks.linking.files import Found, LibraryFile, is_stand_in, stem
from checks.linking.loader import Loader
from checks.linking.system import has_known_symbols, host_defines
from checks.model.binary import Binary, Import, definers
from checks.model.groups import grouped

_NAMESPACE = re.compile(r"_Z(?:T[ISV])?N[KVRO]*(\d{1,2})")

_Definers = Mapping[Import, list[LibraryFile]]


class Undefined(NamedTuple):
    """What one library imports in vain from one other."""

    entry: LibraryFile
    symbols: tuple[str, ...]
    provider: LibraryFile | None  # None if nothing shows which of `suspects` ought to define them
    suspects: tuple[LibraryFile, ...]  # the provider alone, or else all that it needs

    @property
    def from_nccl(self) -> bool:
        return bool(self.provider and is_nccl(self.provider))


def is_nccl(entry: LibraryFile) -> bool:
    return bool(entry.library) and is_nccl_library((entry.library and entry.library.soname) or entry.name)


def undefined_symbols(loader: Loader, incomplete: Callable[[Binary], object]) -> list[Undefined]:
    """Find what each loaded library imports in vain.

    Of an `incomplete` package, some dependency is not at hand, so only imports with a known source are judged.
    """
    imports = {entry: library.imports for entry, library in loader.libraries.items() if library.imports}
    if loader.system.musl:  # it ignores versions
        imports = {entry: tuple(symbol._replace(version=None) for symbol in imports[entry]) for entry in imports}
    exports = {entry: entry.library.exports for entry in (*loader.files.entries, *loader.loaded) if entry.library}
    defined = definers(chain.from_iterable(imports.values()), exports)

    undefined = []
    for entry, symbols_of_entry in imports.items():
        if loader.system.platform.system == "linux":
            lacking = _in_any_library(loader, entry, symbols_of_entry, defined, bool(incomplete(entry.binary)))
        else:
            lacking = _bound(loader, entry, defined)
        suspects = tuple(found.entry for found in loader.loaded[entry].values() if found)
        for provider, symbols in grouped(lacking).items():
            names = tuple(sorted(set(symbols)))
            undefined.append(Undefined(entry, names, provider, (provider,) if provider else suspects))
    return undefined


def _bound(loader: Loader, entry: LibraryFile, defined: _Definers) -> Iterator[tuple[LibraryFile, str]]:
    """Check imports that each name their library, as on Windows and macOS. The system's libraries are not known."""
    by_source = grouped((symbol.library, symbol) for symbol in loader.libraries[entry].imports)
    for name, found in loader.loaded[entry].items():
        if not found or name not in by_source:
            continue
        # Of several files that may have been preloaded, any may be the one.
        copies = loader.files.named(found.entry.name) if found.way == "preloaded" else ()
        sources: list[LibraryFile | None] = [found.entry, *(copy for copy in copies if not copy.foreign)]
        for source in sources:
            for reexported in source.library.reexports if source and source.library else ():
                also = loader.loaded.get(source, {}).get(reexported) if source else None
                if not also or also.entry not in sources:
                    sources.append(also.entry if also else None)
        if all(source and source.library for source in sources):
            at_hand = set(sources)
            yield from ((found.entry, one.name) for one in by_source[name] if at_hand.isdisjoint(defined[one]))


def _in_any_library(
    loader: Loader, entry: LibraryFile, imports: Iterable[Import], defined: _Definers, incomplete: bool
) -> Iterator[tuple[LibraryFile | None, str]]:
    """Check the imports of an ELF library, which any loaded library may define."""
    system, closure = loader.system, loader.closure(entry)
    needed = {name: found for other in reversed(closure) for name, found in loader.loaded[other].items()}
    hosts = [name for name, found in needed.items() if not found and system.provides(name)]
    known = {name for name, found in needed.items() if found and found.entry.library}
    unknown = [name for name in needed if name not in known and not (name in hosts and has_known_symbols(name))]
    in_scope = set(closure)
    lacking = [
        symbol
        for symbol in imports
        if in_scope.isdisjoint(defined[symbol])
        and (needed.get(symbol.library) if symbol.library else not host_defines(symbol.name, hosts, musl=system.musl))
    ]

    def may_be_global(other: LibraryFile) -> bool:
        """A second copy of what this library gets cannot be loaded beside it."""
        return other.name not in needed and not (other.library and other.library.soname in needed)

    blamed = set()
    for symbol in lacking:
        source = symbol.library or _source_by_name(symbol.name, needed, unknown)
        found = needed.get(source or "")
        provider = found.entry if found else None
        if not source and is_nccl_symbol(symbol.name):
            nccls = (other for other in loader.files.entries if is_nccl(other) and not is_stand_in(other.path))
            provider = next(filter(may_be_global, nccls), None)
        # Anything may have been loaded globally before, so what a library's own needs lack is looked for in all others.
        others = [other for other in defined[symbol] if may_be_global(other) and not is_stand_in(other.path)]
        if provider and provider.library:
            # A library with its own NCCL linked in does not stand in for the real one.
            is_nowhere = loader.loaded.keys().isdisjoint(others)
            if provider not in defined[symbol] if is_nccl(provider) else is_nowhere:
                blamed.add(provider)
                yield provider, f"{symbol.name}@{symbol.version}" if symbol.version else symbol.name
        elif not (source or incomplete or unknown or others):
            yield None, symbol.name

    for name, versions in () if loader.system.musl else loader.libraries[entry].versions_needed.items():
        found = needed.get(name)
        if found and found.entry not in blamed and found.entry.library and found.entry.library.versions_defined:
            offered = found.entry.library.versions_defined
            yield from ((found.entry, f"version {version}") for version in versions if version not in offered)


def _source_by_name(symbol: str, needed: Mapping[str, Found | None], unknown: list[str]) -> str | None:
    """Tell the library of a symbol by its prefix or C++ namespace.

    That is `libcublasLt.so.12` for `cublasLtMatmul`, rather than `libcublas.so.12`, and `libc10.so` for `c10::Error`.
    A namespace may go on in a library that is not at hand, such as `libc10_cuda.so`.
    """
    stems = {name: stem(name) for name in needed if (needed[name] or name in unknown) and len(stem(name)) > 2}
    if match := _NAMESPACE.match(symbol):
        namespace = symbol[match.end() : match.end() + int(match[1])].lower()
        names = [name for name in stems if stems[name].partition("_")[0] == namespace]
        if any(not needed[name] and name in unknown for name in needed if stem(name).startswith(namespace)):
            return None
        return min(names, key=lambda name: len(stems[name]), default=None)
    word = symbol.lower().lstrip("_")
    names = [name for name in stems if word.startswith(stems[name])]
    return max(names, key=lambda name: len(stems[name]), default=None)
