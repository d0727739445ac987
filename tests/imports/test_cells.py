"""A trace takes the cell's system and Python, and not those of this machine."""

import sys

import pytest

from checks.imports.stdlib import StandardLibrary
from tests.imports.programs import faults, trace

PYTHONS = [f"3.{minor}" for minor in range(9, 16)]
PLATFORMS = ["linux-x86_64", "linux-aarch64", "macos-arm64", "windows-x86_64"]


def failing_pythons(program):
    return " ".join(python[2:] for python in PYTHONS if faults(program, python=python))


@pytest.mark.parametrize(
    ("program", "minors"),
    [
        ("import distutils.version", "12 13 14 15"),
        ("import cgi", "13 14 15"),
        ("import tomllib", "9 10"),
        ("from typing import Self", "9 10"),
        ("from collections import Mapping", "10 11 12 13 14 15"),
        ("from datetime import UTC", "9 10"),
        ("import ssl\nssl.wrap_socket", "12 13 14 15"),
        ("import ast\nast.Str", "14 15"),
        ("ExceptionGroup", "9 10"),
        ("import sys\nif sys.version_info >= (3, 11):\n    import tomllib", ""),
        ("import sys\nif sys.version_info[:2] == (3, 12):\n    import absent", "12"),
        ("try:\n    import tomllib\nexcept ImportError:\n    import tomli", "9 10"),
        ("match 1:\n    case 1: pass", "9"),
        ("try: pass\nexcept* OSError: pass", "9 10"),
        ("type Shape = int\nShape", "9 10 11"),
        ("def first[T](items: list[T]) -> T: ...", "9 10 11"),
        ("class Box[T](list[T]):\n    item: T", "9 10 11"),
        ("class Box[T = int]: ...", "9 10 11 12"),
        ("class Box[K, T: (int, str) = int, *Ts = *tuple[int]](list[T]):\n    item: T", "9 10 11 12"),
        ("def first[T = list[int]](item: T = 1): ...", "9 10 11 12"),
        ("def first[T: Annotated[int, Field(size=1)]](item: T = 1): ...", "9 10 11"),
        ("type Shape[T = int] = list[T]\nShape", "9 10 11 12"),
        ("type Shape[T] = list[T]", "9 10 11"),
        ('name = f"{"quoted"}"', "9 10 11"),
        ("name = f'{chr(10).join([])}{\"\\n\"}'", "9 10 11"),
        ("name = f\"{'quoted'}{{\"", ""),
        ('name = f"""{"quoted"}"""  # f"{"', ""),
        ('name = t"{1}"', "9 10 11 12 13"),
        ("try: pass\nexcept OSError, KeyError: pass", "9 10 11 12 13"),
        ("def run(size: int | None): ...", "9"),
        ("def run(size: Undefined): ...", "9 10 11 12 13"),  # later Pythons evaluate it on demand
    ],
)
def test_each_python_has_its_own_library_and_syntax(program, minors):
    assert failing_pythons(program) == minors


def test_what_follows_newer_syntax_is_still_read_and_keeps_its_line():
    [fault] = trace("type Shape = (\n    int\n)\nimport absent", python="3.12").faults
    assert (fault.module, fault.chain[-1].line) == ("absent", 4)


def test_a_python_newer_than_the_table_is_given_the_benefit_of_the_doubt():
    assert faults("from typing import Invented\nnew_builtin\nprint 'x'", python="3.30") == []
    assert faults("import absent", python="3.30") == ["no-module absent"]


@pytest.mark.parametrize(
    ("program", "failing"),
    [
        ("import fcntl", "windows"),
        ("import msvcrt", "linux linux macos"),
        ("from os import getuid", "windows"),
        ("import signal\nsignal.SIGKILL", "windows"),
        ("from select import epoll", "macos windows"),
        ("WindowsError", "linux linux macos"),
        ("import os\nif os.name == 'nt':\n    os.add_dll_directory('.')", ""),
        ("import os\nif hasattr(os, 'fork'):\n    os.register_at_fork()", ""),
        ("import sys\nif sys.platform != 'win32':\n    import fcntl", ""),
        ("import platform\nif platform.system() == 'Darwin':\n    import absent", "macos"),
        ("import platform\nif platform.machine().lower() in ('arm64', 'aarch64'):\n    import absent", "linux macos"),
    ],
)
def test_each_system_has_its_own_library_and_conditions(program, failing):
    systems = [name.partition("-")[0] for name in PLATFORMS if faults(program, platform=name, python="3.12")]
    assert systems == failing.split()


def test_six_stops_supplying_its_moves_where_python_no_longer_calls_its_finder():
    program = """
        import six.moves
        == six.py
        import sys
        __path__ = []
        class Importer:
            def find_module(self, name, path=None): ...
        sys.meta_path.append(Importer())
    """
    assert failing_pythons(program) == "12 13 14 15"


def test_the_table_denies_nothing_that_this_python_has():
    library = StandardLibrary("linux", sys.version_info.minor)
    assert [name for name in sys.builtin_module_names if library.has_module(name) is False] == []
    for name in ("asyncio", "collections", "functools", "json", "os", "re", "subprocess", "threading", "typing"):
        module = __import__(name)
        assert [word for word in dir(module) if library.has_name(name, word) is False] == [], name


def test_what_a_package_that_was_not_given_may_provide_is_skipped():
    found = trace("import absent\nimport acme.absent", complete=False)
    assert [fault.module for fault in found.faults] == ["acme.absent"]
    assert found.doubts == ("absent",)


@pytest.mark.parametrize("call", ["load()", "list(map(lambda step: step(), [load]))"])
def test_a_variable_that_a_nested_function_rebinds_decides_no_branch(call):
    lines = ["use_old = True", "def load():", "    nonlocal use_old", "    use_old = False", call, "if use_old:"]
    program = "def set_up():\n    " + "\n    ".join([*lines, "    import absent"]) + "\nset_up()"
    assert not faults(program)
    assert faults(program.replace("nonlocal use_old", "pass"))
