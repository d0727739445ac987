"""URLs as requests need them."""

import httpx

Site = tuple[str, bytes]  # the scheme, and the host with its port unless that is the scheme's own


def parse_address(url: str | httpx.URL) -> httpx.URL:
    """Parse a URL, dropping its user, password and fragment. Raises httpx.InvalidURL."""
    parsed = httpx.URL(url)
    return parsed.copy_with(userinfo=b"", fragment=None) if parsed.userinfo or "#" in str(url) else parsed


def site_of(url: httpx.URL) -> Site:
    return url.scheme, url.netloc
