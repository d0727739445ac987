"""Each preset, on a loopback channel with its publisher's layout and version shapes."""

from itertools import product

import pytest

from monitor.config.files import preset_names
from monitor.config.load import preset_config
from tests.support.conda import Channel
from tests.support.host import FileHost
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, MAC, WINDOWS, Nightlies, day, linux_pins, night, wheel_tag


@pytest.fixture
def other_host():
    with FileHost() as server:
        yield server


@pytest.fixture
def public(host, monkeypatch):
    """What the presets call "pypi"."""
    index = Index(host, "/public", as_json=True)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    return index


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_a_whole_watch_that_alerts_no_one(name):
    [watch] = preset_config([name]).watch
    assert (watch.name, watch.github, watch.slack) == (name, None, None)
    assert watch.description


def test_pytorch(host, other_host, public, scan):
    matrix = {"cpu": [LINUX, MAC], "cu128": [LINUX, WINDOWS], "rocm7.14": [LINUX], "xpu": [LINUX]}
    channel = Nightlies(host, matrix, names=("torch", "torchvision"), nights=2, files=other_host)
    top = Index(host, "/nightly", files=other_host)
    for variant in matrix:
        top.wheel("torch", f"3.0.0.dev{night()}+{variant}", wheel_tag(LINUX, "3.12"))
    public.wheel("nvidia-cuda-runtime", "13.2.51")
    watch = {"preset": "pytorch", "index": channel.watch["index"]}
    result = scan(watch)
    assert result.is_quiet()
    assert {name.split("/")[0] for name in result.cells} == set(matrix)
    assert "CUDA 13.2 is out" in result.says("cuda-lag")
    channel.build("cu128", requires=linux_pins({"nvidia-nccl-cu12": "2.29.7"}))
    assert scan(watch).causes == [("unresolvable-pin", "nvidia-nccl-cu12")]


def test_tensorflow(public, scan):
    for name, version in [("keras-nightly", f"3.14.0.dev{night()}03"), ("nvidia-cudnn-cu12", "9.8.0")]:
        public.wheel(name, version)
    for days_ago in (0, 1):
        for platform in (LINUX, ARM, MAC):
            needs = ["keras-nightly>=3.12.0.dev", "nvidia-cudnn-cu12<10; extra == 'and-cuda'"]
            public.wheel("tf-nightly", f"2.23.0.dev{night(days_ago)}", wheel_tag(platform, "3.13"), needs)
    result = scan({"preset": "tensorflow"})
    assert result.is_quiet()
    assert [name for name, each in result.cells.items() if "nvidia-cudnn-cu12" in each.gets] == [
        "default/linux-x86_64/3.13"
    ]
    assert result.cells["default/linux-x86_64/3.13"].command == 'pip install "tf-nightly[and-cuda]"'
    public.remove(f"tf_nightly*{night()}*macosx*")
    assert scan({"preset": "tensorflow"}, at="23:30").causes == [("missing-build", "tf-nightly")]


def test_jax_just_after_a_release(host, other_host, public, scan):
    nightly = Index(host, files=other_host)
    for index, version in ((public, "0.11.1"), (nightly, f"0.11.1.dev{night(2)}"), (nightly, f"0.11.1.dev{night(1)}")):
        index.wheel("jax", version, requires=[f"jaxlib=={version}"], python=">=3.12")
        for platform in (LINUX, WINDOWS, MAC):
            index.wheel("jaxlib", version, wheel_tag(platform, "3.12"))
        for major in (12, 13):
            needs = [f"jax-cuda{major}-pjrt=={version}", f"nvidia-nccl-cu{major}>=2.18; extra == 'with-cuda'"]
            index.wheel(f"jax-cuda{major}-plugin", version, wheel_tag(LINUX, "3.12"), needs)
            index.wheel(f"jax-cuda{major}-pjrt", version, "py3-none-manylinux_2_27_x86_64")
            public.wheel(f"nvidia-nccl-cu{major}", "2.29.7")
    watch = {"preset": "jax", "index": index.url}
    result = scan(watch)
    assert result.is_quiet()
    assert result.names("cu*") == ["cu12/linux-x86_64/3.12", "cu13/linux-x86_64/3.12"]
    index.remove(f"jax_cuda13_pjrt*{night(1)}*")
    assert scan(watch).causes == [("missing-build", "jax-cuda13-pjrt")]


