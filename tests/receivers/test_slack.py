"""What is particular to Slack."""

import pytest

from tests.alerts.story import pin
from tests.support.receivers import Answer, block_texts, slack_error


@pytest.fixture
def story(quick_story):
    del quick_story.tables["github"]
    return quick_story


def test_lost_replies_repeat_neither_message_nor_note(story):
    story.slack.lose_reply("*postMessage")
    story.scan(pin())
    chatter = [story.slack.messages[0] | {"metadata": {}}] * 250
    story.slack.messages += chatter
    story.scan(pin())
    del story.slack.messages[1:251]
    story.slack.lose_reply("*postMessage")
    story.scan(times=2)
    assert story.threads == [["Recovered"]] and story.owed["slack"] == 0


def test_a_channel_given_by_name_is_known_by_its_id_after_one_post(story):
    story.tables["slack"]["channel"] = "#builds"
    story.scan(pin())
    story.slack.lose_reply("*postMessage")
    story.scan(pin(), pin(check="outranked"), times=2)
    story.scan()
    assert story.threads == [["Recovered"], ["Recovered"]] and story.slack.parents[0]["text"].startswith("Ended")


def test_without_the_history_scope_a_lost_reply_repeats_and_nothing_is_held_up(story):
    story.slack.faults["*conversations.*"] = slack_error("missing_scope")
    story.slack.lose_reply("*postMessage")
    story.scan(pin(), times=2)
    story.scan()
    assert story.threads == [[], ["Recovered"]]


@pytest.mark.parametrize(
    ("error", "threads"), [("edit_window_closed", [["Recovered"]]), ("message_not_found", [[], []])]
)
def test_a_message_that_cannot_be_edited_does_not_hold_up_recovery(story, error, threads):
    story.scan(pin())
    story.slack.faults["*chat.update"] = slack_error(error)
    story.scan()
    assert story.threads == threads and story.owed["slack"] == 0


@pytest.mark.parametrize(
    ("answer", "cause", "permanent"),
    [
        (slack_error("not_in_channel"), "not_in_channel (invite the app to the channel)", True),
        (slack_error("internal_error"), "internal_error", False),
        (Answer(200, "<html>Sign in</html>"), "an answer that is not Slack's", False),
    ],
)
def test_a_refused_message_names_its_cause_and_arrives_once_that_is_mended(story, answer, cause, permanent):
    story.slack.faults["*postMessage"] = answer
    story.scan(pin())
    assert [(failure.cause, failure.permanent) for failure in story.failures] == [(cause, permanent)]
    story.slack.faults.clear()
    story.scan(pin())
    assert story.threads == [[]]


def test_a_webhook_gets_notes_that_name_their_incident_and_its_url_stays_secret(story, caplog):
    caplog.set_level("DEBUG")
    story.tables["slack"] = {"webhook_url": story.slack.url + story.slack.HOOK}
    story.slack.faults["*"] = Answer(404, "no_service")
    story.scan(pin())
    assert [(failure.cause, failure.permanent) for failure in story.failures] == [("HTTP 404 no_service", True)]
    story.slack.faults.clear()
    story.scan(pin(), times=2)
    story.scan()
    opening, closing = story.slack.messages
    assert "nvidia-cudnn-cu12" in opening["text"] and "nvidia-cudnn-cu12" in block_texts(closing)[0]
    assert "secret-of-the-hook" not in caplog.text


def test_the_token_may_come_from_the_environment(story, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", story.tables["slack"].pop("token") + "\n")
    story.scan(pin())
    assert story.threads == [[]]


@pytest.mark.parametrize("through_webhook", [False, True])
def test_people_are_mentioned_on_opening_reopening_and_reminders(story, through_webhook):
    if through_webhook:
        story.tables["slack"] = {"webhook_url": story.slack.url + story.slack.HOOK}
    story.tables["slack"]["mention"] = ["u0123", "<!subteam^S0456>", "@here"]
    story.tables["alerts"]["remind_after"] = "1h"
    story.scan(pin(), times=4)
    story.ack()
    story.scan()
    story.scan(pin())
    mentioned = ["<@U0123> <!subteam^S0456> <!here>" in block_texts(message)[0] for message in story.slack.messages]
    assert mentioned == [True, True, False, False, True]
