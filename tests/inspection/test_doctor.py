"""`inspect` speaks to the owner of an environment, and ends with one command that mends it."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner
from uv import find_uv_bin

from monitor.cli.app import app
from monitor.errors import MonitorError
from tests.inspection.support import Venv, inspect
from tests.support.index import make_wheel, wheel_name
from tests.support.libraries import elf

EXTENSION = ".cpython-312-x86_64-linux-gnu.so"


@pytest.fixture
def venv(tmp_path, monkeypatch):
    venv = Venv(tmp_path.resolve() / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.root))
    return venv


def test_with_no_argument_it_takes_the_active_environment(venv, monkeypatch, tmp_path):
    venv.install("app", "1", {"app/__init__.py": b""})
    assert [file["package"] for file in inspect()["files"]] == ["app"]
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MonitorError, match="no environment is active"):
        inspect()


def test_a_violated_requirement_comes_first_and_is_the_cure_of_what_follows_from_it(venv):
    symbol = "_ZN3c106detail5checkEv"
    ops = elf("ops.so", uses=symbol, needs=("libc10.so",), rpath="$ORIGIN/../core")
    venv.install(
        "vision", "1", {"vision/__init__.py": b"from . import ops", f"vision/ops{EXTENSION}": ops}, ["core==1"]
    )
    venv.install("core", "2", {"core/__init__.py": b"", "core/libc10.so": elf("libc10.so", defines="_ZN3c103newEv")})
    report = inspect()
    assert report["kinds"] == [("pin-conflict", "error"), ("missing-symbol", "error")]
    assert "c10::detail::check()" in report["findings"][1]["summary"]
    assert report["findings"][1]["fix"] == "Meet the requirements of vision first: core==1."
    assert report["command"] == "python -m pip install core==1"

    shown = CliRunner().invoke(app, ["inspect"], env={"COLUMNS": "200"}).stdout
    assert shown.endswith("To mend it, run:\n  python -m pip install core==1\n")
    assert "LD_LIBRARY_PATH" not in shown and "site-packages" not in shown


def test_a_violated_requirement_that_breaks_nothing_is_no_error(venv):
    venv.install("app", "1", {"app/__init__.py": b"import core"}, ["core<2"])
    venv.install("core", "2", {"core/__init__.py": b""})
    report = inspect()
    assert [check for check, severity in report["kinds"] if severity != "error"] == ["pin-conflict"]
    assert report["command"] is None


@pytest.mark.parametrize(
    ("source", "fix", "command"),
    [
        ("from core import old", "This app was not made for core 2.", "--upgrade app"),
        ("import yaml.nodes", "Install the package that provides yaml,", "--upgrade app"),
        ("import imp", "Upgrade app, or use a Python that it was made for.", "--upgrade app"),
        ("import app.lost", "This release of app is faulty.", "--upgrade app"),
        ("import pkg_resources", "Install setuptools<82", "'setuptools<82'"),
        ("print 'two'", "Use a Python that this app supports", None),
    ],
)
def test_a_failing_import_gets_advice_that_a_user_can_follow(venv, source, fix, command):
    venv.install("app", "1", {"app/__init__.py": source.encode()}, ["core"])
    venv.install("core", "2", {"core/__init__.py": b"new = 1"})
    report = inspect()
    assert report["findings"][0]["fix"].startswith(fix)
    assert report["command"] == (command and f"python -m pip install {command}")


def test_a_cpu_build_is_named_when_a_gpu_is_asked_for(venv):
    venv.install("core", "2+cpu", {"core/libcore.so": elf("libcore.so")}, ["markup"])
    venv.install("markup", "3", {"markup/libfast.so": elf("libfast.so")})
    assert inspect()["kinds"] == []
    report = inspect("--gpu", "A100")
    assert [found["summary"] for found in report["findings"]] == [
        "core 2+cpu is a CPU build, so it cannot use A100 (sm_80)"
    ]
    assert report["command"] == "python -m pip install core"


@pytest.mark.parametrize(
    ("core", "named", "command"),
    [
        ("jaxlib", "jaxlib", "python -m pip install 'jax[cuda13]'"),
        ("onnxruntime", "onnxruntime", None),
        ("parser", None, None),
    ],
)
def test_a_package_that_has_no_gpu_build_is_not_blamed(venv, core, named, command):
    venv.install("app", "1", {"app/__init__.py": b""}, [core, "algebra"])
    venv.install(core, "2", {f"{core}/libcore.so": elf("libcore.so")})
    for other in ("algebra", "tool"):
        venv.install(other, "3", {f"{other}/libfast.so": elf("libfast.so")})
    report = inspect("--gpu", "H100")
    assert [(found["check"], found["package"]) for found in report["findings"]] == [("no-gpu-code", named)]
    assert report["command"] == command


@pytest.mark.parametrize(("driver", "kinds"), [("580.65", []), ("R535", [("cuda-mismatch", "error")])])
def test_a_driver_must_be_new_enough_for_the_builds_cuda(venv, driver, kinds):
    venv.install("core", "2+cu130", {"core/libcore.so": elf("libcore.so", gpus="sm_80")})
    assert inspect("--driver", driver)["kinds"] == kinds


def test_the_command_really_mends_an_environment_that_has_no_pip(tmp_path, monkeypatch):
    uv, root, wheels = find_uv_bin(), tmp_path / "my env", tmp_path / "wheels"
    wheels.mkdir()
    for name, version, source, requires in [
        ("app", "1", b"from core import old", ["core<2"]),
        ("core", "1", b"old = 1", []),
        ("core", "2", b"new = 1", []),
    ]:
        wheel = make_wheel(name, version, "py3-none-any", requires, {f"{name}/__init__.py": source})
        (wheels / wheel_name(name, version, "py3-none-any")).write_bytes(wheel)
    settings = tmp_path / "uv.toml"
    settings.write_text(f'no-index = true\nno-cache = true\nfind-links = ["{wheels}"]')
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, root], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", root, "--no-deps", "app", "core==2"], check=True)
    importing = [root / "bin/python", "-c", "import app"]
    assert subprocess.run(importing, capture_output=True).returncode == 1

    subprocess.run(inspect(root)["command"].replace("uv", uv, 1), shell=True, check=True)
    assert subprocess.run(importing).returncode == 0
    assert inspect(root)["kinds"] == []
