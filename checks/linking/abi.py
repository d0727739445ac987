"""Libraries that are built for another C API than the install has: NumPy's, or Python's."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from checks.linking.files import LibraryFile
from checks.linking.loader import Loader
from checks.linking.system import python_of, python_of_extension
from checks.model.binary import Import, Library, definers
from checks.model.tables import read_table
from checks.model.wording import listing

NUMPY_1 = "NumPy 1"


class Mismatch(NamedTuple):
    entry: LibraryFile
    built_for: str
    evidence: str
    on_other_platform: bool = False


def for_numpy1(loader: Loader) -> Iterator[Mismatch]:
    entries = (entry for entry, library in loader.libraries.items() if library.for_numpy1)
    return (Mismatch(entry, NUMPY_1, f"{entry.path} looks for NumPy's C API in numpy.core only") for entry in entries)


def for_other_python(loader: Loader) -> Iterator[Mismatch]:
    """Find imports that only other Pythons export, in what importing loads and in extensions named for this one.

    Any other library may be one of several that a package ships, one for each Python.
    """
    python, imported = loader.system.python, set(loader.closure(*loader.imported))
    libraries = {entry: one for entry, one in loader.libraries.items() if entry in imported or _is_for_python(one)}
    known, minors_of = _table() if libraries else ([], {})
    # Free-threaded builds export other names, which the table lacks.
    minor = next((minor for minor in known if python == f"3.{minor}"), None)
    for entry, library in libraries.items() if minor else ():
        varying = {symbol.name: minors_of[symbol.name] for symbol in library.imports if symbol.name in minors_of}
        absent = [Import(name) for name, minors in varying.items() if minor not in minors]
        if not absent or any(python_of(need) not in (None, python) for need in library.needs):
            continue  # the need of another Python's library is the plainer cause
        others = definers(absent, {other: other.library.exports for other in loader.loaded if other.library})
        if symbols := listing(sorted(symbol.name for symbol in absent if not others[symbol]), 4):
            fitting = sorted(set(known).intersection(*varying.values()))
            ends = dict.fromkeys(f"3.{minor}" for minor in fitting[:1] + fitting[-1:])
            built_for = f"Python {' to '.join(ends)}" if ends else "another Python"
            yield Mismatch(entry, built_for, f"{entry.path} imports {symbols}, which Python {python} does not export")


def _is_for_python(library: Library) -> bool:
    is_abi3 = library.name.endswith(".abi3.so") or "python3.dll" in library.needs
    return is_abi3 or bool(python_of_extension(library.name))


@cache
def _table() -> tuple[list[int], dict[str, list[int]]]:
    table = read_table("checks.linking", "python_api.json")
    groups = ((list(map(int, minors.split())), names) for minors, names in table["by_minors"].items())
    return table["minors"], {name: minors for minors, names in groups for name in names.split()}
