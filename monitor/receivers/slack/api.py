"""Slack through slack-sdk: the Web API or a webhook, and what each failure means."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException
from itertools import islice
from typing import Any, NamedTuple

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from monitor import __version__
from monitor.config.alerts import Slack
from monitor.fetch.hosts import retry_after
from monitor.receivers.interface import TIMEOUT, DeliveryError, is_permanent, secret_of
from monitor.receivers.slack.text import INERT, Payload

_PAGES = 5  # of 200 messages, in a look for one of ours
_TRANSIENT = ("ratelimited", "rate_limited", "service_unavailable", "fatal_error", "internal_error", "request_timeout")
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_HINTS = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check the channel, and invite the app if it is private",
    "missing_scope": "the token lacks a scope; `nightly-monitor alerts test` says which",
    "invalid_auth": "the token is wrong",
}
_QUIET = logging.Logger("slack", logging.CRITICAL)  # the library would log failures a second time, with their URLs


class SlackError(DeliveryError):
    def __init__(self, status: int, error: str, headers: Mapping[str, Any]) -> None:
        self.code = error if re.fullmatch(r"\w{1,60}", error) else ""  # anything else is some proxy's page
        wait = retry_after({name.lower(): value for name, value in headers.items()}.get("retry-after"))
        if wait is None and (status == 429 or error in _TRANSIENT[:2]):
            wait = 60
        permanent = is_permanent(status) or (status == 200 and self.code not in ("", *_TRANSIENT))
        # Worth doing without: the call will never work, though others may.
        self.is_about_this_call = permanent and not wait and status != 401 and error not in _BAD_TOKEN
        cause = self.code if status == 200 else f"HTTP {status} {self.code}".strip()
        hint = f" ({_HINTS[error]})" if error in _HINTS else ""
        super().__init__((cause or "an answer that is not Slack's") + hint, permanent=permanent and not wait, wait=wait)


class Posted(NamedTuple):
    channel: str
    ts: str


class SlackApi:
    """Every method raises DeliveryError."""

    def __init__(self, settings: Slack) -> None:
        self._settings = settings
        self.is_webhook = settings.webhook_url is not None
        self._options: dict[str, Any] = {
            "retry_handlers": [],  # the default posts again when a reply is lost
            "timeout": TIMEOUT,
            "logger": _QUIET,
            "user_agent_prefix": f"nightly-monitor/{__version__}",
        }

    @cached_property
    def _web(self) -> WebClient:
        base_url = f"{self._settings.api_url}/" if self._settings.api_url else WebClient.BASE_URL
        return WebClient(secret_of(self._settings), base_url, **self._options)

    def post(self, channel: str, payload: Payload, key: str = "", **options: Any) -> Posted | None:
        """Post a message. Returns None from a webhook, which does not say what it posted."""
        with _delivery_errors():
            if self.is_webhook:
                answer = WebhookClient(secret_of(self._settings), **self._options).send_dict(payload | INERT)
                if answer.status_code != 200:
                    raise SlackError(answer.status_code, answer.body or "", answer.headers)
                return None
            metadata = {"event_type": "nightly_monitor_alert", "event_payload": {"key": key}}
            reply = self._web.chat_postMessage(channel=channel, metadata=metadata, **payload, **INERT, **options)
            return Posted(reply["channel"], reply["ts"])

    def update(self, message: Posted, payload: Payload) -> None:
        with _delivery_errors():
            self._web.chat_update(channel=message.channel, ts=message.ts, parse="none", **payload)

    def find(self, channel: str, key: str, oldest: float = 0, thread: str | None = None) -> Posted | None:
        """Find our message with this key, among the channel's newest or in a thread."""
        query: dict[str, Any] = {"channel": channel, "oldest": f"{oldest:.0f}", "include_all_metadata": True}
        with _delivery_errors():
            if thread:
                pages = self._web.conversations_replies(ts=thread, limit=200, **query)
            else:
                pages = self._web.conversations_history(limit=200, **query)
            for page in islice(pages, _PAGES):
                for message in page["messages"]:
                    if message.get("metadata", {}).get("event_payload", {}).get("key") == key:
                        return Posted(channel, message["ts"])
        return None

    def identity(self) -> SlackResponse:
        with _delivery_errors():
            return self._web.auth_test()


def channel_id(channel: str | None) -> str | None:
    """Return the channel if it is an ID. Names are in lower case, and only posting takes one."""
    return channel if re.fullmatch(r"[CGD][A-Z0-9]+", channel or "") else None


@contextmanager
def _delivery_errors() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        reply = error.response
        cause = reply.data.get("error") if isinstance(reply.data, dict) else None
        raise SlackError(reply.status_code, str(cause or ""), reply.headers) from None
    except (OSError, HTTPException) as error:
        raise DeliveryError.no_answer(error) from None
