"""A watch's addresses: `"pypi"` looked up, and secrets kept apart from what is shown and stored."""

from functools import cached_property

from monitor.config.watch import PYPI, Watch, fill
from monitor.fetch.credentials import Credentials, without_secrets
from monitor.text import keep_conda_token, redact


class Addresses:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._sources: dict[str, str] = {}
        for channel in watch.channels:
            keep_conda_token(channel)

    @cached_property
    def _default_index(self) -> str:
        from monitor.config.default_index import default_index

        return default_index(prefer_uv=self._watch.installer == "uv")

    def _looked_up(self, entry: str) -> str:
        return self._default_index if entry == PYPI and entry not in self._watch.channels else entry

    def credentials(self) -> Credentials:
        return Credentials(map(self._looked_up, self._watch.urls))

    def of(self, variant: str, *entries: str | None) -> list[str]:
        """Return the entries' addresses for a variant, without passwords and conda tokens."""
        addresses = []
        for entry in filter(None, entries):
            template = without_secrets(self._looked_up(entry))
            for address in fill([template], variant):
                self._sources.setdefault(redact(address), redact(template))
                addresses.append(address)
        return addresses

    def source_of(self, label: str) -> str:
        """Return the configured address, with its placeholders, that one variant's redacted address came from."""
        return self._sources.get(label, label)
