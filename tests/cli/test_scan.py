"""The `scan` and `history` commands, as a user runs them."""

import json
import logging
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from checks.model.finding import Level, Skip
from monitor.cli.output.reports import not_checked
from tests.inspection.support import Venv
from tests.support.nightlies import LINUX, WINDOWS, Nightlies, day, days_ago_now, linux_pins, night
from tests.support.project import PipProject, version
from tests.support.scanning import toml_table

NOW = f"{day()}T20:00Z"


@pytest.fixture
def channel(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX, WINDOWS]})
    scan.configure(channel.watch)
    return channel


def break_pin(channel):
    channel.build("cu128", requires=linux_pins({"nvidia-nccl-cu12": "2.29.7"}))


def test_text_leads_with_counts_then_findings_then_the_matrix(channel, cli):
    break_pin(channel)
    done = cli("scan", "--now", NOW)
    pinned = f"engine==3.0.0.dev{night(1)}+cu128 vision==1.0.0.dev{night(1)}+cu128"
    assert (done.returncode, done.stderr) == (1, "")
    assert re.sub(r"\d+ requests.*", "…", done.stdout) == (
        f"""\
nightly: 1 error; 6 cells: 4 install, 2 stale
As of {day()} 20:00 UTC; target night {day()}; …

ERROR unresolvable-pin: nvidia-nccl-cu12  since {day()}
  engine needs nvidia-nccl-cu12==2.29.7, which the cu128 index does not list
  Cells (2): cu128/linux-x86_64/*
  - engine 3.0.0.dev{night()}+cu128 → nvidia-nccl-cu12==2.29.7
  - Nearest listed versions: 2.27.5
  Fix: Publish nvidia-nccl-cu12==2.29.7 there, or require a version that is
       listed.
  Workaround for cu128/linux-x86_64/3.12:
    pip install --pre {pinned} --index-url {channel["cu128"].url}
  More: nightly-monitor explain unresolvable-pin

                      3.12  3.13
cpu/linux-x86_64      ok    ok
cu128/linux-x86_64    STALE STALE
cu128/windows-x86_64  ok    ok
Checked: metadata only. A cell that installs may still fail to import; --inspect
  reads its files.
"""
    )


def test_outside_text_stays_text(channel, cli):
    channel.build("cu128", fields={"Requires-Dist": "x \x1b[31m @everyone ``` <b>"})
    assert "\x1b" not in cli("scan", "--now", NOW).stdout
    markdown = cli("scan", "--now", NOW, "--format", "markdown").stdout
    assert "@everyone" in markdown
    assert "@everyone" not in re.sub(r"(?s)````text.*?````", "", markdown)
    assert "| `cu128/linux-x86_64` | **stale** | **stale** |" in markdown


def test_exit_status_and_that_one_watch_does_not_spoil_another(host, channel, scan, cli):
    host.faults["/closed/*"] = 401
    scan.configure(
        channel.watch, toml_table("[[watch]]", channel.watch | {"name": "closed", "index": f"{host.url}/closed"})
    )
    assert cli("scan", "--now", NOW, "--watch", "Nightly").returncode == 0
    done = cli("scan", "--now", NOW, "--format", "json")
    assert done.returncode == 3
    assert [len(each["findings"]) for each in json.loads(done.stdout)["watches"]] == [0, 1]
    break_pin(channel)
    assert cli("scan", "--now", NOW).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "tensorflow"),
        (["jax", "--quick", "--smoke"], "cannot go with --smoke"),
        (["--config", "absent.toml"], "no such file"),
        (["jax", "--now", "yesterday"], "--now"),
    ],
)
def test_bad_usage(cli, arguments, message):
    done = cli("scan", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_password_reaches_the_host_and_nothing_else(host, channel, scan, cli, tmp_path):
    break_pin(channel)
    host.faults["/nightly/cpu/helper/"] = 401
    scan.configure(channel.watch | {"index": channel.watch["index"].replace("//", "//me:open-sesame@")})
    done = cli("--verbose", "scan", "--now", NOW, "--format", "json")
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.name != "monitor.toml"]
    assert all("Authorization" in each.headers for each in host.seen)
    assert b"sesame" not in b"".join([done.stdout.encode(), done.stderr.encode(), *kept])


