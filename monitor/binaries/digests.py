"""The hash of the bytes that a host sends for a file."""

import hashlib

from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.packages.content import Meter
from monitor.binaries.store import FactCache, FactKind, FactStore
from monitor.fetch.client import Http
from monitor.fetch.ranges import download

DIGEST = FactKind[str]("digest", 1, str)


def served_digest(
    http: Http, url: str, algorithm: str, validator: str | None = None, meter: Meter | None = None
) -> str:
    """Hash whatever is sent, an error page too, and give it as listings do. Raises FileNotServed or Unknown."""
    digest = hashlib.new(algorithm)
    download(http, url, (meter or Meter()).counting(digest.update), validator=validator, any_content=True)
    return f"{algorithm}={digest.hexdigest()}"


class DigestReader:
    def __init__(self, packages: Packages, store: FactStore) -> None:
        self._packages, self._facts = packages, FactCache(store)

    def digest(self, file: PackageFile, algorithm: str) -> str:
        def read() -> str:
            with (meter := self._packages.meter(file)).expecting(file.size or 0):
                return served_digest(self._packages.http, str(file.location), algorithm, file.validator, meter)

        return self._facts.obtain(DIGEST, f"{algorithm} {file.key}", read)

    def known(self, file: PackageFile, algorithm: str) -> str | None:
        return (self._facts.get(DIGEST, f"{algorithm} {file.key}") or (None,))[0]
