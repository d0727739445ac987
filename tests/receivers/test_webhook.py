import hashlib
import hmac

import pytest

from monitor.alerts.preview import preview
from monitor.receivers.interface import probe
from tests.alerts.story import ARM, LINUX, pin, report
from tests.support.receivers import HANG_UP, Answer


@pytest.fixture
def story(quick_story, webhook):
    quick_story.only(type="webhook", name="pager", url=webhook.url + webhook.HOOK)
    return quick_story


def test_a_whole_life_is_its_events_in_order_and_an_edit_is_none(story, webhook):
    story.public_url = "https://monitor.test"
    for findings in ([pin()], [pin(summary="other words")], [pin(LINUX, ARM)], [], [pin()]):
        story.scan(*findings)
    assert webhook.events == ["opened", "changed", "closed", "opened"] and len(webhook.posts) == 4
    first, _, closed, _ = incidents = [post.fields["incident"] for post in webhook.posts]
    assert len({(incident["id"], incident["key"]) for incident in incidents}) == 1
    assert (first["packages"], first["cells"], first["state"]) == (["nvidia-cudnn-cu12"], [LINUX], "open")
    assert (closed["end_reason"], first["links"]["Incident"]) == ("recovered", "https://monitor.test/incidents/1")
    assert "X-Hub-Signature-256" not in webhook.posts[0].headers


def test_a_lost_reply_is_repeated_with_the_same_id_before_what_follows(story, webhook):
    webhook.lose_reply("POST *")
    story.scan(pin())
    story.scan()
    assert [post.fields["event"] for post in webhook.posts] == ["opened", "opened", "closed"]
    assert webhook.events == ["opened", "closed"]


def test_the_signature_is_the_hmac_of_the_very_bytes_sent(story, webhook):
    story.receivers[0]["secret"] = "sésame"
    story.scan(pin(summary="漢字 \ud800"))
    [post] = webhook.posts
    expected = hmac.new("sésame".encode(), post.body.encode(), hashlib.sha256).hexdigest()
    assert post.headers["X-Hub-Signature-256"] == f"sha256={expected}"


@pytest.mark.parametrize(
    ("answer", "cause", "permanent", "pause"),
    [
        (Answer(503, "/hooks/secret-of-the-path is down"), "HTTP 503", False, 0),
        (Answer(404), "HTTP 404", True, 0),
        (Answer(429, "", (("Retry-After", 90),)), "HTTP 429", False, 90),
        (Answer(307, "", (("Location", "/elsewhere"),)), "HTTP 307 (redirects are not followed", True, 0),
        (HANG_UP, "no answer", False, 0),
    ],
)
def test_a_failure_names_its_cause_and_not_the_address(story, webhook, answer, cause, permanent, pause):
    webhook.faults["*"] = answer
    story.scan(pin())
    [failure] = story.failures
    assert failure.cause.startswith(cause) and "secret-of" not in f"{failure} {story.health['pager']}"
    assert (failure.permanent, (failure.next_try - story.now).seconds, len(webhook.requests)) == (permanent, pause, 1)
    webhook.faults.clear()
    story.scan(pin())
    assert webhook.events == ["opened"]


def test_a_dry_run_and_a_test_post_nothing_unless_asked(story, webhook):
    shown = preview(story.database, [report(story.now, [pin()])], story.config)
    assert "=== webhook pager: POST ===" in shown and '"event": "opened"' in shown and "secret-of" not in shown
    [settings] = story.config.receiver
    assert [result.outcome for result in probe(settings, send=False)] == ["note"] and not webhook.requests
    assert [result.outcome for result in probe(settings, send=True)] == ["ok"] and webhook.events == ["test"]
    webhook.faults["*"] = Answer(401)
    assert list(probe(settings, send=True)) == [("failed", "HTTP 401")]
