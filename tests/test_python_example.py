import re
from datetime import datetime
from pathlib import Path

from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.scan import Scanner
from tests.support.nightlies import LINUX, Nightlies, day, days_ago_now, night
from tests.support.project import PipProject

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "python.md"


def test_the_manuals_program_scans_and_advises(host, scan, monkeypatch, capsys):
    channel, today = Nightlies(host, {"cpu": [LINUX]}, pythons=["3.12"], nights=0), days_ago_now()
    channel.build("cpu", today + 2)
    channel.build("cpu", today + 1, requires=["absent"])
    monkeypatch.chdir(scan.configure(channel.watch).parent)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1], {})
    cell, error, *_, schema, command = capsys.readouterr().out.splitlines()
    assert (cell, schema) == ("cpu/linux-x86_64/3.12 stale", "1")
    assert error.startswith("error unresolvable-pin absent ")
    assert f"engine==3.0.0.dev{night(today + 2)}" in command


def test_a_time_in_another_zone_is_the_same_moment(host, scan):
    project = PipProject(host)
    for days_ago in (1, 0):
        project.publish(days_ago)
    config = load_config(scan.configure(project.watch))
    noon_in_utc = datetime.fromisoformat(f"{day()}T21:00+09:00")
    with Database(scan.database_url) as database, Scanner(config, database) as scanner:
        assert scanner.scan(config.watch[0], now=noon_in_utc).due == day(1)
