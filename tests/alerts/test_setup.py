"""The configuration of receivers, and `alerts test`."""

import json

import pytest

from monitor.config.alerts import GitHub, Slack
from monitor.config.load import load_config
from monitor.errors import UsageError
from monitor.receivers.interface import probe
from tests.support.receivers import Answer, slack_error

WATCH = '[[watch]]\nname = "nightly"\nkind = "pip"\ninstall = ["torch"]\nindex = "http://127.0.0.1/unused"\n'
HOOK = {"type": " Webhook", "url": "http://127.0.0.1/hush"}


def write(folder, tables):
    lines = [
        f"[{name}]\n" + "\n".join(f"{k} = {json.dumps(v)}" for k, v in keys.items()) for name, keys in tables.items()
    ]
    (folder / "monitor.toml").write_text("\n".join([WATCH, *lines]))
    return folder / "monitor.toml"


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"alerts": {"open_after": 0}}, "open_after: must be 1 scan or more"),
        ({"github": {"repo": "builds"}}, "repo: must be an owner and a name"),
        ({"github": {"repo": "a/b", "token": "Bearer hush"}}, "token: must be the token alone"),
        ({"github": {"repo": "a/b", "api_url": "http://me:hush@127.0.0.1"}}, "api_url: must not hold"),
        ({"github": {"repo": "a/b", "app_id": 7}}, "needs both app_id and private_key"),
        ({"github": {"repo": "a/b", "app_id": 7, "private_key": "hush.pem"}}, "not its path"),
        ({"slack": {"token": "hush"}}, "needs a channel"),
        ({"slack": {"webhook_url": "127.0.0.1/hush"}}, "webhook_url: is not an http"),
        ({"slack": {"webhook_url": "http://127.0.0.1/hush"}, "watch.slack": {"channel": "C1"}}, "not both"),
        ({"alerts": {"remind_after": "0h"}}, 'remind_after: must be a time such as "24h", or "never"'),
        ({"slack": {"channel": "C1", "mention": ["@sam"]}}, "mention: '@sam' is not the ID"),
        ({"github": {"repo": "a/b", "assignees": ["acme/team"]}}, "is not the login of a user"),
        ({"service": {"token": "hush"}}, "token: must be 16 or more"),
        ({"receiver": {"type": "webhook"}}, "with double brackets"),
        (
            {"[receiver]": {"url": "http://127.0.0.1/hush"}},
            "receiver 1: type: must be one of apprise, github, slack, web",
        ),
        ({"[receiver]": {"type": "webhook", "name": "pager"}}, "receiver 'pager': url: is required"),
        ({"[receiver]": {"type": "webhook", "url": "hush"}}, "url: is not an http"),
        ({"[receiver]": {"type": "apprise", "url": "hush"}}, "url: is not one address for Apprise"),
        ({"[receiver]": HOOK | {"secrets": "hush"}}, "secrets: unknown key; did you mean secret"),
        ({"[receiver]": HOOK | {"checks": ["ncl-*"]}}, "checks: 'ncl-.' matches none of"),
        ({"[receiver]": HOOK | {"watches": ["other"]}}, "watches: 'other' matches none of nightly"),
        ({"slack": {"channel": "C1"}, "[receiver]": HOOK | {"name": "Slack"}}, "two receivers are named 'slack'"),
    ],
)
def test_bad_settings_are_named_without_their_secrets(tmp_path, tables, complaint):
    with pytest.raises(UsageError, match=complaint) as caught:
        load_config(write(tmp_path, tables))
    assert "hush" not in str(caught.value)


def test_a_watch_overrides_and_takes_back_shared_keys(tmp_path):
    tables = {
        "github": {"repo": "acme/builds", "labels": ["nightly"]},
        "slack": {"webhook_url": "http://127.0.0.1/hook"},
        "watch.github": {"repo": " https://github.test/acme/vision.git "},
        "watch.slack": {"webhook_url": "", "channel": "C2"},
    }
    [watch] = load_config(write(tmp_path, tables)).watch
    assert (watch.github.repo, watch.github.labels, watch.slack.webhook_url) == ("acme/vision", ("nightly",), None)


def test_the_command_leaves_no_trace_and_fails_on_what_is_lacking(cli, tmp_path, quick_story):
    story = quick_story
    write(tmp_path, story.tables)
    done = cli("alerts", "test")
    assert done.returncode == 0 and "writes as watcher" in done.stdout, done.stdout
    assert not (story.github.issues or story.slack.messages or done.stderr)
    story.slack.faults["*postMessage"] = slack_error("missing_scope")
    done = cli("alerts", "test")
    assert done.returncode == 1 and "needs chat:write" in done.stdout and "secret-of" not in done.stdout + done.stderr


def test_sending_shows_what_only_a_write_can(quick_story):
    github, settings = quick_story.github, GitHub(**quick_story.tables["github"], labels=["nightly"])
    github.may_label = False
    assert list(probe(settings, send=True))[-1] == ("note", "GitHub dropped the labels: they need push access")
    assert quick_story.issues == [("closed", [])]
    github.faults["POST *"] = Answer(403, {"message": "Resource not accessible by personal access token"})
    outcome, text = list(probe(settings, send=True))[-1]
    assert outcome == "failed" and "write access to issues" in text


def test_sending_fails_if_the_issue_that_was_just_filed_is_not_listed(quick_story):
    settings = GitHub(**quick_story.tables["github"])
    assert list(probe(settings, send=True))[-1] == (
        "ok",
        "it finds that issue among its own, so it will file none twice",
    )
    quick_story.github.faults["GET */issues"] = Answer(200, [])
    outcome, text = list(probe(settings, send=True))[-1]
    assert outcome == "failed" and "could file an incident twice" in text


def test_slack_lacks_that_only_risk_a_repeat_are_notes(quick_story):
    slack = quick_story.slack
    slack.faults["*history"] = slack_error("missing_scope")
    results = list(probe(Slack(**quick_story.tables["slack"] | {"channel": "#builds"}), send=True))
    assert [outcome for outcome, _ in results] == ["ok", "ok", "note", "note"]
    assert "(C100)" in results[2].text and "channels:history" in results[3].text
    assert [outcome for outcome, _ in probe(Slack(webhook_url=slack.url + slack.HOOK), send=False)] == ["ok", "note"]
