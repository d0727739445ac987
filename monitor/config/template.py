"""The `monitor.toml` that `init` writes."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.config.presets import read_preset
from monitor.config.watch import PYPI
from monitor.text import printable

_HEAD = """\
# nightly-monitor reads this file.
# ${NAME} in a value reads the environment.

# database = "sqlite:///history.db"  # or postgresql://…; default: your data folder

[alerts]
remind_after = "24h"       # an error that no one has acknowledged is said again
"""

_DAILY = """\
open_after = 1             # `pin` runs once a day, so one run is enough
close_after = 1
"""

_GITHUB = """\
# [github]                 # an issue for each incident; the token is $GITHUB_TOKEN
# repo = "owner/name"
"""

_GITHUB_ACTIONS = """\
[github]                   # an issue for each incident; the workflow sets these variables
repo = "${GITHUB_REPOSITORY}"
token = "${GITHUB_TOKEN}"
api_url = "${GITHUB_API_URL}"
"""

_TAIL = """\
# [slack]                  # a thread for each incident; the token is $SLACK_BOT_TOKEN
# channel = "C0123456789"

# [[mute]]
# check = "size-jump"
# reason = "debug symbols are in on purpose"
"""

# Keys that a watch often needs, shown where it does not have them.
_HINTS = {
    "extra_indexes": '# extra_indexes = ["pypi"] # if dependencies come from your default index',
    "ready_by": '# ready_by = "15:30"       # UTC; when a night\'s uploads are complete',
    "retired": '# retired = ["cu124/*/*"]  # cells that are no longer built',
}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key if re.fullmatch(r'[a-z0-9_-]+', key) else _toml(key)} = {_toml(value[key])}" for key in value)
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def _assignments(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in keys.items()]


def for_preset(name: str) -> list[str]:
    given = read_preset(name)["watch"]
    name, description = name.strip().lower(), given.pop("description")
    return [
        *_assignments({"name": name, "preset": name}),
        f"# This watches {description}.",
        "# To change one of the preset's keys, set it here:",
        *(f"# {line}" for line in _assignments(given)),
        _HINTS["retired"],
    ]


def for_suggestion(settings: Sequence[tuple[str, Any, str]], notes: Sequence[str]) -> list[str]:
    """Write a watch from its keys, values and reasons."""
    given = {key: value for key, value, _ in settings}
    is_project = "project" in given
    lines = [] if is_project else ["# A guess from what the source lists: make it the command that you publish."]
    for key, value, reason in settings:
        lines += (f"{line:<26} # {reason}" if reason else line for line in _assignments({key: value}))
    lines += (f"# {printable(note)}" for note in notes)
    if "channels" in given or given.get("index") == PYPI:
        given["extra_indexes"] = []
    return [*lines, *(hint for key, hint in _HINTS.items() if key not in given and not is_project)]


def whole_file(watch: Sequence[str], for_actions: bool, is_project: bool) -> str:
    head = _HEAD + _DAILY * (for_actions and is_project)
    return "\n".join([head, "[[watch]]", *watch, "", _GITHUB_ACTIONS if for_actions else _GITHUB, _TAIL])
