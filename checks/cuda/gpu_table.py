"""The table of GPUs. `gpus.toml` says what each part means."""

from checks.model.tables import read_table

_TABLE = read_table("checks.cuda", "gpus.toml")

NAME_REWRITES: list[tuple[str, str]] = [(pattern, replacement) for pattern, replacement in _TABLE["rewrites"]]
OTHER_HARDWARE: str = _TABLE["other_hardware"]
MOST_USED: list[str] = _TABLE["most_used"]
GENERIC: dict[str, str] = _TABLE["generic"]
TARGETS: dict[str, tuple[str, list[str], str]] = _TABLE["targets"]
