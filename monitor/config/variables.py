"""`${VAR}` in a value, read from the environment."""

import os
import re
from typing import Any

from monitor.errors import UsageError
from monitor.text import keep_secret

_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|(^|_)PAT($|_)", re.IGNORECASE)


class UnsetVariable(UsageError):
    """It stands in place of a value that names a variable which is not set, and is raised by what reads that value."""


def expand(value: Any, file: str, key: str = "") -> Any:
    """Replace `${VAR}` in every value of a file's tables."""
    if isinstance(value, dict):
        return {name: expand(item, file, name) for name, item in value.items()}
    if isinstance(value, list):
        return [expand(item, file, key) for item in value]

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UnsetVariable(f"{file}: {key}: the environment variable {found[1]} is not set")
        if _SECRET_NAME.search(found[1]):
            keep_secret(os.environ[found[1]].strip(), f"${{{found[1]}}}")
        return os.environ[found[1]]

    try:
        return re.sub(r"\$\{\s*(\w+)\s*\}", variable, value) if isinstance(value, str) else value
    except UnsetVariable as unset:
        return unset