def test_rapids(host, other_host, public, scan):
    index = Index(host, files=other_host)
    for days_ago in (1, 2, 3):
        version, uploaded = f"26.4.0a{200 - days_ago}.post{night(days_ago)[2:]}061500", f"{day(days_ago)}T07:00:00Z"
        for major in (12, 13):
            public.wheel(f"cudf-cu{major}", "26.2.0", "cp311-abi3-manylinux_2_28_x86_64")
            index.wheel(f"rmm-cu{major}", version, uploaded=uploaded)
            for machine in ("x86_64", "aarch64"):
                needs = [f"rmm-cu{major}==26.4.*,>=0.0.0a0"]
                index.wheel(
                    f"cudf-cu{major}", version, f"cp311-abi3-manylinux_2_28_{machine}", needs, uploaded=uploaded
                )
    watch = {"preset": "rapids", "index": index.url}
    assert scan(watch).is_quiet()
    assert scan(watch | {"variants": ["cu*"]}).names("*/linux-x86_64/*") == [
        "cu12/linux-x86_64/3.11",
        "cu13/linux-x86_64/3.11",
    ]
    index.remove("cudf_cu13*a199*aarch64*")
    assert scan(watch).is_quiet()
    index.remove("cudf_cu13*a198*aarch64*")
    assert scan(watch).causes == [("missing-build", "cudf-cu13")]


def test_rapids_conda(host, scan):
    own, base = Channel(host, "rapidsai-nightly", compressed=True), Channel(host, "forge")
    for name, version in [
        ("python", "3.11.9"),
        ("python", "3.13.1"),
        ("python-gil", "3.13.1"),
        ("cuda-version", "12.9"),
        ("cuda-version", "13.1"),
    ]:
        base.package(name, version)
    for days_ago in (1, 2, 3):
        for major in (12, 13):
            build = f"cuda{major}_cp311_abi3_{night(days_ago)[2:]}061500_ab12cd34"
            needs = [f"cuda-version >={major},<{major + 1}.0a0", "python >=3.11", "python-gil"]
            own.package("cudf", f"26.04.00a{200 - days_ago}", build, needs, built=str(day(days_ago)))
    watch = {"preset": "rapids-conda", "channels": [own.url, base.url]}
    assert scan(watch).is_quiet()
    own.remove("cudf-*a19[89]-cuda13*")
    result = scan(watch)
    assert (result.causes, result.verdicts("cu12/*")) == ([("missing-build", "cudf")], {"ok"})


def test_scientific_python(host, other_host, public, scan):
    index = Index(host, files=other_host)
    versions = {
        "numpy": "2.5.0.dev0",
        "scipy": "1.18.0.dev0",
        "pandas": "3.1.0.dev0+412.g1a2b3c4",
        "scikit-learn": "1.9.dev0",
        "matplotlib": "3.11.0.dev1800+g5d6e7f8",
    }
    public.wheel("numpy", "2.4.1")
    public.wheel("pillow", "12.1.0")
    for days_ago, (name, version) in enumerate(versions.items()):
        needs = [] if name == "numpy" else ["numpy>=2", "pillow"]
        index.wheel(name, version, wheel_tag(LINUX, "3.13"), needs, uploaded=f"{day(3 * days_ago)}T03:00:00Z")
    watch = {"preset": "scientific-python", "index": index.url}
    assert scan(watch).is_quiet()
    index.remove("scipy*")  # the index deletes a project that has not uploaded for a month
    assert scan(watch).causes == [("missing-build", "scipy")]


