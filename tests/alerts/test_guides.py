"""The guides to alerts and the dashboard show what their commands print."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from monitor.cli.app import run
from monitor.history.database import Database
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, configure, store_nights

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("guide", ["alerts.md", "dashboard.md"])
def test_each_command_prints_what_the_guide_shows(guide, github, slack, tmp_path, monkeypatch, capsys):
    text, url = (DOCS / guide).read_text(encoding="utf-8"), f"sqlite:///{tmp_path / 'history.db'}"
    with Database(url) as database:
        store_nights(database, configure(tmp_path), Channel(faults=[bad_pin("cu126/*", TODAY - 2 * DAY)], listed=5), 3)
    tables = "".join(re.findall(r"```toml\n(.*?)```", text, re.DOTALL))
    tables = tables.partition("[[receiver]]")[0].replace("[github]", f'[github]\napi_url = "{github.url}"')
    tables = tables.replace("[slack]", f'[slack]\napi_url = "{slack.url}/api"')
    configure(tmp_path, f'database = "{url}"\n{WATCH}{tables}')
    monkeypatch.chdir(tmp_path)
    for name, value in {"COLUMNS": "120", "GITHUB_TOKEN": github.TOKEN, "SLACK_BOT_TOKEN": slack.TOKEN}.items():
        monkeypatch.setenv(name, value)
    sessions = re.findall(r"```console\n\$ (.*?)\n(.*?)```", text, re.DOTALL)
    assert sessions
    for command, shown in sessions:
        words = shlex.split(command)
        monkeypatch.setattr(sys, "argv", words + ["--now", NOW.isoformat()] * (words[1] not in ("alerts", "export")))
        assert run() == 0
        assert capsys.readouterr().out.replace(github.url, "https://github.example") == shown
