import sysconfig
from pathlib import Path

import pytest

from checks.imports.outline import outline
from checks.imports.summary import summarize_module
from tests.imports.programs import files_of
from tests.imports.test_like_python import WORKING

AWKWARD = [
    "def one(): return 1\nclass Next:\n    import absent\n",
    'def text():\n    return """\ndef inner():\nimport absent\n"""\nimport after\n',
    '"""\ndef example():\n    run()"""\nimport after\n',
    "def left():\n    return [\n1,\n]\nimport after\n",
    "class Box:\n\tdef tabs(self):  # why:\n\t\tpass\n# note\n\n\t\tpass\n\tsize = tabs\n",
    "async def head(a={1: ':'},\n    b=lambda: (((((1))))),\n) -> 'x:':\n    pass\nhead\n",
    "def joined():\n    a = 1 + \\\n2\nimport after",
    "def last():\n    global made\n    made = 1",
]


def is_same_in_outline(text):
    whole, outlined = summarize_module(text), summarize_module(text, compiles=True)
    whole.refusal = outlined.refusal = None
    return whole == outlined


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_source_has_the_same_summary_in_outline(text):
    assert is_same_in_outline(text)


def test_other_source_has_the_same_summary_in_outline():
    library = Path(sysconfig.get_path("stdlib"))
    texts = [(library / f"{name}.py").read_text("utf-8") for name in ("enum", "os", "site", "dataclasses")]
    texts += [text for program in WORKING.values() for text in files_of(program).values()]
    assert [text[:200] for text in texts if not is_same_in_outline(text)] == []


def test_only_the_bodies_that_are_needed_stay():
    text = "def one():\n    keep()\ndef two():\n    drop()\n\n    drop()\nlast\n"
    assert outline(text, lambda body: "keep" in body) == "def one():\n    keep()\ndef two():(\n\n\n)\nlast\n"
