"""URLs as requests need them. A scan has a thousand on a few sites, so only the site is parsed in full."""

import re
from functools import lru_cache
from typing import NamedTuple

import httpx

# Nothing in such a URL's path needs quoting or resolving.
_PLAIN = re.compile(r"(https?://[^/?#@]+)((?:/(?!\.)(?:[\w.~+-]|%[0-9A-F]{2})*)+)", re.ASCII)


class Site(NamedTuple):
    scheme: str
    host: str
    netloc: str  # with the port, unless that is the scheme's own
    root: httpx.URL


class Address(NamedTuple):
    site: Site
    target: bytes  # path and query

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Split a URL, dropping its user and password. Raises httpx.InvalidURL."""
        if plain := _PLAIN.fullmatch(url):
            return cls(_site(plain[1]), plain[2].encode())
        parsed = httpx.URL(url)
        return cls(_site(f"{parsed.scheme}://{parsed.netloc.decode()}"), parsed.raw_path)

    def __str__(self) -> str:
        return f"{self.site.scheme}://{self.site.netloc}{self.target.decode()}"

    def join(self, location: str) -> "Address":
        return Address.parse(str(httpx.URL(str(self)).join(location)))


@lru_cache(maxsize=256)
def _site(origin: str) -> Site:
    root = httpx.URL(origin)
    return Site(root.scheme, root.host, root.netloc.decode(), root)
