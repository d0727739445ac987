"""Reads the data files that ship beside the code. This is the only I/O in `checks`."""

import json
import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def read_table(package: str, name: str) -> Any:
    """Return a package's data file: JSON if a script writes it, TOML if it is edited. Callers must not change it."""
    text = (resources.files(package) / name).read_text(encoding="utf-8")
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)
