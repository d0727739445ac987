"""Bad parameters, each under its name."""

from collections.abc import Iterable, Mapping
from typing import Any

from monitor.config.values import plain_message
from monitor.text import printable

_PLAINER = {"date": "must be a day, such as 2025-06-10", "int": "must be a whole number"}  # by the start of the type


def bad_parameters(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Reword pydantic's errors."""
    return {
        str(error["loc"][-1]): _PLAINER.get(error.get("type", "").partition("_")[0]) or printable(plain_message(error))
        for error in errors
    }
