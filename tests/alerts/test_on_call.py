"""Reminders, acknowledgements, flapping, routing and removed watches, as the receivers see them."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from monitor.alerts.preview import preview
from monitor.errors import NotFoundError, UsageError
from tests.alerts.story import ARM, LINUX, START, WINDOWS, pin, report
from tests.support.receivers import Answer, FakeWebhook, block_texts


def nights(story, number, *findings):
    for _ in range(number):
        story.wait(days=1)
        story.scan(*findings)


def test_an_error_is_said_again_each_day_until_someone_has_it(story, webhook):
    story.tables["alerts"]["remind_after"] = "24h"
    story.add_webhook(webhook)
    story.scan(pin(), times=2)
    nights(story, 2, pin())
    assert (story.ack(), story.ack(by="someone else")) == (True, False)
    nights(story, 2, pin())
    assert story.threads == [["Reminder", "Reminder", "Acknowledged"]]
    assert [reply["reply_broadcast"] for reply in story.slack.replies] == [True, True, False]
    assert story.issues == [("open", ["Reminder:", "Reminder:", "Acknowledged"])]
    assert webhook.events == ["opened", "reminder", "reminder", "changed"]
    assert "acknowledged by release-team" in story.github.own[0]["body"]
    assert story.incidents[0].to_json()["ack"] == {"by": "release-team", "at": "2025-06-12T17:20:00Z"}


def test_reminders_grow_rarer_after_the_first_three(quick_story):
    quick_story.tables["alerts"]["remind_after"] = "24h"
    quick_story.store(pin())
    for _ in range(22):
        quick_story.wait(days=1)
        quick_story.store(pin())
    [incident] = quick_story.incidents
    days = [(event.time - incident.opened_at).days for event in incident.timeline if event.kind == "reminder"]
    assert days == [1, 2, 3, 5, 9, 17]


def test_no_receiver_hears_of_recovery_while_another_error_names_the_cells(quick_story):
    dropped, installs = pin(check="gpu-dropped", summary="torch dropped sm_70"), {LINUX: "ok"}
    quick_story.scan(pin(), dropped, verdicts=installs)
    quick_story.scan(dropped, verdicts=installs)
    [closed] = (issue for issue in quick_story.github.own if issue["state"] == "closed")
    assert "The install is still bad in" in closed["notes"][0]["body"] and "torch dropped" in closed["notes"][0]["body"]
    assert sorted(quick_story.threads) == [[], ["Closed"]] and "white_check_mark" not in str(quick_story.slack.parents)


def test_a_return_needs_acknowledging_anew(quick_story):
    quick_story.tables["alerts"]["remind_after"] = "24h"
    quick_story.scan(pin())
    quick_story.ack()
    quick_story.scan()
    nights(quick_story, 2, pin())
    assert quick_story.threads == [["Acknowledged", "Recovered", "Back", "Reminder"]]


def test_only_an_open_incident_can_be_acknowledged(quick_story):
    quick_story.store(pin())
    with pytest.raises(UsageError, match="by: must be 1 to 100"):
        quick_story.ack(by=" ")
    for number in (2, 0, 2**70):
        with pytest.raises(NotFoundError):
            quick_story.ack(number)
    quick_story.store()
    with pytest.raises(UsageError, match="has ended"):
        quick_story.ack()


@pytest.mark.parametrize(
    ("then", "replies"), [("nothing", ["Reminder"]), ("ack", ["Acknowledged"]), ("recovery", ["Recovered"])]
)
def test_reminders_do_not_pile_up_behind_an_outage(quick_story, then, replies):
    story = quick_story
    story.tables["alerts"]["remind_after"] = "24h"
    story.scan(pin())
    story.slack.faults["*"] = Answer(503)
    nights(story, 3, pin())
    story.slack.faults.clear()
    if then == "ack":
        story.ack()
    story.scan(*[pin()] * (then != "recovery"))
    assert story.threads == [replies]


def test_flapping_is_said_once_and_ends_after_six_quiet_hours(quick_story):
    story = quick_story
    for _ in range(9):  # six hours
        story.scan(pin())
        story.scan()
    assert story.issues == [("open", ["Recovered:", "It", "Recovered:", "It"])]
    assert ["flapping" in note["body"] for note in story.github.own[0]["notes"]] == [False, False, False, True]
    assert sum(reply["reply_broadcast"] for reply in story.slack.replies) == 2
    story.wait(hours=5)
    story.scan(times=2)
    assert story.incidents[0].state == "open"
    assert "Not seen since 2025-06-10 22:00 UTC; closes at 2025-06-11 04:00 UTC" in story.github.own[0]["body"]
    story.scan()
    assert story.issues[0][0] == "closed" and not story.incidents[0].flapping


def test_an_incident_keeps_its_first_start_and_each_episode(story):
    story.scan(pin())
    story.wait(days=2)
    story.scan()
    story.scan(pin())
    incident = story.incidents[0].to_json()
    assert incident["started_at"] == "2025-06-10T16:20:00Z"
    assert [list(episode.values()) for episode in incident["episodes"]] == [
        [1, "2025-06-10T16:20:00Z", "2025-06-10T16:20:00Z", "2025-06-12T16:40:00Z", "recovered", True],
        [2, "2025-06-12T17:00:00Z", "2025-06-12T17:00:00Z", None, None, None],
    ]
    assert "first seen 2025-06-10 16:20 UTC, back since 2025-06-12 17:00 UTC" in story.github.own[0]["body"]


def test_an_incident_that_ends_unmended_is_not_shown_as_mended(quick_story):
    story = quick_story
    story.scan(pin(), pin(ARM, check="outranked"))
    story.scan(verdicts={LINUX: "retired"})
    assert [incident.end_reason for incident in story.incidents] == ["retired", "recovered"]
    assert [issue["state_reason"] for issue in story.github.own] == ["not_planned", "completed"]
    assert "because its cells were retired" in block_texts(story.slack.parents[0])[-1]
    assert "white_check_mark" not in json.dumps(story.slack.parents[0])


@pytest.mark.parametrize(
    ("route", "heard"),
    [
        ({}, ["nightly unresolvable-pin", "nightly nccl-mismatch", "nightly missing-build", "other unresolvable-pin"]),
        ({"watches": "Oth*"}, ["other unresolvable-pin"]),
        ({"checks": ["nccl-*", "gpu_dropped"]}, ["nightly nccl-mismatch"]),
        ({"cells": ["*/windows-*/*"]}, ["nightly nccl-mismatch", "nightly missing-build"]),
        ({"cells": ["cu130/linux-*/*"], "min_severity": "info"}, ["nightly missing-build", "nightly cuda-lag"]),
        ({"watches": ["nightly"], "min_severity": "error"}, ["nightly unresolvable-pin", "nightly missing-build"]),
    ],
)
def test_a_receiver_gets_what_is_routed_to_it(quick_story, webhook, route, heard):
    story = quick_story
    story.only(type="webhook", url=webhook.url, **route)
    story.watches["other"] = {}
    gap, whole_watch = pin(check="missing-build", gaps=("cu130/*/*",)), pin(check="cuda-lag", severity="info")
    cell_less = [finding.from_json(finding.to_json() | {"cells": []}) for finding in (gap, whole_watch)]
    story.store(pin(), pin(WINDOWS, check="nccl-mismatch", severity="warning"), *cell_less)
    story.scan(pin(), name="other")
    assert sorted("{watch} {check}".format(**post.fields["incident"]) for post in webhook.posts) == sorted(heard)


def test_a_receiver_hears_once_its_cells_join_and_then_until_the_end(quick_story, webhook):
    quick_story.only(type="webhook", url=webhook.url, cells=[ARM])
    for cells in ([LINUX], [LINUX, ARM], [LINUX]):
        quick_story.scan(pin(*cells))
    quick_story.receivers[0]["checks"] = ["nccl-*"]
    quick_story.scan()
    assert webhook.events == ["opened", "closed"]


def test_two_repositories_and_two_channels_each_get_one_thread_even_after_a_lost_database(quick_story):
    story = quick_story
    story.receivers = [
        story.tables["github"] | {"type": "github", "name": "vision", "repo": "acme/vision"},
        story.tables["slack"] | {"type": "slack", "name": "vision-team", "channel": "C200"},
    ]
    story.scan(pin())
    story.lose_database()
    story.scan(pin())
    story.lose_database()
    story.scan()
    assert [issue["repo"] for issue in story.github.own] == ["acme/builds", "acme/vision"]
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])] * 2, [["Recovered"]] * 2)


def test_a_renamed_watch_has_its_waiting_alerts_sent_and_its_incidents_closed(story, webhook):
    story.add_webhook(webhook, watches=["*ly"])
    story.scan(pin())
    story.store(pin(), pin(check="outranked"))
    story.watches, story.receivers[0]["watches"] = {"renamed": {}}, ["renamed"]
    dry_run = preview(story.database, [report(story.now, name="renamed")], story.config, whole_file=True)
    assert "edit and close acme/builds#1" in dry_run and story.issues == [("open", [])]
    story.close_removed()
    story.close_removed()
    assert (story.issues, story.threads) == ([("closed", ["Closed:"])] * 2, [["Closed"]] * 2)
    assert "renamed or removed" in story.github.own[0]["notes"][0]["body"] and not any(story.owed.values())
    assert {incident.end_reason for incident in story.incidents} == {"watch-removed"}
    assert webhook.events == ["opened", "opened", "closed", "closed"]


def test_a_removed_watchs_alerts_go_to_its_own_repository_and_channel(quick_story):
    story = quick_story
    own = {"github": {"repo": "acme/vision"}, "slack": {"channel": "C200"}}
    story.watches["other"] = {name: story.tables[name] | keys for name, keys in own.items()}
    story.store(pin(), name="other")
    del story.watches["other"]
    story.close_removed()
    assert [(issue["repo"], issue["state"]) for issue in story.github.own] == [("acme/vision", "closed")]
    assert {message["channel"] for message in story.slack.messages} == {"C200"}


def test_credentials_for_one_server_are_not_lent_to_a_removed_watch_of_another(quick_story):
    story = quick_story
    with FakeWebhook() as elsewhere:
        story.watches["other"] = {"github": story.tables["github"] | {"api_url": elsewhere.url}}
        story.store(pin(), name="other")
        del story.watches["other"]
        story.close_removed()
    assert not (elsewhere.requests or story.github.requests)
    assert [(failure.receiver, failure.permanent) for failure in story.failures] == [("github", True)]


@pytest.mark.parametrize("change", [{"path": Path("/etc/another.toml")}, {"path": None}, {"now": START - timedelta(1)}])
def test_another_file_a_preset_or_a_replay_closes_nothing(quick_story, change):
    quick_story.scan(pin())
    vars(quick_story).update(change, watches={"other": {}})
    quick_story.close_removed()
    assert quick_story.issues == [("open", [])] and quick_story.incidents[0].state == "open"