def test_vllm(host, other_host, public, scan):
    index = Index(host, "/nightly", files=other_host)
    public.wheel("vllm", "0.30.0")
    public.wheel("torch", "2.14.0")

    def commit(number, *machines):
        index.remove("*")
        for machine in machines:
            index.wheel(
                "vllm", f"0.30.0rc1.dev{number}+g{number:07x}", f"cp38-abi3-manylinux_2_28_{machine}", ["torch"]
            )

    watch = {"preset": "vllm", "index": f"{host.url}/nightly/{{variant}}"}
    commit(14, "x86_64", "aarch64")
    result = scan(watch, 1)
    assert result.is_quiet()
    assert result.cells["default/linux-x86_64/3.10"].command == f"uv pip install vllm --extra-index-url {index.url}"
    commit(15, "x86_64")
    assert scan(watch).causes == [("missing-build", "vllm")]


def test_vllm_takes_torch_from_the_index_of_its_backend(host, public, scan):
    [preset] = preset_config(["vllm"]).watch
    sources = {name: url.replace("https://download.pytorch.org", host.url) for name, url in preset.sources.items()}
    public.wheel("torch", "2.14.0", requires=["sympy"])
    public.wheel("sympy", "1.14.0")
    Index(host, "/whl/cpu").wheel("torch", "2.14.0+cpu", requires=["sympy"])
    for folder, label, torch in (("", "", "2.14.0"), ("/cpu", ".cpu", "2.14.0+cpu")):
        tag = "cp38-abi3-manylinux_2_28_x86_64"
        Index(host, f"/nightly{folder}").wheel("vllm", f"0.30.0rc1.dev14+g1a2b3c4{label}", tag, [f"torch=={torch}"])
    index = f"{host.url}/nightly/{{variant}}"
    result = scan({"preset": "vllm", "index": index, "sources": sources, "variants": ["default", "cpu"]})
    assert result.is_quiet()
    assert [result.gets(cell, "torch") for cell in sorted(result.cells)] == ["2.14.0+cpu", "2.14.0"]


def test_torchao(host, scan):
    top = Index(host, "/nightly")
    for variant, tag in (("cpu", "py3-none-any"), ("cu130", "cp310-abi3-manylinux_2_28_x86_64")):
        index = Index(host, f"/nightly/{variant}")
        index.wheel("torch", f"2.15.0.dev{night()}+{variant}", wheel_tag(LINUX, "3.10"), members={"torch.py": b""})
        for page, days_ago in product((top, index), (0, 1)):
            members = {"torchao/__init__.py": b"import torch"}
            page.wheel("torchao", f"0.19.0.dev{night(days_ago)}+{variant}", tag, members=members)
    watch = {"preset": "torchao", "index": f"{top.url}/{{variant}}"}
    result = scan(watch)
    assert result.is_quiet()
    assert result.names("*") == ["cpu/linux-x86_64/3.10", "cu130/linux-x86_64/3.10"]
    index.remove(f"torchao*{night()}*")
    assert scan(watch).causes == [("missing-build", "torchao")]


def test_flashinfer(host, scan):
    root, tag = Index(host, "/whl/nightly"), "cp39-abi3-manylinux_2_28_x86_64"
    for variant in ("cu128", "cu129", "cu130"):
        index = Index(host, f"/whl/nightly/{variant}")
        for days_ago in (0, 1):
            index.wheel("flashinfer-jit-cache", f"0.6.1.dev{night(days_ago)}+{variant}", tag)
            root.wheel("flashinfer-cubin", f"0.6.1.dev{night(days_ago)}")
    watch = {"preset": "flashinfer", "index": f"{root.url}/{{variant}}", "sources": {"flashinfer-cubin": root.url}}
    result = scan(watch, -1, "00:30")
    assert result.is_quiet()
    assert result.gets("cu129/linux-x86_64/3.10", "flashinfer-cubin") == f"0.6.1.dev{night()}"
    index.remove(f"*{night()}*")
    assert scan(watch, -1, "01:00").finding("missing-build").cells == ("cu130/linux-x86_64/3.10",)


def test_sglang_takes_the_best_version_of_either_index(host, public, scan):
    index = Index(host, "/whl/cu130")
    index.wheel("sglang", f"0.5.14.dev{night()}", requires=["sglang-kernel==0.4.2"])
    index.wheel("sglang-kernel", "0.4.1+cu130")
    public.wheel("sglang-kernel", "0.4.2")
    public.wheel("sglang", "0.5.13")
    watch = {"preset": "sglang", "index": f"{host.url}/whl/{{variant}}"}
    result = scan(watch)
    assert result.verdicts() == {"ok"}
    assert "--index-strategy unsafe-best-match" in result.cells["cu130/linux-x86_64/3.10"].command
    assert scan(watch | {"index_strategy": "first-index"}).verdicts() == {"fails"}


