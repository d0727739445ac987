"""From scans to both receivers, on both databases."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from monitor.alerts import delivery
from monitor.alerts.delivery import deliver
from monitor.alerts.preview import preview
from monitor.alerts.queries import get_incident, list_incidents, select_incidents
from monitor.history.queries import count_rows
from tests.alerts.story import ARM, CELLS, LINUX, pin, report
from tests.support.receivers import Answer, block_texts

DELIVER = """
import sys
from datetime import datetime
from monitor.alerts import store
from monitor.alerts.delivery import deliver
from monitor.config.settings import Config
from monitor.history.database import Database

deliver(Database(sys.argv[1]), Config.model_validate_json(sys.argv[2]), datetime.fromisoformat(sys.argv[3]))
print([name for name in ("github", "slack_sdk", "apprise") if name in sys.modules])
"""


def start_delivery(story, database_url):
    watch = {"name": "nightly", "kind": "pip", "install": ["torch"], "index": "http://127.0.0.1/unused"}
    config = json.dumps({"watch": [watch | story.tables], "receiver": story.receivers})
    command = [sys.executable, "-c", DELIVER, database_url, config, story.now.isoformat()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_a_whole_life_is_one_issue_and_one_thread(story):
    story.tables["github"]["min_severity"] = "warning"
    story.scan(pin(severity="warning"), times=3)
    assert (story.issues, story.threads) == ([("open", [])], [[]])
    story.scan(pin(LINUX, ARM, severity="warning"), times=2)
    story.scan(pin(LINUX, ARM), times=2)
    story.scan(times=2)
    assert story.issues == [("closed", ["It", "The", "Recovered:"])]
    assert block_texts(story.slack.parents[0])[0].startswith(":white_check_mark:")
    story.wait(days=6)
    story.scan(pin(), times=2)
    assert story.issues == [("open", ["It", "The", "Recovered:", "It"])]
    assert story.threads == [["Spread", "Worse", "Recovered", "Back"]]
    assert [reply["reply_broadcast"] for reply in story.slack.replies] == [False, True, False, True]
    [view] = story.incidents
    kinds = [event["kind"] for event in view.to_json()["timeline"]]
    assert kinds == ["opened", "filed", "spread", "worsened", "recovered", "returned"]
    assert (view.state, view.cell_names, view.issue_url) == ("open", (LINUX,), story.github.own[0]["html_url"])


def test_an_unchanged_scan_asks_nothing_and_a_new_night_only_edits(quick_story):
    story = quick_story
    story.scan(pin())
    asked = len(story.github.requests), len(story.slack.requests)
    story.scan(pin(), times=2)
    assert (len(story.github.requests), len(story.slack.requests)) == asked
    story.wait(days=2)
    story.scan(pin(summary="torch needs nvidia-cudnn-cu12==9.6"))
    assert (story.issues, story.threads) == ([("open", [])], [[]])
    assert "==9.6" in story.github.own[0]["title"] and "==9.6" in story.slack.parents[0]["text"]


def test_github_hears_only_of_errors_that_last(quick_story):
    story = quick_story
    story.tables["github"]["after"] = "1h"
    story.scan(pin(check="pin-conflict"))
    story.scan(pin(), pin(check="size-jump", severity="warning"), pin(check="cuda-lag", severity="info"), times=3)
    assert (len(story.issues), len(story.threads)) == (0, 3)
    story.scan(pin())
    assert story.issues == [("open", [])]
    assert story.github.own[0]["html_url"] in block_texts(story.slack.parents[1])[-1]


def test_an_unreachable_source_is_never_an_issue(quick_story):
    quick_story.tables["github"]["min_severity"] = "info"
    finding = pin(*CELLS, check="source-unreachable", severity="warning", package=None)
    quick_story.scan(finding, verdicts=dict.fromkeys(CELLS, "unknown"), complete=False)
    quick_story.scan()
    assert (quick_story.issues, quick_story.threads) == ([], [["Recovered"]])


def test_a_muted_incident_is_silent_until_it_recovers(quick_story):
    quick_story.scan(pin())
    quick_story.mutes = [{"check": "unresolvable-pin", "reason": "known"}]
    quick_story.scan(pin(), times=2)
    assert (quick_story.issues, quick_story.threads) == ([("open", [])], [[]])
    assert quick_story.incidents[0].state == "muted"
    quick_story.scan()
    assert quick_story.issues == [("closed", ["Recovered:"])]


def test_a_mute_withdraws_what_is_queued_and_its_end_sends_it(story):
    story.store(pin())
    story.mutes = [{"check": "unresolvable-pin"}]
    assert "===" not in preview(story.database, [report(story.now, [pin()])], story.config)
    story.deliver()  # as `serve` does when it starts, before any scan has seen the mute
    assert (story.issues, story.threads, story.owed) == ([], [], {"github": 0, "slack": 0})
    story.scan(pin())
    story.mutes = []
    story.scan(pin(), times=2)
    assert (story.issues, story.threads) == ([("open", [])], [[]])


def test_a_mute_withdraws_only_its_own_part_of_a_summary(quick_story):
    story = quick_story
    story.tables["github"]["max_new_issues"] = 0
    story.store(pin(), pin(check="pin-conflict"), pin(LINUX, ARM, check="outranked"))
    story.mutes = [{"check": "unresolvable-pin"}, {"check": "outranked", "cells": [ARM]}]
    story.scan()
    assert [issue["title"] for issue in story.github.own] == ["[nightly] 2 more incidents: pin-conflict and outranked"]
    assert story.threads == [["Recovered"]] * 2


def test_what_arrived_before_a_mute_hears_only_of_recovery(quick_story):
    story = quick_story
    story.github.lose_reply("POST */issues")
    story.slack.lose_reply("*postMessage")
    story.scan(pin())
    story.store(pin(LINUX, ARM))
    story.mutes = [{"check": "unresolvable-pin"}]
    story.deliver()
    story.scan()
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [["Recovered"]])


@pytest.mark.parametrize("receiver", ["github", "slack"])
def test_a_receiver_that_is_down_holds_up_only_itself_and_loses_nothing(story, receiver):
    server = getattr(story, receiver)
    server.faults["*"] = Answer(503)
    story.scan(pin())
    [failure] = story.failures
    assert str(failure).startswith(f"{receiver}: ") and "HTTP 503" in str(failure) and not failure.permanent
    assert story.incidents[0].failures == (failure,) and len(server.requests) == 1
    story.scan()
    assert story.owed == {"github": 0, "slack": 0} | {receiver: 2}
    server.faults.clear()
    story.scan()
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [["Recovered"]])
    assert story.incidents[0].failures == ()


def test_pauses_grow_to_a_quarter_of_an_hour(quick_story):
    quick_story.slack.faults["*"] = Answer(500)
    quick_story.store(pin())
    pauses = []
    for _ in range(11):
        quick_story.deliver()
        [failure] = quick_story.failures
        pauses.append((failure.next_try - quick_story.now).total_seconds())
        quick_story.now = failure.next_try
    assert pauses == [0, 5, 10, 20, 40, 80, 160, 320, 640, 900, 900]
    quick_story.wait(seconds=-1)
    quick_story.deliver()
    assert len(quick_story.slack.requests) == len(pauses)


def test_an_answer_that_never_ends_is_left_behind_and_nothing_doubles(quick_story, monkeypatch):
    story, release = quick_story, threading.Event()
    del story.tables["slack"]
    story.github.afterwards["POST */issues"] = lambda: release.wait() and None
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "GRACE", 0.05 - delivery.BUDGET)
        story.scan(pin())
    assert "no full answer" in story.failures[0].cause
    release.set()
    story.scan(pin())
    with story.database.lock("deliver github nightly"):
        assert story.issues == [("open", [])]


@pytest.mark.parametrize(("receiver", "status"), [("github", 403), ("github", 429), ("slack", 429)])
def test_retry_after_silences_new_messages_and_other_watches_too(quick_story, receiver, status):
    story, server = quick_story, getattr(quick_story, receiver)
    story.watches["other"] = {}
    server.faults["*"] = Answer(status, {"ok": False, "message": "Slow down"}, (("Retry-After", 3000),))
    story.scan(pin())
    assert [(failure.permanent, failure.next_try - story.now) for failure in story.failures] == [
        (False, timedelta(minutes=50))
    ]
    server.faults.clear()
    story.scan(pin(), pin(check="pin-conflict"))
    story.scan(pin(), name="other")
    assert len(server.requests) == 1
    story.scan(pin(), name="other")
    assert len(story.issues) == len(story.threads) == 3


def test_each_watch_has_its_own_repository_and_channel(quick_story):
    story = quick_story
    own = {"github": {"repo": "acme/vision"}, "slack": {"channel": "#other"}}
    story.watches["other"] = {name: story.tables[name] | keys for name, keys in own.items()}
    story.store(pin())
    story.scan(pin(), name="other")
    assert [issue["repo"] for issue in story.github.own] == ["acme/builds", "acme/vision"]
    assert [message["channel"] for message in story.slack.messages] == ["C100", "C200"]


def test_rows_of_watches_that_are_not_configured_are_left_alone(quick_story):
    quick_story.store(pin())
    quick_story.watches = {"other": {}}
    quick_story.deliver()
    assert quick_story.owed == {"github": 1, "slack": 1} and not quick_story.github.requests


def test_a_receiver_that_is_added_later_hears_of_what_lasts(quick_story):
    tables, quick_story.tables = quick_story.tables, {"alerts": quick_story.tables["alerts"]}
    quick_story.scan(pin(), pin(check="pin-conflict"))
    assert len(quick_story.incidents) == 2 and not quick_story.github.requests
    quick_story.tables = tables
    quick_story.scan(pin())
    assert (quick_story.issues, quick_story.threads) == ([("open", [])], [[]])


def test_rivals_send_everything_once(story, webhook, mail):
    story.receivers = [{"type": "apprise", "url": mail.url}]
    story.add_webhook(webhook)
    story.store(pin(), pin(ARM, check="pin-conflict"))
    story.store(pin())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: deliver(story.database, story.config, story.now), range(4))) == [[]] * 4
    assert (story.issues, story.threads) == ([("open", []), ("closed", ["Recovered:"])], [[], ["Recovered"]])
    assert [post.fields["event"] for post in webhook.posts] == ["opened", "opened", "closed"] and len(mail.mails) == 3


def test_what_a_rival_adds_during_a_delivery_is_not_left_behind(story):
    def rival():
        story.scan(pin(), pin(check="pin-conflict"))

    story.slack.afterwards["*postMessage"] = rival
    story.scan(pin())
    assert len(story.issues) == len(story.threads) == 2


def test_a_process_killed_between_sending_and_recording_repeats_nothing(story, database_url):
    story.store(pin())
    for server, request in ((story.github, "POST */issues"), (story.slack, "*postMessage")):
        with start_delivery(story, database_url) as process:
            server.afterwards[request] = process.kill
            assert process.wait() != 0
    with story.database.lock("deliver slack nightly"):  # PostgreSQL takes a moment to notice the death
        pass
    story.scan(pin())
    assert (story.issues, story.threads, story.owed) == ([("open", [])], [[]], {"github": 0, "slack": 0})


def test_a_process_killed_after_a_post_or_a_mail_loses_nothing(story, database_url, webhook, mail):
    story.only(type="apprise", url=mail.url)
    story.add_webhook(webhook)
    story.store(pin())
    both_sent = threading.Barrier(2, action=lambda: process.kill())
    webhook.afterwards["POST *"] = mail.afterwards = lambda: both_sent.wait(60) and None
    with start_delivery(story, database_url) as process:
        assert process.wait() != 0
    with story.database.lock("deliver webhook nightly"), story.database.lock("deliver apprise nightly"):
        pass
    story.scan()
    assert (len(webhook.posts), webhook.events) == (3, ["opened", "closed"]) and not any(story.owed.values())
    assert [subject.startswith("Recovered") for subject in mail.subjects] == [False, False, True]


def test_a_receiver_that_hangs_holds_up_no_other(quick_story, webhook):
    quick_story.add_webhook(webhook)
    posted = threading.Event()
    webhook.afterwards["POST *"] = posted.set
    quick_story.slack.afterwards["*postMessage"] = lambda: None if posted.wait(60) else Answer(500)
    quick_story.scan(pin())
    assert (quick_story.failures, webhook.events) == ([], ["opened"])


def test_health_shows_a_failure_with_nothing_to_send_and_then_its_end(story):
    story.tables["github"]["token"], story.tables["slack"]["token"] = "ghp-wrong", ""
    story.scan()
    github, slack = story.health.values()
    assert (github.waiting, github.failure.permanent, github.label) == (0, True, "GitHub acme/builds")
    assert (slack.failure, slack.problem) == (None, "there is no token: set token, or SLACK_BOT_TOKEN")
    story.tables["github"]["token"] = story.github.TOKEN
    story.scan(pin())
    github, slack = story.health.values()
    assert (github.failure, github.delivered_at, slack.waiting) == (None, story.now, 1)


def test_with_nothing_to_send_no_receivers_library_is_loaded(quick_story, mail):
    quick_story.scan(pin())
    quick_story.receivers = [{"type": "apprise", "url": mail.url}, {"type": "github", "name": "b", "repo": "acme/b"}]
    with start_delivery(quick_story, f"sqlite:///{quick_story.database.name}") as process:
        assert process.communicate()[0] == "[]\n"


def test_a_dry_run_prints_what_the_scan_then_sends_and_stores_nothing(story):
    def dry_run(*findings):
        return preview(story.database, [report(story.now + timedelta(minutes=20), findings)], story.config)

    story.tables["alerts"]["open_after"] = 2
    assert "unresolvable-pin nvidia-cudnn-cu12: seen in 1 of 2 scans" in dry_run(pin())
    story.scan(pin())
    asked, text = len(story.github.requests), dry_run(pin())
    assert not story.incidents and len(story.github.requests) == asked and not story.slack.requests
    story.scan(pin())
    [issue], [message] = story.github.own, story.slack.messages
    assert all(part in text for part in (issue["title"], issue["body"], message["text"], *block_texts(message)[:-1]))
    text = dry_run()
    story.scan()
    assert "edit and close acme/builds#1" in text and issue["notes"][0]["body"] in text and issue["body"] in text
    story.wait(days=-1)
    assert "nothing would be sent: the clock is before" in dry_run(pin())


def test_a_page_of_incidents_costs_the_same_queries_however_long(story):
    story.watches["other"] = {}
    story.store(*(pin(check=check) for check in ("pin-conflict", "outranked", "missing-build")))
    story.store(pin(), name="other")
    story.store(pin(check="outranked"))
    statements = []
    with story.database.read() as session:
        queries = select_incidents(None, open_only=False), select_incidents(["nightly"], open_only=True)
        assert [count_rows(session, query) for query in queries] == [4, 1]
        assert get_incident(session, 4).watch == "other" and get_incident(session, 2**70) is None
        sa.event.listen(session.connection(), "before_cursor_execute", lambda *call: statements.append(call[2]))
        page = list_incidents(session, limit=3, offset=1)
    assert [view.check for view in page] == ["missing-build", "outranked", "pin-conflict"] and len(statements) == 4
