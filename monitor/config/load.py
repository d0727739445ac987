"""From a file, or the names of presets, to a Config. Every fault leaves as a UsageError that names its place."""

import difflib
import fnmatch
import json
import os
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.alerts import Alerts, GitHub, Slack
from monitor.config.presets import read_preset
from monitor.config.receivers import ReceiverSettings, receiver_module
from monitor.config.settings import Config, MuteTable, Service
from monitor.config.values import plain_message
from monitor.config.watch import Watch
from monitor.errors import UsageError
from monitor.text import keep_secret

DEFAULT_PATH = Path("monitor.toml")
MAX_BYTES = 1 << 20

_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|(^|_)PAT($|_)", re.IGNORECASE)
_INHERITED = ("alerts", "github", "slack")
_TABLES: dict[str, type[BaseModel]] = {
    "watch": Watch, "mute": MuteTable, "service": Service, "alerts": Alerts, "github": GitHub, "slack": Slack,
}  # fmt: skip


def load_config(path: Path | None, needs_watch: bool = True) -> Config:
    """Read a configuration. Without `needs_watch`, for what never scans, it may lack watches and their scripts."""
    path = path or DEFAULT_PATH
    try:
        config = _build(_expand(_read(path), ""), path.absolute().parent)
        if needs_watch and not config.watch:
            raise UsageError("has no [[watch]]")
        scripts = (watch.smoke_script for watch in config.watch if needs_watch and watch.smoke_script)
        config._smoke_scripts = {script: _read_script(script) for script in scripts}
    except UsageError as error:
        raise UsageError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    config._path = Path(os.path.normpath(path.absolute()))  # links are kept: a deployment may point them anew
    return config


def preset_config(names: Iterable[str]) -> Config:
    """Presets as they ship, with the default storage and no one to alert."""
    return _build({"watch": [{"preset": name} for name in dict.fromkeys(names)]}, Path.cwd())


