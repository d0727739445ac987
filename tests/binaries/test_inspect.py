import base64
import hashlib
import json
import os
import subprocess
import sys

import pytest
from conda_package_handling.api import create
from typer.testing import CliRunner

from monitor.cli.app import app
from monitor.errors import MonitorError
from tests.support.index import make_wheel, metadata_text, wheel_name
from tests.support.libraries import NCCL_2_19, built_against, conda_package, elf, nccl, pe

TAG = "cp312-cp312-manylinux_2_28_x86_64"
NCCL, NCCL_PATH, TRAIN_PATH = "nvidia-nccl-cu12", "nvidia/nccl/lib/libnccl.so.2", "train/libtrain.so"
NCCL_FOLDER = "$ORIGIN/../nvidia/nccl/lib"


def train(**changes):
    options = {"uses": NCCL_2_19, "needs": ("libnccl.so.2",), "gpus": "sm_100 sm_80 compute_80"}
    return elf("libtrain.so", **options | {"code": built_against(2, 19, 3)} | changes)


def inspect(*arguments, library_path=""):
    """The JSON report, with each finding's check and severity under `kinds`."""
    result = CliRunner().invoke(
        app, ["inspect", *map(str, arguments), "--format", "json"], env={"LD_LIBRARY_PATH": str(library_path)},
        catch_exceptions=False,
    )  # fmt: skip
    report = json.loads(result.stdout)
    kinds = [(each["check"], each["severity"]) for each in report["findings"]]
    assert result.exit_code == any(severity == "error" for _, severity in kinds)
    return report | {"kinds": kinds}


@pytest.fixture
def wheel(tmp_path):
    def wheel(name, version, members, requires=(), tag=TAG):
        path = tmp_path / wheel_name(name, version, tag)
        path.write_bytes(make_wheel(name, version, tag, requires, members))
        return path

    return wheel


def test_the_whole_report_on_an_nccl_that_is_too_old(cli, wheel, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    done = cli(
        "inspect", wheel("train", "1", {TRAIN_PATH: train()}), wheel(NCCL, "2.18.1", {NCCL_PATH: nccl("2.18.1")})
    )
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        f"train-1-{TAG}.whl",
        "  GPUs  sm_80 sm_100",
        "  PTX   compute_80",
        "  NCCL  2.19.3",
        f"nvidia_nccl_cu12-2.18.1-{TAG}.whl",
        "  NCCL  2.18.1",
        "",
        "ERROR nccl-mismatch: train",
        "  train 1 imports ncclCommRegister, which NCCL 2.18.1 lacks",
        f"  - {TRAIN_PATH} imports ncclCommRegister; not defined by {NCCL_PATH} of",
        f"    {NCCL} 2.18.1",
        "  - NCCL has ncclCommRegister from 2.19.1 on",
        "  - train was built against NCCL 2.19.3",
        f"  - {TRAIN_PATH} holds GPU code of train",
        f"  Fix: Require {NCCL} 2.19.3 or newer, or build against NCCL 2.18.1.",
        "",
        "1 error in 2 packages with 2 libraries.",
        "Checked: metadata and libraries.",
    ]


@pytest.mark.parametrize(
    ("requires", "kinds"),
    [
        ([f"{NCCL}==2.19.3"], []),
        ([f'{NCCL}; sys_platform == "win32"'], [("missing-library", "error")]),
        ([f'{NCCL}; extra == "cuda"'], [("missing-library", "info")]),
        ([f"{NCCL}>=2.18"], [("nccl-mismatch", "warning")]),
        ([f"{NCCL}==2.20.5"], [("nccl-mismatch", "warning")]),
        ([], [("missing-library", "error")]),
    ],
)
def test_a_wheel_alone_is_judged_by_what_it_declares(wheel, requires, kinds):
    assert inspect(wheel("train", "1", {TRAIN_PATH: train()}, requires))["kinds"] == kinds


def test_in_an_incomplete_set_only_imports_of_a_given_provider_are_judged(wheel):
    library = train(uses="ncclCommRegister cublasCreate other", needs=("libnccl.so.2", "libcublas.so.12"))
    files = (
        wheel("train", "1", {TRAIN_PATH: library}, [NCCL, "blas"]),
        wheel(NCCL, "2.18.1", {NCCL_PATH: nccl("2.18.1")}),
    )
    assert inspect(*files)["kinds"] == [("nccl-mismatch", "error")]


def test_an_nccl_for_another_cuda_is_an_error(wheel):
    files = wheel("train", "1+cu118", {TRAIN_PATH: train()}), wheel(NCCL, "2.19.3", {NCCL_PATH: nccl("2.19.3")})
    [finding] = inspect(*files)["findings"]
    assert finding["summary"] == "train 1+cu118 is for CUDA 11, but gets an NCCL for CUDA 12"


