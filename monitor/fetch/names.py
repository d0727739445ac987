"""Looking up a host's name once for all its connections. Resolvers drop a burst of lookups, and each loss costs 5 s."""

import socket
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpcore


class SharedLookups(httpcore.SyncBackend):
    """Safe to use from many threads. A name is looked up again once none of its addresses could be reached."""

    def __init__(self) -> None:
        self._lookups: dict[str, Future[list[str]]] = {}

    def connect_tcp(self, host: str, port: int, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        try:
            *others, last = self._addresses(host)
            for address in others:
                with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                    return super().connect_tcp(address, port, *arguments, **options)
            return super().connect_tcp(last, port, *arguments, **options)
        except Exception:
            self._lookups.pop(host, None)
            raise

    def _addresses(self, host: str) -> list[str]:
        mine: Future[list[str]] = Future()
        if (lookup := self._lookups.setdefault(host, mine)) is mine:
            try:
                mine.set_result([str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)])
            except BaseException as error:  # whatever it is, the threads that wait must be told
                mine.set_exception(httpcore.ConnectError(error) if isinstance(error, OSError) else error)
        return lookup.result()
