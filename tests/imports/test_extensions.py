"""Which extensions importing loads, and what they may define. Here an extension's text stands for its bytes."""

import pytest

from tests.imports.programs import faults, trace

SO = ".cpython-312-x86_64-linux-gnu.so"
CELL = {"platform": "linux-x86_64", "python": "3.12"}


@pytest.mark.parametrize(
    ("source", "sure"),
    [
        ("from acme import _fast", True),
        ("def load():\n    from . import _fast\nload()", True),
        ("try:\n    import acme._fast\nexcept ImportError as error:\n    raise ImportError('x') from error", True),
        ("try:\n    import acme._fast\nexcept ImportError:\n    pass", False),
        ("try:\n    import acme._fast\nexcept ImportError:\n    pass\nimport acme._fast", True),
        ("try:\n    import json\nexcept ImportError:\n    pass\nimport acme._fast", True),
        ("import os\nif os.environ.get('FAST'):\n    import acme._fast", False),
        ("def late():\n    import acme._fast", None),
    ],
)
def test_a_load_is_sure_if_its_failure_would_end_the_import(source, sure):
    loads = trace(f"{source}\n== acme/_fast{SO}\n", **CELL).loads
    assert [load.sure for load in loads] == ([] if sure is None else [sure])


def test_a_load_has_the_chain_that_leads_to_it():
    [load] = trace(f"\nimport shapes\n== shapes/__init__.py\n\nfrom . import _c\n== shapes/_c{SO}\n", **CELL).loads
    assert (load.package, load.path) == ("shapes", f"shapes/_c{SO}")
    assert [str(frame) for frame in load.chain] == ["acme/__init__.py, line 1", "shapes/__init__.py, line 2"]


@pytest.mark.parametrize(
    ("suffix", "platform", "python", "loads"),
    [
        (".abi3.so", "linux-aarch64", "3.13", True),
        (".so", "macos-arm64", "3.12", True),
        (".cpython-312-x86_64-linux-musl.so", "linux-x86_64", "3.12", True),
        (".cpython-313t-darwin.so", "macos-arm64", "3.13t", True),
        (".cp312-win_amd64.pyd", "windows-x86_64", "3.12", True),
        (".cp312-win_arm64.pyd", "windows-arm64", "3.12", True),
        (".cpython-313-darwin.so", "macos-arm64", "3.13t", False),
        (SO, "linux-x86_64", "3.13", False),
        (SO, "linux-aarch64", "3.12", False),
        (".so", "windows-x86_64", "3.12", False),
    ],
)
def test_an_extension_is_found_by_the_suffixes_of_the_cell(suffix, platform, python, loads):
    found = faults(f"import acme._fast\n== acme/_fast{suffix}\n", platform=platform, python=python)
    assert found == ([] if loads else ["other-python acme._fast"])


@pytest.mark.parametrize("suffixes", [(".so", ".abi3.so", SO), (SO, ".so"), (".abi3.so", ".so"), (".so", ".abi3.so")])
def test_the_most_specific_extension_is_loaded_whatever_the_order_in_the_archive(suffixes):
    [load] = trace("import acme._c\n" + "".join(f"== acme/_c{suffix}\n" for suffix in suffixes), **CELL).loads
    assert load.path == f"acme/_c{max(suffixes, key=len)}"


def test_an_extension_comes_before_the_source_that_it_was_compiled_from():
    assert faults(f"import acme.core\n== acme/core.py\nimport absent\n== acme/core{SO}\n", **CELL) == []


def test_an_extension_may_create_submodules_beside_a_folder_of_stubs():
    program = f"from acme._C._dynamo.guards import Guard\n== acme/_C{SO}\n== acme/_C/_dynamo/guards.pyi\n"
    assert faults(program, **CELL) == []


@pytest.mark.parametrize(
    ("content", "stub", "is_absent"),
    [
        ("solve\0", None, False),  # its names may come from a library that it loads
        ("__test__\0solve\0", None, True),
        ("__test__\0solve\0triu\0", None, False),
        ("__test__\0from-import-* object", None, False),
        ("solve\0", "def solve(): ...", True),
        ("solve\0triu\0", "def solve(): ...", False),  # the stub is out of date
        ("", "def solve(): ...", False),  # its names are compressed
    ],
)
def test_a_star_import_from_an_extension_lacks_a_name_only_if_its_bytes_show_that(content, stub, is_absent):
    program = f"from shapes import triu\n== shapes/__init__.py\nfrom ._c import *\n== shapes/_c{SO}\n{content}\n"
    program += f"== shapes/_c.pyi\n{stub}\n" if stub else ""
    assert faults(program, **CELL) == ["no-name shapes triu"] * is_absent


@pytest.mark.parametrize(
    ("tracked", "user", "is_read"), [("shapes", "shapes", True), ("acme", "acme", True), ("acme", "shapes", False)]
)
def test_a_large_extension_is_read_unless_only_its_own_untracked_package_asks(tracked, user, is_read):
    files = {"acme": "import shapes", "shapes": "from ._c import *"}
    files[user] += "\nfrom shapes._names import triu"
    program = f"{files['acme']}\n== shapes/__init__.py\n{files['shapes']}\n== shapes/_names.py\nfrom ._c import *\n"
    program += f"== shapes/_c{SO}\n__test__\0{' ' * (3 << 20)}\n"
    assert faults(program, tracked=[tracked], **CELL) == ["no-name shapes._names triu"] * is_read


def test_libraries_that_the_python_names_are_listed():
    found = trace("import ctypes\nctypes.CDLL('lib/libdeps.so')\n== acme/late.py\nNAME = 'libother.so'")
    assert (found.library_names, found.preloaders) == ({"acme": ("libdeps.so",)}, {"acme"})


@pytest.mark.parametrize(
    ("call", "found"), [("_C._multiprocessing_init()", []), ("_C.version()", ["no-name acme _kill"])]
)
def test_a_function_that_sets_an_extension_up_may_bind_names_in_its_caller(call, found):
    assert faults(f"from acme import _C\n{call}\nfrom acme import _kill\n== acme/_C{SO}\n", **CELL) == found


@pytest.mark.parametrize(
    ("source", "library", "found"),
    [
        ("from . import _c\nimport cells", "\0cells\0", []),
        ("from . import _c\nimport _sections", "", []),
        ("from . import _c\nimport cells", "\0other\0", ["no-module cells"]),
        ("from . import _c\nimport cells", "\0cells\0cython_runtime", ["no-module cells"]),
        ("from . import _c\nimport acme_plugin", "", ["no-module acme_plugin"]),
        ("import cells\nfrom . import _c", "\0cells\0", ["no-module cells"]),
    ],
)
def test_a_loaded_extension_may_register_a_top_level_module_that_a_library_spells(source, library, found):
    assert faults(f"{source}\n== acme/_c{SO}\n== acme/lib/libcore.so\n{library}", **CELL) == found


@pytest.mark.parametrize("name", ["__package__", "__name__", "__file__", "__spec__"])
def test_what_every_module_has_may_be_taken_from_an_extension(name):
    source = (
        f"try:\n    from ._c import {name}\n    from ._c import run\nexcept Exception as e:\n    raise e\nimport absent"
    )
    assert faults(f"{source}\n== acme/_c{SO}\n__test__\0", **CELL) == ["no-module absent"]
