"""A project's files, as teams write them."""

import pytest
from pip._internal.network.session import PipSession
from pip._internal.req.req_file import parse_requirements

from monitor.config.load import watch_config
from monitor.errors import UsageError
from monitor.project.declared import release_of
from monitor.project.reading import read_project, tree_of

PYPROJECT = """\
[project]
name = "My.Lib"
requires-python = ">=3.11.4,<3.13"
dependencies = ["acme>=1", "fork @ git+https://code.invalid/fork", "local"]
[project.optional-dependencies]
Plot_Tools = ["plot"]
all = ["my-lib[plot-tools,all]; os_name == 'posix'"]
[dependency-groups]
lint = ["ruff"]
test = ["pytest", { include-group = "lint" }]
[tool.uv]
constraint-dependencies = ["helper<2"]
[tool.uv.sources]
local = { path = "../local" }
"""
REQUIREMENTS = """\
--pre --extra-index-url=https://index.invalid/simple  # nightlies
-r ../base.txt
acme[gpu] >= 1 ; python_version >= "3.10" \\
    --hash=sha256:00 --hash=sha256:11
# a comment that ends in a backslash \\
-climits.txt
"""
ENVIRONMENT = """\
name: mylib
channels: [nightly, conda-forge, nodefaults]
dependencies:
  - python=3.10
  - nightly::acme >=1  # tonight's
  - pip:
      - helper
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(project, files, saved=None, **keys):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, **(saved or {}))
        source = {"kind": "conda", "channels": ["c"]} if project.endswith(".yml") else {"kind": "pip", "index": "pypi"}
        return read_project(watch_config({"name": "w", "project": project, **source, **keys}).watch[0])

    return read


def test_pyproject_with_extras_groups_and_what_cannot_be_judged(read, tmp_path):
    project = read(".[ALL, test]", {"pyproject.toml": PYPROJECT, "src/my_lib/__init__.py": ""})
    assert project.requirements == ("acme>=1", 'plot; os_name == "posix"', "pytest", "ruff")
    assert (project.constraints, project.pythons) == (("helper<2",), {"3.11", "3.12"})
    assert [line.split()[1] for line in project.skipped] == ["fork", "local"]
    assert (project.modules, tree_of(project.package)) == (("my_lib",), tmp_path / "src")


def test_an_edit_gives_the_tree_another_digest(read):
    before = read(".", {"pyproject.toml": PYPROJECT, "my_lib/__init__.py": "", "my_lib/a/b.py": ""})
    assert read(".", {}).package.digest == before.package.digest != read(".", {"my_lib/a/b.py": "1"}).package.digest


def test_dynamic_dependencies_are_read_from_a_file_or_named_as_skipped(read):
    dynamic = '[project]\nname = "lib"\ndynamic = ["dependencies"]\n'
    assert "dynamic" in read(".", {"pyproject.toml": dynamic}, install=["acme"]).skipped[0]
    in_file = dynamic + '[tool.setuptools.dynamic]\ndependencies = { file = "base.txt" }\n'
    assert read(".", {"pyproject.toml": in_file, "base.txt": "acme"}).requirements == ("acme",)


def test_a_requirements_file_gives_what_pip_reads(read, tmp_path):
    project = read("ci/a.txt", {"ci/a.txt": REQUIREMENTS, "base.txt": "Helper\n", "ci/limits.txt": "other<3"})
    by_pip = list(parse_requirements(str(tmp_path / "ci/a.txt"), PipSession()))
    for ours, is_constraint in ((project.requirements, False), (project.constraints, True)):
        theirs = [line.requirement for line in by_pip if line.constraint == is_constraint]
        assert [line.replace(" ", "") for line in ours] == [line.replace(" ", "") for line in theirs] != []


def test_the_projects_own_folder_is_followed_and_its_pin_file_is_not(read):
    lines = "-e .[plot_tools]\n-c ../nightly-pins.txt\n-e git+https://me:hunter22@code.invalid/x#egg=x\n../a.whl"
    project = read("ci/a.txt", {"ci/a.txt": lines, "pyproject.toml": PYPROJECT, "nightly-pins.txt": "acme==1"})
    assert (project.requirements, project.constraints) == (("acme>=1", "plot"), ("helper<2",))
    assert project.skipped[2].startswith("ci/a.txt:3: ") and "hunter22" not in project.skipped[2]
    assert project.skipped[3] == "ci/a.txt:4: ../a.whl (it is not on an index)"


def test_an_environment_file(read):
    project = read("environment.yml", {"environment.yml": ENVIRONMENT, "mylib/__init__.py": ""})
    assert (project.requirements, project.pythons, project.modules) == (("acme >=1",), {"3.10"}, ("mylib",))
    assert "pip: helper" in project.skipped[0]


@pytest.mark.parametrize("saved", [{"newline": "\r\n"}, {"newline": "\r"}, {"encoding": "utf-8-sig"}])
@pytest.mark.parametrize("name", ["pyproject.toml", "ci/a.txt", "environment.yml"])
def test_how_a_file_was_saved_makes_no_difference(read, name, saved):
    files = {"pyproject.toml": PYPROJECT, "ci/a.txt": REQUIREMENTS, "environment.yml": ENVIRONMENT}
    files |= {"base.txt": "helper", "ci/limits.txt": ""}
    assert read(name, files, saved) == read(name, files)


def test_a_nightly_stands_in_for_its_release(read):
    project = read("a.txt", {"a.txt": "Keras[jax]>=3.12,<4\ntensorflow\n"}, track=["keras-nightly", "tf_nightly"])
    assert project.requirements == ("keras-nightly[jax]<4,>=3.12.dev0", "tf-nightly")
    names = ["keras-hub-nightly", "tf-nightly-cpu", "nightly", "torch"]
    assert list(map(release_of, names)) == ["keras-hub", "tensorflow-cpu", None, None]


@pytest.mark.parametrize(
    ("project", "text", "says"),
    [
        ("absent", None, "absent: there is no such file or folder"),
        (".", None, "has no pyproject.toml"),
        ("setup.py", "", "is not read"),
        ("pyproject.toml", "[project", "is not valid TOML"),
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = "acme"', "project.dependencies"),
        ("pyproject.toml[tests]", PYPROJECT, "no extra or dependency group named tests; there are: lint, test"),
        ("pyproject.toml", '[dependency-groups]\na = [{ include-group = "a" }]', "dependency-groups.a"),
        ("a.txt", "acme\nacme=1.0", "a.txt:2: 'acme=1.0' is not a requirement"),
        ("a.txt", "-r a.txt", "includes itself"),
        ("a.txt", "-r b.txt", "b.txt: there is no such file"),
        ("a.txt", "--pre acme", "a line of its own"),
        ("a.txt", "--upgrade", "option --upgrade not recognized"),
        ("a.txt", "--index-url", "option --index-url requires argument"),
        ("a.txt", "a\0c\0m\0e\0", "save it as UTF-8"),
        ("a.txt", "# nothing", "names no requirement"),
        ("a.txt", "acme\n" * 2001, "more than 2000"),
        ("a.txt[test]", "acme", "only a pyproject.toml has extras"),
        ("a.yaml", ENVIRONMENT, 'needs kind = "conda"'),
        ("a.yml", "dependencies:\n\t- acme", "a.yml:2: is not valid YAML"),
        ("a.yml", "on: push", "is no conda environment file"),
        ("a.yml", "dependencies: ['acme >>1']", "is not a match spec"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_gets_one_line_that_names_its_place(read, project, text, says):
    with pytest.raises(UsageError) as raised:
        read(project, {} if text is None else {project.partition("[")[0]: text})
    assert says in str(raised.value) and "\n" not in str(raised.value)
