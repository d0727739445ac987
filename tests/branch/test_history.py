"""The history in a branch, with real git and a bare remote."""

import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from sqlmodel import select

from monitor.branch import stored
from monitor.branch.history import History, open_history
from monitor.branch.stored import Label
from monitor.config.load import load_config
from monitor.history.tables import FileFact, NightReport
from tests.branch.repository import BRANCH, BROKEN, git
from tests.service.waiting import until
from tests.support.nightlies import day
from tests.support.project import version


@pytest.fixture(autouse=True)
def two_good_nights(repository):
    for days_ago in (2, 1):
        repository.upstream.publish(days_ago)


def hook(repository, name, script):
    (path := repository.origin / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_fresh_machines_share_incidents_acknowledgements_and_mutes(repository, run, monkeypatch):
    repository.upstream.publish(0, BROKEN)
    assert run("scan").status == 1
    assert (repository.told, repository.pins) == ((["open"], 1), [f"acme=={version(1)}"])
    with monkeypatch.context() as laptop:
        for name in repository.variables:
            laptop.delenv(name)
        assert run("ack", "1", "--by", "ada").status == 0
        heads = repository.heads
        assert "ada" in run("incidents").out and "import-error" in run("history").out
        assert (run("ack", "1").status, run("ack", "9").status, run("scan", "--quick").status) == (0, 2, 1)
        assert repository.heads == heads
    run("scan")
    assert len([reply for reply in repository.slack.replies if "ada" in str(reply)]) == 1
    mute = ["mute", "add", "--check", "import-error", "--for", "1d", "--reason", "known upstream"]
    subprocess.run([sys.executable, "-m", "monitor", *mute, "--branch", BRANCH], check=True)
    assert "known upstream" in repository.read("api/report.json")


def test_a_laptop_needs_none_of_the_workflows_secrets(repository, run, monkeypatch):
    repository.upstream.publish(0, BROKEN)
    run("scan")
    repository.commit({"monitor.toml": repository.config().replace('"C100"', '"${ONLY_IN_THE_WORKFLOW}"')})
    for name in repository.variables:
        monkeypatch.delenv(name)
    for words, status in ((["incidents"], 0), (["history"], 0), (["ack", "1"], 0), (["scan", "--no-alerts"], 1)):
        assert (ran := run(*words)).status == status, ran.err


def test_a_removed_watch_is_closed_from_another_checkout(repository, run):
    repository.upstream.publish(0, BROKEN)
    run("scan")
    repository.commit({"monitor.toml": repository.config(name="renamed", inspect=False)})
    run("scan")
    assert repository.told[0] == ["closed"]
    assert subprocess.run(["git", "grep", "-F", repository.folder, BRANCH], cwd=repository.origin).returncode == 1


def test_the_checkout_is_untouched_and_lends_only_its_way_to_the_remote(repository, run):
    checkout = repository.clone()
    (checkout / ".git/hooks/pre-push").symlink_to("/bin/false")
    (repository.folder / "gitconfig").write_text("[core]\nautocrlf = true\n[commit]\ngpgSign = true\n")
    (checkout / "credentials").write_text(f'[url "{repository.origin}"]\ninsteadOf = private:builds\n')
    git(checkout, "config", f"includeIf.gitdir:{checkout}/.git.path", "../credentials")  # as actions/checkout does
    git(checkout, "remote", "set-url", "origin", "private:builds")
    before = {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()}
    assert [run("scan", checkout=checkout).status for _ in range(2)] == [0, 0]
    assert {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()} == before
    assert git(repository.origin, "log", "--format=%an", BRANCH) == "nightly-monitor\n"


def test_only_its_own_branch_is_replaced_and_files_added_there_stay(repository, run):
    run("scan")
    repository.commit({"CNAME": "nightly.example.org"}, BRANCH)
    assert run("scan").status == 0
    assert repository.read("CNAME") == "nightly.example.org"
    git(repository.origin, "branch", "copy", BRANCH)
    heads = repository.heads
    for name in ("main", "copy", "--force", "a..b", ""):
        assert run("scan", branch=name).status == 2
    assert "pins of monitor.toml" in run("scan", "acme").err
    assert repository.heads == heads


def test_nothing_is_scanned_if_the_branch_cannot_be_fetched_and_nothing_sent_if_not_pushed(repository, run, host):
    repository.upstream.publish(0, BROKEN)
    checkout = repository.clone()
    git(checkout, "remote", "set-url", "origin", repository.folder / "gone.git")
    ran = run("scan", checkout=checkout)
    assert (ran.status, host.seen) == (3, []) and "cannot fetch the branch" in ran.err
    hook(repository, "pre-receive", "echo protected; exit 1")
    ran = run("scan")
    assert (ran.status, repository.told) == (3, ([], 0)) and "protected" in ran.err


def test_a_branch_that_has_lost_a_part_is_not_taken_for_an_empty_history(repository, run):
    run("scan")
    repository.commit({"history/000000.part": ""}, BRANCH)
    ran = run("scan")
    assert ran.status == 3 and "has lost part" in ran.err


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_is_overtaken_starts_again_and_loses_nothing(repository, run, exists):
    def add(key, meanwhile=None):
        def work(database):
            with database.write() as session:
                session.add(FileFact(key=key, content=b"", used_at=datetime.now(UTC)))
            if meanwhile:
                add(meanwhile.pop())

        with open_history(load_config(None), BRANCH) as history:
            history.change(work)

    run("scan" if exists else "history")
    add("slow", meanwhile=["quick"])
    with open_history(load_config(None), BRANCH, untouched=True) as history, history.database.read() as session:
        assert set(session.exec(select(FileFact.key))) == {"slow", "quick"}


def test_a_second_run_waits_while_the_first_sends_however_long_that_takes(repository, run, monkeypatch):
    monkeypatch.setattr(stored, "CLAIM_SECONDS", 4)
    repository.upstream.publish(0, BROKEN)
    with monkeypatch.context() as killed:
        killed.setattr(History, "deliver", lambda *_: None)
        run("scan")
    assert repository.told == ([], 0)
    sending, heads = threading.Event(), set()

    def deliver():
        with open_history(load_config(None), BRANCH) as history:
            history.deliver(datetime.now(UTC))

    def outlast_the_claim():
        sending.set()
        until(lambda: heads.add(repository.heads) or len(heads) > 5)

    repository.github.afterwards["GET /repos/acme/builds/issues"] = outlast_the_claim
    (first := threading.Thread(target=deliver)).start()
    sending.wait(60)
    deliver()
    first.join()
    assert repository.told == (["open"], 1)


def test_a_scan_that_finds_the_same_pushes_little_of_a_large_history(repository, run):
    run("scan")
    with open_history(load_config(None), BRANCH) as history:

        def grow(database):
            with database.write() as session:
                session.add(FileFact(key="ballast", content=os.urandom(5 << 20), used_at=datetime.now(UTC)))

        history.change(grow)
    git(repository.origin, "config", "receive.maxInputSize", "30k")
    heads = repository.heads
    ran = run("scan", "--now", f"{day()}T21:00Z")
    assert ran.status == 0 and repository.heads != heads, ran.err
    sizes = [int(line.split()[3]) for line in git(repository.origin, "ls-tree", "-rl", BRANCH).splitlines()]
    assert max(sizes) == stored.PART_BYTES


def test_old_nights_lose_their_detail_and_keep_their_verdicts_and_pages(repository, run):
    repository.upstream.publish(100)
    for days_ago in (100, 1):
        run("scan", "--now", f"{day(days_ago)}T20:00Z")
    with open_history(load_config(None), BRANCH, untouched=True) as history, history.database.read() as session:
        assert list(session.exec(select(NightReport.night))) == [day(1)]
    assert version(100) in run("history", "--format", "json").out
    assert str(day(100)) in git(repository.origin, "ls-tree", "-r", BRANCH)


@pytest.mark.parametrize(
    ("hours", "pace"),
    [([0], 24), ([0, 0.1, 0.2], 24), (range(0, 60, 6), 6), ([0, 24, 96, 120], 72), ([0, 168], 168)],
    ids=["first run", "runs by hand", "four a day", "weekdays", "weekly"],
)
def test_the_pace_is_the_longest_recent_gap(hours, pace):
    scans = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in hours]
    assert Label(branch=BRANCH, scans=scans).pace == timedelta(hours=pace)


def test_alerts_for_an_absent_receiver_wait_for_it_and_cause_no_push(repository, run, monkeypatch):
    repository.upstream.publish(0, BROKEN)
    with monkeypatch.context() as refused:
        refused.setenv("SLACK_TOKEN", "xoxb-revoked")
        run("scan")
    repository.commit({"monitor.toml": repository.config().partition("[slack]")[0]})
    monkeypatch.chdir(checkout := repository.clone())
    heads = repository.heads
    with open_history(load_config(checkout / "monitor.toml"), BRANCH) as history:
        history.deliver(datetime.now(UTC))
    assert (repository.heads, repository.told) == (heads, (["open"], 0))
    repository.commit({"monitor.toml": repository.config()})
    run("scan")
    assert repository.told == (["open"], 1)
