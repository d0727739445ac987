"""Files that people edit, `${VAR}` in their values, and the presets that ship with the product.

A fault is a UsageError that starts with the file's name.
"""

import os
import re
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from monitor.errors import UnsetVariable, UsageError
from monitor.secrets import note_variable, protect

_VARIABLE = re.compile(r"\$\{\s*(\w+)\s*\}")
_SOURCE_KEYS = ("index", "extra_indexes", "find_links", "channels", "sources", "cuda_index")
_PRESETS = Path(__file__).parent.parent / "presets"  # a file for each, laid out like `monitor.toml`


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


def expand(value: Any, file: str, key: str = "") -> Any:
    """Replace `${VAR}` in every value of a file's tables, and learn the secrets among them."""
    if isinstance(value, dict):
        return {name: expand(item, file, key if key == "sources" else name) for name, item in value.items()}
    if isinstance(value, list):
        return [expand(item, file, key) for item in value]
    if not isinstance(value, str):
        return value
    for name in _VARIABLE.findall(value):
        if name not in os.environ:
            return UnsetVariable(f"{file}: {key}: the environment variable {name} is not set")
        note_variable(name, os.environ[name])
    expanded = _VARIABLE.sub(lambda found: os.environ[found[1]], value)
    if key in _SOURCE_KEYS:  # from here on no message, not even one about this value, gives its secrets away
        with suppress(ValueError):
            protect(expanded.strip(), is_channel=key == "channels")
    return expanded


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def is_preset(name: str) -> bool:
    return name.strip().lower() in preset_names()


def read_preset(name: str) -> dict[str, Any]:
    """Its tables: `watch`, and perhaps `alerts`, `github` and `slack`."""
    if not is_preset(name):
        raise UsageError(f"no preset is named {name!r}; there are: {', '.join(preset_names())}")
    return tomllib.loads((_PRESETS / f"{name.strip().lower()}.toml").read_text(encoding="utf-8"))
