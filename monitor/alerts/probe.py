"""Trying each receiver's credentials and permissions, for `alerts test`."""

import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from monitor.alerts.failures import Refusal, explain
from monitor.alerts.github_api import MOST_LISTED, GitHubApi
from monitor.alerts.slack_api import SlackApi, SlackRefusal, channel_id
from monitor.config.alerts import GitHub, Slack

TEST_TEXT = "This is a test of nightly-monitor's alerts. Nothing is wrong."


class Result(NamedTuple):
    """With a note, alerts arrive, but something is worth knowing. With a failure they do not."""

    outcome: Literal["ok", "note", "failed"]
    text: str


def probe(settings: GitHub | Slack, *, send: bool) -> Iterator[Result]:
    """Leaves no trace at the receiver, unless it is to `send` a test."""
    try:
        yield from _github(settings, send) if isinstance(settings, GitHub) else _slack(settings, send)
    except Exception as error:  # the libraries raise what they like at an answer that is not the API's
        yield Result("failed", str(explain(error, settings.secret)))


def _github(settings: GitHub, send: bool) -> Iterator[Result]:
    with closing(GitHubApi(settings)) as api, api.refusals():
        if api.login:
            yield Result("ok", f"the token writes as {api.login}")
        else:
            yield Result(
                "note",
                f"the token is a bot's and cannot ask its name, so issues of any bot among the newest {MOST_LISTED} "
                'may count as its own: set author, such as "github-actions[bot]"',
            )
        repo = api.repo(settings.repo)
        if repo.archived or repo.has_issues is False:
            raise Refusal("the repository is archived" if repo.archived else "issues are turned off in the repository")
        repo.get_issues().get_page(0)
        yield Result("ok", "it can read the repository's issues")
        if not send:
            if settings.labels and repo.permissions and not repo.permissions.push:
                yield Result("note", "without push access, GitHub may drop the labels")
            yield Result("note", "only a write shows whether it may write issues: --send files one and closes it")
            return
        issue = repo.create_issue("Test of nightly-monitor's alerts", TEST_TEXT, labels=list(settings.labels))
        issue.edit(state="closed", state_reason="not_planned")
        yield Result("ok", f"it filed and closed {issue.html_url}")
        if not api.wrote(issue):
            yield Result("failed", f"it wrote as {issue.user.login}, and would not find its issues: correct author")
        if {label.lower() for label in settings.labels} - {label.name.lower() for label in issue.labels}:
            yield Result("note", "GitHub dropped the labels: they need push access")


def _slack(settings: Slack, send: bool) -> Iterator[Result]:
    api, channel = SlackApi(settings), channel_id(settings.channel)
    if not api.is_webhook:
        identity = api.identity()
        yield Result("ok", f"the token is that of {identity['user'] or identity['user_id']}")
    try:  # Slack refuses a message with no text, and says if it has another reason
        with warnings.catch_warnings(action="ignore"):  # as the library points out
            posted = api.post(settings.channel or "", {"text": TEST_TEXT if send else ""})
    except SlackRefusal as refusal:
        if refusal.error == "missing_scope":
            raise Refusal("missing_scope: the token needs chat:write") from None
        if send or refusal.error not in ("no_text", "missing_text_or_fallback_or_attachments"):
            raise
        yield Result("ok", "an empty message is refused only for being empty; --send posts a real one")
    else:
        channel = posted.channel if posted else None
        yield Result("ok", "it posted a test message")
    if api.is_webhook:
        yield Result("note", "a webhook cannot thread or edit, and repeats a message whose reply was lost")
    elif not channel_id(settings.channel):
        hint = f" ({channel})" if channel else ""
        yield Result("note", f"give the channel's ID{hint}, not its name, or a lost reply may repeat the first message")
    if channel:
        try:
            api.find(channel, TEST_TEXT, oldest=time.time())
        except SlackRefusal as refusal:
            if not refusal.permanent:
                raise
            needs = "membership and channels:history (groups:history for a private channel)"
            yield Result("note", f"{refusal.error}: without {needs}, a message whose reply was lost is repeated")
        else:
            yield Result("ok", "it can read the channel, to find a message whose reply was lost")
