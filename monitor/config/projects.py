"""A watch for any project, made from its name alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monitor.config.load import preset_config, presets_or_file, watch_config
from monitor.config.presets import is_preset
from monitor.config.settings import Config
from monitor.config.watch import PYPI, Watch
from monitor.errors import UsageError


class ProjectWatch(Watch):
    """A watch that no one has configured, so its name may be a slip, and its builds need not be nightly."""


def named_config(names: Sequence[str]) -> Config:
    """Configure what the command line names: presets, and requirements on the default index."""
    watches = [(preset_config([name]) if is_preset(name) else project_config(name)).watch[0] for name in names]
    by_name = {watch.name.lower(): _named_apart(watch) for watch in watches}
    if len(by_name) < len({name.strip().lower() for name in names}):
        raise UsageError("one project is named twice; scan one of its versions at a time")
    return Config().model_copy(update={"watch": tuple(by_name.values())})


def _named_apart(watch: Watch) -> Watch:
    """Name `jax==0.4.23` in full, so that it shares no history with `jax`."""
    return watch.model_copy(update={"name": watch.install[0]}) if isinstance(watch, ProjectWatch) else watch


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
    [watch] = config.watch
    return config.model_copy(update={"watch": (ProjectWatch.model_construct(watch.model_fields_set, **dict(watch)),)})


def _name_in(requirement: str) -> str:
    found = re.match(r"\w[\w.-]*", requirement, re.ASCII)
    if found is None or re.search(r"[/\\]|\.(toml|txt|ya?ml|whl)$", requirement):
        raise UsageError(f"{requirement!r} is not a preset or a package; `nightly-monitor init PATH` watches a project")
    return found[0]
