from datetime import timedelta

import pytest

from monitor.config.files import preset_names
from monitor.config.load import load_config
from tests.support.index import Index
from tests.support.nightlies import LINUX, Nightlies, day, wheel_tag


@pytest.fixture
def suggested(cli, tmp_path):
    def suggested(url):
        assert cli("init", url, "--force").returncode == 0
        return load_config(tmp_path / "monitor.toml").watch[0]

    return suggested


@pytest.mark.parametrize("preset", preset_names())
def test_a_presets_file_loads_also_with_its_keys_uncommented(cli, tmp_path, preset):
    path = tmp_path / "monitor.toml"
    assert cli("init", preset).returncode == 0
    [watch] = load_config(path).watch
    assert watch.alerts.remind_after == timedelta(days=1)
    head, _, rest = path.read_text().partition("set it here:\n")
    keys = rest.partition("# retired")[0]
    path.write_text(head + "\n" + "\n".join(line.removeprefix("# ") for line in keys.splitlines()))
    assert load_config(path).watch == (watch,)


def test_a_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "monitor.toml").write_text("mine")
    assert cli("init").returncode == 2
    assert (tmp_path / "monitor.toml").read_text() == "mine"


def test_an_index_of_one_variant(host, cli, suggested):
    channel = Nightlies(host)
    watch = suggested(channel["cu128"].url)
    assert (watch.index, watch.install, watch.variants) == (channel.watch["index"], ("engine", "vision"), ("cu128",))
    assert cli("scan", "--now", f"{day()}T20:00Z").returncode == 0


def test_cuda_in_the_project_names(host, suggested):
    index = Index(host)
    for major in (12, 13):
        index.wheel(f"frames-cu{major}", "26.4.0a7", wheel_tag(LINUX, "3.12"))
    watch = suggested(index.url.replace("//", "//me:secret@"))
    assert (watch.index, watch.install, watch.variants) == (index.url, ("frames-cu{cuda_major}",), ("cu12", "cu13"))


def test_an_address_with_nothing_behind_it(host, cli, tmp_path):
    done = cli("init", f"{host.url}/nothing")
    assert done.returncode == 3
    assert "is not a simple index" in done.stderr
    assert not (tmp_path / "monitor.toml").exists()


def test_a_large_index_asks_which_package(host, cli, tmp_path):
    index = Index(host)
    for number in range(301):
        index.wheel(f"library{number}", "1.0")
    done = cli("init", index.url, input="")
    assert (done.returncode, "Which package" in done.stderr, "--package" in done.stderr) == (2, True, True)
    assert cli("init", index.url, "--package", "Library7").returncode == 0
    assert load_config(tmp_path / "monitor.toml").watch[0].install == ("library7",)


def test_a_token_in_the_address_becomes_a_variable(host, cli, tmp_path):
    index = Index(host, "/k3y5ecret0fTheIndex99/simple")
    index.wheel("engine", "1.0")
    assert "set NIGHTLY_INDEX_TOKEN" in cli("init", index.url).stderr
    assert f'index = "{host.url}/${{NIGHTLY_INDEX_TOKEN}}/simple"' in (tmp_path / "monitor.toml").read_text()


def test_github_adds_a_workflow_and_leaves_an_existing_file_alone(commands, tmp_path):
    workflow, config = tmp_path / ".github/workflows/nightly-monitor.yml", tmp_path / "monitor.toml"
    assert commands(None, "init", "keras", "--github").status == 0
    assert "${GITHUB_REPOSITORY}" in config.read_text() and "issues: write" in workflow.read_text()
    config.write_text(mine := '[[watch]]\npreset = "jax"\n')
    assert commands(None, "init", "--github").status == 2
    assert commands(None, "init", "--github", "--force").status == 0 and config.read_text() == mine


def test_nothing_is_written_if_the_workflow_exists(commands, tmp_path):
    (workflow := tmp_path / ".github/workflows/nightly-monitor.yml").parent.mkdir(parents=True)
    workflow.write_text("mine")
    assert commands(None, "init", "keras", "--github").status == 2
    assert (workflow.read_text(), (tmp_path / "monitor.toml").exists()) == ("mine", False)
