"""What `"pypi"` means on this machine: the index that the user's pip or uv settings name."""

import configparser
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from monitor.secrets import note_variable


def default_index(prefer_uv: bool) -> str:
    """With any credentials that the settings give it."""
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
