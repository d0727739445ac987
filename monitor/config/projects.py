"""A watch for any project, made from its name alone."""

import re
from collections.abc import Sequence
from typing import Any

from monitor.config.load import watch_config
from monitor.config.settings import Config
from monitor.config.watch import PYPI, Watch
from monitor.errors import UsageError


class ProjectWatch(Watch):
    """A watch that no one has configured, so its name may be a slip, and its builds need not be nightly."""


def project_config(requirement: str, indexes: Sequence[str], channels: Sequence[str], pre: bool) -> Config:
    """Watch a requirement such as `jax[cuda12]`: with conda on `channels`, else with pip on `indexes`."""
    name = re.match(r"\w[\w.-]{0,63}", requirement.strip())
    if name is None:
        raise UsageError(f"{requirement!r} is not the name of a preset or a project")
    if channels and (indexes or pre):
        raise UsageError("--channel is for conda, and --index and --pre are for pip")
    source: dict[str, Any] = {"kind": "conda", "channels": list(channels)}
    if not channels:
        source = {"kind": "pip", "index": next(iter(indexes), PYPI), "extra_indexes": list(indexes[1:]), "pre": pre}
    config = watch_config({"name": name[0], "install": [requirement], **source})
    [watch] = config.watch
    return config.model_copy(update={"watch": (ProjectWatch.model_construct(watch.model_fields_set, **dict(watch)),)})
