"""Watches that ship with the product. Each is one file in `monitor/presets`, laid out like `monitor.toml`."""

import tomllib
from pathlib import Path
from typing import Any

from monitor.errors import UsageError

FOLDER = Path(__file__).parent.parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def is_preset(name: str) -> bool:
    return name.strip().lower() in preset_names()


def read_preset(name: str) -> dict[str, Any]:
    """Its tables: `watch`, and perhaps `alerts`, `github` and `slack`."""
    if not is_preset(name):
        raise UsageError(f"no preset is named {name!r}; there are: {', '.join(preset_names())}")
    return tomllib.loads((FOLDER / f"{name.strip().lower()}.toml").read_text(encoding="utf-8"))
