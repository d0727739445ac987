"""The same Python gets the same finding as a wheel, as a conda package and installed."""

import py_compile
import subprocess
import sys

import pytest

from monitor.binaries import summaries as stored
from monitor.inspect import InspectOptions, inspect_environment, inspect_files
from monitor.progress import no_progress
from tests.support.index import make_wheel
from tests.support.project import conda_file, encoded

ACME = {"acme/__init__.py": "from shapes import Cell\n"}


def summaries(inspection):
    return [finding.summary for finding in inspection.findings]


def wheel(folder, name, members, requires=()):
    path = folder / f"{name}-1-py3-none-any.whl"
    path.write_bytes(make_wheel(name, "1", requires=requires, members=encoded(members)))
    return str(path)


def conda(folder, name, members, requires=()):
    path = folder / f"{name}-1-py312_0.conda"
    members = {f"lib/python3.12/site-packages/{inner}": text for inner, text in members.items()}
    path.write_bytes(conda_file(path.name, members, ["python_abi 3.12.* *_cp312", *requires]))
    return str(path)


@pytest.fixture
def site(tmp_path):
    """Of a virtual environment in which acme is installed, and shapes is not."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    files = ACME | {"acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n"}
    for path, text in (files | {"acme-1.dist-info/RECORD": ",,\n".join([*files, ""])}).items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)
    return site


def inspected(site):
    return summaries(inspect_environment(site.parents[2], InspectOptions(offline=True), no_progress))


@pytest.mark.parametrize("pack", [wheel, conda])
def test_a_name_that_a_given_dependency_lacks(tmp_path, pack):
    files = [pack(tmp_path, "acme", ACME, ["shapes"]), pack(tmp_path, "shapes", {"shapes.py": "Grid = 1"})]
    assert summaries(inspect_files(files, InspectOptions(), no_progress)) == [
        "import acme fails: acme 1 needs Cell from shapes, which has no such name in shapes 1"
    ]


@pytest.mark.parametrize("pack", [wheel, conda])
def test_a_declared_dependency_that_was_not_given_is_skipped(tmp_path, pack):
    inspection = inspect_files([pack(tmp_path, "acme", ACME, ["shapes"])], InspectOptions(), no_progress)
    assert not inspection.findings and any("shapes" in skip.reason for skip in inspection.skipped)


def test_an_environment_is_judged_as_it_stands_now(site):
    assert "imports shapes" in inspected(site)[0]
    (site / "shapes.py").write_text("Grid = 1")  # no record lists it
    assert "needs Cell" in inspected(site)[0]
    (site / "shapes.py").write_bytes(b"\xef\xbb\xbfGrid = 1\r\nCell = 1\r\n")
    assert inspected(site) == []


def test_an_editable_install_may_provide_any_module(site, tmp_path):
    (site / "shapes.pth").write_text(f"{tmp_path}/checkout\n")
    assert inspected(site) == []


def test_python_with_other_line_ends_is_parsed_once(tmp_path, monkeypatch):
    parsed, summarize = [], stored.summarize_module
    monkeypatch.setattr(stored, "summarize_module", lambda text: parsed.append(text) or summarize(text))
    for number, source in enumerate(["\nimport absent\n", "\r\nimport absent\r\n"]):
        (folder := tmp_path / str(number)).mkdir()
        [finding] = inspect_files([wheel(folder, "acme", {"acme.py": source})], InspectOptions(), no_progress).findings
        assert "line 2" in finding.evidence[0]
    assert len(parsed) == 1


def test_an_installed_extension_may_be_too_large_to_read(site):
    (site / "shapes").mkdir()
    (site / "shapes/__init__.py").write_text("from shapes._names import Cell\n")
    (site / "shapes/_names.py").write_text("from ._c import *\n")
    (site / "shapes/_c.so").write_bytes(bytes(9 << 20))
    inspection = inspect_environment(site.parents[2], InspectOptions(imports=("acme",), offline=True), no_progress)
    assert not any("Cell" in summary for summary in summaries(inspection))


@pytest.mark.parametrize("module", ["acme", "shapes"])
def test_a_module_may_be_named_beside_libraries_that_no_record_lists(site, module):
    (site / "shapes").mkdir()
    (site / "shapes/__init__.py").write_text("import absent\n")
    (site / "shapes/_c.so").write_bytes(b"")
    inspection = inspect_environment(site.parents[2], InspectOptions(imports=(module,), offline=True), no_progress)
    assert any("absent" in summary for summary in summaries(inspection))


def test_bytecode_vouches_for_a_files_syntax_only_until_the_file_changes(site):
    (site / "shapes.py").write_text("def draw():\n    return 1\nCell = 1\n")
    py_compile.compile(site / "shapes.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    assert inspected(site) == []
    (site / "shapes.py").write_text("def draw():\n    return 1 +\nCell = 1\n")
    assert "has syntax in shapes" in inspected(site)[0]


def test_a_later_run_parses_only_what_has_changed(tmp_path, monkeypatch):
    parsed, summarize = [], stored.summarize_module
    monkeypatch.setattr(stored, "summarize_module", lambda text: parsed.append(text) or summarize(text))
    for number in "12":
        (folder := tmp_path / number).mkdir()
        members = {"acme/__init__.py": "import acme.night", "acme/night.py": number}
        inspect_files([wheel(folder, "acme", members)], InspectOptions(), no_progress)
    assert parsed == ["import acme.night", "1", "2"]
