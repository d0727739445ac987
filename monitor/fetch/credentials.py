"""Which secret goes to which host."""

import netrc
import os
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from monitor.errors import UsageError
from monitor.fetch.address import Address, Site
from monitor.text import CONDA_TOKEN


class _Login(NamedTuple):
    site: Site
    path: bytes  # up to the first placeholder
    header: str | None
    secret_path: bytes  # the same with conda's "/t/TOKEN" in it, if there is one


def without_secrets(url: str) -> str:
    """The URL as the rest of the program knows it; `Credentials` puts the secrets back on each request."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=CONDA_TOKEN.sub("", parts.path)).geturl()


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


class Credentials:
    """Passwords from configured URLs hold for their scheme, host and port; netrc entries for their host."""

    def __init__(self, urls: Iterable[str] = ()) -> None:
        self._logins: list[_Login] = []
        for url in urls:
            if without_secrets(url) == url:
                continue
            parts = urlsplit(url)
            header = _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else None
            clean, given = (Address.parse(each.partition("{")[0]) for each in (without_secrets(url), url))
            path, secret_path = (each.target.partition(b"?")[0].rstrip(b"/") for each in (clean, given))
            self._logins.append(_Login(clean.site, path, header, secret_path))

    def apply(self, address: Address) -> tuple[Address, str | None]:
        """The address to request and its Authorization header."""
        site, target = address
        logins = [login for login in self._logins if login.site[:3] == site[:3]]
        if not logins:
            entry = self._netrc.get(site.host)
            return address, _basic(entry[0], entry[2]) if entry else None
        login = max(logins, key=lambda each: len(each.path) if target.startswith(each.path) else -1)
        if target.startswith(login.path):
            address = Address(site, login.secret_path + target.removeprefix(login.path))
        return address, login.header

    @cached_property
    def _netrc(self) -> dict[str, tuple[str, str, str]]:
        """By host. The `default` entry is never used: it would follow any link to any host."""
        try:
            return netrc.netrc(os.environ.get("NETRC")).hosts
        except OSError:
            return {}
        except netrc.NetrcParseError as error:  # its message may quote a password
            where = f"line {error.lineno} is malformed" if error.lineno else "others may read it (use chmod 600)"
            raise UsageError(f"cannot use {error.filename or '~/.netrc'}: {where}") from None
