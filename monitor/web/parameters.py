"""Bad parameters, each under its name."""

from collections.abc import Iterable, Mapping
from typing import Any

from monitor.config.values import plain_message
from monitor.text import printable


def bad_parameters(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Reword pydantic's errors."""
    return {str(error["loc"][-1]): printable(plain_message(error)) for error in errors}
