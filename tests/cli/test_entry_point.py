import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.nightlies import LINUX, Nightlies, day


@pytest.mark.parametrize("entry", [".", "", "{folder}", "{folder}/"])
def test_a_users_own_modules_do_not_stand_in_for_ours(tmp_path, entry):
    for name in ("checks/__init__.py", "monitor.py", "typer.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    command = [Path(sys.executable).with_name("nightly-monitor"), "--version"]
    path = os.pathsep.join([entry.format(folder=tmp_path), "elsewhere"])
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert (done.stdout.split()[:1], done.stderr) == (["nightly-monitor"], "")


def test_a_job_summary_is_utf_8_whatever_the_code_page(host, scan, cli):
    channel = Nightlies(host, {"cpu": [LINUX]}, nights=2)
    channel.build("cpu", requires=["absent"])
    arguments = "--config", scan.configure(channel.watch), "--now", f"{day()}T20:00", "--format", "markdown"
    assert "→" in cli("scan", *arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).stdout
