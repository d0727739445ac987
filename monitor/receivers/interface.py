"""What a receiver is given, and what it offers. It has no database session.

A receiver's module defines `Settings`, a subclass of ReceiverSettings, and `connect(settings)`, which returns a
Receiver. Reading the configuration imports that module, so it loads any slow library in `connect`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from checks.model.report import timestamp
from monitor.config.alerts import GitHub, ReceiverSettings, Slack, receiver_module
from monitor.incident import EventKind, Incident, with_timestamps
from monitor.text import printable, redact

TIMEOUT = 15  # seconds that a receiver may stay silent in one request


class DeliveryError(Exception):
    """A receiver did not take something. A permanent error lasts until a person acts."""

    def __init__(self, cause: str, *, permanent: bool = False, wait: float | None = None) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.wait = wait  # seconds of silence that the receiver asked for

    @staticmethod
    def of_status(cause: str, status: int, wait: float | None) -> "DeliveryError":
        return DeliveryError(cause, permanent=wait is None and is_permanent(status), wait=wait)

    @staticmethod
    def no_answer(error: BaseException) -> "DeliveryError":
        """Name the innermost error, since the outer ones repeat the URL, which may be a secret."""
        while inner := error.__cause__ or error.__context__:
            error = inner
        return DeliveryError(f"no answer: {getattr(error, 'strerror', None) or error}")


class DeliveryFailure(NamedTuple):
    receiver: str
    watch: str
    cause: str
    permanent: bool
    next_try: datetime

    def __str__(self) -> str:
        outlook = "this needs a person; next" if self.permanent else "next"
        return (
            f"{self.receiver}: alerts of {self.watch} are not delivered: {self.cause} "
            f"({outlook} try from {timestamp(self.next_try)})"
        )

    def to_json(self) -> dict[str, Any]:
        return with_timestamps({name: value for name, value in self._asdict().items() if name != "watch"})


def explain(error: Exception, receiver: ReceiverSettings) -> DeliveryError:
    """Turn any error into one that is fit to store and show, even if the receiver's answer quoted a secret."""
    if not isinstance(error, DeliveryError):  # the libraries raise what they like at an answer that is not the API's
        return DeliveryError(f"an unexpected answer: {type(error).__name__}")
    cause = str(error)
    for secret in receiver.secrets:
        cause = cause.replace(secret.get_secret_value(), "…")
    return DeliveryError(printable(redact(cause))[:400], permanent=error.permanent, wait=error.wait)


def secret_of(settings: GitHub | Slack) -> str:
    if settings.secret is None:
        raise DeliveryError(str(settings.problem), permanent=True)
    return settings.secret.get_secret_value()


def is_permanent(status: int) -> bool:
    return 300 <= status < 500 and status not in (408, 409, 429)


class Thread(NamedTuple):
    """Where a receiver tells of an incident: an issue, or a message with its replies. It fills in all but `key`."""

    key: str  # the uid of its first incident
    address: str | None = None  # the repository or channel, as configured when it was started; None until then
    channel_id: str | None = None
    ref: str | None = None  # an issue's number or a message's `ts`
    url: str | None = None  # to which other receivers link
    shown: str | None = None  # a digest of what it shows


class Notification(NamedTuple):
    id: int
    incident_id: int
    kind: EventKind
    key: str  # the same in every try, and from any database
    text: str
    tried_at: datetime | None  # real time of the first earlier try, which may have arrived


@dataclass(frozen=True)
class AlertBatch:
    """All that waits for one thread. Only beyond `max_new_threads` does a thread have several incidents."""

    thread: Thread
    notifications: tuple[Notification, ...]  # oldest first
    incidents: Mapping[int, Incident]  # by id, as they stand now
    links: Mapping[int, Mapping[str, str]]  # for each incident, addresses by their labels
    has_ended: bool  # as far as this receiver is told: it may not hear of a return that is less severe
    channel_ids: Mapping[str, str] = field(default_factory=dict)  # by address, from the receiver's other threads

    @property
    def notes(self) -> list[Notification]:
        """What is said after the opening."""
        return [note for note in self.notifications if note.kind not in (EventKind.OPENED, EventKind.EDITED)]

    def first(self, kind: EventKind) -> Notification | None:
        return next((notification for notification in self.notifications if notification.kind is kind), None)


class Receipts(Protocol):
    """Stores what a receiver has done with a batch."""

    def delivered(self, notifications: Iterable[Notification], thread: Thread | None = None) -> None:
        """Take these out of the outbox, and store the thread as it now stands."""

    def dismissed(self, text: str) -> None:
        """Note in the timeline, once an episode, that a person has closed or deleted the thread."""


class ProbeResult(NamedTuple):
    """With a note, alerts arrive, but something is worth knowing. With a failure they do not."""

    outcome: Literal["ok", "note", "failed"]
    text: str


class Receiver(ABC):
    """Its methods raise DeliveryError. A batch may come again after a crash, a lost reply or a failure."""

    @abstractmethod
    def send(self, batch: AlertBatch, receipts: Receipts) -> None:
        """Deliver a batch. What gets no receipt stays in the outbox."""

    @abstractmethod
    def preview(self, batch: AlertBatch) -> Iterator[tuple[str, str]]:
        """Show what `send` would send, as headings and texts, without any request."""

    @abstractmethod
    def probe(self, *, send: bool) -> Iterator[ProbeResult]:
        """Try the credentials and permissions. Leave no trace, unless asked to `send` a test."""

    def has_arrived(self, batch: AlertBatch, notification: Notification) -> bool:
        """Tell whether an earlier try of an opening or reopening is known to have arrived."""
        return False

    def list_threads(self) -> Iterable[tuple[Incident, Thread]]:
        """Read a tracker's incidents back from its threads, oldest first."""
        return ()

    def close(self) -> None:  # noqa: B027 - most keep no connection
        """Close any connection."""


class OneWayReceiver(Receiver):
    """A receiver that can only be posted to. It gets each notification in order, at least once."""

    @abstractmethod
    def post(self, batch: AlertBatch, notification: Notification) -> None: ...

    @abstractmethod
    def describe(self, batch: AlertBatch, notification: Notification) -> tuple[str, str]: ...

    def tells(self, kind: EventKind) -> bool:
        return kind is not EventKind.EDITED

    def send(self, batch: AlertBatch, receipts: Receipts) -> None:
        for notification in batch.notifications:
            if self.tells(notification.kind):
                self.post(batch, notification)
            receipts.delivered([notification], batch.thread._replace(address=""))

    def preview(self, batch: AlertBatch) -> Iterator[tuple[str, str]]:
        return (self.describe(batch, note) for note in batch.notifications if self.tells(note.kind))


def connect(settings: ReceiverSettings) -> "closing[Receiver]":
    return closing(receiver_module(settings.type).connect(settings))


def probe(settings: ReceiverSettings, *, send: bool) -> Iterator[ProbeResult]:
    """Run a receiver's own trial, and end with its failure, if any. It leaves no trace unless asked to `send`."""
    try:
        with connect(settings) as receiver:
            yield from receiver.probe(send=send)
    except Exception as error:
        yield ProbeResult("failed", str(explain(error, settings)))
