"""Smoke tests as `scan`, `advise`, `inspect` and a server on SQLite run them."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from checks.model.finding import Level
from monitor.config.load import load_config
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.inspect import InspectOptions, inspect_files
from monitor.progress import no_progress
from monitor.scan import Scanner
from tests.service.waiting import until
from tests.smoke.packages import CELL, encoded
from tests.smoke.project import GOOD, RAISES, Project
from tests.support.index import make_wheel, wheel_name
from tests.support.nightlies import day, days_ago_now

RANDOM = "import os\nint(os.urandom(8).hex() + '!')\n"


def test_a_night_that_raises_is_broken_and_neither_last_good_nor_advised(host, scan, cli):
    project = Project(host)
    good = project.publish(GOOD, days_ago=1)
    project.publish(RAISES)
    outcome = scan(project.watch)
    assert (outcome.verdicts(), outcome.causes) == ({"broken"}, [("smoke-failed", "acme")])
    assert "importing acme raises KeyError: 'device_count'" in outcome.says("smoke-failed")
    assert "acme/__init__.py, line 1, in <module>" in outcome.says("smoke-failed")
    assert outcome.cells[CELL.name].last_good.install == {"acme": good}
    advice = cli("advise", "--now", f"{day()}T20:00Z", "--format", "json")
    assert json.loads(advice.stdout)["install"] == {"acme": good}


def test_the_finding_gives_the_version_of_a_dependency_that_the_error_names(host, scan):
    project = Project(host)
    for name in ("helper", "other"):
        project.index.wheel(name, "3.1", members=encoded({f"{name}.py": ""}))
    project.publish("from helper import quote\n", requires=["helper", "other"])
    assert "Installed beside helper 3.1" in scan(project.watch).finding("smoke-failed", "acme").evidence


def test_a_projects_own_module_is_not_looked_for_in_the_install(host, scan):
    (scan.folder / "pyproject.toml").write_text('[project]\nname = "mylib"\nversion = "1"\ndependencies = ["acme"]\n')
    (scan.folder / "mylib.py").write_text("import acme\n")
    project = Project(host, project=".", track=["acme"], imports=["acme", "mylib"])
    project.publish(GOOD)
    outcome = scan(project.watch)
    assert outcome.is_quiet() and Level.SMOKE in outcome.cells[CELL.name].checked


def test_nothing_is_installed_unless_asked(host, scan):
    project = Project(host, smoke=False)
    project.publish(RAISES)
    assert scan(project.watch).is_quiet()
    assert not (scan.folder / "cache/smoke").exists()


def test_an_install_runs_once_until_its_files_or_its_test_change(host, scan):
    project = Project(host, variants=["default", "cpu"])
    project.publish(RANDOM)
    first = scan(project.watch).finding("smoke-failed")
    assert (len(first.cells), sum("ValueError" in line for line in first.evidence)) == (2, 1)
    assert scan(project.watch, at="21:00").finding("smoke-failed").evidence == first.evidence
    assert scan(project.watch | {"smoke_timeout": "1m"}, at="22:00").finding("smoke-failed").evidence != first.evidence
    project.publish(GOOD)
    assert scan(project.watch, at="23:00").is_quiet()


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf%s\r\n", b"%s"])
def test_the_script_fails_a_build_however_it_was_saved(host, scan, saved):
    (scan.folder / "sums.py").write_bytes(saved % b"import acme; assert acme.add(2, 2) == 5, 'sums are wrong'")
    project = Project(host, smoke_script="sums.py")
    project.publish(GOOD)
    assert "running sums.py raises AssertionError: sums are wrong" in scan(project.watch).says("smoke-failed", "acme")


def test_a_script_that_cannot_run_is_not_the_builds_fault(host, scan):
    project = Project(host, smoke_script="sums.py")
    project.publish(GOOD)
    with pytest.raises(UsageError, match=r"sums\.py cannot be read"):
        scan(project.watch)
    (scan.folder / "sums.py").write_text("pass", encoding="utf-16")
    with pytest.raises(UsageError, match="not UTF-8 text"):
        scan(project.watch)
    (scan.folder / "sums.py").write_text("def (")
    outcome = scan(project.watch)
    assert outcome.is_quiet()
    assert "refuses its syntax" in outcome.cells[CELL.name].skipped[0].reason


def test_other_platforms_and_source_archives_are_skipped(host, scan):
    project = Project(host, platforms=[CELL.platform, "windows-arm64"])
    project.publish(RAISES, requires=["old"])
    project.index.sdist("old", "1.0")
    cells = scan(project.watch).cells
    assert {cell.verdict for cell in cells.values()} == {"ok"}
    reasons = [skip.reason for cell in cells.values() for skip in cell.skipped if skip.level is Level.SMOKE]
    assert "old-1.0.tar.gz would have to be built from source" in reasons[0]
    assert "no worker tests windows-arm64" in reasons[1]


def test_a_dependency_with_other_bytes_than_listed_is_a_hash_mismatch(host, scan):
    project = Project(host)
    project.publish(GOOD, requires=["dep"])
    project.index.wheel("dep", "1.0", sha256="0" * 64)
    outcome = scan(project.watch)
    assert (outcome.verdicts(), outcome.causes) == ({"fails"}, [("hash-mismatch", "dep")])


def test_a_server_tests_behind_its_scans_and_keeps_a_skip_for_the_hour(host, scan):
    project = Project(host)
    project.publish(RAISES, days_ago_now())
    config = load_config(scan.configure(project.watch))
    with Database(scan.database_url) as database, Scanner(config, database, serving=True) as scanner:

        def cell_after_waiting():
            assert "waiting" in scanner.scan(config.watch[0]).cells[0].skipped[0].reason
            until(lambda: scanner.reads.finished_for(config.watch[0]))
            return scanner.scan(config.watch[0]).cells[0]

        assert cell_after_waiting().verdict == "broken"
        project.publish("raise OSError('Found no NVIDIA driver')", days_ago_now())
        cell = cell_after_waiting()
        assert (cell.verdict, "smoke-failed" in cell.unfinished) == ("ok", True)
        assert "needs a GPU" in cell.skipped[0].reason


@pytest.mark.parametrize(
    ("source", "requires", "failed"),
    [
        ("import dep", ["dep"], False),
        ("import dep", [], True),
        ("import acme.gone", ["dep"], True),
        (RAISES, ["dep"], True),
    ],
)
def test_given_files_are_not_blamed_for_a_dependency_that_was_not_given(tmp_path, source, requires, failed):
    path = tmp_path / wheel_name("acme", "1.0")
    hidden = f"exec({source!r})"  # from the checks that only read
    python = {"Requires-Python": f">={CELL.python}"}
    path.write_bytes(make_wheel("acme", "1.0", "py3-none-any", requires, encoded({"acme/__init__.py": hidden}), python))
    inspection = inspect_files([str(path)], InspectOptions(smoke=True), no_progress)
    assert [finding.check for finding in inspection.findings if finding.is_error] == ["smoke-failed"] * failed
    assert any(skip.level is Level.SMOKE and "not given" in skip.reason for skip in inspection.skipped) != failed


def test_the_guides_commands_run_the_package(host, scan, cli, tmp_path):
    guide = (Path(__file__).parents[2] / "docs/smoke.md").read_text()
    project = Project(host, smoke=False)
    project.publish(RAISES, days_ago_now())
    scan.configure(project.watch)
    (built := tmp_path / "dist" / wheel_name("acme", "1.0")).parent.mkdir()
    python = {"Requires-Python": f">={CELL.python}"}
    built.write_bytes(make_wheel("acme", "1.0", members=encoded({"acme.py": RAISES}), fields=python))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    [site] = tmp_path.glob(".venv/lib/python*/site-packages")
    zipfile.ZipFile(built).extractall(site)
    (site / "acme-1.0.dist-info/RECORD").write_text("acme.py,,\n")
    lines = re.findall(r"(?m)^nightly-monitor (.*)", guide)
    assert len(lines) == 3
    for line in lines:
        words = shlex.split(line.replace("dist/*.whl", str(built)), comments=True)
        done = cli(*words, env=os.environ | {"PIP_INDEX_URL": project.index.url})
        assert done.returncode == 1 and "device_count" in done.stdout, done


def test_an_environment_is_tested_as_it_stands(tmp_path, cli):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = tmp_path.glob("env/lib/python*/site-packages")
    (site / "acme-1.0.dist-info").mkdir()
    (site / "acme-1.0.dist-info/METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (site / "acme-1.0.dist-info/RECORD").write_text("acme.py,,\n")
    for source, status in ((RAISES, 1), (GOOD, 0)):
        (site / "acme.py").write_text(source)
        done = cli("inspect", "env", "--smoke", "--offline", "--format", "json")
        report = json.loads(done.stdout)
        assert (done.returncode, "smoke" in report["checked"]) == (status, True)
        assert [(found["check"], found["package"]) for found in report["findings"]] == [
            ("smoke-failed", "acme")
        ] * status
    assert not (site / "__pycache__").exists()
