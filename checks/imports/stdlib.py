"""The standard library of one Python on one system.

scripts/generate_stdlib_table.py writes the table. A row of it reads `7-11 whole; 7-11 name name; 9-11 name`: the minor
versions that have the module, whether all its names are listed, and the minor versions that have each name.
"""

from functools import cache, partial
from typing import NamedTuple

from checks.model.tables import read_table

_table = partial(read_table, "checks.imports", "stdlib.json")

_UNIX = frozenset({
    "_crypt", "_posixshmem", "_posixsubprocess", "crypt", "fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog",
    "termios", "tty",
})  # fmt: skip
_WINDOWS = frozenset({"_msi", "_overlapped", "_winapi", "_wmi", "msilib", "msvcrt", "nt", "winreg", "winsound"})
_ABSENT = {
    "linux": _WINDOWS,
    "macos": _WINDOWS | {"ossaudiodev", "spwd"},
    "windows": _UNIX | {"readline", "spwd", "nis"},
}

# Real builds may have these, though no interpreter that was asked names them.
_UNLISTED = ("test", "_test", "_sysconfigdata", "__", "xx", "sitecustomize", "usercustomize")


class _Row(NamedTuple):
    minors: range
    whole: bool
    names: dict[str, range]


def _minors(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last) + 1)


@cache
def _row(module: str) -> _Row:
    head, *groups = (group.split() for group in _table()["modules"][module].split(";"))
    return _Row(_minors(head[0]), head[1] == "whole", {name: _minors(at) for at, *names in groups for name in names})


class StandardLibrary:
    """Each answer is True, False, or None where the table cannot tell."""

    def __init__(self, system: str, minor: int) -> None:
        self._system = system
        self._minor = min(max(minor, _table()["oldest"]), _table()["newest"])
        self.is_listed = self._minor == minor

    def has_module(self, module: str) -> bool | None:
        top = module.partition(".")[0]
        if top in _ABSENT[self._system]:
            return False
        if module not in _table()["modules"]:
            unlisted = module.startswith(_UNLISTED) and (top == "test" or not top.startswith("test"))
            return None if unlisted or (top != module and not self.is_listed) else False
        if top in _WINDOWS:  # Linux builds name them only from 3.10 on
            return None
        if self._minor in _row(module).minors:
            return True
        return False if self.is_listed and not top.startswith("_") else None

    def has_name(self, module: str, name: str) -> bool | None:
        if module not in _table()["modules"] or name.startswith("__"):
            return None
        if name in _lacking(self._system, module):
            return False
        row = _row(module)
        if name in row.names and self._minor in row.names[name]:
            return True
        if f"{module}.{name}" in _table()["modules"] and self.has_module(f"{module}.{name}") is not False:
            return None
        if not self.is_listed:
            return None
        # Only Linux builds were run, so a name that they never had may still be there on another system.
        return False if name in row.names or (row.whole and self._system == "linux") else None

    def is_builtin(self, name: str) -> bool:
        added_by_site = ("copyright", "credits", "exit", "help", "license", "quit")
        if name in added_by_site or name in ("__import__", "__build_class__", "__debug__"):
            return True
        if name == "WindowsError":
            return self._system == "windows"
        return self._minor in _row("builtins").names.get(name, ()) or not self.is_listed

    def public_names(self, module: str) -> list[str] | None:
        """Return at least the names that a star import binds; None if they are not all known."""
        if module not in _table()["modules"] or not (_row(module).whole and self.is_listed and self._system == "linux"):
            return None
        return [name for name, minors in _row(module).names.items() if self._minor in minors]


@cache
def _lacking(system: str, module: str) -> frozenset[str]:
    return frozenset(_table()["lacking"].get(system, {}).get(module, "").split())


def minors_with(module: str, name: str = "") -> range:
    """Return the minor versions of Python 3 that have a module or one of its names on Linux."""
    if module not in _table()["modules"]:
        return range(0)
    return _row(module).names.get(name, range(0)) if name else _row(module).minors
