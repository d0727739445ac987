"""A watch's addresses: `"pypi"` looked up, and secrets kept apart from what is shown and stored."""

from functools import cached_property

from monitor.config.watch import PYPI, Watch, fill
from monitor.fetch.credentials import Credentials, without_secrets


class Addresses:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    @cached_property
    def _default_index(self) -> str:
        from monitor.config.default_index import default_index

        return default_index(prefer_uv=self._watch.installer == "uv")

    def _looked_up(self, entry: str) -> str:
        return self._default_index if entry == PYPI and entry not in self._watch.channels else entry

    def credentials(self) -> Credentials:
        return Credentials(map(self._looked_up, self._watch.urls))

    def of(self, variant: str, *entries: str | None) -> list[str]:
        """The entries' addresses for a variant, without secrets."""
        return fill((without_secrets(self._looked_up(entry)) for entry in entries if entry), variant)
