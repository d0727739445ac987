"""Asking a host again, to see whether an absence is real."""

from typing import NamedTuple

from monitor.fetch.client import Http
from monitor.sources.pip import listings


class HttpWitness(NamedTuple):
    http: Http

    def lists_files(self, url: str) -> bool:
        if url.rpartition("/")[2].startswith("repodata"):
            from monitor.sources.conda import repodata  # a pip watch never loads rattler

            return repodata.lists_files(self.http, url)
        return listings.lists_files(self.http, url)

    def is_refused(self, url: str) -> bool:
        return self.http.is_refused(url)
