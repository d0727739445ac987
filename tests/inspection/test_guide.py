"""Every command of docs/inspect.md runs, and says what the guide shows."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from checks.cuda.gpus import find_gpu
from monitor import machine
from monitor.cli.app import make_app
from tests.inspection.support import TAG
from tests.support.index import make_wheel, wheel_name
from tests.support.libraries import elf

GUIDE = (Path(__file__).parents[2] / "docs" / "inspect.md").read_text(encoding="utf-8")
FAILED_IMPORT, UNUSED_GPU, ADVICE = re.findall(r"```console\n\$ nightly-monitor (.*?)\n(.*?)```", GUIDE, re.DOTALL)
[OF_FILES] = re.findall(r"(?m)^nightly-monitor (.*)", GUIDE)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    """Globs are expanded as a shell would."""
    words = [str(path) for word in shlex.split(command) for path in (Path().glob(word) if "*" in word else [word])]
    result = CliRunner().invoke(make_app(), words, env={"COLUMNS": "80", "LD_LIBRARY_PATH": ""}, catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_failed_import(release):
    command, shown = FAILED_IMPORT
    release("flask", "2.0.3", "from werkzeug.urls import url_quote", ["werkzeug"], installed=True)
    for version, urls in {"2.3.8": b"url_quote = 1", "3.1.9": b""}.items():
        release("werkzeug", version, {"werkzeug/__init__.py": b"", "werkzeug/urls.py": urls}, installed=not urls)
    status, printed = run(command)
    assert status == 1
    assert printed.replace("python -m pip", "uv pip").split("\n\n")[:2] == shown.split("\n\n")[:2]


def test_an_unused_gpu(release, monkeypatch):
    command, shown = UNUSED_GPU
    monkeypatch.setattr(machine, "local_gpu", lambda: (find_gpu("A100"), "535.104.05"))
    provider = elf("libprovider.so", needs=("libcudart.so.13",), gpus="sm_80")
    members = {"onnxruntime/__init__.py": b"", "onnxruntime/libprovider.so": provider}
    release("onnxruntime-gpu", "1.32.0", members, installed=True)
    status, printed = run(command)
    assert status == 1 and printed.startswith(shown)


def test_advice(index):
    command, shown = ADVICE
    index.dependency("nvidia-cuda-runtime-cu12", "12.8.90")
    index.dependency("nvidia-cuda-runtime", "13.0.88")
    index.dependency("torch", "2.10.0", 300, requires=["nvidia-cuda-runtime-cu12"])
    index.dependency("torch", "2.16.0", 10, requires=["nvidia-cuda-runtime"])
    index.dependency("torchvision", "0.25.0", requires=["torch==2.10.0"])
    status, printed = run(command)
    assert (status, printed.splitlines()[:3]) == (0, shown.splitlines()[:3])
    [together] = re.findall(r"`(advise \w+ \w+)`", GUIDE)
    assert run(f"{together} --format command") == (0, "pip install torch==2.10.0 torchvision==0.25.0\n")


def test_files_beside_those_of_last_night():
    for folder, version, gpus in (("last-night", "1.0", "sm_70 sm_80"), ("dist", "1.1", "sm_80")):
        members = {"acme/__init__.py": b"", "acme/libacme.so": elf("libacme.so", gpus=gpus)}
        Path(folder).mkdir()
        Path(folder, wheel_name("acme", version, TAG)).write_bytes(make_wheel("acme", version, TAG, members=members))
    status, printed = run(OF_FILES)
    assert status == 1 and "gpu-dropped" in printed
