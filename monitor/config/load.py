"""From a file, presets or the names of projects to a Config. Every fault is a UsageError that names its place."""

import difflib
import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config import values
from monitor.config.alerts import Alerts, GitHub, Slack, receiver_module
from monitor.config.files import expand, is_preset, parse_toml, preset_names, read_preset, read_text
from monitor.config.settings import Config, MuteTable, Service
from monitor.config.watch import PIN_FILE, PYPI, Watch
from monitor.errors import UnsetVariable, UsageError

DEFAULT_PATH = Path("monitor.toml")

_INHERITED: dict[str, type[BaseModel]] = {"alerts": Alerts, "github": GitHub, "slack": Slack}
_TABLES: dict[str, type[BaseModel]] = {"watch": Watch, "mute": MuteTable, "service": Service, **_INHERITED}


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


def config_or_defaults(path: Path | None) -> Config:
    """For what needs no watch. The defaults take no validation, which would first have to build every table's."""
    return load_config(path, needs_watch=False) if path else Config.model_construct()


def presets_or_file(presets: Sequence[str] | None, path: Path | None) -> Config:
    """Configure the presets named, else read the file. With neither, the error lists the presets."""
    if presets and path:
        raise UsageError('give names or --config, not both; in a file, a [[watch]] takes preset = "NAME"')
    if not (presets or path or DEFAULT_PATH.exists()):
        advice = "Name a preset or a package, or run `nightly-monitor init`."
        shipped = "\n".join(f"  {name:<19}{read_preset(name)['watch']['description']}" for name in preset_names())
        raise UsageError(f"there is no {DEFAULT_PATH} here. {advice}\n\nPresets:\n{shipped}")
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
    place, receiver, problem = "", None, values.plain_message(fault)
    if len(fault["loc"]) > 1 and isinstance(number := fault["loc"][1], int):
        table = keys.pop(0)
        entry = data[table][number] if isinstance(data[table][number], dict) else {}
        name, receiver = entry.get("name") if table != "mute" else None, entry if table == "receiver" else None
        if receiver or not (keys and keys[0] in _INHERITED):  # those are most often written once for all watches
            place = f"{table} {name!r}: " if name else f"{table} {number + 1}: "
    if fault["type"] == "extra_forbidden":
        problem = _unknown_key([part for part in fault["loc"] if isinstance(part, str)], receiver)
    return f"{place}{'.'.join(keys)}: {problem}" if keys else f"{place}{problem}"


def _unknown_key(path: list[str], receiver: dict[str, Any] | None) -> str:
    *tables, key = path
    if receiver:
        known = list(receiver_module(values.word(receiver["type"])).Settings.model_fields)
    elif key in Config.model_fields:
        return "belongs at the top of the file, before any table"
    elif homes := [table for table, model in _TABLES.items() if key in model.model_fields]:
        return f"belongs in the {homes[0]} table"
    else:
        known = list(_TABLES[tables[-1]].model_fields) if tables else [*Config.model_fields, *_INHERITED]
    [nearest] = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
    return f"unknown key; did you mean {nearest}? The keys here are {', '.join(known)}"


def named_config(names: Sequence[str]) -> Config:
    """Configure what the command line names: presets, and requirements on the default index."""
    by_name = {}
    for name in names:
        [watch] = (preset_config([name]) if is_preset(name) else project_config(name)).watch
        in_full = watch.install[0] if watch.is_ad_hoc else watch.name  # `jax==0.4.23` shares no history with `jax`
        by_name[watch.name.lower()] = watch.model_copy(update={"name": in_full})
    if len(by_name) < len({name.strip().lower() for name in names}):
        raise UsageError("one project is named twice; scan one of its versions at a time")
    return Config.model_construct(watch=tuple(by_name.values()))


def one_install_config(
    names: Sequence[str], path: Path | None, indexes: Sequence[str], channels: Sequence[str], pre: bool
) -> Config:
    """Configure a preset, projects, or with neither the file. With a source or other names, no name is a preset's."""
    if (has_source := indexes or channels or pre) and not names:
        raise UsageError("--index, --channel and --pre go with a project's name")
    if not names or path or (is_preset(names[0]) and not (has_source or names[1:])):
        return presets_or_file(names, path)
    return project_config(names, indexes, channels, pre)


def project_config(
    requirements: str | Sequence[str], indexes: Sequence[str] = (), channels: Sequence[str] = (), pre: bool = False
) -> Config:
    """Watch requirements such as `jax[cuda12]` as one install: with conda on `channels`, else with pip on `indexes`."""
    entries = [entry.strip() for entry in ([requirements] if isinstance(requirements, str) else requirements)]
    names = list(map(_name_in, entries))
    if channels and (indexes or pre):
        raise UsageError("--channel is for conda, and --index and --pre are for pip")
    keys: dict[str, Any] = {"kind": "conda", "channels": list(channels)}
    if not channels:
        keys = {"kind": "pip", "index": next(iter(indexes), PYPI), "extra_indexes": list(indexes[1:]), "pre": pre}
    if not all("nightly" in entry.lower() and not re.search("[<=]", entry) for entry in entries):
        keys["max_age"] = "never"
    config = watch_config({"name": "+".join(names)[:64], "install": entries, "track": names, **keys})
    config.watch[0]._is_ad_hoc = True
    return config


def _name_in(requirement: str) -> str:
    found = re.match(r"\w[\w.-]*", requirement, re.ASCII)
    if found is None or re.search(r"[/\\]|\.(toml|txt|ya?ml|whl)$", requirement):
        raise UsageError(f"{requirement!r} is not a preset or a package; `nightly-monitor init PATH` watches a project")
    return found[0]
