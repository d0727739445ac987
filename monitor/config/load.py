"""From a file, or the names of presets, to a Config. Every fault leaves as a UsageError that names its place."""

import difflib
import fnmatch
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config import values
from monitor.config.alerts import Alerts, GitHub, Slack
from monitor.config.files import parse_toml, read_text
from monitor.config.presets import describe_presets, read_preset
from monitor.config.receivers import receiver_module
from monitor.config.settings import Config, MuteTable, Service
from monitor.config.variables import UnsetVariable, expand
from monitor.config.watch import PIN_FILE, Watch
from monitor.errors import UsageError

DEFAULT_PATH = Path("monitor.toml")

_INHERITED = ("alerts", "github", "slack")
_TABLES: dict[str, type[BaseModel]] = {
    "watch": Watch, "mute": MuteTable, "service": Service, "alerts": Alerts, "github": GitHub, "slack": Slack,
}  # fmt: skip


def load_config(path: Path | None, needs_watch: bool = True) -> Config:
    """Read a configuration. Without `needs_watch`, for what never scans, it may lack watches and their scripts."""
    path = path or DEFAULT_PATH
    if not os.access(path, os.F_OK):
        raise UsageError(f"{path}: no such file; `nightly-monitor init` writes one")
    tables = expand(parse_toml(read_text(path, str(path), 1), str(path)), str(path))
    try:
        config = _build(tables, path.absolute().parent)
        if needs_watch and not config.watch:
            raise UsageError("has no [[watch]]")
        # One that Python cannot read would fail in every cell, and look like the builds' fault.
        scripts = (watch.smoke_script for watch in config.watch if needs_watch and watch.smoke_script)
        config._smoke_scripts = {script: read_text(script, f"smoke_script: {script}", 1) for script in scripts}
    except UnsetVariable:
        raise
    except UsageError as error:
        raise UsageError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None
    config._path = Path(os.path.normpath(path.absolute()))  # links are kept: a deployment may point them anew
    return config


def presets_or_file(presets: Sequence[str] | None, path: Path | None) -> Config:
    """Configure the presets named, else read the file. With neither, the error lists the presets."""
    if presets and path:
        raise UsageError('give names or --config, not both; in a file, a [[watch]] takes preset = "NAME"')
    if not (presets or path or DEFAULT_PATH.exists()):
        advice = "Name a preset or a package, or run `nightly-monitor init`."
        raise UsageError(f"there is no {DEFAULT_PATH} here. {advice}\n\nPresets:\n{describe_presets()}")
    return preset_config(presets) if presets else load_config(path)


def preset_config(names: Iterable[str]) -> Config:
    """Presets as they ship, with the default storage and no one to alert."""
    return watch_config(*({"preset": name} for name in dict.fromkeys(names)))


def watch_config(*watches: dict[str, Any], folder: Path | None = None) -> Config:
    """Configure watches from their keys, with the default storage and no one to alert."""
    return _build({"watch": list(watches)}, folder or Path.cwd())


def _build(data: dict[str, Any], folder: Path) -> Config:
    shared = {key: _table(data.pop(key), key) for key in _INHERITED if key in data}
    for key in ("watch", "mute", "receiver"):
        if not isinstance(data.get(key, []), list):
            raise UsageError(f"{key}: write each one under [[{key}]], with double brackets")
    data["watch"] = [_inherit(_table(watch, "[watch]"), shared) for watch in data.get("watch", [])]
    try:
        config = Config.model_validate(data, context=folder)
    except ValidationError as error:
        # Keys that are misspelled come first: the other faults often follow from them.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise UsageError("\n".join(dict.fromkeys(_explain(fault, data) for fault in faults))) from None
    _check_names(config)
    with suppress(UnsetVariable):
        _check_receivers(config)
    return config


def _table(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{key.strip('[]')}: must be a table, written as [{key}]")
    return value


def _inherit(watch: dict[str, Any], shared: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A watch's keys hold over the file's tables, and those over its preset's."""
    name = str(values.known(watch.get("preset", ""))).strip().lower()
    preset = read_preset(name) if "preset" in watch else {}
    merged = {"pin_file": PIN_FILE, **({"name": name, **preset["watch"]} if preset else {}), **watch}
    for key in _INHERITED:
        if key == "alerts" or key in shared or key in watch:  # a preset alone names no receiver
            merged[key] = preset.get(key, {}) | shared.get(key, {}) | _table(watch.get(key, {}), f"watch.{key}")
    return merged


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
        receivers = [receiver.name for receiver in (*watch.receivers, *config.receiver)]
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
        problem = _nearest_key(keys[-1], receiver_module(values.word(receiver["type"])).Settings.model_fields)
    elif fault["type"] == "extra_forbidden":
        problem = _unknown_key(keys[-1], [part for part in fault["loc"][:-1] if isinstance(part, str)])
    elif fault["type"] == "missing":
        problem = "is required"
    else:
        problem = values.plain_message(fault)
    return f"{place}{'.'.join(keys)}: {problem}" if keys else f"{place}{problem}"


def _unknown_key(key: str, tables: list[str]) -> str:
    known = list(_TABLES[tables[-1]].model_fields) if tables else [*Config.model_fields, *_INHERITED]
    homes = [table for table, model in ({"": Config} | _TABLES).items() if key in model.model_fields]
    if homes:
        return f"belongs {f'in the {homes[0]} table' if homes[0] else 'at the top of the file, before any table'}"
    return _nearest_key(key, known)


def _nearest_key(key: str, known: Collection[str]) -> str:
    [nearest] = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
    return f"unknown key; did you mean {nearest}? The keys here are {', '.join(known)}"
