"""Files that people edit. A fault is a UsageError that starts with the file's `name`."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from monitor.errors import UsageError


def read_text(path: Path, name: str, most_mib: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read((most_mib << 20) + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if len(text) > most_mib << 20:
        raise UsageError(f"{name} is larger than the limit of {most_mib} MiB")
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text; save it as UTF-8")
    return text


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{name}: is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name}: is not valid TOML: {error}; {_hint(text, error)}") from None


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name the character at fault if it is one that pasting brings in, and that an editor hardly shows."""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if unicodedata.category(character or "x") in ("Zs", "Cf") and character != " ":
            return f"replace the {unicodedata.name(character).lower()} there"
    return "text goes in straight quotes, and a Windows path in single ones"
