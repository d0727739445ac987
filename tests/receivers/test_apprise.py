"""Apprise itself, against a real SMTP server and stand-ins for chat services."""

import inspect
import json
import re
from importlib import import_module

import pytest
import sqlalchemy as sa
from apprise.plugins import opsgenie, pagerduty
from apprise.plugins.discord import NotifyDiscord

from checks.model.finding import Link
from monitor.alerts.preview import preview
from monitor.history.tables import IncidentRow, ThreadRow
from monitor.receivers.apprise import PAGER_KEYS
from monitor.receivers.interface import probe
from tests.alerts.story import ARM, GOOD, LINUX, pin, report
from tests.receivers.test_text import HOSTILE
from tests.support.receivers import Answer

WORDS = {"package": HOSTILE, "summary": HOSTILE, "evidence": (HOSTILE,), "fix": HOSTILE}


@pytest.fixture
def story(quick_story, mail):
    quick_story.only(type="apprise", name="email", url=mail.url)
    return quick_story


def test_an_email_tells_the_cause_and_another_its_end(story, mail):
    workaround = f"pip install torch=={GOOD} --index-url https://index.test/cu126"
    links = (Link("torch commits", "https://git.test/compare/1a...2b"),)
    story.scan(pin(workaround=workaround, workaround_cell=LINUX, links=links, since_or_earlier=True), times=2)
    story.scan()
    title = (
        "[nightly] torch needs nvidia-cudnn-cu12==9.5.1.17, which the cu126 index does not list "
        f"({LINUX}, since 2025-06-09 or earlier)"
    )
    assert mail.subjects == [title, f"Recovered: {title}"] and mail.mails[0]["To"] == "oncall@example.test"
    assert mail.mails[0].get_content().replace("\r\n", "\n").strip() == (
        f"""\
Error, first seen 2025-06-10 16:20 UTC.

Cells: {LINUX}

torch needs nvidia-cudnn-cu12==9.5.1.17, which the cu126 index does not list. Since 2025-06-09 or earlier.

- torch 2.8.0.dev20250610+cu126 -> nvidia-cudnn-cu12==9.5.1.17
- nearest listed: 9.1.0.70

Fix: Upload nvidia-cudnn-cu12 9.5.1.17 to the cu126 index.

Workaround on {LINUX}: {workaround}

torch commits: https://git.test/compare/1a...2b"""
    )


def test_a_refused_mail_and_one_whose_reply_was_lost_are_sent_again(story, mail):
    mail.refusal = "451 Try again later"
    story.scan(pin())
    assert story.failures and not mail.mails
    mail.refusal, mail.afterwards = None, lambda: True
    story.scan(pin())
    story.scan()
    assert [subject.startswith("Recovered") for subject in mail.subjects] == [False, False, True]
    assert story.failures == [] and not any(story.owed.values())


@pytest.mark.parametrize("option", ["", "&format=html"])
def test_outside_text_stays_text_in_an_email(story, mail, option):
    story.receivers[0]["url"] += option
    story.scan(pin(**WORDS | {"summary": f"x\r\nBcc: someone@example.test {HOSTILE}"}))
    [sent] = mail.mails
    text = sent["Subject"] + sent.get_body().get_content()
    assert (
        "octocat" in text and sent["Bcc"] is None and sent.get_body().get_content_subtype() == (option[8:] or "plain")
    )
    assert not re.search(r"@\w|<img|<!|://evil|www\.|\x1b|\x00", text)


