"""Which login goes to which host."""

import netrc
import os
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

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
            if (given := urlsplit(url)).username:
                # Without its login, which may hold a brace or a line's end, and which httpx's errors would quote.
                place = f"{given.scheme}://{given.netloc.rpartition('@')[2]}{given.path}"
                address = httpx.URL(place.partition("{")[0])
                header = _basic(unquote(given.username), unquote(given.password or ""))
                self._logins.append(_Login((address.scheme, address.netloc), address.raw_path.rstrip(b"/"), header))

    def authorization(self, address: httpx.URL) -> str | None:
        if logins := [login for login in self._logins if login.site == (address.scheme, address.netloc)]:
            target = address.raw_path
            return max(logins, key=lambda login: len(login.path) if target.startswith(login.path) else -1).header
        entry = self._netrc.get(address.host)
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
