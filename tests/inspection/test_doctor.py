"""`inspect` tells the owner of an environment the cause, and one command that was found to mend it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner
from uv import find_uv_bin

from checks.cuda.gpus import find_gpu
from monitor import machine
from monitor.cli.app import make_app
from monitor.errors import MonitorError
from monitor.inspection import search
from tests.inspection.support import PIP, inspect, mend, put
from tests.support.libraries import elf
from tests.support.project import CondaProject

EXTENSION = ".cpython-312-x86_64-linux-gnu.so"


def shown(*arguments):
    return CliRunner().invoke(make_app(), ["inspect", *arguments], env={"COLUMNS": "80", "LD_LIBRARY_PATH": ""}).stdout


def test_an_environment_is_the_active_one_or_is_named_by_its_python(venv, monkeypatch, tmp_path):
    venv.install("app", "1", {"app/__init__.py": b""})
    put(venv.root, {"bin/python3": sys.executable})
    for arguments in ([], [venv.root / "bin/python3"]):
        assert [file["package"] for file in inspect(*arguments)["files"]] == ["app"]
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MonitorError, match="no environment is active"):
        inspect()


def test_the_whole_report_on_a_name_that_a_dependency_lost(release):
    release("app", "1.0", "from core import old", ["core"], installed=True)
    for minor in range(12):
        release("core", f"1.{minor}.3", "old = 1" if 2 <= minor <= 6 else "", installed=minor == 11)
    assert shown() == (
        "Error: import app fails: app 1.0 needs old from core, which has no such name in\n"
        "  core 1.11.3.\n"
        "\n"
        "To mend it, run:\n"
        "  python -m pip install core==1.6.3\n"
        "This downgrades core from 1.11.3 to 1.6.3. Checked on paper; --smoke also\n"
        "imports the result.\n"
        "\n"
        "- app/__init__.py, line 1: needs old from core, which has no such name in core\n"
        "  1.11.3\n"
        "Checked metadata, imports and libraries of 2 packages, for Python 3.12. -v shows\n"
        "1 error.\n"
    )
    assert "ERROR import-error: app" in shown("-v")


def test_the_importer_moves_forward_where_that_is_the_smaller_change(release):
    release("app", "1.0", "from core import old", ["core"], installed=True)
    release("app", "1.1", "from core import new", ["core>=2"])
    for number in (1, 2):
        release("core", f"{number}.0", "old = 1" if number == 1 else "new = 1", installed=number == 2)
        release("other", f"{number}.0", "", [f"core=={number}.0"], installed=number == 2)
    assert mend()["command"] == f"{PIP} install app==1.1"


def test_what_a_move_would_break_moves_with_it(release):
    release("app", "1.0", "from core import old", ["core"], installed=True)
    for number in (1, 2):
        release("core", f"{number}.0", "old = 1" if number == 1 else "", installed=number == 2)
        release("other", f"{number}.0", "", [f"core=={number}.0"], installed=number == 2)
    assert sorted(mend()["repair"]["changes"], key=str) == [
        {"package": "core", "from": "2.0", "to": "1.0"},
        {"package": "other", "from": "2.0", "to": "1.0"},
    ]


def test_a_fault_behind_the_first_is_mended_too(release):
    release("app", "1.0", "from core import old\nimport six", ["core"], installed=True)
    release("core", "1.0", "old = 1\nfrom base import older", ["base"])
    release("core", "2.0", "", ["base"], installed=True)
    release("base", "1.0", "older = 1")
    release("base", "2.0", installed=True)
    release("six", "1.17")
    report = mend()
    assert sorted(report["command"].split()[4:]) == ["base==1.0", "core==1.0", "six==1.17"]
    assert "Only its name ties six to the missing module" in report["repair"]["summary"]


def test_extensions_for_numpy_1_are_one_cause_and_one_change(release):
    for name in ("frames", "learn"):
        old = elf("fast.so", uses="PyImport_ImportModule", sections=((".rodata", b"_ARRAY_API"),))
        members = {f"{name}/__init__.py": b"from . import fast", f"{name}/fast{EXTENSION}": old}
        release(name, "1.0", members, ["numpy"], installed=True)
    for version in ("1.26.4", "2.0.2", "2.4.0"):
        release("numpy", version, installed=version == "2.4.0")
    lines = shown().splitlines()
    assert f"  {PIP} install numpy==1.26.4" in lines and len(lines) <= 20
    assert " ".join(lines).count("Error:") == 1 and "So too learn" in " ".join(" ".join(lines).split())


def test_a_requirement_that_a_failing_package_lacks_is_met(release):
    ops = elf("ops.so", uses="_ZN3c106detail5checkEv", needs=("libc10.so",), rpath="$ORIGIN/../core")
    release(
        "vision", "1", {"vision/__init__.py": b"from . import ops", f"vision/ops{EXTENSION}": ops}, ["core==1"], True
    )
    for version, symbol in (("1", "_ZN3c106detail5checkEv"), ("2", "_ZN3c103newEv")):
        release("core", version, {"core/libc10.so": elf("libc10.so", defines=symbol)}, installed=version == "2")
    report = mend()
    assert report["kinds"] == [("missing-symbol", "error"), ("pin-conflict", "warning")]
    assert report["findings"][0]["causes"][0]["provider"] == "core"
    assert report["command"] == report["findings"][0]["workaround"] == f"{PIP} install core==1"


def test_a_violated_requirement_that_breaks_nothing_is_no_error_and_no_index_is_asked(release, host):
    release("app", "1", "import core", ["core<2"], installed=True)
    release("core", "2", installed=True)
    report = mend()
    assert (report["kinds"], report["command"], host.seen) == ([("pin-conflict", "info")], None, [])


def test_with_no_repair_it_says_so_and_guesses_nothing(release, host, monkeypatch):
    for number in range(1, 5):
        release("app", f"{number}.0", "import app.lost", installed=number == 1)
    assert (inspect()["command"], host.seen) == (None, []) and "--offline" in inspect()["repair"]["summary"]
    assert mend()["repair"]["summary"] == "No repair was found. 2 candidates had an error too."
    monkeypatch.setattr(search, "MOST_TRIALS", 1)
    assert "stopped after 1 candidates" in mend()["repair"]["summary"]
    host.faults["*"] = 401
    report = mend()
    assert report["command"] is None and "the index could not be read" in report["repair"]["summary"]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_package_from_elsewhere_is_never_replaced_by_its_namesake(venv, release, version):
    for listed in ("1.0", "2.0"):
        release("app", listed)
    venv.install("app", version, {"app/__init__.py": b"import app.lost"})
    if version == "1.0":
        put(venv.site, {"app-1.0.dist-info/direct_url.json": b'{"url": "file:///src/app"}'})
    assert mend()["command"] is None


def test_neither_a_release_without_the_module_nor_a_standard_modules_namesake_is_a_repair(release):
    release("app", "1.0", "import imp", installed=True)
    release("app", "2.0", {"renamed/__init__.py": b""})
    release("imp", "1.0")
    assert mend()["command"] is None


def test_a_command_that_mends_only_some_errors_is_only_their_workaround(release):
    release("lost", "1.0", "import lost.part", installed=True)
    release("app", "1.0", "import app.part", installed=True)
    release("app", "1.1")
    report = mend()
    assert report["command"] is None
    assert {found["package"]: found["workaround"] for found in report["findings"]} == {
        "app": f"{PIP} install app==1.1",
        "lost": None,
    }


@pytest.mark.parametrize("requires", [[], ["vision"]])
def test_files_that_are_gone_are_an_error_where_importing_needs_them(venv, release, requires):
    release("vision", "1.0", {"cv/__init__.py": b"", "cv/extra.py": b""}, installed=True)
    release("app", "1.0", "import cv" * bool(requires), requires, installed=True)
    (venv.site / "cv/extra.py").unlink()
    assert inspect()["kinds"] == []
    (venv.site / "cv/__init__.py").unlink()
    (venv.site / "cv").rmdir()
    report = mend()
    assert report["kinds"] == [("damaged-package", "error")]
    assert report["command"] == f"{PIP} install --force-reinstall --no-deps vision==1.0"


@pytest.mark.parametrize(
    ("requires", "kept", "gone"), [([], "net-nightly==2.0", "net"), (["net"], "net==1.0", "net-nightly")]
)
def test_of_two_packages_with_the_same_files_one_goes(release, requires, kept, gone):
    for name, version in (("net-nightly", "2.0"), ("net", "1.0")):
        release(name, version, {"net/__init__.py": f"version = {version}".encode()}, installed=True)
    release("app", "1.0", "", requires, installed=True)
    report = mend()
    assert report["findings"][0]["summary"].startswith("net 1.0 was installed over net-nightly 2.0")
    assert report["command"] == f"{PIP} uninstall -y {gone} && {PIP} install --force-reinstall --no-deps {kept}"


def test_a_shared_namespace_is_no_damage(venv):
    for name in ("one", "two"):
        venv.install(name, "1", {"space/__init__.py": f"# {name}".encode(), f"space/{name}.py": b""})
    assert inspect()["kinds"] == []


@pytest.fixture
def a100(monkeypatch):
    monkeypatch.setattr(machine, "local_gpu", lambda: (find_gpu("A100"), "535.104.05"))


def kernels(cuda=12, gpus="sm_80"):
    return {
        "fast/__init__.py": b"",
        "fast/libcuda_ep.so": elf("libcuda_ep.so", gpus=gpus, needs=(f"libcublas.so.{cuda}",)),
    }


def test_a_missing_cuda_library_is_an_error_only_where_there_is_a_gpu(release, a100):
    release("fast", "1", kernels(), ['nvidia-cudnn-cu12==9.*; extra == "cuda"'], installed=True)
    release("nvidia-cublas-cu12", "12.9", {"nvidia/libcublas.so.12": elf("libcublas.so.12")})
    release("nvidia-cudnn-cu12", "9.1", {"nvidia/libcudnn.so.9": elf("libcudnn.so.9")})
    assert inspect("--gpu", "none")["kinds"] == [("missing-library", "info")]
    report = mend()
    assert report["kinds"] == [("missing-library", "error")]
    assert report["command"] == f"{PIP} install nvidia-cublas-cu12==12.9 nvidia-cudnn-cu12==9.1"
    assert "Unless fast preloads them" in report["repair"]["summary"]


@pytest.mark.parametrize(
    ("newest", "says"), [(kernels(13), "needs driver 580"), (kernels(12, "sm_90"), "does not run on A100")]
)
def test_a_build_that_this_gpu_or_driver_cannot_run_gives_way_to_an_older(release, a100, newest, says):
    for cuda in (12, 13):
        release(f"blas{cuda}", "1", {f"blas/libcublas.so.{cuda}": elf(f"libcublas.so.{cuda}")}, installed=True)
    release("fast", "1.0", kernels())
    release("fast", "2.0", newest, installed=True)
    report = mend()
    assert says in report["findings"][0]["summary"] and report["command"] == f"{PIP} install fast==1.0"


def test_a_package_that_opens_cuda_by_name_is_told_of_the_extra_that_brings_it(venv, a100):
    extra = ['nvidia-cuda-runtime-cu11>=11.8; extra == "and-cuda"']
    venv.install("flow", "2", {"flow/libflow.so": elf("libflow.so", gpus="sm_80")}, extra)
    assert shown().startswith("Warning: flow 2 is likely to run on the CPU") and "flow[and-cuda]" in shown()
    venv.install("nvidia-cuda-runtime-cu11", "11.8", {"nvidia/libcudart.so.11.0": elf("libcudart.so.11.0")})
    assert inspect()["kinds"] == []


def test_a_cpu_build_gives_way_to_the_gpu_build(release, a100):
    for name, gpus in (("onnxruntime", ""), ("onnxruntime-gpu", "sm_80")):
        members = {"onnxruntime/__init__.py": b"", "onnxruntime/libort.so": elf("libort.so", gpus=gpus)}
        release(name, "1.0", members, installed=not gpus)
    report = mend()
    assert report["findings"][0]["summary"] == "onnxruntime 1.0 is a CPU build, so it cannot use A100 (sm_80)"
    assert report["command"] == f"{PIP} uninstall -y onnxruntime && {PIP} install onnxruntime-gpu==1.0"


def test_a_build_that_is_labelled_for_cpus_is_replaced_though_pip_takes_it_for_the_same_version(venv, release, a100):
    venv.install("core", "2.0+cpu", {"core/libcore.so": elf("libcore.so")})
    release("core", "2.0", {"core/libcore.so": elf("libcore.so", gpus="sm_80")})
    assert mend()["command"] == f"{PIP} install --force-reinstall --no-deps core==2.0"


def test_packages_that_have_nothing_to_do_with_gpus_are_no_error_beside_one(venv, a100):
    venv.install("tables", "1", {"tables/libfast.so": elf("libfast.so")})
    assert inspect()["kinds"] == [("no-gpu-code", "info")]
    assert "Code for A100 (sm_80) is in none of its packages." in " ".join(shown().split())


class CondaEnvironment:
    def __init__(self, host, root):
        self.project, self.root = CondaProject(host), root.resolve()

    def release(self, name, version, members, needs=(), build="0", installed=False):
        members = {f"lib/python3.12/site-packages/{path}": content for path, content in members.items()}
        self.project.dependency(name, version, members=members, depends=needs, build=build)
        if installed:
            url = f"{self.project.channel.url}/linux-64/{name}-{version}-{build}.conda"
            record = {"name": name, "version": version, "depends": needs, "files": list(members), "url": url}
            put(self.root, {**members, f"conda-meta/{name}-{version}-{build}.json": json.dumps(record).encode()})


def test_a_conda_environment_is_mended_from_its_own_channel(host, tmp_path):
    conda = CondaEnvironment(host, tmp_path / "env")
    conda.release("core", "1.0", {"core.py": b"old = 1"}, build="h1_0")
    conda.release("core", "2.0", {"core.py": b""}, installed=True)
    conda.release("app", "1.0", {"app.py": b"from core import old"}, ["core"], installed=True)
    assert mend(conda.root)["command"].endswith(
        f"install -y --prefix {conda.root} --override-channels -c {conda.project.channel.url} core=1.0=h1_0"
    )


def test_a_conda_build_for_cpus_gives_way_to_that_for_cuda(host, tmp_path, a100):
    conda = CondaEnvironment(host, tmp_path / "env")
    for build, gpus in (("cpu_mkl_0", ""), ("cpu_generic_0", ""), ("cuda126_0", "sm_80")):
        members = {"fast/libfast.so": elf("libfast.so", gpus=gpus)}
        conda.release("fast", "1.0", members, build=build, installed=build == "cpu_mkl_0")
    report = mend(conda.root)
    assert report["command"].endswith(" fast=1.0=cuda126_0") and "replaces" in report["repair"]["summary"]


@pytest.mark.parametrize("smoke", [False, True])
def test_the_command_really_mends_an_environment(tmp_path, index, monkeypatch, smoke):
    """The second fault is a check in code, which only a real import meets."""
    uv, root = find_uv_bin(), tmp_path / "my env"
    monkeypatch.setenv("PATH", f"{Path(uv).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    index.dependency("app", "1", members={"app.py": "from core import old\nold()"}, requires=["core"])
    index.dependency("core", "1.0", members={"core.py": "def old(): pass"})
    index.dependency("core", "2.0", members={"core.py": f"def old(): 1 / int(str({int(not smoke)}))"})
    index.dependency("core", "3.0", members={"core.py": ""})
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, root], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", root, "app"], check=True)

    report = mend(root, *["--smoke"] * smoke)
    assert report["repair"]["imported"] == smoke, report["repair"]
    assert report["command"].endswith("core==1.0" if smoke else "core==2.0")
    subprocess.run(report["command"], shell=True, check=True)
    subprocess.run([root / "bin/python", "-c", "import app"], check=True)
    assert inspect(root)["kinds"] == []