def test_previous_and_gpu_name_what_must_be_covered(wheel):
    old, new, none = (
        wheel("app", str(number), {"app/app.pyd": pe("KERNEL32.dll", gpus)}, tag="py3-none-win_amd64")
        for number, gpus in enumerate(["sm_70 sm_80", "sm_80", ""])
    )
    assert "V100" in inspect(new, "--previous", old)["findings"][0]["summary"]
    assert inspect(new, "--previous", old, "--gpu", "A100")["kinds"] == []
    assert inspect(none, "--previous", old)["kinds"] == [("gpu-dropped", "error")]


def test_conda_packages_by_url(host):
    members = {"lib/libnccl.so.2": "libnccl.so.2.18.1", "lib/libnccl.so.2.18.1": nccl("2.18.1")}
    host.files["/train-1+a-0.conda"] = conda_package("train-1+a-0.conda", {"lib/libtrain.so": train()}, ["nccl"])
    host.files["/nccl-2.18.1.1-0.tar.bz2"] = conda_package("nccl-2.18.1.1-0.tar.bz2", members)
    report = inspect(*(host.url + path for path in host.files))
    assert [(each["package"], each["nccl"]) for each in report["files"]] == [("train", "2.19.3"), ("nccl", "2.18.1")]
    assert report["kinds"] == [("nccl-mismatch", "error")]
    with pytest.raises(MonitorError, match="HTTP 404"):
        inspect(f"{host.url}/gone-1-0.conda")


def test_a_password_in_a_url_is_sent_and_never_shown(host, cli):
    name = wheel_name("app", "1", TAG)
    host.files[f"/{name}"] = make_wheel("app", "1", TAG)
    expected = "Basic " + base64.b64encode(b"me:s3cret").decode()
    host.faults["*"] = lambda asked: asked.serve() if asked.headers["Authorization"] == expected else asked.send(401)
    for password, status in (("s3cret", 0), ("wr0ng", 3)):
        done = cli("inspect", f"{host.url}/{name}".replace("://", f"://me:{password}@"))
        assert done.returncode == status, done.stderr
        assert password not in done.stdout + done.stderr


def test_a_conda_token_in_a_url_is_sent(host):
    path = "/t/s3cret-token/channel/linux-64/app-1+a-0.conda"
    host.files[path] = conda_package("app-1+a-0.conda", {})
    assert inspect(host.url + path)["kinds"] == []


def test_a_file_that_changed_is_read_again(wheel):
    path = wheel("app", "1", {})
    assert inspect(path)["kinds"] == []
    path.write_bytes(path.read_bytes()[:100])
    assert path.name in inspect(path)["findings"][0]["summary"]


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_names_from_an_archive_stay_text(wheel, output):
    path = wheel("app", "1", {"app/```\x1b[2J\n@all.so": b"junk"})
    shown = CliRunner().invoke(app, ["inspect", str(path), "--format", output], color=True).stdout
    assert "@all" in shown and "\x1b" not in shown and "\n@all" not in shown


def test_bad_usage_says_what_is_wrong(wheel, tmp_path):
    one, two, other = wheel("app", "1", {}), wheel("app", "2", {}), wheel("other", "1", {})
    (tmp_path / "empty").mkdir()
    for arguments, words in [
        (["absent.whl"], "there is no file"),
        (["http://[127.0.0.1/app-1-0.conda"], "not a URL"),
        ([__file__], "not named like a wheel"),
        ([tmp_path / "empty"], "not an environment"),
        ([tmp_path / "empty", one], "not several folders, or both"),
        ([one, two], "builds of one package"),
        ([one, "--previous", other], "not a build of any package"),
        ([one, "--gpu", "toaster"], "--gpu"),
    ]:
        with pytest.raises(MonitorError, match=words) as raised:
            inspect(*arguments)
        assert raised.value.exit_status == 2


def put(folder, members):
    for path, content in members.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(content) if isinstance(content, str) else (folder / path).write_bytes(content)


class Venv:
    def __init__(self, root):
        self.root, self.site = root, root / "lib/python3.12/site-packages"

    def install(self, name, version, members, requires=()):
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        digests = {
            path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for path, data in members.items()
        }
        record = "".join(f"{path},sha256={digest.rstrip('=')},\n" for path, digest in digests.items())
        put(
            self.site,
            {**members, f"{info}/METADATA": metadata_text(name, version, requires), f"{info}/RECORD": record.encode()},
        )


@pytest.fixture
def venv(tmp_path):
    return Venv(tmp_path.resolve() / "venv")


