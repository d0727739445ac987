"""A watch for any project, made from its name alone."""

import re
from collections.abc import Sequence
from typing import Any

from monitor.config.load import preset_config, watch_config
from monitor.config.presets import preset_names
from monitor.config.settings import Config
from monitor.config.watch import PYPI, Watch
from monitor.errors import UsageError


class ProjectWatch(Watch):
    """A watch that no one has configured, so its name may be a slip, and its builds need not be nightly."""


def named_config(names: Sequence[str]) -> Config:
    """Configure what the command line names: presets, and requirements on the default index."""
    watches = {
        watch.name.lower(): watch
        for name in names
        for watch in (preset_config([name]) if name.strip().lower() in preset_names() else project_config(name)).watch
    }
    if len(watches) < len({name.strip().lower() for name in names}):
        raise UsageError("one project is named twice; scan one of its versions at a time")
    return Config().model_copy(update={"watch": tuple(watches.values())})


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
    [watch] = config.watch
    return config.model_copy(update={"watch": (ProjectWatch.model_construct(watch.model_fields_set, **dict(watch)),)})


def _name_in(requirement: str) -> str:
    found = re.match(r"\w[\w.-]*", requirement, re.ASCII)
    if found is None or re.search(r"[/\\]|\.(toml|txt|ya?ml|whl)$", requirement):
        raise UsageError(f"{requirement!r} is not a preset or a package; `nightly-monitor init PATH` watches a project")
    return found[0]
