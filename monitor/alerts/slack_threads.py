"""Bringing a Slack thread up to date with its incident."""

import hashlib
import json
import logging
from datetime import UTC, datetime, timedelta

from sqlmodel import Session, col, select

from monitor.alerts import slack_text, store
from monitor.alerts.model import Incident, Kind
from monitor.alerts.parcels import Parcel, Round, withdraw_muted
from monitor.alerts.slack_api import Posted, SlackApi, SlackRefusal, channel_id
from monitor.alerts.slack_text import Payload
from monitor.alerts.tables import SLACK, Message, Thread
from monitor.config.alerts import Slack

log = logging.getLogger(__name__)

_CLOCK_SKEW = timedelta(minutes=10)


class SlackThreads:
    def __init__(self, round: Round, settings: Slack) -> None:
        self._round, self._api = round, SlackApi(settings)
        self._channel = settings.channel or ""

    def close(self) -> None:
        """slack-sdk keeps no connection."""

    def send(self, parcel: Parcel) -> None:
        """Raises Refusal; what was sent before that stays sent."""
        thread = parcel.thread
        incident = parcel.incidents[thread.incident_id]
        with self._round.database.read() as session:
            url = store.issue_url(session, thread.incident_id)
            known_id = self._channel_id(session)
        payload = slack_text.parent(thread.incident_id, incident, url, self._round.config)
        is_adopted = thread.address is None and not parcel.first(Kind.OPENED)
        if thread.address is None and not self._start(parcel, incident, payload, known_id):
            return
        if thread.ref and not self._api.is_webhook and thread.shown != _digest(payload):
            self._edit(thread, payload)
        for message, _ in parcel.notes:
            # A job with no disk derives a note anew for as long as GitHub has not taken it.
            if not (is_adopted and thread.ref and self._look(thread.channel_id, message.key, parent=thread.ref)[1]):
                self._note(message, thread, incident, known_id)
            self._round.receipt([message], [thread])
        self._round.receipt(parcel.messages, [thread])

    def _channel_id(self, session: Session) -> str | None:
        """For a channel given by name, the ID that an earlier post was answered with."""
        earlier = select(Thread.channel_id).where(
            Thread.receiver == SLACK, Thread.address == self._channel, col(Thread.channel_id).is_not(None)
        )
        return channel_id(self._channel) or session.exec(earlier.order_by(col(Thread.incident_id).desc())).first()

    def _start(self, parcel: Parcel, incident: Incident, payload: Payload, channel: str | None) -> bool:
        """False if there is to be no thread after all."""
        thread, opening = parcel.thread, parcel.first(Kind.OPENED)
        if opening:
            posted = self._earlier_try(opening, channel, thread.key)
            is_wanted = posted is None
        else:  # adopted from a lost database, and taken as told unless the channel shows otherwise
            could_look, posted = self._look(channel, thread.key)
            is_wanted = could_look and posted is None and not incident.closed_at
        if is_wanted and parcel.muted:
            with self._round.write() as session:
                withdraw_muted(session, parcel)
            return False
        if is_wanted:
            self._mark_tried(opening or parcel.messages[0])
            posted = self._api.post(self._channel, payload, thread.key)
            thread.shown = _digest(payload)
        thread.address = self._channel
        thread.channel_id, thread.ref = posted or (None, None)
        self._round.receipt([opening] if opening else [], [thread])
        return True

    def _edit(self, thread: Thread, payload: Payload) -> None:
        """An edit is a courtesy: one that Slack will never take must not hold up the notes."""
        try:
            self._api.update(Posted(thread.channel_id or "", thread.ref or ""), payload)
        except SlackRefusal as refusal:
            if not refusal.is_about_this_call:
                raise
            log.warning("slack: a message of %s could not be edited: %s", self._round.watch.name, refusal)
            if refusal.error == "message_not_found":
                thread.ref = None
        else:
            thread.shown = _digest(payload)

    def _note(self, message: Message, thread: Thread, incident: Incident, channel: str | None) -> None:
        parent = None if self._api.is_webhook else thread.ref
        channel = thread.channel_id if parent else channel
        if self._earlier_try(message, channel, message.key, parent):
            return
        self._mark_tried(message)
        payload = slack_text.note(message, incident, threaded=bool(parent))
        # Bad news in an old thread would go unseen.
        loud = message.kind in (Kind.WORSENED, Kind.RETURNED)
        options = {"thread_ts": parent, "reply_broadcast": loud} if parent else {}
        self._api.post(channel or self._channel, payload, message.key, **options)

    def _mark_tried(self, message: Message) -> None:
        """Stored before the post, so that whoever finds it after a crash looks first."""
        if message.tried_at is None:
            with self._round.write() as session:
                session.get_one(Message, message.id).tried_at = datetime.now(UTC)

    def _earlier_try(self, message: Message, channel: str | None, key: str, parent: str | None = None) -> Posted | None:
        if message.tried_at is None:
            return None
        return self._look(channel, key, (message.tried_at - _CLOCK_SKEW).timestamp(), parent)[1]

    def _look(
        self, channel: str | None, key: str, oldest: float = 0, parent: str | None = None
    ) -> tuple[bool, Posted | None]:
        """Whether the bot may read the channel, and what it found. Unable to look, it would sooner repeat than lose."""
        if channel is None or self._api.is_webhook:
            return False, None
        try:
            return True, self._api.find(channel, key, oldest, parent)
        except SlackRefusal as refusal:
            if not refusal.is_about_this_call:
                raise
            return False, None


def _digest(payload: Payload) -> str:
    return hashlib.sha256(json.dumps(payload).encode()).hexdigest()[:16]
