"""The `monitor.toml` that `init` writes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from checks.model.wording import listing
from monitor.config.presets import read_preset

_HEAD = """\
# nightly-monitor reads this file. Every key is explained in docs/configuration.md.
# ${NAME} in a value reads the environment.

# database = "sqlite:///history.db"  # or postgresql://…; default: your data folder
"""

_TAIL = """\
# retired = ["cu124/*/*"]  # cells that are no longer built
# inspect = "sample"       # also read the binaries; `serve` does so by default

# [github]                 # an issue for each incident; the token is $GITHUB_TOKEN
# repo = "owner/name"

# [slack]                  # a thread for each incident; the token is $SLACK_BOT_TOKEN
# channel = "C0123456789"

# [[mute]]
# check = "size-jump"
# reason = "debug symbols are in on purpose"
"""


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
    return "\n".join([_HEAD, "[[watch]]", *lines, *(f"# {line}" for line in _assignments(given)), _TAIL])


def for_suggestion(watch: Mapping[str, Any], others: Sequence[str]) -> str:
    lines = ["# A guess from what the source lists: make it the command that you publish.", *_assignments(watch)]
    if others:
        lines.append(f"# Also built there: {listing(others, 10)}")
    if watch["kind"] == "pip":
        lines.append('# extra_indexes = ["pypi"]  # if dependencies come from your default index')
    lines.append('# ready_by = "15:30"       # UTC; when a night\'s uploads are complete')
    return "\n".join([_HEAD, "[[watch]]", *lines, _TAIL])