def test_outside_text_stays_text_in_discord_and_fits(story, webhook, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", webhook.url)
    story.receivers[0]["url"] = f"discord://{'1' * 18}/{'t' * 60}"
    story.scan(*(pin(**WORDS | {"package": f"{number} @everyone <@&12>"}) for number in range(5)))
    [post] = webhook.posts
    assert "octocat" in post.body and "allow_mentions" not in post.fields
    assert len(post.fields["content"]) <= 2000
    assert not re.search(r"@\w|<@&|<!|://evil|\\u001b", json.dumps(post.fields))
    assert not re.search(r"\*b\*|_i_|\]\(", re.sub(r"`.*?`", "", post.fields["content"]))


def a_long_incident(story):
    """It is reminded of, acknowledged and mended, and then returns and is mended for another reason."""
    story.tables["alerts"]["remind_after"] = "24h"
    story.scan(pin())
    story.wait(days=2)
    story.scan(pin())
    story.ack()
    story.scan()
    story.scan(pin())
    story.scan(verdicts={LINUX: "retired"})
    assert story.failures == [] and not any(story.owed.values())


def test_pagerduty_gets_one_alert_which_its_end_resolves(story, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url + webhook.HOOK)
    story.receivers[0]["url"] = "pagerduty://integration@apikey"
    a_long_incident(story)
    story.scan(pin(check="gpu-dropped"))
    assert [post.fields["event_action"] for post in webhook.posts] == ["trigger", "resolve"] * 2 + ["trigger"]
    *same, other = (post.fields["dedup_key"] for post in webhook.posts)
    assert len(set(same)) == 1 and other not in same


def test_a_new_database_resolves_the_alert_of_a_lost_one_which_has_no_issue(story, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url + webhook.HOOK)
    story.receivers[0]["url"] = "pagerduty://integration@apikey"
    story.scan(pin())
    story.lose_database()
    story.scan(pin())
    story.scan()
    assert [post.fields["event_action"] for post in webhook.posts] == ["trigger", "trigger", "resolve"]
    assert len({post.fields["dedup_key"] for post in webhook.posts}) == 1


def test_two_open_incidents_that_began_in_the_same_cell_are_two_alerts(story, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url + webhook.HOOK)
    story.receivers[0]["url"] = "pagerduty://integration@apikey"
    for cells in ([LINUX], [LINUX, ARM], [ARM]):
        story.scan(pin(*cells))
    story.wait(days=8)
    story.scan(pin(LINUX, ARM))
    assert len({post.fields["dedup_key"] for post in webhook.posts}) == len(story.incidents) == 2


def test_an_end_that_is_delivered_late_does_not_resolve_a_later_incident(story, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url + webhook.HOOK)
    story.receivers[0]["url"] = "misspelled://integration@apikey"
    story.scan(pin())
    story.scan()
    story.wait(days=8)
    story.receivers[0]["url"] = "pagerduty://integration@apikey"
    story.scan(pin())
    last_heard = {post.fields["dedup_key"]: post.fields["event_action"] for post in webhook.posts}
    assert sorted(last_heard.values()) == ["resolve", "trigger"]


def test_an_incident_whose_uid_has_one_part_pages_under_all_of_it(story, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", webhook.url + webhook.HOOK)
    story.receivers[0]["url"] = "pagerduty://integration@apikey"
    story.store(pin())
    with story.database.write() as session:
        session.exec(sa.update(IncidentRow).values(uid="0123456789abcdef"))
        session.exec(sa.update(ThreadRow).values(key="0123456789abcdef"))
    story.scan()
    heard = [(post.fields["event_action"], post.fields["dedup_key"]) for post in webhook.posts]
    assert heard == [(action, "nightly-monitor-0123456789abcdef") for action in ("trigger", "resolve")]


def test_opsgenie_gets_one_alert_which_is_closed_by_its_alias(story, webhook, monkeypatch):
    monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, "us", f"{webhook.url}/v2/alerts")
    monkeypatch.setattr(
        webhook, "serve", lambda request: webhook.posts.append(request) or Answer(202, {"requestId": "r"})
    )
    story.receivers[0]["url"] = "opsgenie://apikey"
    a_long_incident(story)
    alias = webhook.posts[0].fields["alias"]
    assert [post.path for post in webhook.posts] == ["/v2/alerts", f"/v2/alerts/{alias}/close"] * 2
    assert webhook.posts[1].fields["identifierType"] == "alias"


@pytest.mark.parametrize(("module", "setting"), PAGER_KEYS.items())
def test_each_pager_has_the_settings_that_are_set_on_it(module, setting):
    plugin = import_module(f"apprise.plugins.{module}")
    [service] = (kind for name, kind in vars(plugin).items() if name.lower() == f"notify{module}")
    assert setting in inspect.signature(service).parameters and "map" in service.template_args["action"]["values"]


def test_the_address_stays_secret(story, webhook):
    story.receivers[0]["url"] = webhook.url.replace("http://", "json://me:open-sesame@") + webhook.HOOK
    webhook.faults["*"] = Answer(500, "open-sesame")
    shown = preview(story.database, [report(story.now, [pin()])], story.config)
    story.scan(pin())
    assert "message by JSON" in shown and "500" in story.failures[0].cause
    assert not re.search("sesame|secret-of", f"{shown} {story.failures}")


def test_a_test_says_what_the_address_is_and_sends_only_if_asked(story, mail):
    [settings] = story.config.receiver
    assert next(probe(settings, send=False)) == ("ok", "Apprise reads the address as E-Mail") and not mail.mails
    assert [result.outcome for result in probe(settings, send=True)] == ["ok", "ok"] and len(mail.mails) == 1
    story.receivers[0]["url"] = "nosuchservice://open-sesame"
    [result] = probe(story.config.receiver[0], send=False)
    assert result == ("failed", "Apprise cannot use url: check its scheme and its parts")
    assert "would fail" in preview(story.database, [report(story.now, [pin()])], story.config)
