"""Telling what `init` was given: a preset, a project's path, a package or an address."""

import os
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from monitor.config import values
from monitor.config.files import is_preset, read_preset
from monitor.config.watch import project_path
from monitor.errors import UsageError, parsed
from monitor.project.reading import IN_A_FOLDER
from monitor.suggest.file import HINTS, Suggestion, assignment
from monitor.suggest.project import suggest_for_project
from monitor.suggest.watch import suggest_watch

_PATH = re.compile(r"[/\\]|^[.~]|\.(toml|txt|in|ya?ml|cfg|lock)$|^setup\.py$", re.IGNORECASE)


def suggest(typed: str, packages: Sequence[str], index: str | None, config: Path, now: datetime | None) -> Suggestion:
    packages = [_name(package.strip()) for package in packages]
    if not is_preset(typed) and _is_path(typed):
        if index and not packages:
            raise UsageError("--index needs --package NAME, to say whose nightlies are there")
        project = parsed("PATH", project_path, typed)
        return suggest_for_project(project, config, packages, index, now)
    if index:
        raise UsageError("--index goes with the path of a project; to watch an index, give its address alone")
    if is_preset(typed):
        if packages:
            raise UsageError(f"{typed} is a preset, which names its own packages; change `install` in the file")
        keys = read_preset(typed)["watch"]
        notes = [f"This watches {keys.pop('description')}.", "To change one of the preset's keys, set it here:"]
        notes += (assignment(key, value) for key, value in keys.items())
        return Suggestion({"name": typed.lower(), "preset": typed.lower()}, [*notes, HINTS["retired"]])
    if "://" in typed:
        typed = parsed("URL", values.url, typed)
    else:
        _name(re.split(r"\s*[\[<>=!~]", re.sub(r"^\w[\w./-]*::", "", typed))[0])
    return suggest_watch(typed, packages, now)


def _is_path(typed: str) -> bool:
    """A bare name is a path only if a file, or a project's folder, has it."""
    path = typed.partition("[")[0] or "."
    files = [path, *(f"{path}/{name}" for names in IN_A_FOLDER.values() for name in names)]
    return not ("://" in typed or "::" in typed) and bool(_PATH.search(path) or any(map(os.path.isfile, files)))


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        shown = "that" if "@" in name else repr(name)
        raise UsageError(f"{shown} is not a package's name; an address starts with https://")
    return name
