"""A watch's addresses: `"pypi"` looked up, and secrets kept apart from what is shown and stored."""

import re
from fnmatch import fnmatchcase
from functools import cache, cached_property
from urllib.parse import urlsplit

from monitor.config.watch import PLACEHOLDERS, PYPI, Watch, fill
from monitor.fetch.credentials import Credentials
from monitor.secrets import protect, redact


class Addresses:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._protected = cache(self._protect)

    @cached_property
    def _default_index(self) -> str:
        from monitor.config.default_index import default_index

        return default_index(prefer_uv=self._watch.installer == "uv")

    def _looked_up(self, entry: str) -> str:
        return self._default_index if entry == PYPI and self._watch.kind == "pip" else entry

    def _protect(self, entry: str) -> str:
        return protect(self._looked_up(entry), is_channel=self._watch.kind == "conda")

    def credentials(self) -> Credentials:
        return Credentials(map(self._looked_up, self._watch.urls))

    @property
    def host(self) -> str:
        """The host of the own source. A conda channel that is given by name counts as one of its own."""
        own = self._looked_up(self._watch.urls[0])
        return urlsplit(own).netloc.rpartition("@")[2] or own

    def of(self, variant: str, *entries: str | None) -> list[str]:
        """Return the entries' addresses for a variant, with stand-ins for their secrets."""
        return fill((self._protected(entry) for entry in entries if entry), variant)

    def source_for(self, variant: str, name: str | None) -> str | None:
        """Return the entry of `sources` that is a package's own source in a variant. Its name goes before a glob."""
        sources = self._watch.sources
        if not (name and sources):
            return None
        globs = sorted((glob for glob in sources if fnmatchcase(name, glob)), key=lambda glob: glob != name)
        return next((sources[glob] for glob in globs if fill([sources[glob]], variant)), None)

    def source_of(self, label: str) -> str:
        """Return the configured address, with its placeholders, that one variant's redacted address came from."""
        fitting = (source for source, pattern in self._patterns.items() if pattern.fullmatch(label))
        return label if label in self._patterns else next(fitting, label)

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        sources = (redact(self._protected(entry)) for entry in self._watch.urls)
        return {source: re.compile(_as_pattern(source)) for source in sources}


def _as_pattern(template: str) -> str:
    pattern = re.escape(template).replace(re.escape("/{variant}"), "(/[^/]+?)?")
    for placeholder in PLACEHOLDERS:
        pattern = pattern.replace(re.escape(placeholder), "[^/]+")
    return pattern
