"""Trying a Slack token or webhook, for `alerts test`."""

import time
import warnings
from collections.abc import Iterator

from monitor.config.alerts import Slack
from monitor.receivers.interface import TEST_TEXT, DeliveryError, ProbeResult
from monitor.receivers.slack.api import SlackApi, SlackError, channel_id


def probe(settings: Slack, send: bool) -> Iterator[ProbeResult]:
    api, channel = SlackApi(settings), channel_id(settings.channel)
    if not api.is_webhook:
        identity = api.identity()
        yield ProbeResult("ok", f"the token is that of {identity['user'] or identity['user_id']}")
    try:  # Slack refuses a message with no text, and says if it has another reason
        with warnings.catch_warnings(action="ignore"):  # as the library points out
            posted = api.post(settings.channel or "", {"text": TEST_TEXT if send else ""})
    except SlackError as error:
        if error.code == "missing_scope":
            raise DeliveryError("missing_scope: the token needs chat:write") from None
        if send or error.code not in ("no_text", "missing_text_or_fallback_or_attachments"):
            raise
        yield ProbeResult("ok", "an empty message is refused only for being empty; --send posts a real one")
    else:
        channel = posted.channel if posted else None
        yield ProbeResult("ok", "it posted a test message")
    if api.is_webhook:
        yield ProbeResult("note", "a webhook cannot thread or edit, and repeats a message whose reply was lost")
    elif not channel_id(settings.channel):
        hint = f" ({channel})" if channel else ""
        yield ProbeResult("note", f"give the channel's ID{hint}, not its name, or a lost reply may repeat a message")
    if channel:
        try:
            api.find(channel, TEST_TEXT, oldest=time.time())
        except SlackError as error:
            if not error.permanent:
                raise
            needs = "membership and channels:history (groups:history for a private channel)"
            yield ProbeResult("note", f"{error.code}: without {needs}, a message whose reply was lost is repeated")
        else:
            yield ProbeResult("ok", "it can read the channel, to find a message whose reply was lost")