def watch_config(watch: dict[str, Any]) -> Config:
    """Configure one watch from its keys, with the default storage and no one to alert."""
    return _build({"watch": [watch]}, Path.cwd())


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError("is larger than the limit of 1 MiB")
        return _parse(content)
    except FileNotFoundError:
        raise UsageError("no such file; `nightly-monitor init` writes one") from None
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UsageError("is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"is not valid TOML: {error}; {_hint(content, error)}") from None


def _hint(content: str, error: tomllib.TOMLDecodeError) -> str:
    """Name the character at fault if it is one that pasting brings in, and that an editor hardly shows."""
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        character = content.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if unicodedata.category(character or "x") in ("Zs", "Cf") and character != " ":
            return f"replace the {unicodedata.name(character).lower()} there"
    return "text goes in straight quotes, and a Windows path in single ones"


def _parse(content: str) -> dict[str, Any]:
    """Parse TOML. If that fails, read a table that was typed as JSON, `key = {"a": "b"}`, as an inline table."""
    try:
        return tomllib.loads(content)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(re.sub(r"(?m)^([^=#\n]+=[ \t]*)(\{.*\})", _as_inline_table, content))


def _as_inline_table(line: re.Match[str]) -> str:
    try:
        entries = json.loads(line[2]).items()
    except ValueError:
        return line[0]
    return f"{line[1]}{{{', '.join(f'{json.dumps(key)} = {json.dumps(value)}' for key, value in entries)}}}"


def _read_script(path: Path) -> str:
    """Read a smoke script. One that Python cannot read would fail in every cell, and look like the builds' fault."""
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise UsageError(f"smoke_script: {path} is not a file of at most 1 MiB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"smoke_script: {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"smoke_script: {path} is not UTF-8 text; save it as UTF-8")
    return text


def _expand(value: Any, key: str) -> Any:
    """`${VAR}` replaced in every value."""
    if isinstance(value, dict):
        return {name: _expand(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, key) for item in value]

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UsageError(f"{key}: the environment variable {found[1]} is not set")
        if _SECRET_NAME.search(found[1]):
            keep_secret(os.environ[found[1]].strip(), f"${{{found[1]}}}")
        return os.environ[found[1]]

    return re.sub(r"\$\{\s*(\w+)\s*\}", variable, value) if isinstance(value, str) else value


def _build(data: dict[str, Any], folder: Path) -> Config:
    shared = {key: _table(data.pop(key), key) for key in _INHERITED if key in data}
    for key in ("watch", "mute", "receiver"):
        if not isinstance(data.get(key, []), list):
            raise UsageError(f"{key}: write each one under [[{key}]], with double brackets")
    data["watch"] = [_inherit(_table(watch, "[watch]"), shared) for watch in data.get("watch", [])]
    for watch in data["watch"]:
        if isinstance(watch.get("smoke_script"), str):
            watch["smoke_script"] = folder / Path(watch["smoke_script"].strip()).expanduser()
    if isinstance(data.get("cache"), str):
        data["cache"] = folder / Path(data["cache"].strip()).expanduser()
    if isinstance(data.get("database"), str):
        data["database"] = _database(data["database"].strip(), folder)
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        # Keys that are misspelled come first: the other faults often follow from them.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UsageError("\n".join(dict.fromkeys(_explain(fault, data) for fault in faults))) from None
    _check_names(config)
    _check_receivers(config)
    return config


def _table(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{key.strip('[]')}: must be a table, written as [{key}]")
    return value


def _inherit(watch: dict[str, Any], shared: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A watch's keys hold over the file's tables, and those over its preset's."""
    name = str(watch.get("preset", "")).strip().lower()
    preset = read_preset(name) if "preset" in watch else {}
    merged: dict[str, Any] = ({"name": name} if preset else {}) | preset.get("watch", {}) | watch
    for key in _INHERITED:
        if key == "alerts" or key in shared or key in watch:  # a preset alone names no receiver
            merged[key] = preset.get(key, {}) | shared.get(key, {}) | _table(watch.get(key, {}), f"watch.{key}")
    return merged


def _database(url: str, folder: Path) -> str:
    scheme, _, rest = url.partition("://")
    if scheme.lower() in ("postgres", "postgresql", "postgresql+psycopg"):
        return f"postgresql://{rest}"
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return f"sqlite:///{folder / Path(rest[1:]).expanduser()}"
    raise UsageError('database: must be a file, as "sqlite:///history.db", or "postgresql://user@host/name"')


def _check_names(config: Config) -> None:
    names = Counter(watch.name.lower() for watch in config.watch)
    if repeated := [name for name, times in names.items() if times > 1]:
        raise UsageError(f"name: two watches are named {repeated[0]!r}")
    for number, mute in enumerate(config.mute, 1):
        if mute.watch and mute.watch.lower() not in names:
            raise UsageError(f"mute {number}: watch: {mute.watch!r} is not one of {', '.join(names)}")
        if not (mute.check or mute.watch or mute.package or mute.cells):
            raise UsageError(f"mute {number}: would mute everything; give a check, watch, package or cells")


def _check_receivers(config: Config) -> None:
    names = [watch.name for watch in config.watch]
    for receiver in config.receiver:
        for glob in receiver.watches:
            if not fnmatch.filter(map(str.lower, names), glob):
                raise UsageError(f"receiver {receiver.name!r}: watches: {glob!r} matches none of {', '.join(names)}")
    for watch in config.watch:
        receivers = [receiver.name for receiver in (watch.github, watch.slack, *config.receiver) if receiver]
        if repeated := [name for name, times in Counter(receivers).items() if times > 1]:
            raise UsageError(f"name: two receivers are named {repeated[0]!r}; give each [[receiver]] its own name")


def _explain(fault: ErrorDetails, data: dict[str, Any]) -> str:
    keys = [part for part in fault["loc"] if isinstance(part, str)]
    place, receiver = "", None
    if len(fault["loc"]) > 1 and isinstance(number := fault["loc"][1], int):
        table = keys.pop(0)
        entry = data[table][number] if isinstance(data[table][number], dict) else {}
        name, receiver = entry.get("name") if table != "mute" else None, entry if table == "receiver" else None
        place = f"{table} {name!r}: " if name else f"{table} {number + 1}: "
        if keys and keys[0] in _INHERITED and not receiver:  # most often written once for all watches
            place = ""
    if fault["type"] == "extra_forbidden" and receiver:
        settings: type[ReceiverSettings] = receiver_module(receiver["type"].strip().lower()).Settings
        problem = _nearest_key(keys[-1], list(settings.model_fields))
    elif fault["type"] == "extra_forbidden":
        problem = _unknown_key(keys[-1], [part for part in fault["loc"][:-1] if isinstance(part, str)])
    elif fault["type"] == "missing":
        problem = "is required"
    elif fault["type"] in ("string_pattern_mismatch", "string_too_long") and keys == ["name"]:
        problem = "must be at most 64 letters, digits, spaces, dots and dashes"
    else:
        problem = plain_message(fault)
    return f"{place}{'.'.join(keys)}: {problem}" if keys else f"{place}{problem}"


def _unknown_key(key: str, tables: list[str]) -> str:
    known = list(_TABLES[tables[-1]].model_fields) if tables else [*Config.model_fields, *_INHERITED]
    homes = [table for table, model in ({"": Config} | _TABLES).items() if key in model.model_fields]
    if homes:
        return f"belongs {f'in the {homes[0]} table' if homes[0] else 'at the top of the file, before any table'}"
    return _nearest_key(key, known)


def _nearest_key(key: str, known: list[str]) -> str:
    [nearest] = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
    return f"unknown key; did you mean {nearest}? The keys here are {', '.join(known)}"
