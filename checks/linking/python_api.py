"""Imports from Python's C API that the install's Python does not export, though another version does."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from checks.linking.files import LibraryFile
from checks.linking.loader import Loader
from checks.linking.system import python_of, python_of_extension
from checks.model.binary import Import, Library, definers
from checks.model.tables import read_table


class OtherApi(NamedTuple):
    entry: LibraryFile
    symbols: list[str]
    minors: list[int]  # of the Pythons that export all that it imports

    @property
    def pythons(self) -> str:
        if not self.minors:
            return "another Python"
        first, last = self.minors[0], self.minors[-1]
        return f"Python 3.{first}" if first == last else f"Python 3.{first} to 3.{last}"


def for_other_api(loader: Loader) -> Iterator[OtherApi]:
    """Check what importing loads, and the extensions that are named for this Python.

    Any other library may be one of several that a package ships, one for each Python.
    """
    imported = set(loader.closure(*loader.imported))
    packaged = ((entry, entry.library) for entry in loader.loaded if entry.library and entry.binary.kind != "system")
    libraries = {entry: library for entry, library in packaged if entry in imported or _is_named_for_python(library)}
    known, minors_of = _table() if libraries else ([], {})
    # Free-threaded builds export other names, which the table lacks.
    minor = next((minor for minor in known if loader.system.python == f"3.{minor}"), None)
    for entry, library in libraries.items() if minor else ():
        varying = {symbol.name: minors_of[symbol.name] for symbol in library.imports if symbol.name in minors_of}
        absent = [Import(name) for name, minors in varying.items() if minor not in minors]
        if not absent or any(python_of(need) not in (None, loader.system.python) for need in library.needs):
            continue  # the need of another Python's library is the plainer cause
        others = definers(absent, {other: other.library.exports for other in loader.loaded if other.library})
        if symbols := sorted(symbol.name for symbol in absent if not others[symbol]):
            yield OtherApi(entry, symbols, sorted(set(known).intersection(*varying.values())))


def _is_named_for_python(library: Library) -> bool:
    is_abi3 = library.name.endswith(".abi3.so") or "python3.dll" in library.needs
    return is_abi3 or bool(python_of_extension(library.name))


@cache
def _table() -> tuple[list[int], dict[str, list[int]]]:
    table = read_table("checks.linking", "python_api.json")
    groups = ((list(map(int, minors.split())), names) for minors, names in table["by_minors"].items())
    return table["minors"], {name: minors for minors, names in groups for name in names.split()}
