"""What the settings of all receivers share: a name, and which incidents are routed to them.

A receiver's type is the name of a module in `monitor.receivers`, whose `Settings` add that type's keys.
"""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, SecretStr

from checks.model.cell import matches_any
from checks.model.finding import Severity
from monitor.config import values
from monitor.config.values import CellGlobs, Table, Word, each

_PACKAGE = "monitor.receivers"
_SHARED_MODULES = ("interface", "wording")


def optional(parse: Callable[[Any], Any]) -> BeforeValidator:
    """Count an empty value as none: so a watch takes back a shared key, and so CI passes a secret that is not set."""
    return BeforeValidator(lambda value: None if value is None or not str(value).strip() else parse(value))


def secret_text(value: Any) -> str:
    """Check that a value is text, without quoting it in the error."""
    if not isinstance(value := values.known(value), str):
        raise ValueError("must be text in quotes")
    return value.strip()


def secret_url(value: Any) -> str:
    """Check an address whose path is the secret, without quoting it in the error."""
    try:
        return values.url(value)
    except ValueError:
        raise ValueError("is not an http(s) URL") from None


def _check_glob(value: Any) -> str:
    from checks.engine.registry import CHECKS  # it loads every check

    glob = re.sub("[_ ]", "-", values.word(value))
    if not any(fnmatchcase(check, glob) for check in CHECKS):
        raise ValueError(f"{value!r} matches none of {', '.join(CHECKS)}")
    return glob


ReceiverName = Annotated[str, BeforeValidator(lambda value: values.name(value).lower())]


class ReceiverSettings(Table):
    """Routing keys that are left empty match everything."""

    # Its threads hold their incidents, so that a new database can take them over, and other receivers link to them.
    is_tracker: ClassVar[bool] = False
    # It keeps what it has sent current, and so hears of changes that call for no notification.
    edits: ClassVar[bool] = False
    # The keys, free of secrets, that say where threads go. They are stored, to close the threads of a removed watch.
    destination_keys: ClassVar[tuple[str, ...]] = ()

    type: Annotated[str, Word]
    name: ReceiverName
    watches: Annotated[tuple[str, ...], each(values.word)] = ()
    checks: Annotated[tuple[str, ...], each(_check_glob)] = ()
    cells: CellGlobs = ()
    min_severity: Annotated[Severity, Word] = Severity.WARNING

    @property
    def label(self) -> str:
        """How the receiver is named to people. It holds no secret."""
        return f"{self.type} {self.name}" if self.name != self.type else self.type

    @property
    def secrets(self) -> tuple[SecretStr, ...]:
        return tuple(value for _, value in self if isinstance(value, SecretStr))

    @property
    def problem(self) -> str | None:
        """What is sure to stop every delivery, as far as the settings show."""
        return None

    @property
    def destination(self) -> dict[str, str | None]:
        return {key: getattr(self, key) for key in self.destination_keys}

    @property
    def account(self) -> object:
        """What receivers have in common if they share outages and rate limits."""
        return self.type, self.destination.get("api_url"), self.secrets

    @property
    def delay(self) -> timedelta:
        """How long an incident lasts before this receiver hears of it."""
        return timedelta()

    @property
    def max_new_threads(self) -> int | None:
        """For one scan of one watch. The incidents beyond it share one thread."""
        return None

    def redirected(self, destination: dict[str, str | None]) -> Self | None:
        """Return these settings for another destination, if their credentials are for its server and its kind."""
        own = self.destination
        if destination.keys() != own.keys() or destination.get("api_url") != own.get("api_url"):
            return None
        is_alike = all((destination[key] is None) == (own[key] is None) for key in own)
        return self.model_copy(update=destination) if is_alike else None

    def serves(self, watch: str) -> bool:
        return not self.watches or matches_any(watch.lower(), self.watches)

    def accepts(self, check: str, severity: Severity, cells: Iterable[str]) -> bool:
        """Tell whether an incident is routed here. `cells` may hold globs, and "" for the whole watch."""
        return (
            severity.rank >= self.min_severity.rank
            and (not self.checks or matches_any(check, self.checks))
            and (not self.cells or any(_overlaps(cell, glob) for cell in cells for glob in self.cells))
        )


def _overlaps(cell: str, glob: str) -> bool:
    if not cell or fnmatchcase(cell, glob):
        return True
    parts = zip(cell.split("/"), [*glob.split("/"), "*", "*"], strict=False)
    return "*" in cell and all(fnmatchcase(own, wanted) or fnmatchcase(wanted, own) for own, wanted in parts)


def receiver_module(kind: str) -> ModuleType:
    """Import the module of a receiver's type. Raises ValueError that lists the types."""
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    kinds = [module.name for module in modules if module.name not in _SHARED_MODULES]
    if kind not in kinds:
        raise ValueError(f"type: must be one of {', '.join(kinds)}")
    return importlib.import_module(f"{_PACKAGE}.{kind}")


def parse_receiver(table: Any) -> ReceiverSettings:
    """Read a `[[receiver]]` with the settings of its type. Its name is its type, unless it gives one."""
    if isinstance(table, ReceiverSettings):
        return table
    if not isinstance(table, dict):
        raise ValueError("must be a table, written as [[receiver]]")
    kind = values.word(table.get("type", ""))
    settings: ReceiverSettings = receiver_module(kind).Settings.model_validate({"name": kind} | table)
    return settings
