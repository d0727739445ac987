"""Bringing a Slack thread up to date with its incident."""

import hashlib
import json
import logging
import time
import warnings
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from monitor.config.alerts import Slack
from monitor.incident import EventKind, Incident, IncidentState
from monitor.receivers.interface import AlertBatch, DeliveryError, Notification, ProbeResult, Receipts, Receiver, Thread
from monitor.receivers.slack import text
from monitor.receivers.slack.api import Posted, SlackApi, SlackError, channel_id
from monitor.receivers.slack.text import Payload
from monitor.receivers.wording import TEST_TEXT

log = logging.getLogger(__name__)

_CLOCK_SKEW = timedelta(minutes=10)
_BROADCAST = (EventKind.WORSENED, EventKind.RETURNED, EventKind.REMINDER)  # in an old thread these would go unseen


class _Lookup(NamedTuple):
    could_read: bool
    found: Posted | None = None


class SlackThreads(Receiver):
    def __init__(self, settings: Slack) -> None:
        self._settings, self._api = settings, SlackApi(settings)
        self._channel = settings.channel or ""

    def probe(self, *, send: bool) -> Iterator[ProbeResult]:
        api, channel = self._api, channel_id(self._channel)
        if not api.is_webhook:
            identity = api.identity()
            yield ProbeResult("ok", f"the token is that of {identity['user'] or identity['user_id']}")
        try:  # Slack refuses a message with no text, and says if it has another reason
            with warnings.catch_warnings(action="ignore"):  # as the library points out
                posted = api.post(self._channel, {"text": TEST_TEXT if send else ""})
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
        elif not channel_id(self._channel):
            hint = f" ({channel})" if channel else ""
            yield ProbeResult(
                "note", f"give the channel's ID{hint}, not its name, or a lost reply may repeat a message"
            )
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

    def has_arrived(self, batch: AlertBatch, notification: Notification) -> bool:
        return self._earlier_try(batch, batch.thread, notification) is not None

    def send(self, batch: AlertBatch, receipts: Receipts) -> None:
        thread, opening, payload = batch.thread, batch.first(EventKind.OPENED), self._parent(batch)
        is_adopted = thread.address is None and opening is None
        if thread.address is None:
            thread = self._start(batch, opening, payload)
            receipts.delivered([opening] if opening else [], thread)
        if self._parent_ts(thread) and thread.shown != _digest(payload):
            thread = self._edit(thread, payload)
        for note in batch.notes:
            # A job with no disk derives a note anew for as long as GitHub has not taken it.
            if not (is_adopted and thread.ref and self._search(thread.channel_id, note.key, parent=thread.ref).found):
                self._reply(batch, thread, note)
            receipts.delivered([note], thread)
        receipts.delivered(batch.notifications, thread)

    def preview(self, batch: AlertBatch) -> Iterator[tuple[str, str]]:
        place = f"in {self._channel}" if self._channel else "through the webhook"
        is_new = batch.first(EventKind.OPENED) is not None
        threaded = bool(self._channel and (is_new or batch.thread.ref))
        if is_new or threaded:
            action = "new message" if is_new else "edit of the message"
            yield f"Slack: {action} {place}", text.as_text(self._parent(batch))
        for note in batch.notes:
            payload = text.note(note, _incident(batch), self._settings.mention, threaded=threaded)
            yield f"Slack: {'reply' if threaded else 'message'} {place}", text.as_text(payload)

    def _parent(self, batch: AlertBatch) -> Payload:
        [links] = batch.links.values()
        return text.parent(_incident(batch), links, self._settings.mention)

    def _parent_ts(self, thread: Thread) -> str | None:
        return None if self._api.is_webhook else thread.ref

    def _channel_id(self, batch: AlertBatch, thread: Thread) -> str | None:
        """Tell where a thread's next post goes. A channel given by name has the ID that an earlier post got."""
        if self._parent_ts(thread):
            return thread.channel_id
        return channel_id(self._channel) or batch.channel_ids.get(self._channel)

    def _start(self, batch: AlertBatch, opening: Notification | None, payload: Payload) -> Thread:
        """Post the thread's first message, unless it is there already."""
        thread, incident = batch.thread, _incident(batch)
        if opening:
            posted = self._earlier_try(batch, thread, opening)
            is_wanted = posted is None
        else:  # adopted from a lost database, and taken as told unless the channel shows otherwise
            could_read, posted = self._search(self._channel_id(batch, thread), thread.key)
            is_wanted = could_read and posted is None and not incident.closed_at
            if is_wanted and incident.state is IncidentState.MUTED:
                return thread
        if is_wanted:
            posted, thread = self._api.post(self._channel, payload, thread.key), thread._replace(shown=_digest(payload))
        channel, ts = posted or (None, None)
        return thread._replace(address=self._channel, channel_id=channel, ref=ts)

    def _edit(self, thread: Thread, payload: Payload) -> Thread:
        """Edit the first message. An edit that Slack will never take must not hold up the notes."""
        try:
            self._api.update(Posted(thread.channel_id or "", thread.ref or ""), payload)
        except SlackError as error:
            if not error.is_about_this_call:
                raise
            log.warning("%s: a message could not be edited: %s", self._settings.name, error)
            return thread._replace(ref=None) if error.code == "message_not_found" else thread
        return thread._replace(shown=_digest(payload))

    def _reply(self, batch: AlertBatch, thread: Thread, note: Notification) -> None:
        if self._earlier_try(batch, thread, note):
            return
        parent = self._parent_ts(thread)
        payload = text.note(note, _incident(batch), self._settings.mention, threaded=bool(parent))
        options = {"thread_ts": parent, "reply_broadcast": note.kind in _BROADCAST} if parent else {}
        self._api.post(self._channel_id(batch, thread) or self._channel, payload, note.key, **options)

    def _earlier_try(self, batch: AlertBatch, thread: Thread, notification: Notification) -> Posted | None:
        if notification.tried_at is None:
            return None
        channel, oldest = self._channel_id(batch, thread), (notification.tried_at - _CLOCK_SKEW).timestamp()
        if notification.kind is EventKind.OPENED:
            return self._search(channel, thread.key, oldest).found
        return self._search(channel, notification.key, oldest, self._parent_ts(thread)).found

    def _search(self, channel: str | None, key: str, oldest: float = 0, parent: str | None = None) -> _Lookup:
        """Look for a message of the bot's. Where it may not read, it would sooner repeat a message than lose it."""
        if channel is None or self._api.is_webhook:
            return _Lookup(could_read=False)
        try:
            return _Lookup(True, self._api.find(channel, key, oldest, parent))
        except SlackError as error:
            if not error.is_about_this_call:
                raise
            return _Lookup(could_read=False)


def _incident(batch: AlertBatch) -> Incident:
    [incident] = batch.incidents.values()
    return incident


def _digest(payload: Payload) -> str:
    return hashlib.sha256(json.dumps(payload).encode()).hexdigest()[:16]
