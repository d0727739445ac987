"""How many links one scan reads from one host."""

import re
from collections.abc import Sequence

from checks.model.evidence import Unknown
from monitor.text import redact

MAX_LINKS = 500_000
MAX_VERSIONS = 100_000  # among those links; a new version costs eight times as much as a link

_VERSION = re.compile(r"-\d[^-#]*")  # the first in a link's file name


class LinkBudget:
    def __init__(self) -> None:
        self._links = 0
        self._versions: set[str] = set()
        self._unparsed: list[str] = []  # links whose versions are not yet counted

    def spend(self, url: str, addresses: Sequence[str]) -> None:
        """Count a page's links, or raise Unknown. A page that is refused leaves room for smaller ones."""
        links = self._links + len(addresses)
        if links <= min(MAX_LINKS, MAX_VERSIONS):  # too few to have too many versions
            self._links = links
            self._unparsed += addresses
            return
        self._versions |= _versions_in(self._unparsed)
        self._unparsed.clear()
        versions = _versions_in(addresses) - self._versions
        for what, total, limit in (
            ("links", links, MAX_LINKS),
            ("versions", len(self._versions) + len(versions), MAX_VERSIONS),
        ):
            if total > limit:
                raise Unknown(redact(url), f"with it, the host's pages have more than the limit of {limit:,} {what}")
        self._links = links
        self._versions |= versions


def _versions_in(addresses: Sequence[str]) -> set[str]:
    found = (_VERSION.search(address, address.rfind("/")) for address in addresses)
    return {version[0] for version in found if version}
