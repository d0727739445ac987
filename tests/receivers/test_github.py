"""What is particular to GitHub: identities, people's doings, and carrying on from the issues alone."""

import time
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from monitor.alerts.adoption import cells_of_open_issues
from monitor.errors import MonitorError
from monitor.receivers.interface import probe
from tests.alerts.story import ARM, CELLS, LINUX, WINDOWS, pin
from tests.support.receivers import Answer, slack_error


@pytest.fixture
def story(quick_story):
    return quick_story


@pytest.fixture
def diskless(database, github, slack, story):
    """Scans that each start from an empty database."""
    story.database, scan = database, story.scan

    def forgetful_scan(*findings, times=1, **options):
        for _ in range(times):
            story.lose_database()
            scan(*findings, **options)
            assert story.failures == []

    story.scan = forgetful_scan
    return story


@pytest.mark.parametrize("is_bot", [False, True])
def test_lost_replies_repeat_neither_issue_nor_comment(story, is_bot):
    if is_bot:
        story.github.become_bot()
    story.github.lose_reply("POST */issues")
    story.scan(pin())
    for number in range(230):
        story.github.plant(f"a later issue {number}")
    story.github.own[0]["notes"] += [{"body": "me too", "user": None}] * 120
    story.scan(pin())
    for request in ("POST */comments", "PATCH *"):
        story.github.lose_reply(request)
        story.scan()
        assert "no answer" in str(story.failures[0])
    story.scan()
    assert story.issues == [("closed", ["me"] * 120 + ["Recovered:"])] and story.owed["github"] == 0


@pytest.mark.parametrize("author", ["User", "Bot", "named Bot"])
def test_copies_of_a_marker_are_not_adopted(story, author):
    github = story.github
    if author != "User":
        github.become_bot()
    story.scan(pin())
    [original] = github.own
    original["deleted"] = True
    copies = [github.plant("copy", original["body"]), github.plant("fix", original["body"], kind="pull")]
    copies[1]["user"] = dict(github.user)
    if author != "Bot":
        story.tables["github"]["author"] = github.user["login"]
        copies.append(github.plant("mirror", original["body"], user={"login": "other[bot]", "type": "Bot"}))
    story.lose_database()
    story.scan(pin())
    story.scan()
    assert story.issues[1:] == [("closed", ["Recovered:"])]
    assert all(copy["state"] == "open" and not copy["notes"] for copy in copies)


def test_an_app_finds_its_installation_and_knows_its_name(story):
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    story.github.app_key = key.public_key()
    story.github.become_bot("night-owl[bot]")
    story.tables["github"] |= {"token": "", "app_id": 7, "private_key": private[:200]}
    story.scan(pin())
    assert "private_key is not" in story.failures[0].cause
    story.tables["github"]["private_key"] = private.replace("\n", "\\n")
    story.scan(pin())
    assert story.issues == [("open", [])]
    assert "night-owl[bot]" in [request.fields.get("creator") for request in story.github.requests]


def test_an_issue_that_a_person_closed_stays_closed_until_the_cause_returns(story):
    story.scan(pin())
    story.github.own[0]["state"] = "closed"
    story.scan(pin(LINUX, ARM))
    story.scan(pin(*CELLS))
    story.scan()
    assert story.issues == [("closed", [])]
    assert [event.kind for event in story.incidents[0].timeline].count("dismissed") == 1
    story.scan(pin())
    assert story.issues == [("open", ["It"])]


def test_a_persons_title_and_labels_are_kept(story):
    story.tables["github"]["labels"] = "nightly"
    story.scan(pin())
    [issue] = story.github.own
    issue["title"] = "cuDNN upload is stuck"
    issue["labels"].append({"name": "triaged"})
    for version in ("9.6", "9.7"):
        story.scan(pin(summary=f"torch needs nvidia-cudnn-cu12=={version}"))
    assert "==9.7" in issue["body"] and issue["title"] == "cuDNN upload is stuck"
    assert [label["name"] for label in issue["labels"]] == ["nightly", "triaged"]


