"""Which secret goes to which host."""

import netrc
import os
from base64 import b64encode
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import httpx

from monitor.errors import UsageError
from monitor.fetch.address import Site, parse_address, site_of
from monitor.text import conceal, secrets_in, without_conda_token


class _Login(NamedTuple):
    site: Site
    path: bytes  # up to the first placeholder
    header: str | None
    secret_path: bytes  # the same with conda's "/t/TOKEN" in it, if there is one


def without_secrets(url: str) -> str:
    """Return the URL without its password and conda token, which `Credentials` puts back on each request."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=without_conda_token(parts.path)).geturl()


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def login_in(url: str) -> str | None:
    """Return the Authorization header for a user and password that stand in the URL itself."""
    parts = urlsplit(url)
    return _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else None


class Credentials:
    """Passwords from configured URLs hold for their scheme, host and port; netrc entries for their host."""

    def __init__(self, urls: Iterable[str] = ()) -> None:
        self._logins: list[_Login] = []
        self._concealed: dict[str, dict[str, str]] = {}  # "https://host/" -> stand-in -> secret
        for url in urls:
            public = without_secrets(url)
            if "://" in url and (secrets := secrets_in(public)):
                self._concealed.setdefault(conceal("{}://{}/".format(*urlsplit(public))), {}).update(secrets)
            if public != url:
                clean, given = (parse_address(form.partition("{")[0]) for form in (public, url))
                path, secret_path = (address.raw_path.partition(b"?")[0].rstrip(b"/") for address in (clean, given))
                self._logins.append(_Login(site_of(clean), path, login_in(url), secret_path))

    def reveal(self, url: str) -> str:
        """Put secrets back for their stand-ins, but only on a site whose configured address held them."""
        for site, secrets in self._concealed.items():
            if url.startswith(site):
                for stand_in, secret in secrets.items():
                    url = url.replace(stand_in, secret)
        return url

    def apply(self, address: httpx.URL) -> tuple[httpx.URL, str | None]:
        """Return the address to request and its Authorization header."""
        site, target = site_of(address), address.raw_path
        logins = [login for login in self._logins if login.site == site]
        if not logins:
            entry = self._netrc.get(address.host)
            return address, _basic(entry[0], entry[2]) if entry else None
        login = max(logins, key=lambda login: len(login.path) if target.startswith(login.path) else -1)
        if login.secret_path != login.path and target.startswith(login.path):
            address = address.copy_with(raw_path=login.secret_path + target.removeprefix(login.path))
        return address, login.header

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
