"""Scans of a real index on loopback. tests/imports holds what is and is not a fault."""

import pytest

from monitor.binaries import tracer
from tests.support.project import PipProject, version

CHECK = "import-error"


@pytest.fixture
def project(host):
    return PipProject(host, inspect="sample")


@pytest.fixture(params=["in this process", "in a second one"])
def either_process(request, monkeypatch):
    if request.param == "in a second one":
        monkeypatch.setattr(tracer, "LARGE_INSTALL", 0)
        monkeypatch.delattr("monitor.binaries.summaries.trace_imports")


@pytest.mark.usefixtures("either_process")
def test_a_night_that_left_a_package_out_is_broken_and_the_one_before_is_the_last_good(project, scan):
    code = {"acme/__init__.py": "from acme import core", "acme/core.py": "\nfrom .utils import check"}
    project.publish(1, code | {"acme/utils.py": "check = 1"})
    project.publish(0, code)
    outcome = scan(project.watch)
    finding = outcome.finding(CHECK, "acme")
    assert outcome.verdicts() == {"broken"} and outcome.causes == [(CHECK, "acme")]
    assert finding.summary.startswith(f"import acme fails: acme {version()} imports acme.utils, which acme")
    assert finding.evidence[0].startswith("acme/core.py, line 2:") and "acme → acme.core" in finding.evidence[1]
    assert finding.fix.startswith("Pack acme.utils") and version(1) in finding.workaround


@pytest.mark.parametrize(
    ("source", "says", "fix"),
    [
        ("import mempool", "no package of the install provides", "Declare the package that provides mempool"),
        ("import pkg_resources", "imports pkg_resources", "declare setuptools<82"),
        ("import imp", "is not in Python 3.12", "left Python in 3.12"),
        ("from typing import TypeIs", "needs TypeIs from typing", "Requires-Python to >=3.13"),
        ("import winreg", "is not in Python 3.12 on linux", "only on the systems that have it"),
        ("sys.path", "uses the name sys", "Import or define sys"),
        ("print 'x'", "Python 3.12 refuses", "Mend the line"),
        ("raise RuntimeError('no build')", "raises RuntimeError in acme: no build", "Declare what acme checks for"),
        ("e = OSError()\nraise e", "raises an exception in acme", "Declare what acme checks for"),
        ("from importlib import metadata\nmetadata.version('acme-dev')", "version of acme-dev", "published under"),
    ],
)
def test_each_kind_of_fault_has_its_own_words_and_fix(project, scan, source, says, fix):
    project.publish(0, {"acme/__init__.py": source})
    finding = scan(project.watch | {"pythons": ["3.12"]}).finding(CHECK, "acme")
    assert says in finding.summary and fix in finding.fix


@pytest.mark.parametrize(
    ("requires", "with_name", "bound"),
    [("shapes", {2, 3, 4}, "shapes<5"), ("shapes<3", {5, 6, 7}, "shapes>=5"), ("shapes", set(), "Bound the")],
)
def test_the_fix_gives_the_bound_that_would_have_kept_it_working(project, scan, requires, with_name, bound):
    for release in range(1, 8):
        project.dependency("shapes", str(release), members={"shapes.py": "Cell = 1" * (release in with_name)})
    project.publish(0, {"acme/__init__.py": "from shapes import Cell"}, [requires])
    assert bound in scan(project.watch).finding(CHECK, "acme").fix


def test_the_package_that_imports_is_blamed(project, scan):
    project.dependency("shapes", "1", members={"shapes.py": "import mempool"})
    project.publish(0, {"acme/__init__.py": "import shapes"}, ["shapes"])
    assert scan(project.watch).causes == [(CHECK, "shapes")]


def test_the_watch_names_what_users_import(project, scan):
    project.publish(0, {"acme/vision.py": "import mempool"})
    assert scan(project.watch).is_quiet()
    assert "import acme.vision fails" in scan(project.watch | {"imports": ["acme.vision"]}).says(CHECK)


def test_a_name_that_may_be_made_at_run_time_is_a_skip(project, scan):
    project.publish(0, {"acme/__init__.py": "from acme.made import red", "acme/made.py": "exec(open('x').read())"})
    outcome = scan(project.watch)
    [cell] = outcome.cells.values()
    assert outcome.is_quiet() and "acme.made" in str(cell.skipped)


def test_only_the_cells_whose_python_refuses_it_are_named(project, scan):
    project.publish(0, {"acme/__init__.py": "type Shape = int"})
    outcome = scan(project.watch | {"pythons": ["3.11", "3.12"]})
    assert list(outcome.finding(CHECK).cells) == outcome.names("*/3.11") and outcome.verdicts("*/3.12") == {"ok"}


