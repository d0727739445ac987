"""Whatever a package holds, a trace ends, runs none of it, and says what it left out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.imports import stack
from tests.imports.programs import faults, real_failure, trace


def test_nothing_is_executed(tmp_path):
    assert faults(f"open({str(tmp_path / 'made')!r}, 'w')\nimport os\nos.mkdir({str(tmp_path / 'too')!r})") == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "program",
    [
        "while True: pass",
        "def again(): again()\nagain()",
        "text = 'ab'\n" + "text = text + text\n" * 60,
        "items = [1]\n" + "items = items + items\nitems += items\n" * 60,
        "items = (1,)\n" + "items = (items, items)\n" * 60 + "items == items\nprint(items)",
        "items = [1]\nitems.append(items)\nitems == items\nunknown = print(items)",
        "size = 10 ** 10 ** 10",
    ],
    ids=lambda program: program[:20],
)
def test_what_follows_endless_or_growing_code_is_still_judged(program):
    assert faults(f"{program}\nimport absent") == ["no-module absent"]


def test_too_many_steps_are_a_skip(monkeypatch):
    monkeypatch.setattr(stack, "MOST_STEPS", 1000)
    loops = "".join(f"{' ' * depth}for n in (1, 2, 3, 4):\n" for depth in range(9))
    found = trace(f"{loops}{' ' * 9}n\nimport absent")
    assert not found.faults and found.unread == ("importing acme runs more Python than is followed",)


def test_comprehensions_count_as_steps(monkeypatch):
    monkeypatch.setattr(stack, "MOST_STEPS", 1000)
    loops = " ".join("for n in (1, 2, 3, 4)" for _ in range(30))
    assert trace(f"[n {loops} if False]").unread == ("importing acme runs more Python than is followed",)


def test_every_fault_of_a_module_is_found_once():
    assert faults("import one\nimport two\nimport one\none.run()") == ["no-module one", "no-module two"]


_NAMES = st.sampled_from(["a", "b", "c"])
_VALUES = st.one_of(
    _NAMES, st.sampled_from(["None", "True", "0", "'x'", "[]", "['x']", "{'x': 1}", "os.environ.get('SET')", "os.sep"])
)
_TESTS = st.one_of(
    _VALUES,
    st.builds("not {}".format, _VALUES),
    st.builds("{} {} {}".format, _VALUES, st.sampled_from(["and", "or", "==", "!="]), _VALUES),
    st.builds("{} is None".format, _NAMES),
    st.builds("'x' in {}".format, _NAMES),
)
_SIMPLE = st.one_of(
    st.builds("{} = {}".format, _NAMES, _TESTS),
    st.builds(str.format, st.sampled_from(["del {}", "{}.append('x')", "{}.clear()", "import json as {}"]), _NAMES),
    st.sampled_from(["import absent", "raise KeyError", "run()", "int(os.sep)"]),
)
_COMPOUND = [
    "if {0}:\n{1}\nelse:\n{2}",
    "try:\n{1}\nexcept ImportError:\n{2}",
    "try:\n{1}\nexcept Exception:\n{2}",
    "try:\n{1}\nexcept (KeyError, ValueError):\n    pass\nelse:\n{2}",
    "for c in (0, 1):\n{1}\n    if {0}:\n        break\nelse:\n{2}",
    "def run():\n    global a\n    if {0}:\n        return\n{1}",
]


def _compound(inner):
    block = st.lists(inner, min_size=1, max_size=3).map(lambda lines: "    " + "\n".join(lines).replace("\n", "\n    "))
    return st.builds(str.format, st.sampled_from(_COMPOUND), _TESTS, block, block)


@settings(max_examples=150)
@given(st.lists(st.recursive(_SIMPLE, _compound, max_leaves=8), min_size=1, max_size=4))
def test_a_fault_on_paper_is_a_real_failure(tmp_path_factory, lines):
    program = "\n".join(["import os", "a, b, c = [], None, ['x']", "def run(): pass", *lines])
    try:
        exec(program, {})
    except Exception:
        trace(program)
    else:
        assert not faults(program) or real_failure(program, tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize("constant", [r"'\ud800'", str(1 << 64), str(-(1 << 63) - 1)])
def test_constants_that_cannot_be_stored_are_unknown(constant):
    assert faults(f"table = [{constant}]\nraise OSError({constant})") == ["raises acme"]
