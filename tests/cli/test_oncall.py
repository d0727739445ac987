"""`incidents`, `ack` and `mute`, and what `scan` does for a watch that has left its file."""

import json
import sys

import pytest

from monitor.cli.app import run
from tests.support.nightlies import LINUX, Nightlies, day
from tests.support.receivers import Answer, FakeWebhook

NOW = f"{day()}T20:00Z"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in this process, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run_command(line, *more):
        monkeypatch.setattr(sys, "argv", ["nightly-monitor", *line.split(), *more, "--now", NOW])
        return run(), *capsys.readouterr()

    return run_command


@pytest.fixture
def watch(host, scan):
    """A watch that has one open incident."""
    channel = Nightlies(host, {"cpu": [LINUX]}, ["3.12"], nights=2)
    channel.build("cpu", 0, requires=["filelock==9"])
    scan(channel.watch, at="17:00", more="[alerts]\nopen_after = 1\n")
    return channel.watch


def test_list_acknowledge_and_mute(watch, command):
    status, listed, _ = command("incidents")
    head, title, standing = listed.splitlines()
    assert (status, head) == (0, "#1 ERROR nightly unresolvable-pin  open for 3 hours")
    assert "filelock==9" in title and standing == f"  Error, first seen {day()} 17:00 UTC."
    assert command("ack 1 --by Ada")[1].startswith("Ada has incident 1. Reminders stop")
    assert command("ack 1 --by Bo")[1] == f"Ada has had incident 1 since {day()} 20:00 UTC. Nothing has changed.\n"
    added = command("mute add --check unresolvable_pin --cells cpu/*/* --for 2d --by Ada --reason", "being mirrored")[1]
    assert added.splitlines() == [
        "Mute 1: unresolvable-pin cpu/*/*",
        f"  until {day(-2)} 20:00 UTC, added by Ada: being mirrored",
        "It applies to 1 finding of the latest scans.",
    ]
    [incident] = json.loads(command("incidents --format json")[1])["items"]
    assert (incident["state"], incident["ack"]["by"]) == ("muted", "Ada")
    assert [mute["id"] for mute in json.loads(command("mute list --format json")[1])["items"]] == [1]
    assert command("scan")[0] == 0
    assert "removed" in command("mute remove 1")[1] and command("mute list")[1] == "No mutes.\n"
    assert command("scan")[0] == 1


def test_outside_text_stays_text(watch, command):
    command("ack 1 --by", "@octocat \x1b[31m")
    command("mute add --check size-jump --until 2099-01-01 --reason", "[a](http://evil.test) \x1b[31m")
    assert "\x1b" not in command("incidents")[1] + command("mute list")[1]
    assert "`@octocat" in command("incidents --format markdown")[1]
    assert "`[a](http://evil.test)" in command("mute list --format markdown")[1]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("ack 7", "there is no incident 7"),
        ("mute remove 7", "there is no mute 7"),
        ("mute add --check size-jump --reason known", "a mute must expire"),
        ("mute add --check size-jump --for 2 --reason known", "--for: '2' is not a length of time"),
        ("mute add --check size-jump --for 2d", "--reason"),
        ("incidents --watch other", "no watch is named 'other'"),
    ],
)
def test_bad_input_is_a_usage_error(scan, command, line, complaint):
    scan.configure({"preset": "pytorch"})
    status, printed, errors = command(line)
    assert (status, printed) == (2, "") and complaint in errors


def test_only_a_scan_of_the_whole_file_closes_a_renamed_watch(watch, scan, command):
    scan.configure(watch | {"name": "renamed"})
    command("scan --watch renamed")
    command("scan --no-alerts")
    assert "ERROR nightly" in command("incidents")[1]
    command("scan")
    assert "nightly" not in command("incidents")[1]
    assert "because its watch was renamed or removed" in command("incidents --all")[1]


def test_no_receivers_address_reaches_a_verbose_log_or_the_database(watch, scan, cli, tmp_path):
    with FakeWebhook() as server:
        server.faults["*"] = Answer(500, server.HOOK)
        addresses = {"webhook": server.url + server.HOOK, "apprise": server.url.replace("http", "json") + server.HOOK}
        scan.configure(
            watch, "".join(f'[[receiver]]\ntype = "{kind}"\nurl = "{url}"\n' for kind, url in addresses.items())
        )
        done = cli("--verbose", "scan", "--now", NOW)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("history.db*"))
    assert done.stderr.count("are not delivered") == 2 and len(server.requests) == 2
    assert "secret-of" not in done.stdout + done.stderr and b"secret-of" not in stored