BROKEN = {"acme/__init__.py": "import acme.absent"}


@pytest.mark.parametrize(("nights", "severity"), [(6, "error"), (7, "warning")])
def test_a_fault_that_seven_nights_have_is_a_warning(project, scan, nights, severity):
    for ago in range(nights):
        project.publish(ago, BROKEN)
    outcome = scan(project.watch)
    assert outcome.finding(CHECK).severity == severity
    assert outcome.verdicts() == {"ok" if severity == "warning" else "broken"}


def test_a_fault_that_a_build_was_seen_to_be_free_of_stays_an_error(project, scan):
    project.publish(8, {"acme/__init__.py": ""})
    scan(project.watch)
    for ago in range(8):
        project.publish(ago, BROKEN)
    assert scan(project.watch).finding(CHECK).severity == "error"


def test_a_fault_that_the_oldest_listed_night_is_free_of_is_an_error_at_the_first_scan(project, scan):
    for ago in range(10):
        project.publish(ago, BROKEN if ago < 9 else {"acme/__init__.py": ""})
    assert version(9) in scan(project.watch).finding(CHECK).workaround


def test_globs_that_check_nothing_say_so(project, scan):
    project.publish(0, {"acme/__init__.py": "", "acme/extra.py": "import mempool"})
    outcome = scan(project.watch | {"imports": ["acme.*", "acne.*"]})
    [cell] = outcome.cells.values()
    assert outcome.is_quiet() and [skip.reason.partition(",")[0] for skip in cell.skipped] == ["acne.*", "acme.extra"]


def test_a_lasting_fault_that_involves_a_dependency_stays_an_error(project, scan):
    project.dependency("shapes", "1", members={"shapes.py": ""})
    for ago in range(7):
        project.publish(ago, {"acme/__init__.py": "from shapes import Cell"}, ["shapes"])
    [cause] = (finding := scan(project.watch).finding(CHECK)).causes
    assert finding.severity == "error"
    assert (cause.module, cause.name, cause.provider, cause.file, cause.line) == (
        "shapes",
        "Cell",
        "shapes",
        "acme/__init__.py",
        1,
    )


def test_a_module_that_a_glob_matches_counts_from_when_it_imports_until_it_is_mended(project, scan):
    never = {"acme/__init__.py": "", "acme/extra.py": "import mempool", "acme/tools.py": "import acme.extra"}
    watch = project.watch | {"imports": ["acme.*"]}
    project.publish(2, never | {"acme/server.py": ""})
    for ago in (1, 0):
        project.publish(ago, never | {"acme/server.py": "from acme import start", "acme/new.py": "import shapes"})
        finding = scan(watch).finding(CHECK)
        assert [cause.file for cause in finding.causes] == ["acme/server.py"]


def test_a_version_check_names_the_package_that_it_refuses(project, scan):
    project.dependency("shapes", "1", members={"shapes.py": "__version__ = '1'"})
    source = "import shapes\nif shapes.__version__ < '2':\n    raise ImportError('too old')"
    project.publish(0, {"acme/__init__.py": source}, ["shapes"])
    assert scan(project.watch).finding(CHECK).causes[0].provider == "shapes"


@pytest.fixture
def own_project(project, tmp_path):
    def watch(source):
        (package := tmp_path / "repo/src/mylib").mkdir(parents=True)
        (package / "__init__.py").write_text(source)
        (tmp_path / "repo/pyproject.toml").write_text(
            '[project]\nname = "mylib"\ndependencies = ["acme"]\nversion = "1"'
        )
        for ago in range(6):
            project.publish(ago, {"acme/__init__.py": "old = 1" if ago > 2 else "new = 1"})
        return project.watch | {"project": str(tmp_path / "repo")}

    return watch


def test_a_name_that_the_project_needs_and_upstream_removed_is_an_error_at_its_line(own_project, scan):
    finding = scan(own_project("\nfrom acme import old")).finding(CHECK, "mylib")
    assert finding.severity == "error" and version(3) in finding.workaround
    assert (finding.place.file, finding.place.line, finding.place.in_project) == ("src/mylib/__init__.py", 2, True)


def test_an_import_of_the_projects_that_no_night_allows_is_a_warning(own_project, scan):
    outcome = scan(own_project("from acme import misspelt"))
    assert outcome.finding(CHECK, "mylib").severity == "warning" and outcome.verdicts() == {"ok"}


def test_a_module_that_the_projects_tree_lacks_is_skipped(own_project, scan):
    outcome = scan(own_project("from mylib._version import version\nfrom . import _native"))
    [cell] = outcome.cells.values()
    assert outcome.is_quiet() and [skip.doubts for skip in cell.skipped] == [("mylib._version", "mylib._native")]