def test_a_secret_in_the_path_of_an_address_is_shown_by_its_name(host, channel, scan, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "nightly/cu128")
    break_pin(channel)
    host.faults["*/vision*win*"] = 403
    scan.configure(channel.watch | {"index": host.url + "/${INDEX_TOKEN}", "variants": ["default"]})
    done = cli("scan", "--now", NOW, "--format", "json")
    assert "/${INDEX_TOKEN}/files/vision" in done.stdout
    assert "nightly/cu128" not in done.stdout
    assert b"nightly/cu128" not in (tmp_path / "history.db").read_bytes()


def test_a_pipe_gets_utf8_whatever_the_code_page(channel, cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    break_pin(channel)
    assert "cu128 → nvidia-nccl-cu12" in cli("scan", "--now", NOW).stdout


def test_a_terminal_with_no_unicode(channel, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    break_pin(channel)
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-m", "monitor", "scan", "--now", NOW], cwd=tmp_path, stdout=terminal, check=False)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"cu128 ? nvidia-nccl-cu12" in b" ".join(shown.read(1 << 16).split())


def test_a_dry_run_leaves_no_database(channel, cli, tmp_path):
    assert cli("scan", "--now", NOW, "--dry-run").returncode == 0
    assert not list(tmp_path.glob("history.db*"))


def test_history(channel, scan, cli):
    assert "no history yet" in cli("history").stdout
    channel["cu128"].remove(f"*{night(2)}*win*")
    break_pin(channel)
    scan(channel.watch, at="16:00")
    channel.build("cu128")
    channel.build("cu128", -1)
    scan(channel.watch, -1, at="12:00")
    text = cli("history").stdout
    assert re.search(r"cu128/windows-x86_64/3.12 +##\.#oo\n", text)  # the last came before it was due
    assert re.search(r"cu128/linux-x86_64/3.12 +####So\n", text)
    assert f"{day()} 16:00 to {day(-1)} 12:00  unresolvable-pin (error)" in text
    [watch] = json.loads(cli("history", "--format", "json", "--cell", "cpu/*/3.12", "--since", day(1)).stdout)[
        "watches"
    ]
    [cell] = watch["cells"]
    assert [(each["night"], each["verdict"]) for each in cell["nights"]] == [
        (str(day(1)), None),
        (str(day()), "pending"),
    ]
    assert watch["findings"] == []
    assert cli("history", "--check", "no-such").returncode == 2


def test_verbose_inspect_lists_all_that_was_not_checked(cli, tmp_path):
    (tmp_path / "pyvenv.cfg").write_text("version = 3.12.1")
    core = b"from os import environ\nglobals().update(environ)"
    Venv(tmp_path).install("app", "1", {"app/__init__.py": b"from app.core import made", "app/core.py": core})
    assert "-v shows what was not checked" in " ".join(cli("inspect", tmp_path, "--offline").stdout.split())
    assert "app.core.made" in cli("inspect", tmp_path, "--offline", "-v").stdout


def test_version_and_completion(cli, monkeypatch):
    assert re.fullmatch(r"nightly-monitor \d+\.\d+\.\d+\n", cli("--version").stdout)
    for name, value in {
        "_NIGHTLY_MONITOR_COMPLETE": "complete_bash",
        "COMP_WORDS": "nightly-monitor sc",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().stdout.split() == ["scan"]


def test_a_date_that_has_not_come_is_no_night(host, scan, cli):
    channel = Nightlies(host, {"cpu": [LINUX, WINDOWS]}, pythons=["3.12"], nights=0)
    channel.build("cpu", days_ago_now())
    channel.build("cpu", days_ago_now() - 3650, platforms=[LINUX])
    scan.configure(channel.watch)
    [report] = json.loads(cli("scan", "--format", "json").stdout)["watches"]
    assert [cell["verdict"] for cell in report["cells"]] == ["stale", "ok"]
    assert [finding["check"] for finding in report["findings"]] == ["outranked"]


BROKEN = {"acme/__init__.py": "import mempool\n"}


def test_a_watch_is_read_by_default_and_a_quick_scan_changes_nothing(host, commands):
    project = PipProject(host, inspect="sample")
    project.publish(1)
    assert commands(project.watch, "scan").status == 0
    project.publish(0, BROKEN)
    quick = commands(project.watch, "scan", "--quick")
    assert quick.status == 0 and "1 cell: 1 installs" in quick.out
    assert version() not in commands(project.watch, "history", "--format", "json").out
    assert commands(project.watch, "scan").status == 1


@pytest.fixture
def default_index(host, monkeypatch, tmp_path):
    """A release that its dependency's next one has broken."""
    project = PipProject(host)
    for name, value in {
        "PIP_INDEX_URL": project.index.url,
        "XDG_DATA_HOME": tmp_path,
        "XDG_CACHE_HOME": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    project.dependency("helper", "1.0", members={"helper.py": "def quote(): ...\n"})
    project.dependency("helper", "2.0", 30, {"helper.py": ""})
    for release, code in (("1.0", "from helper import quote\n"), ("2.0", "")):
        project.dependency("acme", release, members={"acme/__init__.py": code}, requires=["helper"])
    return project


def test_a_requirement_is_quick_and_a_deeper_scan_of_it_stands(default_index, commands):
    assert f"since {day(30)} or earlier" in commands(None, "scan", "acme==1.0", "--inspect", "--dry-run").out
    assert "acme==1.0: no findings; 1 cell: 1 installs" in commands(None, "scan", "acme==1.0").out
    for flags in (["--inspect"], []):
        [finding] = commands(None, "scan", "acme==1.0", "--format", "json", *flags).json["watches"][0]["findings"]
        assert finding["fix"].startswith("For the next release: require helper<2")
        assert re.fullmatch(r"pip install acme==1.0 .*'helper<2.0'", finding["workaround"])
        assert (finding["file"], finding["line"]) == ("acme/__init__.py", 1)
    assert commands(None, "scan", "acme").status == 0


def test_the_commands_of_the_guide(default_index, commands):
    default_index.publish(0, name="keras-nightly", members={"keras/__init__.py": ""})
    guide = (Path(__file__).parents[2] / "docs" / "scanning.md").read_text().replace("flask==2.0.1", "acme==1.0")
    lines = re.findall(r"(?m)^    nightly-monitor (.*)", guide)
    assert [commands(None, *shlex.split(line)).status for line in lines] == [0, 1, 0, 0, 0, 0, 1, 0]


def test_a_name_that_is_no_preset_and_no_package_lists_the_presets(default_index, commands):
    ran = commands(None, "scan", "pytorh")
    assert ran.status == 2 and "pytorch" in ran.err


def test_what_was_not_checked_is_one_line_unless_more_is_asked_for(caplog):
    skips = [Skip(Level.IMPORTS, "doubt", (f"tf.module{number}",)) for number in range(11)]
    skips += [Skip(Level.SMOKE, "no sandbox can be made"), Skip(Level.LIBRARIES, "the driver")]
    caplog.set_level(logging.WARNING, "monitor")
    assert list(not_checked(dict.fromkeys(skips, ""))) == [
        "Not checked: no sandbox can be made (smoke); 1 other thing; 11 names that only --smoke can confirm. "
        "-v lists all."
    ]
    caplog.set_level(logging.DEBUG, "monitor")
    assert "Not checked (imports): doubt: tf.module10" in not_checked(dict.fromkeys(skips, ""))
