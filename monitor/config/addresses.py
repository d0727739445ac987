"""A watch's addresses: `"pypi"` looked up, and secrets kept apart from what is shown and stored."""

import re
from functools import cached_property
from urllib.parse import urlsplit

from monitor.config.watch import PLACEHOLDERS, PYPI, Watch, fill
from monitor.fetch.credentials import Credentials, without_secrets
from monitor.text import keep_conda_token, redact


class Addresses:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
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

    @property
    def host(self) -> str:
        """The host of the own source. A conda channel that is given by name counts as one of its own."""
        own = self._looked_up(self._watch.urls[0])
        return urlsplit(own).netloc.rpartition("@")[2] or own

    def of(self, variant: str, *entries: str | None) -> list[str]:
        """Return the entries' addresses for a variant, without passwords and conda tokens."""
        return fill((without_secrets(self._looked_up(entry)) for entry in entries if entry), variant)

    def source_of(self, label: str) -> str:
        """Return the configured address, with its placeholders, that one variant's redacted address came from."""
        if label in self._patterns:
            return label
        return next((source for source, pattern in self._patterns.items() if pattern.fullmatch(label)), label)

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        sources = (redact(self._looked_up(entry)) for entry in self._watch.urls)
        return {source: re.compile(_as_pattern(source)) for source in sources}


def _as_pattern(template: str) -> str:
    pattern = re.escape(template).replace(re.escape("/{variant}"), "(/[^/]+?)?")
    for placeholder in PLACEHOLDERS:
        pattern = pattern.replace(re.escape(placeholder), "[^/]+")
    return pattern
