"""`pin`, with real installs and a real test."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.service.waiting import has_ended, until
from tests.support.index import Index
from tests.support.nightlies import Nightlies, day, night
from tests.support.project import CELL, CondaProject, PipProject, version

CHECK = "import acme\nassert acme.answer == 42, 'the answer moved'\n"
WINDOWS = "py3-none-win_amd64"
BACKEND = """\
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/mylib-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mylib.py", "import acme")
        requires = "Requires-Dist: acme\\nRequires-Dist: acme-gpu"
        wheel.writestr("mylib-1.dist-info/METADATA", f"Metadata-Version: 2.1\\nName: mylib\\nVersion: 1\\n{requires}")
        wheel.writestr("mylib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("mylib-1.dist-info/RECORD", "")
    return "mylib-1-py3-none-any.whl"
"""


class Team:
    """Its test wants acme's answer to be 42, which it was until `breaks` days ago."""

    def __init__(self, host, commands, breaks=-1, pinned=None, nights=6):
        self.commands, self.upstream, self.file = commands, PipProject(host), commands.folder / "nightly-pins.txt"
        self.watch = self.upstream.watch | {"install": [], "project": "repo", "test": "python check.py"}
        self.write({"requirements.txt": "acme\n", "check.py": CHECK})
        for days_ago in range(nights):
            self.publish(days_ago, 41 if days_ago <= breaks else 42)
        if pinned is not None:
            self.file.write_text(f"acme=={version(pinned)}\n")

    def write(self, files):
        (self.commands.folder / "repo").mkdir(exist_ok=True)
        for name, text in files.items():
            (self.commands.folder / "repo" / name).write_text(text)

    def publish(self, days_ago, answer, **options):
        code = f"answer = {answer}\n"
        members = {"acme/__init__.py": code, "acme/version.py": f"git_version = 'abcdef{days_ago % 10}'"}
        headers = {"Project-URL": "Source, https://github.com/acme/acme"}
        self.upstream.publish(days_ago, members, fields=headers, **options)

    def pin(self, *words, more=""):
        self.ran = self.commands(self.watch, "pin", "--format", "json", *words, more=more)
        self.report = self.ran.out and self.ran.json["watches"][0]
        return self.ran.status

    @property
    def pins(self):
        return pins_in(self.file)

    @property
    def errors(self):
        return [(found["check"], found["package"]) for found in self.report["findings"] if found["severity"] == "error"]


def pins_in(file):
    return [line for line in file.read_text().splitlines() if not line.startswith("#")]


def test_it_stops_before_the_night_that_breaks_the_test_until_the_test_passes(host, commands):
    team = Team(host, commands, breaks=2, pinned=5)
    assert (team.pin(), team.pins, team.errors) == (1, [f"acme=={version(3)}"], [("test-failed", "acme")])
    assert (team.report["pin"]["night"], team.report["pin"]["moved"]) == (str(day(3)), True)
    evidence = "\n".join(team.report["findings"][0]["evidence"])
    for said in (day(2), day(3), "the answer moved", "acme/acme/issues", "compare/abcdef3...abcdef2"):
        assert str(said) in evidence
    assert "https://github.com/acme/acme/issues" in [link["url"] for link in team.report["findings"][0]["links"]]
    assert f"acme=={version(2)} --index-url {team.upstream.index.url} && python check.py" in evidence

    [scanned] = commands(None, "scan", "--format", "json").json["watches"]
    assert [found["check"] for found in scanned["findings"]] == ["test-failed"]
    assert scanned["cells"][0]["last_good"] == {"acme": version(3)}

    before = team.file.stat().st_mtime_ns
    assert (team.pin(), team.report["pin"]["moved"], team.file.stat().st_mtime_ns) == (1, False, before)
    assert f"Trying {day(1)}" not in team.ran.err  # the search is not made again

    team.write({"check.py": "import acme"})
    assert (team.pin(), team.pins, team.errors) == (0, [f"acme=={version()}"], [])


def test_the_output_does_not_name_the_environments_folder(host, commands):
    team = Team(host, commands, nights=2)
    team.write({"check.py": "import acme\nraise SystemExit(acme.__file__)"})
    assert team.pin() == 1 and re.fullmatch(r"lib/python[\d.]+/site-packages/acme/.*", team.report["pin"]["output"][-1])


def test_the_job_that_tests_works_before_there_is_a_pin_file_to_include(host, commands, monkeypatch):
    team = Team(host, commands, nights=2)
    team.write({"requirements.txt": "-c ../nightly-pins.txt\nacme"})
    monkeypatch.setenv("MONITOR_FILES", str(commands.folder))
    monkeypatch.setenv("MONITOR_CONFIG", "monitor.toml")
    assert team.pin("--hand-on", "results.json") == 0 and not team.file.exists()
    assert f"nightly-pins.txt would be on the night of {day()}" in (commands.folder / "summary.md").read_text()


def test_a_dependency_that_breaks_the_test_is_blamed_and_pinned(host, commands):
    team = Team(host, commands, nights=3)
    team.write({"requirements.txt": "acme\nhelper>=1", "check.py": "import helper"})
    team.upstream.dependency("helper", "1.0")
    team.upstream.dependency("helper", "2.0", 1, {"helper.py": "raise ValueError"})
    assert (team.pin(), team.errors) == (1, [("test-failed", "helper")])
    assert team.pins == [f"acme=={version(2)}", "helper==1.0"]


@pytest.mark.parametrize("pinned", [2, None])
def test_a_test_that_never_passes_is_the_projects_own_fault(host, commands, pinned):
    team = Team(host, commands, breaks=9, pinned=pinned, nights=3)
    assert (team.pin(), team.errors, team.report["pin"]["moved"]) == (1, [], False)
    assert "upstream is not blamed" in team.report["pin"]["why"] and team.file.exists() == bool(pinned)
    assert team.report["pin"]["output"][-1] == "AssertionError: the answer moved"


def test_a_failure_is_tried_twice_and_the_test_gets_no_tokens(host, commands, monkeypatch):
    team = Team(host, commands, nights=2)
    variables = {
        "GITHUB_TOKEN": "ghs_1234567",
        "HOOK": "http://127.0.0.1:9/abc",
        "COPY": "x ghs_1234567",
        "OWN_KEY": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    team.watch["test"] = "env > seen; test -e tried || { touch tried; exit 1; }"
    assert team.pin("--no-alerts", more='[slack]\nwebhook_url = "${HOOK}"') == 0
    seen = (commands.folder / "repo/seen").read_text()
    assert [name for name in variables if f"\n{name}=" in f"\n{seen}"] == ["OWN_KEY"]


def test_a_test_that_hangs_is_ended_with_its_children(host, commands):
    team = Team(host, commands, pinned=0, nights=2)
    team.watch |= {"test": "sleep 600 & echo $! > child; wait", "test_timeout": "0.5s"}
    assert team.pin() == 1 and "still running after the limit" in team.ran.err
    child = int((commands.folder / "repo/child").read_text())
    assert until(lambda: has_ended(child))


@pytest.mark.parametrize(
    ("test", "says"),
    [
        ("no-such-program -x", "no command no-such-program"),
        ("A=1 no-such", "not found"),
        ("./run", "Python of its own"),
    ],
)
def test_a_test_that_cannot_run_is_a_usage_error(host, commands, test, says):
    team = Team(host, commands, nights=2)
    team.write({"run": f"#!{sys.executable}\n"})
    (commands.folder / "repo/run").chmod(0o755)
    team.watch["test"] = test
    assert team.pin() == 2 and says in team.ran.err.splitlines()[-1] and not team.file.exists()


def test_it_takes_the_newest_night_that_every_cell_has_and_keeps_other_lines(host, commands):
    team = Team(host, commands, pinned=0, nights=0)
    for days_ago in range(4):
        for tag in {1: ["py3-none-manylinux2014_x86_64"], 0: [WINDOWS]}.get(
            days_ago, ["py3-none-manylinux2014_x86_64", WINDOWS]
        ):
            team.publish(days_ago, 42, tag=tag)
    team.watch["test"] = ""
    team.file.write_text(f"numpy<3  # ours\nAcme == {version()}\n")
    assert (team.pin(), team.pins) == (1, ["numpy<3  # ours", f"acme=={version(2)}"])
    assert "acme has no" in team.report["pin"]["why"]


def test_packages_of_two_sources_keep_their_own_pace(host, commands):
    team, other = Team(host, commands, nights=3), Index(host, "/other")
    other.wheel("arrow", version(2))
    team.watch |= {"test": "", "track": ["acme", "arrow"], "sources": {"arrow": other.url}}
    assert (team.pin(), team.pins) == (0, [f"acme=={version()}", f"arrow=={version(2)}"])


def test_an_import_of_the_project_holds_the_pin_back_only_if_an_earlier_night_had_it(host, commands):
    team = Team(host, commands, nights=3)
    team.upstream.publish(0, {"acme/__init__.py": ""})
    team.watch |= {"test": "", "inspect": "sample"}
    team.write({"repo.py": "from acme import answer"})
    assert (team.pin(), team.pins) == (1, [f"acme=={version(1)}"])
    team.write({"repo.py": "from acme import never_there"})
    assert (team.pin(), team.pins) == (0, [f"acme=={version()}"])


def test_an_outage_leaves_the_file_and_a_night_near_the_end_is_warned_of(host, commands):
    team = Team(host, commands, breaks=9, pinned=5)
    assert team.pin() == 1 and "About to be pruned" in team.report["pin"]["pruning"]
    host.faults["*"] = 503
    assert (team.pin(), team.pins, team.report["pin"]["night"]) == (3, [f"acme=={version(5)}"], str(day(5)))


def test_the_second_job_runs_nothing_and_trusts_only_outcomes(host, commands):
    team, handed = Team(host, commands, breaks=1, pinned=3, nights=4), commands.folder / "result.json"
    assert team.pin("--hand-on", handed) == 0
    assert team.pins == [f"acme=={version(3)}"] and not (commands.folder / "history.db").exists()
    team.write({"check.py": "open('ran', 'w')"})
    genuine = handed.read_text()

    handed.write_text(genuine.replace(version(), "6.6.6"))
    assert (team.pin("--tested", handed), team.pins) == (3, [f"acme=={version(3)}"])
    handed.write_text(json.dumps({"format": 1, "pins": "evil==1"}))
    assert team.pin("--tested", handed) == 2 and "evil" not in team.ran.err

    handed.write_text(genuine.replace("the answer moved", "\\u001b[2J" + "x" * 9000))
    assert (team.pin("--tested", handed), team.pins) == (1, [f"acme=={version(2)}"])
    assert all("\x1b" not in line and len(line) < 400 for line in team.report["findings"][0]["evidence"])
    assert not (commands.folder / "repo/ran").exists()


def test_nothing_is_installed_over_a_tracked_package(host, commands, monkeypatch):
    upstream = PipProject(host, install=["acme-nightly"])
    for days_ago in range(3):
        members = {"acme/__init__.py": f"answer = {42 if days_ago > 1 else 41}"}
        upstream.dependency("acme-nightly", version(days_ago), days_ago, members)
    for release in ("acme", "acme-gpu"):
        upstream.dependency(release, "0.9", members={"acme/__init__.py": "answer = 42"})
    (repo := commands.folder / "repo").mkdir()
    (repo / "backend.py").write_text(BACKEND)
    (repo / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    monkeypatch.setenv("UV_DEFAULT_INDEX", upstream.index.url)
    command = "python", "-c", f"import mylib\n{CHECK}"
    found = commands(
        upstream.watch, "bisect", "--with", "./repo", "--with", "acme", "--format", "json", "--", *command
    ).json
    assert (found["first_bad"], found["culprits"]) == (str(day(1)), ["acme-nightly"])


def test_a_project_with_no_build_system_is_imported_from_its_folder(host, commands, monkeypatch):
    team = Team(host, commands, nights=2)
    monkeypatch.setenv("UV_DEFAULT_INDEX", team.upstream.index.url)  # which has no setuptools
    (commands.folder / "repo/src/mylib").mkdir(parents=True)
    team.write({"pyproject.toml": '[project]\nname = "mylib"\nversion = "1"\ndependencies = ["acme"]'})
    team.write({"src/mylib/__init__.py": CHECK, "check.py": "import mylib"})
    assert (team.pin(), team.pins) == (0, [f"acme=={version()}"])


def test_pins_of_different_nights_are_tested_as_they_stand(host, commands):
    team = Team(host, commands, breaks=2, nights=4)
    for days_ago in range(4):
        team.upstream.publish(days_ago, name="arrow")
    team.write({"requirements.txt": "acme\narrow"})
    team.file.write_text(f"acme=={version(3)}\narrow=={version(1)}\n")
    assert (team.pin(), team.errors) == (1, [("test-failed", "acme")])
    assert team.pins == [f"acme=={version(3)}", f"arrow=={version(3)}"]


def test_bisect_runs_the_watchs_test_and_prints_what_upstream_needs(host, commands):
    out = commands(Team(host, commands, breaks=0, nights=2).watch, "bisect").out
    assert f"First bad night: {day()}, in {CELL}" in out
    assert "go to https://github.com/acme/acme/issues" in out and "the answer moved" in out


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_real_installer_gets_the_pinned_night_in_any_variant(host, commands, installer):
    python = "{}.{}".format(*sys.version_info)
    channel = Nightlies(host, {"cpu": ["linux-x86_64"], "cu128": ["linux-x86_64"]}, [python], nights=3)
    channel.build("cu128", requires=["absent"])
    assert commands(channel.watch, "pin").status == 1
    file, target = commands.folder / "nightly-pins.txt", commands.folder / "site"
    program = [sys.executable, "-m", "pip"] if installer == "pip" else [find_uv_bin(), "pip"]
    options = ["--pre", "-c", file, "--index-url", channel["cpu"].url, "--target", target, "--no-cache-dir"]
    options += ["--python", sys.executable] if installer == "uv" else ["--disable-pip-version-check"]
    subprocess.run([*program, "install", "engine", "vision", *options], env={"PIP_CONFIG_FILE": os.devnull}, check=True)
    assert (target / f"engine-3.0.0.dev{night(1)}+cpu.dist-info").is_dir()


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
@pytest.mark.parametrize("is_dated", [True, False])
def test_conda_and_real_micromamba(host, commands, is_dated):
    upstream, folder = CondaProject(host), commands.folder
    for days_ago in range(3):
        members, build = {"share/acme": "works" if days_ago else "broken"}, f"h{night(days_ago)}_0"
        upstream.dependency("acme", version(days_ago) if is_dated else "1.0", days_ago, members, build=build)
    (folder / "environment.yml").write_text("dependencies: [acme]")
    watch = upstream.watch | {"install": [], "project": ".", "test": 'grep works "$CONDA_PREFIX/share/acme"'}
    assert commands(watch, "pin").status == 1
    assert pins_in(folder / "nightly-pins.txt") == [f"acme=={version(1)}" if is_dated else f"acme==1.0=h{night(1)}_0"]
    options = ["--no-rc", "--yes", "--root-prefix", folder / "mamba", "--override-channels", "-c", upstream.channel.url]
    command = [shutil.which("micromamba"), "create", *options, "--prefix", folder / "env", "--file", "nightly-pins.txt"]
    subprocess.run(command, env={"HOME": str(folder)}, check=True)
    assert (folder / "env/share/acme").read_text() == "works"


def test_the_commands_of_the_guide(host, commands, monkeypatch):
    upstream, folder = PipProject(host), commands.folder
    for days_ago in range(3):
        members = {"keras/__init__.py": "", **({"keras/old.py": ""} if days_ago else {})}
        upstream.dependency("keras-nightly", version(days_ago), days_ago, members)
    script = {"pytest-1.dist-info/entry_points.txt": "[console_scripts]\npytest = pytest:main"}
    upstream.dependency("pytest", "1", members={"pytest.py": "import keras.old\ndef main(): pass", **script})
    (folder / "requirements.txt").write_text("keras\npytest")
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, upstream.index.url)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(folder / ".home"))
    guide = (Path(__file__).parents[2] / "docs" / "downstream.md").read_text()
    for real, days_ago in (("2026-10-14", 2), ("2026-10-20", 1), ("2026-10-21", 0)):
        guide = guide.replace(real, str(day(days_ago)))
    typed = [line.split() for line in re.findall(r"^(?:    |\$ )nightly-monitor (.*)", guide, re.MULTILINE)]
    ran = [(words[0], commands(None, *words).status) for words in typed]
    assert ran == [("init", 0), ("pin", 1), ("diff", 0), ("bisect", 0)]
    install = re.search(r"^    (pip install -c .*)", guide, re.MULTILINE)[1].split()
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": upstream.index.url, "PIP_NO_CACHE_DIR": "1"}
    subprocess.run([sys.executable, "-m", *install, "--target", "site"], env=settings, check=True)
    assert (folder / "site/keras/old.py").exists()
