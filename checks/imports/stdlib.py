"""The standard library of one Python on one system.

scripts/generate_stdlib_table.py writes the table. A row of it reads `7-11 whole; 7-11 name name; 9-11 name`: the minor
versions that have the module, whether all its names are listed, and the minor versions that have each name.
"""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from checks.model.tables import read_table

_table = partial(read_table, "checks.imports", "stdlib.json")

# Real builds may have these, though no interpreter that was asked names them.
_UNLISTED = ("test", "_test", "_sysconfigdata", "__", "xx", "sitecustomize", "usercustomize")
# The table has no names with two underscores, and none that `site` adds.
_BUILTINS = ("__build_class__", "__debug__", "__import__", "copyright", "credits", "exit", "help", "license", "quit")


class _Row(NamedTuple):
    minors: range = range(0)
    whole: bool = False
    names: Mapping[str, range] = {}


def _minors(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last) + 1)


@lru_cache(maxsize=5000)
def _row(module: str) -> _Row:
    """Return an empty row for a module that the table lacks."""
    if module not in _table()["modules"]:
        return _Row()
    head, *groups = (group.split() for group in _table()["modules"][module].split(";"))
    return _Row(_minors(head[0]), head[1] == "whole", {name: _minors(at) for at, *names in groups for name in names})


class StandardLibrary:
    """Each answer is True, False, or None where the table cannot tell."""

    def __init__(self, system: str, minor: int) -> None:
        self._system = system
        self._lacking = {module: set(text.split()) for module, text in _table()["lacking"].get(system, {}).items()}
        self._absent, self._for_windows = (_table()["absent"][name].split() for name in (system, "linux"))
        self._minor = min(max(minor, _table()["oldest"]), _table()["newest"])
        self._is_listed = self._minor == minor

    def has_module(self, module: str) -> bool | None:
        top = module.partition(".")[0]
        if top in self._absent:
            return False
        if not _row(module).minors:
            unlisted = module.startswith(_UNLISTED) and (top == "test" or not top.startswith("test"))
            return None if unlisted or (top != module and not self._is_listed) else False
        if top in self._for_windows:  # Linux builds name them only from 3.10 on
            return None
        if self._minor in _row(module).minors:
            return True
        return False if self._is_listed and not top.startswith("_") else None

    def has_name(self, module: str, name: str) -> bool | None:
        row, inner = _row(module), f"{module}.{name}"
        if not row.minors or name.startswith("__"):
            return None
        if name in self._lacking.get(module, ()):
            return False
        if self._minor in row.names.get(name, ()):
            return True
        if not self._is_listed or (_row(inner).minors and self.has_module(inner) is not False):
            return None
        # Only Linux builds were run, so a name that they never had may still be there on another system.
        return False if name in row.names or (row.whole and self._system == "linux") else None

    def is_builtin(self, name: str) -> bool:
        if name == "WindowsError":
            return self._system == "windows"
        return self._minor in _row("builtins").names.get(name, ()) or name in _BUILTINS or not self._is_listed

    def public_names(self, module: str) -> list[str] | None:
        """Return at least the names that a star import binds; None if they are not all known."""
        if not (_row(module).whole and self._is_listed and self._system == "linux"):
            return None
        return [name for name, minors in _row(module).names.items() if self._minor in minors]


def minors_with(module: str, name: str = "") -> range:
    """Return the minor versions of Python 3 that have a module or one of its names on Linux."""
    return _row(module).names.get(name, range(0)) if name else _row(module).minors