def test_onnxruntime_whose_versions_end_in_a_serial_number(host, scan):
    index = Index(host, "/_packaging/feed/pypi/simple")
    index.wheel("numpy", "2.4.1")
    for serial, platform in product(("001", "004"), (LINUX, WINDOWS)):
        index.wheel("onnxruntime-gpu", f"1.26.0.dev{night(17)}{serial}", wheel_tag(platform, "3.12"), ["numpy"])
    watch = {"preset": "onnxruntime", "index": index.url}
    assert scan(watch, 16).is_quiet()
    assert str(day(17)) in scan(watch).says("stale-channel")


def test_rocm_whose_dates_are_in_the_local_label(host, scan):
    index, tag = Index(host), wheel_tag(LINUX, "3.12")
    for days_ago in (1, 2):
        sdk = f"10.1.0a{night(days_ago)}"
        index.sdist("rocm", sdk, [f"rocm-sdk-core=={sdk}"])
        index.wheel("rocm-sdk-core", sdk)
        for torch, vision in (("2.12.0", "0.27.0"), ("2.13.0", "0.28.0"), ("2.14.0a0", "0.29.0a0")):
            pack = f"amd-torch-device-gfx942=={torch}+rocm{sdk}; extra == 'device-all'"
            index.wheel("amd-torch-device-gfx942", f"{torch}+rocm{sdk}")
            index.wheel("torch", f"{torch}+rocm{sdk}", tag, [f"rocm=={sdk}", pack])
            index.wheel("torchvision", f"{vision}+rocm{sdk}", tag, [f"torch=={torch}", "torch; extra == 'device-all'"])
            index.wheel("torchaudio", f"{torch}+rocm{sdk}", tag, [f"torch=={torch}"])
    watch = {"preset": "rocm", "index": index.url}
    result = scan(watch)
    assert result.is_quiet()
    assert result.gets("default/linux-x86_64/3.12", "torch") == f"2.13.0+rocm10.1.0a{night(1)}"
    assert result.cells["default/linux-x86_64/3.12"].last_good.night == day(1)
    assert scan(watch, -5).causes == [("stale-channel", "torch")]


def test_paddle(host, scan):
    for variant in ("cu126", "cu129"):
        index, members = Index(host, f"/packages/nightly/{variant}"), {"paddle/__init__.py": b""}
        for days_ago in (1, 2):
            index.wheel("paddlepaddle-gpu", f"3.3.0.dev{night(days_ago)}", "cp312-cp312-linux_x86_64", members=members)
    watch = {"preset": "paddle", "index": f"{host.url}/packages/nightly/{{variant}}"}
    assert scan(watch).is_quiet()
    index.remove(f"*{night(1)}*")
    assert scan(watch).finding("missing-build").cells == ("cu129/linux-x86_64/3.12",)


def test_iree_on_one_flat_page(host, other_host, public, scan):
    index = Index(host, files=other_host)
    public.wheel("numpy", "2.4.1")
    for part, days_ago in product(("compiler", "runtime"), (1, 2)):
        public.wheel(f"iree-base-{part}", "3.11.0")
        members, version = {f"iree/{part}/__init__.py": b""}, f"3.12.0rc{night(days_ago)}"
        index.wheel(f"iree-base-{part}", version, wheel_tag(LINUX, "3.12"), ["numpy"], members=members)
    watch = {"preset": "iree", "find_links": [index.flat]}
    assert scan(watch).is_quiet()
    index.remove(f"*runtime*{night(1)}*")
    assert scan(watch).causes == [("missing-build", "iree-base-runtime")]


def test_keras(public, scan):
    public.wheel("keras-nightly", f"3.14.0.dev{night()}03", python=">=3.11")
    result = scan({"preset": "keras"})
    assert result.is_quiet()
    assert result.cells["default/linux-x86_64/3.11"].command == "pip install keras-nightly"
