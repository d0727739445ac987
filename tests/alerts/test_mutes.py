"""Mutes in the database, and what any mute does to what is stored and queued."""

import pytest

from monitor.alerts.mutes import current_reports, list_mutes, mutes_in_force
from monitor.errors import NotFoundError, UsageError
from tests.alerts.story import ARM, LINUX, pin
from tests.support.receivers import Answer


def reasons(story):
    """Why each finding of the stored report is muted, as a page would show it now."""
    with story.database.read() as session:
        [report] = current_reports(session, story.config, ["nightly"], story.now)
    return [finding.muted for finding in report.findings]


def test_a_mute_holds_at_once_and_ends_at_once_when_removed_or_expired(story):
    story.scan(pin())
    mute_id = story.mute()
    assert (reasons(story), story.incidents[0].state) == (["being mirrored"], "muted")
    story.scan(pin())
    story.unmute(mute_id)
    assert (reasons(story), story.incidents[0].state) == ([None], "open")
    story.mute(**{"for": None, "until": "10 June 2025"})
    story.now = story.now.replace(hour=23, minute=59)
    assert reasons(story) == ["being mirrored"]
    story.wait(minutes=1)
    assert reasons(story) == [None]
    assert (story.issues, story.threads) == ([("open", [])], [[]])


def test_ended_mutes_stay_on_record_with_who_and_why(quick_story):
    story = quick_story
    story.mutes = [{"check": "size-jump", "until": "2025-06-01"}, {"check": "cuda-lag"}]
    story.unmute(story.mute(by=" Ada\n", watch="NIGHTLY", reason="see https://me:hunter2@wiki.test/a"))
    with story.database.read() as session:
        assert [mute.check for mute in list_mutes(session, story.config, story.now)] == ["cuda-lag"]
        removed, expired, _ = list_mutes(session, story.config, story.now, include_ended=True)
    assert (removed.by, removed.watch, removed.reason) == ("Ada", "nightly", "see https://wiki.test/a")
    assert [(mute.active, mute.to_json()["source"]) for mute in (removed, expired)] == [
        (False, "database"),
        (False, "file"),
    ]


def test_a_replay_sees_the_mutes_of_its_own_time(quick_story):
    story, before = quick_story, quick_story.now
    story.wait(hours=1)
    mute_id, during = story.mute(), story.now
    story.wait(hours=1)
    story.unmute(mute_id)
    with story.database.read() as session:
        held = [len(mutes_in_force(session, story.config, now, replay=True)) for now in (before, during, story.now)]
    assert held == [0, 1, 0]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"for": None}, "must expire"),
        ({"until": "2025-06-30"}, "either for"),
        ({"for": "0m"}, "for: the mute would be over already"),
        ({"for": "999999 weeks"}, "over 100 years"),
        ({"for": "soon"}, "for: 'soon' is not a length of time"),
        ({"for": None, "until": "2025-06-09"}, "until: the mute would be over already"),
        ({"for": None, "until": "9999-12-31"}, "over 100 years"),
        ({"reason": "  "}, "reason: must be 1 to 500"),
        ({"check": "pins"}, "check: 'pins' is not one of"),
        ({"watch": "other"}, "no watch is named 'other'"),
        ({"cells": "cu126"}, "cells: 'cu126' is not a glob"),
        ({"cell": "*"}, "cell: unknown key"),
    ],
)
def test_a_bad_mute_is_refused_by_name(quick_story, fields, complaint):
    with pytest.raises(UsageError, match=complaint):
        quick_story.mute(**fields)
    with pytest.raises(NotFoundError):
        quick_story.unmute(1)


def test_a_mute_drops_a_queued_reopening_and_its_end_sends_it(story, webhook):
    story.add_webhook(webhook)
    story.scan(pin())
    story.scan()
    for server in (story.github, story.slack, webhook):
        server.faults["*"] = Answer(503)
    story.scan(pin())
    mute_id = story.mute()
    for server in (story.github, story.slack, webhook):
        server.faults.clear()
    story.scan(pin(), times=2)
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [["Recovered"]])
    assert webhook.events == ["opened", "closed"] and not any(story.owed.values())
    story.unmute(mute_id)
    story.scan(pin())
    assert (story.issues, story.threads) == ([("open", ["Recovered:", "It"])], [["Recovered", "Back"]])
    assert webhook.events == ["opened", "closed", "opened"]


def test_a_reopening_that_arrived_before_a_mute_is_still_closed(quick_story):
    story = quick_story
    story.scan(pin())
    story.scan()
    story.github.lose_reply("PATCH *")
    story.slack.lose_reply("*postMessage")
    story.scan(pin())
    story.mute()
    story.scan(pin())
    story.scan()
    assert story.issues == [("closed", ["Recovered:", "It", "Recovered:"])]
    assert story.threads == [["Recovered", "Back", "Recovered"]]


def test_a_mute_of_one_incidents_cells_leaves_the_other_incident_of_the_finding(quick_story):
    story = quick_story
    story.tables["alerts"]["remind_after"] = "24h"
    story.scan(pin(LINUX))
    story.wait(days=2)
    story.mute(cells=[LINUX], **{"for": "1w"})
    story.scan(pin(LINUX, ARM))
    story.wait(days=1)
    story.scan(pin(LINUX, ARM))
    assert [incident.state for incident in story.incidents] == ["muted", "open"]
    assert story.threads == [[], ["Reminder"]] and story.incidents[0].timeline[-1].text == "Muted: being mirrored"
