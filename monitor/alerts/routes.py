"""Which settings deliver each watch's notifications, also once the watch has left the configuration."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlmodel import Session, col, select

from monitor.alerts.store import ended_watches
from monitor.alerts.tables import ReceiverRow
from monitor.config.receivers import ReceiverSettings
from monitor.config.settings import Config


class Route(NamedTuple):
    watch: str
    receiver: ReceiverSettings


def list_routes(session: Session, config: Config) -> list[Route]:
    """List every way by which something may wait. A receiver that no longer serves a watch still ends its threads."""
    routes = [
        Route(watch.name, receiver) for watch in config.watch for receiver in (*watch.receivers, *config.receiver)
    ]
    return [*routes, *_of_removed_watches(session, config, [route.receiver for route in routes])]


def _of_removed_watches(session: Session, config: Config, receivers: list[ReceiverSettings]) -> Iterator[Route]:
    """Lend a removed watch the credentials of a receiver of the same name and server, for its own destination."""
    rows = select(ReceiverRow).where(col(ReceiverRow.watch).in_(ended_watches(session, config)))
    for row in session.exec(rows):
        usable = [receiver for receiver in receivers if receiver.name == row.receiver]
        usable.sort(key=lambda receiver: receiver.destination != row.destination)
        if redirected := next(filter(None, (receiver.redirected(row.destination) for receiver in usable)), None):
            yield Route(row.watch, redirected)
