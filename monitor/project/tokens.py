"""The environment that a team's command gets: the caller's, less the monitor's own tokens."""

import os
import re
from collections.abc import Iterator

from pydantic import SecretStr

from monitor.config.settings import Config
from monitor.config.values import Table
from monitor.secrets import is_stand_in, redact

# What receivers fall back on, and what a runner of GitHub Actions hands to an action.
_ALWAYS = re.compile(r"(GITHUB|GH|SLACK_BOT|ACTIONS_\w+|INPUT_[\w-]*|NIGHTLY_MONITOR_\w*)_?TOKEN")
SHORTEST = 8  # of a secret that is looked for in other values


def without_tokens(config: Config) -> dict[str, str]:
    """Leave out what holds a receiver's, the service's or the database's secret, and what supplies a source's."""
    secrets = [secret for secret in _secrets(config) if not secret.startswith("sqlite:")]
    secrets += (value for name, value in os.environ.items() if _ALWAYS.fullmatch(name))
    if any(secret.startswith("postgresql:") for secret in secrets):
        secrets += filter(None, [os.environ.get("PGPASSWORD")])
    named = re.findall(r"\$\{\s*(\w+)\s*\}", config.path.read_text("utf-8-sig")) if config.path else []

    def is_token(name: str, value: str) -> bool:
        supplies = is_stand_in(name) or redact(value) != value or any(value in secret for secret in secrets)
        holds = any(secret in value for secret in secrets if len(secret) >= SHORTEST)
        return bool(_ALWAYS.fullmatch(name) or holds or (name in named and value and supplies))

    return {name: value for name, value in os.environ.items() if not is_token(name, value.strip())}


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, Table | tuple):
        for part in value:
            yield from _secrets(part)
