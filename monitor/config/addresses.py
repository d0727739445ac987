"""A watch's addresses: `"pypi"` looked up in pip's and uv's settings, and secrets kept apart from what is shown."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from uv import find_uv_bin

from monitor.config.watch import PLACEHOLDERS, PYPI, Watch, fill
from monitor.fetch.credentials import Credentials
from monitor.secrets import note_variable, protect, redact


class Addresses:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._protected = cache(self._protect)

    @cached_property
    def _default_index(self) -> str:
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
        patterns = {}
        for source in (redact(self._protected(entry)) for entry in self._watch.urls):
            pattern = re.escape(source).replace(re.escape("/{variant}"), "(/[^/]+?)?")
            for placeholder in PLACEHOLDERS:
                pattern = pattern.replace(re.escape(placeholder), "[^/]+")
            patterns[source] = re.compile(pattern)
        return patterns


def default_index(prefer_uv: bool) -> str:
    """Return what `"pypi"` means on this machine, with any credentials that the settings give it."""
    for settings in (_from_uv, _from_pip) if prefer_uv else (_from_pip, _from_uv):
        for url in settings():
            if url and url.strip().startswith(("http://", "https://")):
                return url.strip()
    return public_index()


@cache
def public_index() -> str:
    """Ask uv for the index that it takes when nothing is configured."""
    options = ["--emit-index-url", "--no-header", "--offline", "--no-config", "--no-cache", "--color=never"]
    unconfigured = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    command = [find_uv_bin(), "pip", "compile", "-", "--python", sys.executable, *options]
    return subprocess.check_output(command, input="", env=unconfigured, stderr=subprocess.PIPE, text=True).split()[-1]


def _variable(name: str) -> str | None:
    if value := os.environ.get(name):
        note_variable(name, value)
    return value


def _from_pip() -> Iterator[str | None]:
    import configparser

    yield _variable("PIP_INDEX_URL")
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    system = platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)
    user = Path.home() / ".pip", Path.home() / ".config/pip", platformdirs.user_config_path("pip", False, roaming=True)
    files = [Path(folder, name) for folder in (*system, "/etc", *map(str, user), sys.prefix)]  # later ones win
    chosen = os.environ.get("PIP_CONFIG_FILE")
    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read([] if chosen == os.devnull else [*files, *filter(None, [chosen])], encoding="utf-8-sig")
    for section in ("install", "global"):
        for key in ("index-url", "index_url"):
            yield parser.get(section, key, fallback=None)


def _from_uv() -> Iterator[str | None]:
    yield _variable("UV_DEFAULT_INDEX")
    yield _variable("UV_INDEX_URL")
    user = Path(os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config")
    for path in (Path(os.environ.get("UV_CONFIG_FILE", "uv.toml")), user / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        with suppress(OSError, ValueError, AttributeError):
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            yield settings.get("pip", {}).get("index-url")
            yield from (index.get("url") for index in settings.get("index", ()) if index.get("default"))
            yield settings.get("index-url")
