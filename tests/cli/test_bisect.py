import signal
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from tests.support.nightlies import day
from tests.support.project import CondaProject, PipProject

PASSES = "python", "-c", "import acme; print('tested'); assert acme.answer == 42"


def nights(host, acme_breaks=-1, uninstallable=()):
    project = PipProject(host)
    project.dependency("helper", "1.0", members={"helper.py": "scale = 1"}, sha256=True)
    for days_ago in range(8):
        code = f"import helper\nanswer = helper.scale * {41 if days_ago <= acme_breaks else 42}"
        requires = ["helper", "absent"] if days_ago in uninstallable else ["helper"]
        project.publish(days_ago, {"acme/__init__.py": code}, requires, sha256=True)
    return project


def test_it_finds_the_night_passes_over_one_that_cannot_be_installed_and_downloads_once(host, commands, tmp_path):
    ran = commands(nights(host, 2, uninstallable=[3]).watch, "bisect", "--format", "json", "--", *PASSES)
    found = ran.json
    assert (found["last_good"], found["first_bad"], found["culprits"]) == (str(day(4)), str(day(2)), ["acme"])
    assert found["skipped"] == [str(day(3))] and found["runs"] == ran.err.count("tested\n")
    assert found["diff"]["files"][0]["changed"] == ["acme/__init__.py"]
    assert f"{day(3)} is skipped (its requirements cannot be met)" in ran.err and "the last step" in ran.err
    downloads = Counter(seen.path for seen in host.seen if seen.method == "GET" and seen.path.endswith(".whl"))
    assert downloads["/simple/files/helper-1.0-py3-none-any.whl"] == 1
    assert not list(tmp_path.glob("cache/smoke/environments/*")) and not list(tmp_path.glob("history.db*"))


def test_it_blames_the_dependency_of_that_night(host, commands):
    project = nights(host)
    project.dependency("helper", "2.0", 1, {"helper.py": "scale = 2"})
    out = commands(project.watch, "bisect", "--good", day(2), "--bad", day(1), "--", *PASSES).out
    assert [line for line in out.splitlines() if line.startswith("At fault")] == ["At fault: helper: 1.0 → 2.0"]


def test_with_adds_a_tool_from_the_index_that_pip_is_set_to(host, commands, monkeypatch):
    project = nights(host, 0)
    project.dependency("checker", "1.0", members={"checker.py": "import acme; assert acme.answer == 42"})
    monkeypatch.setattr("monitor.config.addresses._from_uv", list)
    monkeypatch.setenv("PIP_INDEX_URL", project.index.url)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    ran = commands(project.watch, "bisect", "--with", "checker", "--", "python", "-m", "checker")
    assert f"First bad night: {day()}" in ran.out


def test_its_downloads_keep_to_the_configured_limit(host, scan, commands):
    path = scan.configure(nights(host).watch)
    path.write_text(f"smoke_store_gb = 1e-9\n{path.read_text()}")
    ran = commands(None, "bisect", "--", "true")
    assert ran.status == 1 and "more than the limit of 1e-09 GB (smoke_store_gb)" in ran.err


def test_a_script_with_a_python_of_its_own_is_warned_of(host, commands, tmp_path, caplog):
    (script := tmp_path / "check").write_text(f"#!{sys.executable}\n")
    script.chmod(0o755)
    ran = commands(nights(host).watch, "bisect", "--", script)
    assert ran.status == 1 and "will not see the nights" in caplog.text


def test_conda(host, commands):
    project = CondaProject(host)
    project.dependency("libhelp", "1.0")
    project.dependency("libhelp", "2.0", days_ago=1)
    for days_ago in range(3):
        project.publish(days_ago, depends=["libhelp"])
    test = "sh", "-c", 'grep -q 1.0 "$CONDA_PREFIX/share/libhelp"'
    found = commands(project.watch, "bisect", "--python", "any", "--format", "json", "--", *test).json
    assert (found["first_bad"], found["culprits"]) == (str(day(1)), ["libhelp"])


@pytest.mark.parametrize(
    ("words", "status", "says"),
    [
        (["--good", day(7), "--", "false"], 1, "was given as good, and it is bad"),
        (["--good", day(7), "--", "sh", "-c", "exit 125"], 1, "was given as good, and it cannot be tried"),
        (["--", "no-such-program"], 2, "there is no command no-such-program"),
        (["--good", day(30), "--", "true"], 2, "is not a listed night"),
        (["--good", day(1), "--bad", day(2), "--", "true"], 2, "must be before"),
        (["--platform", "windows-arm64", "--", "true"], 2, "runs the command on this machine"),
        (["python", "test.py"], 2, "after --"),
    ],
)
def test_what_cannot_be_searched(host, commands, words, status, says):
    ran = commands(nights(host).watch, "bisect", *words)
    assert (ran.status, ran.out) == (status, "") and says in ran.err.splitlines()[-1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_removes_the_environment(host, scan, tmp_path, stop):
    scan.configure(nights(host).watch)
    script = "sleep 1; echo waiting; exec sleep 60"  # Python cannot kill a child that it is still starting
    command = [sys.executable, "-m", "monitor", "bisect", "--", "sh", "-c", script]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as process:
        assert "waiting\n" in process.stderr and list(tmp_path.glob("cache/smoke/environments/*/env"))
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()  # which ends only once the command has gone too
    assert process.returncode == 130 and not list(tmp_path.glob("cache/smoke/environments/*"))
