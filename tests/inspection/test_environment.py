"""`inspect FOLDER`: libraries as this machine would load them."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conda_package_handling.api import create

from tests.inspection.support import NCCL, NCCL_FOLDER, NCCL_PATH, PIP, TRAIN_PATH, inspect, mend, put, train
from tests.support.libraries import elf, nccl


@pytest.mark.parametrize(("search", "loads"), [("rpath", True), ("runpath", False)])
def test_library_path_beats_runpath_but_not_rpath_as_in_the_real_loader(venv, index, tmp_path, search, loads):
    venv.install("train", "1", {TRAIN_PATH: train(**{search: NCCL_FOLDER})}, [f"{NCCL}==2.19.3"])
    venv.install(NCCL, "2.19.3", {NCCL_PATH: nccl("2.19.3")})
    old = tmp_path.resolve() / "old"
    put(old, {"libnccl.so.2": "libnccl.so.2.18", "libnccl.so.2.18": nccl("2.18.1")})
    assert inspect(venv.root)["kinds"] == []

    report = inspect(venv.root, library_path=old)
    load = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(venv.site / TRAIN_PATH)!r})"]
    real = subprocess.run(load, env=os.environ | {"LD_LIBRARY_PATH": str(old)}, capture_output=True)
    assert (real.returncode == 0) == loads == (report["kinds"] == [])
    [got] = report["nccl"]
    if loads:
        assert (got["path"], got["package"]) == (str(venv.site / NCCL_PATH), NCCL)
    else:
        assert (got["path"], got["package"], got["found_by"]) == (str(old / "libnccl.so.2.18"), None, "LD_LIBRARY_PATH")
        assert mend(venv.root, library_path=old)["command"] == "unset LD_LIBRARY_PATH"


def test_the_package_that_overwrote_nccl_is_named_with_the_way_back(release):
    release("train", "1", {TRAIN_PATH: train(rpath=NCCL_FOLDER)}, [f"{NCCL}==2.19.3"], installed=True)
    release(NCCL, "2.19.3", {NCCL_PATH: nccl("2.19.3")}, installed=True)
    release("nvidia-nccl-cu11", "2.14.3", {NCCL_PATH: nccl("2.14.3")}, installed=True)
    report = mend()
    assert report["kinds"] == [("nccl-mismatch", "error"), ("file-clash", "warning")]
    assert report["nccl"][0]["package"] == "nvidia-nccl-cu11"
    assert report["command"] == (
        f"{PIP} uninstall -y nvidia-nccl-cu11 && {PIP} install --force-reinstall --no-deps {NCCL}==2.19.3"
    )


def test_a_file_deleted_with_its_rival_is_traced_to_its_package(venv, release):
    release("solver", "1", {"solver/libs.so": elf("libs.so", needs=("libgone.so.7",), gpus="sm_80")}, installed=True)
    release("gone", "7", {"gone/libgone.so.7": elf("libgone.so.7")}, installed=True)
    (venv.site / "gone/libgone.so.7").unlink()
    assert mend()["command"] == f"{PIP} install --force-reinstall --no-deps gone==7"


def test_another_library_from_library_path_is_traced_too(venv, index, tmp_path):
    library = elf("libapp.so", uses="link_new", needs=("liblink.so.12",), gpus="sm_80")
    venv.install("app", "1", {"app/libapp.so": library})
    venv.install("link", "2", {"link/liblink.so.12": elf("liblink.so.12", defines="link_new")})
    put(old := tmp_path.resolve() / "old", {"liblink.so.12": elf("liblink.so.12")})
    report = mend(library_path=f"{old}:{tmp_path.resolve()}")
    assert report["kinds"] == [("missing-symbol", "error")]
    assert report["command"] == f"export LD_LIBRARY_PATH={tmp_path.resolve()}"


def test_a_candidate_that_cannot_be_judged_is_no_repair(venv, index, tmp_path, monkeypatch):
    library = elf("libapp.so", uses="link_new", needs=("liblink.so.12",), gpus="sm_80")
    venv.install("app", "1", {"app/libapp.so": library})
    put(old := tmp_path.resolve() / "old", {"liblink.so.12": elf("liblink.so.12")})
    unfetched = SimpleNamespace(read_error=None, downloads=False, checked=[], errors=[])
    monkeypatch.setattr("monitor.inspection.repair.check_install", lambda *_, **__: unfetched)
    report = mend(library_path=old)
    assert report["command"] is None and report["repair"]["summary"].startswith("No repair was found.")


def test_a_sound_environment_loads_nothing_of_indexes_or_repairs(venv):
    venv.install("app", "1", {"app.py": b""})
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "inspect", str(venv.root)]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert [name for name in ("resolvelib", "monitor.sources", "monitor.smoke") if name in loaded] == []


def test_a_library_that_importing_is_not_known_to_meet_is_only_a_warning(venv):
    venv.install("solver", "1", {"solver/libs.so": elf("libs.so", needs=("libgone.so.7",))})
    assert inspect()["kinds"] == [("missing-library", "warning")]


def test_a_library_that_no_record_lists_is_still_judged(venv):
    venv.install("train", "1", {}, [f"{NCCL}==2.18.1"])
    venv.install(NCCL, "2.18.1", {})
    put(venv.site, {TRAIN_PATH: train(rpath=NCCL_FOLDER), NCCL_PATH: nccl("2.18.1")})
    os.mkfifo(venv.site / "train/libpipe.so")
    [finding] = inspect(venv.root)["findings"]
    assert (finding["package"], finding["causes"][0]["provider"]) == ("train", NCCL)


def test_a_conda_environment(tmp_path):
    packages = {
        ("train", "1", "nccl >=2.18"): {"lib/python3.12/site-packages/libtrain.so": train()},
        ("nccl", "2.18.1.1", "__glibc"): {
            "lib/libnccl.so.2": "libnccl.so.2.18.1",
            "lib/libnccl.so.2.18.1": nccl("2.18.1"),
        },
    }
    for (name, version, needs), members in packages.items():
        record = {"name": name, "version": version, "depends": [needs], "files": list(members)}
        put(tmp_path / "env", {**members, f"conda-meta/{name}-{version}-0.json": json.dumps(record).encode()})
    put(tmp_path / "env", {"conda-meta/cut-1-0.json": b"{"})
    [finding] = inspect(tmp_path / "env")["findings"]
    assert "installed by nccl 2.18.1.1, found by RPATH" in finding["evidence"][0]


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_a_package_from_condas_own_packer(tmp_path, extension):
    members = {"info/index.json": b'{"name": "train", "version": "1"}', "lib/libtrain.so": train(uses="", needs=())}
    put(tmp_path / "prefix", members)
    create(str(tmp_path / "prefix"), list(members), f"train-1-0{extension}", str(tmp_path))
    report = inspect(tmp_path / f"train-1-0{extension}")
    assert (report["files"][0]["gpus"], report["kinds"]) == (["sm_80", "sm_100"], [])