def test_a_locked_issue_is_closed_without_its_comment(story):
    story.scan(pin())
    story.github.own[0]["locked"] = True
    story.scan()
    assert (story.issues, story.failures, story.owed["github"]) == ([("closed", [])], [], 0)


def test_a_deleted_issue_is_filed_again_only_when_the_cause_returns(story):
    story.scan(pin())
    story.github.own[0]["deleted"] = True
    story.scan(pin(LINUX, ARM))
    story.scan()
    assert (len(story.issues), story.failures, story.incidents[0].issue_url) == (1, [], None)
    story.scan(pin())
    story.scan()
    assert story.issues[1:] == [("closed", ["Recovered:"])]


def test_an_issue_is_closed_where_it_was_filed(story):
    story.scan(pin())
    story.tables["github"]["repo"] = "acme/moved"
    story.scan(pin(check="outranked"))
    assert [(issue["repo"], issue["state"]) for issue in story.github.own] == [
        ("acme/builds", "closed"),
        ("acme/moved", "open"),
    ]


@pytest.mark.parametrize(
    ("keys", "fault", "cause", "permanent"),
    [
        ({"token": "ghp-wrong"}, None, "HTTP 401 Bad credentials: …", True),
        ({"token": ""}, None, "there is no token", True),
        ({"repo": "someone/else"}, None, "HTTP 404", True),
        ({}, Answer(403, {"message": "Resource not accessible"}), "write access to issues", True),
        ({}, Answer(403, {"message": "You have exceeded a secondary rate limit."}), "rate limit", False),
        ({}, Answer(200, "<html>Sign in</html>"), "an unexpected answer", False),
    ],
)
def test_failures_name_their_cause(story, keys, fault, cause, permanent):
    story.tables["github"] |= keys
    story.github.faults = {"* */issues": fault} if fault else {}
    story.scan(pin())
    [failure] = story.failures
    assert cause in failure.cause and failure.permanent == permanent
    assert "ghp-" not in str(story.incidents[0].to_json())


def test_a_spent_rate_limit_is_waited_out(story):
    headers = ("X-RateLimit-Remaining", 0), ("X-RateLimit-Reset", int(time.time()) + 7200)
    story.github.faults["*"] = Answer(403, {"message": "API rate limit exceeded"}, headers)
    story.scan(pin())
    assert timedelta(hours=1) < story.failures[0].next_try - story.now <= timedelta(hours=2)


def test_a_request_that_always_fails_starves_no_other_incident(story):
    story.scan(pin())
    story.github.faults["* */issues/1*"] = Answer(500)
    story.scan(pin(check="outranked"), times=2)
    assert story.issues == [("open", []), ("open", [])]


def test_beyond_the_cap_incidents_share_a_summary(diskless):
    diskless.tables["github"]["max_new_issues"] = 2
    checks = "missing-build", "stale-channel", "unresolvable-pin", "pin-conflict", "nccl-mismatch"
    findings = [pin(check=check) for check in checks]
    diskless.scan(*findings, times=2)
    summary = diskless.github.own[2]
    assert summary["title"] == "[nightly] 3 more incidents: unresolvable-pin, pin-conflict and nccl-mismatch"
    diskless.scan(*findings[:4], pin(check="outranked"), pin(check="bad-metadata"))
    assert [state for state, _ in diskless.issues] == ["open"] * 5
    diskless.scan(times=2)
    assert summary["state"] == "closed" and len(summary["notes"]) == 3
    diskless.scan(findings[3])
    assert [state for state, _ in diskless.issues] == ["closed", "closed", "open", "closed", "closed"]


