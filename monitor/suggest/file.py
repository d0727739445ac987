"""A suggested watch, and the `monitor.toml` that holds it."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Template

from monitor.secrets import STAND_IN, is_stand_in, protect
from monitor.text import printable

_ADDRESS = re.compile(r'https?://[^\s"]+')
# Keys that a watch often needs, with an example and its meaning.
HINTS = {
    "extra_indexes": 'extra_indexes = ["pypi"] # if dependencies come from your default index',
    "ready_by": 'ready_by = "15:30"       # UTC; when a night\'s uploads are complete',
    "retired": 'retired = ["cu124/*/*"]  # cells that are no longer built',
}


@dataclass
class Suggestion:
    keys: dict[str, Any]  # of a watch
    notes: list[str] = field(default_factory=list)  # for comments
    reasons: dict[str, str] = field(default_factory=dict)  # by key

    def add(self, key: str, value: Any, reason: str = "") -> None:
        """The first word on a key stands. An empty value is none."""
        if key not in self.keys and value not in (None, "", [], {}):
            self.keys[key], self.reasons[key] = value, reason


def assignment(key: str, value: Any) -> str:
    name = key if re.fullmatch("[a-z0-9_-]+", key) else json.dumps(key)
    if isinstance(value, dict):
        return f"{name} = {{ {', '.join(assignment(*entry) for entry in value.items())} }}"
    return f"{name} = {json.dumps(value, ensure_ascii=False)}"


def first_file(suggestion: Suggestion, typed: str, for_actions: bool, tell: Callable[[str], None]) -> str:
    """Give the file's text, with no password, and with variables in the place of tokens."""
    lines = []
    for key, value in suggestion.keys.items():
        line, reason = assignment(key, value), suggestion.reasons.get(key)
        lines.append(f"{line:<26} # {reason}" if reason else line)
    watch = "\n".join([*lines, *(f"# {printable(note)}" for note in suggestion.notes)])
    plain = _ADDRESS.sub(lambda url: url[0] if "${" in url[0] else protect(url[0], is_channel="/t/" in url[0]), watch)
    secrets = dict.fromkeys(name for name in STAND_IN.findall(plain) if is_stand_in(name) and name not in os.environ)
    variables = {name: f"NIGHTLY_INDEX_TOKEN{number if number > 1 else ''}" for number, name in enumerate(secrets, 1)}
    if variables:
        tell(f"The address holds a secret, which is left out: set {', '.join(variables.values())} to it.")
    if (plain != watch and not variables) or re.search("://[^/]*@", typed):
        tell("The credentials are left out of the file: put them in ~/.netrc, or in the address as ${NAME}.")
    watch = STAND_IN.sub(lambda found: "${" + variables.get(found[1], found[1]) + "}", plain)
    text = Path(__file__).with_name("monitor.toml.jinja").read_text("utf-8")
    template = Template(text, trim_blocks=True, keep_trailing_newline=True)
    return str(template.render(watch=watch, for_actions=for_actions, is_project="project" in suggestion.keys))