@pytest.mark.parametrize(("search", "loads"), [("rpath", True), ("runpath", False)])
def test_library_path_beats_runpath_but_not_rpath_as_in_the_real_loader(venv, tmp_path, search, loads):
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
        assert f"Take {old} out of LD_LIBRARY_PATH" in report["findings"][0]["fix"]


def test_the_package_that_overwrote_nccl_is_named_with_the_way_back(venv):
    venv.install("train", "1", {TRAIN_PATH: train(rpath=NCCL_FOLDER)}, [f"{NCCL}==2.19.3"])
    venv.install(NCCL, "2.19.3", {NCCL_PATH: nccl("2.19.3")})
    venv.install("nvidia-nccl-cu11", "2.14.3", {NCCL_PATH: nccl("2.14.3")})
    report = inspect(venv.root)
    assert report["kinds"] == [("nccl-mismatch", "error"), ("file-clash", "warning")]
    assert report["nccl"][0]["package"] == "nvidia-nccl-cu11"
    assert report["findings"][0]["workaround"] == (
        "python -m pip uninstall -y nvidia-nccl-cu11 && "
        f"python -m pip install --force-reinstall --no-deps {NCCL}==2.19.3"
    )


def test_a_file_deleted_with_its_rival_is_traced_to_its_package(venv):
    venv.install("solver", "1", {"solver/libs.so": elf("libs.so", needs=("libgone.so.7",))})
    venv.install("gone", "7", {"gone/libgone.so.7": elf("libgone.so.7")})
    (venv.site / "gone/libgone.so.7").unlink()
    [finding] = inspect(venv.root)["findings"]
    assert finding["workaround"] == "python -m pip install --force-reinstall --no-deps gone==7"


def test_another_library_from_library_path_is_traced_too(venv, tmp_path):
    venv.install("app", "1", {"app/libapp.so": elf("libapp.so", uses="link_new", needs=("liblink.so.12",))})
    venv.install("link", "2", {"link/liblink.so.12": elf("liblink.so.12", defines="link_new")})
    put(old := tmp_path.resolve() / "old", {"liblink.so.12": elf("liblink.so.12")})
    [finding] = inspect(venv.root, library_path=old)["findings"]
    assert (finding["check"], finding["fix"]) == ("missing-symbol", f"Take {old} out of LD_LIBRARY_PATH.")


def test_a_library_that_no_record_lists_is_still_judged(venv):
    venv.install("train", "1", {}, [f"{NCCL}==2.18.1"])
    venv.install(NCCL, "2.18.1", {})
    put(venv.site, {TRAIN_PATH: train(rpath=NCCL_FOLDER), NCCL_PATH: nccl("2.18.1")})
    os.mkfifo(venv.site / "train/libpipe.so")
    [finding] = inspect(venv.root)["findings"]
    assert (finding["package"], finding["workaround"]) == ("train", f"python -m pip install '{NCCL}>=2.19.3'")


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
    assert "installed by nccl 2.18.1.1, found by RPATH" in finding["evidence"][-1]
    assert finding["workaround"] == "conda install 'nccl>=2.19.3'"


def test_in_a_conda_environment_conda_removes_the_package_that_overwrote_nccl(tmp_path):
    old, path = nccl("2.18.1"), "lib/libnccl.so.2"
    packages = {
        ("train", "1", "nccl"): {"lib/python3.12/site-packages/libtrain.so": train()},
        ("nccl", "2.19.3.1", "__glibc"): {path: nccl("2.19.3")},
        ("rival", "1", "__glibc"): {path: old},
    }
    for (name, version, needs), members in packages.items():
        rows = [{"_path": each, "sha256": hashlib.sha256(data).hexdigest()} for each, data in members.items()]
        record = {"name": name, "version": version, "depends": [needs], "paths_data": {"paths": rows}}
        put(tmp_path / "env", {**members, f"conda-meta/{name}-{version}-0.json": json.dumps(record).encode()})
    assert inspect(tmp_path / "env")["findings"][0]["workaround"] == (
        "conda remove --force -y rival && conda install --force-reinstall --no-deps 'nccl>=2.19.3'"
    )


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_a_package_from_condas_own_packer(tmp_path, extension):
    members = {"info/index.json": b'{"name": "train", "version": "1"}', "lib/libtrain.so": train(uses="", needs=())}
    put(tmp_path / "prefix", members)
    create(str(tmp_path / "prefix"), list(members), f"train-1-0{extension}", str(tmp_path))
    report = inspect(tmp_path / f"train-1-0{extension}")
    assert (report["files"][0]["gpus"], report["kinds"]) == (["sm_80", "sm_100"], [])
