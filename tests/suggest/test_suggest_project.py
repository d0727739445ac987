"""`init PATH`, and that the watch it writes works."""

import pytest

from monitor.config.files import read_preset
from monitor.config.load import load_config
from monitor.errors import MonitorError
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import night
from tests.support.project import CELL, CondaProject, PipProject, version


@pytest.fixture
def upstream(host, monkeypatch, tmp_path):
    upstream, stable = PipProject(host), Index(host, "/stable")
    for days_ago in range(8):
        upstream.publish(days_ago)
    for name in ("helper", "pytest"):
        stable.wheel(name, "1.0")
    stable.wheel("acme", "0.9")
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / ".home"))
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, stable.url)
    return upstream


@pytest.fixture
def init(commands):
    def init(files, *words):
        for name, text in files.items():
            (commands.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (commands.folder / name).write_text(text)
        ran = commands(None, "init", *words)
        return load_config(commands.folder / "monitor.toml").watch[0] if ran.status == 0 else ran

    return init


@pytest.fixture
def offline(monkeypatch):
    def refuse(*arguments):
        raise MonitorError("could not read it")

    monkeypatch.setattr("monitor.suggest.project.open_lookup", refuse)


def gets(commands):
    ran = commands(None, "scan", "--format", "json")
    [cell] = ran.json["watches"][0]["cells"]
    assert ran.status == 0 and f"default/{cell['platform']}/{cell['python']}" == CELL
    return {name: got["version"] for name, got in cell["gets"].items()}


def pyproject(*dependencies, more=""):
    return f'[project]\nname = "mylib"\ndependencies = {list(dependencies)}\n{more}'


def test_a_requirements_file_with_a_password(upstream, init, commands):
    index = upstream.index.url.replace("//", "//me:hunter2222@")
    watch = init({"ci/a.txt": f"--extra-index-url {index}\nacme\n-r b.txt", "ci/b.txt": "helper"}, "ci/a.txt")
    assert (watch.track, watch.max_age_days, watch.test) == (("acme",), 0, None)
    assert "hunter2222" not in (commands.folder / "monitor.toml").read_text()
    assert gets(commands) == {"acme": version(), "helper": "1.0"}


def test_the_pin_file_may_be_included_before_there_is_one(upstream, init):
    lines = f"--extra-index-url {upstream.index.url}\n-c nightly-pins.txt\nacme"
    assert init({"requirements.txt": lines}, ".").track == ("acme",)


def test_uvs_sources_and_the_group_for_tests(upstream, init, commands):
    more = '[dependency-groups]\ntest = ["pytest"]\n[tool.uv.sources]\nacme = { index = "n" }\n'
    more += f'[[tool.uv.index]]\nname = "n"\nurl = "{upstream.index.url}"\nexplicit = true'
    watch = init({"pyproject.toml": pyproject("acme", "helper", more=more)}, ".")
    assert (watch.installer, watch.project.parts, watch.test) == ("uv", ("test",), "python -m pytest -x")
    assert gets(commands) == {"acme": version(), "helper": "1.0", "pytest": "1.0"}


def test_a_night_that_was_pinned_by_hand_is_moved_from_then_on(upstream, init, commands):
    lines = f"--extra-index-url {upstream.index.url}\nacme=={version(5)}\nhelper==1.0\n"
    assert init({"a.txt": lines}, "a.txt").pin_file == commands.folder / "a.txt"
    assert commands(None, "pin").status == 0 and gets(commands)["acme"] == version()
    kept = [line for line in (commands.folder / "a.txt").read_text().splitlines() if not line.startswith("#")]
    assert sorted(kept) == sorted(lines.replace(night(5), night()).splitlines())


def test_with_no_known_nightly_it_says_how_to_name_one(upstream, init, commands):
    refusal = init({"pyproject.toml": pyproject("acme")}, "pyproject.toml")
    assert refusal.status == 2 and "--package NAME --index URL" in refusal.err
    assert init({}, ".", "--package", "Acme", "--index", upstream.index.url).track == ("acme",)
    assert gets(commands) == {"acme": version()}


@pytest.mark.parametrize("path", ["pyproject.toml", "requirements.txt", "./acme", "ci/environment.yml"])
def test_a_path_is_never_taken_for_a_name(init, path):
    ran = init({}, path)
    assert (ran.status, ran.err.count("\n")) == (2, 1) and "there is no such file" in ran.err


def test_presets_know_the_nightlies_of_what_is_required_or_imported(offline, init):
    files = {"pyproject.toml": pyproject("keras>=3", "numpy<2", "pillow"), "mylib/__init__.py": "import torch"}
    watch = init(files, ".")
    assert (watch.track, watch.install) == (("keras-nightly", "torch"), ("torch",))
    index = read_preset("pytorch")["watch"]["index"].format(variant="cpu")
    assert {watch.index, *watch.sources.values()} == {"pypi", index}


def test_one_presets_variant_is_not_asked_of_anothers_nightly(offline, init):
    assert init({"a.txt": "onnxruntime-gpu"}, "a.txt").variants == ("cu13",)
    assert init({"a.txt": "onnxruntime-gpu\ntorch"}, "a.txt", "--force").variants == ("default",)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "--extra-index-url file:///srv/simple\n-f wheels\nkeras"},
        {"pyproject.toml": pyproject("keras", more='[tool.uv]\nfind-links = ["wheels"]\nindex-url = "./simple"')},
    ],
)
def test_a_source_that_is_a_folder_is_named_and_left_out(offline, init, commands, files):
    assert init(files, ".").urls == ["pypi"]
    assert "wheels (a local source is not followed)" in (commands.folder / "monitor.toml").read_text()


def test_an_environment_file(host, upstream, init, commands):
    conda = CondaProject(host)
    conda.dependency("helper", "1.0")
    conda.publish(0)
    watch = init({"environment.yml": f"channels: [{conda.channel.url}]\ndependencies: [helper, acme]"}, ".")
    assert (watch.kind, watch.channels, watch.track) == ("conda", (conda.channel.url,), ("acme",))
    [cell] = commands(None, "scan", "--format", "json").json["watches"][0]["cells"]
    assert set(cell["gets"]) == {"acme", "helper"}


def test_a_channel_for_one_package(host, upstream, init, commands):
    conda, base = CondaProject(host), Channel(host, "base")
    base.package("helper", "1.0")
    conda.publish(0)
    files = {"a.yml": f"channels: [{base.url}]\ndependencies: [helper, acme]"}
    assert init(files, "a.yml", "--package", "acme", "--index", conda.channel.url).sources == {
        "acme": conda.channel.url
    }
    [cell] = commands(None, "scan", "--quick", "--format", "json").json["watches"][0]["cells"]
    assert (cell["verdict"], set(cell["gets"])) == ("ok", {"acme", "helper"})
