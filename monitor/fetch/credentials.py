"""Which login goes to which host."""

import netrc
import os
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import httpx

from monitor.errors import UsageError
from monitor.secrets import protect


class _Login(NamedTuple):
    site: tuple[str, bytes]  # the scheme, and the host with its port
    path: bytes  # up to the first placeholder
    header: str


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


class Credentials:
    """Passwords from configured URLs hold for their scheme, host and port; netrc entries for their host."""

    def __init__(self, urls: Iterable[str] = ()) -> None:
        self._logins: list[_Login] = []
        for url in urls:
            protect(url)
            if "://" in url and "@" in url and (address := httpx.URL(url.partition("{")[0])).username:
                path = address.raw_path.partition(b"?")[0].rstrip(b"/")
                header = _basic(address.username, address.password)
                self._logins.append(_Login((address.scheme, address.netloc), path, header))

    def authorization(self, address: httpx.URL) -> str | None:
        """Return the Authorization header for a request."""
        if logins := [login for login in self._logins if login.site == (address.scheme, address.netloc)]:
            target = address.raw_path
            return max(logins, key=lambda login: len(login.path) if target.startswith(login.path) else -1).header
        entry = self._netrc.get(address.host) if self._netrc else None
        return _basic(entry[0], entry[2]) if entry else None

    @cached_property
    def _netrc(self) -> dict[str, tuple[str, str, str]]:
        """Read the entries, by host. The `default` entry is never used: it would follow any link to any host."""
        try:
            return netrc.netrc(os.environ.get("NETRC")).hosts
        except OSError:
            return {}
        except netrc.NetrcParseError as error:  # its message may quote a password
            where = f"line {error.lineno} is malformed" if error.lineno else "others may read it (use chmod 600)"
            raise UsageError(f"cannot use {error.filename or '~/.netrc'}: {where}") from None
