import re
from pathlib import Path

from tests.support.nightlies import LINUX, Nightlies, days_ago_now, night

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
