"""`${VAR}` in a value, read from the environment."""

import os
import re
from contextlib import suppress
from typing import Any

from monitor.errors import UsageError
from monitor.secrets import note_variable, protect

_SOURCE_KEYS = ("index", "extra_indexes", "find_links", "channels", "sources", "cuda_index")


class UnsetVariable(UsageError):
    """It stands in place of a value that names a variable which is not set, and is raised by what reads that value."""


def expand(value: Any, file: str, key: str = "") -> Any:
    """Replace `${VAR}` in every value of a file's tables, and learn the secrets among them."""
    if isinstance(value, dict):
        return {name: expand(item, file, key if key == "sources" else name) for name, item in value.items()}
    if isinstance(value, list):
        return [expand(item, file, key) for item in value]

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UnsetVariable(f"{file}: {key}: the environment variable {found[1]} is not set")
        note_variable(found[1], os.environ[found[1]])
        return os.environ[found[1]]

    if not isinstance(value, str):
        return value
    try:
        expanded = re.sub(r"\$\{\s*(\w+)\s*\}", variable, value)
    except UnsetVariable as unset:
        return unset
    if key in _SOURCE_KEYS:  # from here on no message, not even one about this value, gives its secrets away
        with suppress(ValueError):
            protect(expanded.strip(), is_channel=key == "channels")
    return expanded
