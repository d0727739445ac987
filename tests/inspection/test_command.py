"""`inspect FILE…`: what it prints, and what it takes."""

import base64

import pytest
from typer.testing import CliRunner

from monitor.cli.app import make_app
from monitor.errors import MonitorError
from tests.inspection.support import NCCL, NCCL_PATH, TAG, TRAIN_PATH, inspect, train
from tests.support.index import make_wheel, wheel_name
from tests.support.libraries import conda_package, nccl, pe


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
        "  More: nightly-monitor explain nccl-mismatch",
        "",
        "1 error in 2 packages with 2 libraries.",
        "Checked: metadata, imports and libraries.",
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
    shown = CliRunner().invoke(make_app(), ["inspect", str(path), "--format", output], color=True).stdout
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
