"""Where each host was reached. A resolver that gets thirty questions at once drops some, and each loss costs 5 s."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

PATIENCE = 1.0  # seconds that other connections wait for the first to a host

Origin = tuple[str, int]


class Addresses:
    """Safe to use from many threads."""

    def __init__(self) -> None:
        self._reached: dict[Origin, Future[str]] = {}

    def of(self, origin: Origin) -> str:
        """Return what to connect to. The first to ask gets the host's name, and must `note` how that went."""
        if (reached := self._reached.setdefault(origin, mine := Future[str]())) is not mine:
            with suppress(TimeoutError):
                return reached.result(PATIENCE)
        return origin[0]

    def note(self, origin: Origin, address: str | None) -> None:
        """None is a failure, after which the name is looked up again."""
        if reached := self._reached.get(origin) if address else self._reached.pop(origin, None):
            with suppress(InvalidStateError):
                reached.set_result(address or origin[0])
