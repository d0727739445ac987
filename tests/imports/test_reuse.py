"""A night that takes over the last trace reports what a fresh trace would."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.model.imports import ImportQuery
from monitor.binaries.members import MemberReader, tracer
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import CacheStore
from monitor.fetch.cache import Cache
from tests.support.index import make_wheel, wheel_name

QUERY = ImportQuery("linux-x86_64", "3.12", (), ("acme",), True)
NIGHT = {
    "acme/__init__.py": "from acme import core, util\nfrom acme.util import helper\ncore.set_up()\n",
    "acme/core.py": "import acme._c\ndef set_up():\n    import json\n",
    "acme/util.py": "LIMIT = 1\ndef helper():\n    return 1\nif LIMIT > 1:\n    import absent\n",
    "acme/unused.py": "",
    "acme/_c.abi3.so": "one",
}
HARMLESS = {
    "another library": {"acme/_c.abi3.so": "two"},
    "a module that is not imported": {"acme/unused.py": "import absent"},
    "a function that is not called": {"acme/util.py": NIGHT["acme/util.py"].replace("return 1", "\n    import absent")},
    "a header": {"acme/include/api.h": ""},
}
TELLING = {
    "a lost name": {"acme/util.py": "LIMIT = 1\n"},
    "a constant": {"acme/util.py": NIGHT["acme/util.py"].replace("LIMIT = 1", "LIMIT = 2")},
    "a function that is called": {"acme/core.py": NIGHT["acme/core.py"].replace("json", "absent")},
    "a line that a chain quotes": {"acme/core.py": "\n" + NIGHT["acme/core.py"]},
    "a lost module": {"acme/util.py": None},
    "a module that was missing": {"absent.py": ""},
    "newer syntax in a function": {"acme/util.py": NIGHT["acme/util.py"].replace("return 1", "return t'{1}'")},
}
ASKS_VERSION = "from importlib.metadata import version\nif version('acme') == '3':\n    import absent\n"


@pytest.fixture
def nights(tmp_path, http, monkeypatch):
    """Trace one night after another on one store, and hold each against a trace on an empty store."""
    followed, follow, numbers = [], tracer.trace_imports, itertools.count()
    monkeypatch.setattr(tracer, "trace_imports", lambda *arguments: followed.append(1) or follow(*arguments))

    def new_store():
        return CacheStore(Cache(tmp_path / f"cache{next(numbers)}"))

    def trace(store, file):
        return tracer.Tracer(MemberReader(http, store), store).trace([file], QUERY)

    def run(*changes):
        store, reused = new_store(), []
        for version, change in enumerate(changes, 1):
            members = {path: text.encode() for path, text in (NIGHT | change).items() if text is not None}
            path = tmp_path / wheel_name("acme", str(version))
            path.write_bytes(make_wheel("acme", str(version), members=members))
            file = PackageFile("acme", str(version), path.name, path, path.name)
            fresh = trace(new_store(), file)
            followed.clear()
            assert trace(store, file) == fresh
            reused.append(not followed)
        return reused

    return run


@pytest.mark.parametrize("change", HARMLESS)
def test_a_change_that_importing_cannot_notice_is_not_followed_again(nights, change):
    assert nights({}, HARMLESS[change]) == [False, True]


@pytest.mark.parametrize("change", TELLING)
def test_any_other_is_and_the_night_after_takes_over_the_new_trace(nights, change):
    assert nights({}, TELLING[change], TELLING[change]) == [False, False, True]


def test_a_stub_counts_only_by_the_names_that_are_asked_of_it(nights):
    def night(*names):
        return {
            "acme/__init__.py": "from acme.ops import solve",
            "acme/ops.py": "from acme._c import *",
            "acme/_c.pyi": "".join(f"def {name}(): ...\n" for name in names),
            "acme/_c.abi3.so": "\0".join(names),
        }

    assert nights(night("dot", "solve"), night("dot", "solve", "triu"), night("dot")) == [False, True, False]


def test_a_folder_of_any_files_counts_where_the_code_imports_it(nights):
    imports = {"acme/__init__.py": "import acme.data"}
    assert nights(imports | {"acme/data/table.csv": ""}, imports) == [False, False]


def test_a_version_counts_where_the_code_asks_for_it(nights):
    assert nights(*[{"acme/__init__.py": ASKS_VERSION}] * 3) == [False] * 3


def test_after_any_sequence_of_changes(nights):
    @settings(max_examples=25)
    @given(st.lists(st.lists(st.sampled_from([*HARMLESS.values(), *TELLING.values()]), max_size=2), max_size=4))
    def check(sequence):
        changes = ({path: text for change in night for path, text in change.items()} for night in sequence)
        assert not nights({}, *changes)[0]

    check()
