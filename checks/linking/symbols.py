"""Imported symbols that no library defines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from checks.cuda.nccl import is_nccl_library, is_nccl_symbol
from checks.linking.host import host_defines, host_provides
from checks.linking.loader import Found, LibraryFile, Loader, is_stand_in, stem
from checks.model.binary import Binary, Import
from checks.model.wording import listing

SHOWN = 12  # symbols for each pair of libraries
LONGEST = 300  # characters shown of one


@dataclass(frozen=True)
class Undefined:
    """What one library imports in vain from one other."""

    dependent: LibraryFile
    symbols: tuple[str, ...]
    provider: LibraryFile | None  # None if nothing shows which of `suspects` ought to define them
    suspects: tuple[LibraryFile, ...] = ()

    @property
    def from_nccl(self) -> bool:
        return bool(self.provider and is_nccl(self.provider))


def is_nccl(entry: LibraryFile) -> bool:
    return bool(entry.library) and is_nccl_library((entry.library and entry.library.soname) or entry.name)


def absent_needs(loader: Loader, entry: LibraryFile) -> list[str]:
    """List the libraries that `entry` needs and that neither the install nor the host provides."""
    return [name for name, found in loader.loaded[entry].items() if not found and not host_provides(name)]


def undefined_symbols(loader: Loader, platform: str, incomplete: Callable[[Binary], bool]) -> list[Undefined]:
    """Of an `incomplete` package, some dependency is not at hand, so only imports with a known source are judged."""
    return [
        undefined
        for entry in loader.loaded_on(platform)
        if entry.library and entry.library.imports
        for undefined in _undefined_in(loader, entry, incomplete(entry.binary))
    ]


def _undefined_in(loader: Loader, entry: LibraryFile, incomplete: bool) -> Iterator[Undefined]:
    assert entry.library
    closure = loader.closure(entry)
    needed = {name: found for each in reversed(closure) for name, found in loader.loaded[each].items()}
    hosts = [name for name in needed if host_provides(name)]
    incomplete = incomplete or any(not (f.entry.library if f else host_provides(name)) for name, f in needed.items())

    @cache
    def rest() -> list[LibraryFile]:
        """Anything may have been loaded globally before, except a second copy of what this library gets."""
        return [
            each
            for each in loader.entries
            if each.library and not is_stand_in(each.path) and not {each.name, each.library.soname} & needed.keys()
        ]

    lacking: dict[LibraryFile | None, list[str]] = defaultdict(list)
    for symbol in entry.library.imports:
        if symbol.library and not needed.get(symbol.library):
            continue
        if (not symbol.version and host_defines(symbol.name, hosts)) or _defined(symbol, closure):
            continue
        source = symbol.library or _source_by_prefix(symbol.name, needed)
        found = needed.get(source or "")
        provider = found.entry if found else None
        if not source and is_nccl_symbol(symbol.name):
            provider = next(filter(is_nccl, rest()), None)
        if provider and provider.library:
            # A library with its own NCCL linked in does not stand in for the real one.
            if not _defined(symbol, [provider] if is_nccl(provider) else filter(loader.loaded.__contains__, rest())):
                lacking[provider].append(f"{symbol.name}@{symbol.version}" if symbol.version else symbol.name)
        elif not source and not incomplete and not _defined(symbol, rest()):
            lacking[None].append(symbol.name)

    for name, versions in entry.library.versions_needed.items():
        found = needed.get(name)
        defined = found.entry.library.versions_defined if found and found.entry.library else ()
        if found and defined and not lacking.get(found.entry):
            lacking[found.entry] += [f"version {each}" for each in versions if each not in defined]
    suspects = tuple(found.entry for found in loader.loaded[entry].values() if found)
    for provider, symbols in lacking.items():
        if symbols:
            yield Undefined(
                entry, tuple(sorted(symbol[:LONGEST] for symbol in symbols)), provider, () if provider else suspects
            )


def _defined(symbol: Import, among: Iterable[LibraryFile]) -> bool:
    return any(each.library and each.library.exports.defines(symbol.name, symbol.version) for each in among)


def _source_by_prefix(symbol: str, needed: Mapping[str, Found | None]) -> str | None:
    """`libcublasLt.so.12` for `cublasLtMatmul`, rather than `libcublas.so.12`."""
    word = symbol.lower().lstrip("_")
    names = [name for name in needed if len(stem(name)) > 2 and word.startswith(stem(name)) and not host_provides(name)]
    return max(names, key=lambda name: len(stem(name)), default=None)


def describe(lack: Undefined) -> str:
    imports = f"{lack.dependent.path} imports {listing(lack.symbols, SHOWN)}"
    if lack.provider:
        return f"{imports}; not defined by {lack.provider.path} of {lack.provider.binary}"
    suspects = listing(f"{each.name} of {each.binary}" for each in lack.suspects)
    return f"{imports}; not defined by {suspects or 'the host'}, nor by any other library"