def test_a_job_with_no_disk_lives_the_same_life(diskless):
    diskless.github.become_bot()
    diskless.scan(pin(), times=2)
    assert not any(request.method == "PATCH" for request in diskless.github.requests)
    diskless.scan(pin(LINUX, ARM), times=2)
    diskless.scan(cells=[], complete=False)
    diskless.wait(days=2)
    diskless.scan(pin(*CELLS), times=2)
    assert diskless.issues == [("open", ["It"]), ("open", [])]
    diskless.scan(pin(WINDOWS), times=2)
    assert diskless.issues == [("closed", ["It", "Recovered:"]), ("open", [])]
    assert "nearest listed" in diskless.github.own[0]["body"] and "Ended" in diskless.github.own[0]["body"]
    diskless.scan()
    diskless.wait(days=6)
    diskless.scan(pin(), times=2)
    diskless.wait(days=2)
    diskless.scan(pin(LINUX, WINDOWS))
    assert diskless.issues == [("open", ["It", "Recovered:", "It"]), ("closed", ["Recovered:"]), ("open", [])]
    assert diskless.threads == [["Spread", "Recovered", "Back"], ["Recovered"], []]


def test_a_job_with_no_disk_respects_what_people_did(diskless):
    diskless.scan(pin(), pin(ARM, check="outranked"))
    dismissed, revived = diskless.github.own
    dismissed["state"] = "closed"
    diskless.scan(pin())
    revived["state"] = "open"
    diskless.wait(days=30)
    diskless.scan(pin(), times=2)
    assert diskless.issues == [("closed", []), ("open", ["Recovered:"])]


def test_an_adopted_thread_waits_out_a_bad_token_and_hears_of_recovery_once(story):
    story.scan(pin())
    story.lose_database()
    story.slack.faults["*"] = slack_error("token_revoked")
    story.scan(pin())
    story.slack.faults.clear()
    story.github.lose_reply("POST */comments")
    story.scan()
    story.lose_database()
    story.scan()
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [["Recovered"]])


def test_issues_of_another_watch_are_not_adopted(story):
    story.scan(pin())
    story.lose_database()
    story.watches = {"other": {}}
    story.scan(name="other")
    assert story.issues == [("open", [])] and not story.incidents


def test_a_database_lost_while_github_is_down_keeps_the_new_slack_thread(story):
    story.tables["alerts"] = {"open_after": 2, "close_after": 2}
    story.scan(pin(), times=2)
    story.lose_database()
    story.github.faults["*"] = Answer(502)
    story.scan(pin(), times=2)
    story.github.faults.clear()
    story.scan(pin())
    story.scan(times=2)
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [[], ["Recovered"]])
    assert len(story.incidents) == 1


@pytest.mark.parametrize(("assignees", "assigned"), [(["@octocat"], ["octocat"]), (["left-us", "hubot"], ["hubot"])])
def test_a_rejected_assignee_loses_neither_the_issue_nor_the_others(story, caplog, assignees, assigned):
    story.tables["github"]["assignees"] = assignees
    story.scan(pin())
    [issue] = story.github.own
    assert [user["login"] for user in issue["assignees"]] == assigned and story.failures == []
    notes = [result.text for result in probe(story.config.watch[0].github, send=False)]
    assert ("rejected an assignee" in caplog.text) == ("left-us cannot be" in str(notes)) == ("left-us" in assignees)


def test_a_job_with_no_disk_reminds_once_a_day_and_damps_flapping(diskless):
    diskless.tables["alerts"]["remind_after"] = "24h"
    diskless.scan(pin())
    diskless.wait(days=1)
    for _ in range(4):
        diskless.scan(pin())
        diskless.scan()
    assert diskless.issues == [("open", ["Reminder:", "Recovered:", "It", "Recovered:", "It"])]
    diskless.wait(hours=6)
    diskless.scan()
    assert diskless.issues[0][0] == "closed" and "first seen 2025-06-10 16:20 UTC" in diskless.github.own[0]["body"]


def test_open_issues_name_their_cells_without_a_database(story):
    story.scan(pin(LINUX, ARM), pin(WINDOWS, check="outranked"))
    story.scan(pin(LINUX, ARM))
    assert cells_of_open_issues(story.config, story.config.watch[0]) == [ARM, LINUX]
    story.github.faults["*"] = Answer(502)
    with pytest.raises(MonitorError, match="GitHub acme/builds could not be read: HTTP 502"):
        cells_of_open_issues(story.config, story.config.watch[0])
