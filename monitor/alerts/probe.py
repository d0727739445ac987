"""Trying a receiver's credentials and permissions, for `alerts test`."""

from collections.abc import Iterator
from contextlib import closing

from monitor.config.alerts import ReceiverSettings
from monitor.receivers.interface import ProbeResult, connect, explain


def probe(settings: ReceiverSettings, *, send: bool) -> Iterator[ProbeResult]:
    """Run a receiver's own trial, and end with its failure, if any. It leaves no trace unless asked to `send`."""
    try:
        with closing(connect(settings)) as receiver:
            yield from receiver.probe(send=send)
    except Exception as error:
        yield ProbeResult("failed", str(explain(error, settings)))
