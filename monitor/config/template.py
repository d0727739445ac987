"""The `monitor.toml` that `init` writes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from checks.model.wording import listing
from monitor.config.presets import read_preset
from monitor.config.watch import PYPI

_HEAD = """\
# nightly-monitor reads this file.
# ${NAME} in a value reads the environment.

# database = "sqlite:///history.db"  # or postgresql://…; default: your data folder

[alerts]
remind_after = "24h"       # an error that no one has acknowledged is said again
"""

_TAIL = """\
# inspect = true           # read the binaries of every Python, not just of one

# [github]                 # an issue for each incident; the token is $GITHUB_TOKEN
# repo = "owner/name"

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


def _assignments(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]


def for_preset(name: str) -> str:
    given = read_preset(name)["watch"]
    name, description = name.strip().lower(), given.pop("description")
    lines = [
        *_assignments({"name": name, "preset": name}),
        f"# This watches {description}.",
        "# To change one of the preset's keys, set it here:",
    ]
    return "\n".join(
        [_HEAD, "[[watch]]", *lines, *(f"# {line}" for line in _assignments(given)), _HINTS["retired"], _TAIL]
    )


def for_suggestion(settings: Sequence[tuple[str, Any, str]], others: Sequence[str]) -> str:
    """Write a watch from its keys, values and reasons. `others` are projects that could be added to it."""
    lines = ["# A guess from what the source lists: make it the command that you publish."]
    for key, value, reason in settings:
        lines += (f"{line:<26} # {reason}" if reason else line for line in _assignments({key: value}))
    if others:
        lines.append(f"# Also built there: {listing(others, 10)}")
    given = {key: value for key, value, _ in settings}
    if "channels" in given or given.get("index") == PYPI:
        given["extra_indexes"] = []
    return "\n".join([_HEAD, "[[watch]]", *lines, *(hint for key, hint in _HINTS.items() if key not in given), _TAIL])
