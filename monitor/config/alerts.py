"""The `[alerts]`, `[github]` and `[slack]` tables, whose keys a watch may override, and what all receivers share.

A receiver's type is the name of a module in `monitor.receivers`, whose `Settings` add that type's keys.
"""

import importlib
import os
import pkgutil
import re
from collections.abc import Iterable
from datetime import timedelta
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from checks.model.cell import matches_any
from checks.model.finding import Severity
from monitor.config import values
from monitor.config.values import CellGlobs, Table, Word, each, matched, optional, secret_text, text

_PACKAGE = "monitor.receivers"
_SHARED_MODULES = ("interface", "wording")
_TOKEN = "[!-~]+"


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
    if not isinstance(table, dict):
        raise ValueError("must be a table, written as [[receiver]]")
    kind = values.word(table.get("type", ""))
    settings: ReceiverSettings = receiver_module(kind).Settings.model_validate({"name": kind} | table)
    return settings


def _scans_or_time(value: Any) -> int | timedelta:
    if not str(value).strip().lstrip("-").isdecimal():
        return values.duration(value)
    if int(value) < 1:
        raise ValueError('must be 1 scan or more, or a time such as "90m"')
    return int(value)


def _time_or_never(value: Any) -> timedelta | None:
    if value is None or value is False or str(value).strip().lower() in ("", "never"):
        return None
    if not values.duration(value):
        raise ValueError('must be a time such as "24h", or "never"')
    return values.duration(value)


def _login(value: Any) -> str:
    return matched(r"(?a)@?([\w-]{1,39})", text(value), f'{value!r} is not the login of a user, such as "octocat"')[1]


def _mention(value: Any) -> str:
    name = re.sub(r"^<?(@|!subteam\^|!)?|>$", "", text(value), flags=re.IGNORECASE)
    if name.lower() in ("here", "channel"):
        return name.lower()
    problem = f'{value!r} is not the ID of a user or group ("U0123", "S0456"), "here" or "channel"'
    return matched("[UWS][A-Z0-9]+", name if name.isalpha() else name.upper(), problem)[0]


def _token(value: Any) -> str:
    return matched(_TOKEN, secret_text(value), "must be the token alone, with no spaces or line breaks")[0]


def _private_key(value: Any) -> str:
    if "PRIVATE KEY-----" not in secret_text(value):
        raise ValueError('must be the text of the App\'s .pem file, as in "${GITHUB_APP_KEY}", not its path')
    return secret_text(value).replace("\\n", "\n")  # as an environment file holds it


def _api_url(value: Any) -> str:
    if "@" in values.url(value):
        raise ValueError("must not hold a user or password; give the token as token")
    return values.url(value).rstrip("/")


def _repo(value: Any) -> str:
    pattern = r"(?a)(?:https?://[^/@]+/)?([\w-]+/[\w.-]+?)(?:\.git)?/?"
    return matched(pattern, text(value), 'must be an owner and a name, as "acme/builds"')[1]


Threshold = Annotated[int | timedelta, BeforeValidator(_scans_or_time)]


class Alerts(Table):
    open_after: Threshold = 2
    close_after: Threshold = 2
    remind_after: Annotated[timedelta | None, BeforeValidator(_time_or_never)] = None


class _Bot(ReceiverSettings):
    """A receiver with an API. Its secret is the first of `secret_keys` that is set, else `token_variable`."""

    edits = True
    secret_keys: ClassVar[tuple[str, ...]]
    token_variable: ClassVar[str]

    token: Annotated[SecretStr | None, optional(_token)] = None
    api_url: Annotated[str | None, optional(_api_url)] = None

    @property
    def secret(self) -> SecretStr | None:
        variable = os.environ.get(self.token_variable, "").strip()
        given = filter(None, (getattr(self, key) for key in self.secret_keys))
        return next(given, SecretStr(variable) if re.fullmatch(_TOKEN, variable) else None)

    @property
    def secrets(self) -> tuple[SecretStr, ...]:
        return (self.secret,) if self.secret else ()

    @property
    def problem(self) -> str | None:
        return None if self.secret else f"there is no token: set token, or {self.token_variable}"


class GitHub(_Bot):
    is_tracker = True
    destination_keys = ("api_url", "repo")
    secret_keys = ("private_key", "token")
    token_variable = "GITHUB_TOKEN"

    type: Annotated[Literal["github"], Word] = "github"
    name: ReceiverName = "github"
    repo: Annotated[str, BeforeValidator(_repo)]
    labels: Annotated[tuple[str, ...], each(text)] = ()
    assignees: Annotated[tuple[str, ...], each(_login), Field(max_length=10)] = ()  # GitHub takes no more
    min_severity: Annotated[Severity, Word] = Severity.ERROR
    after: Annotated[timedelta, BeforeValidator(values.duration)] = timedelta()
    max_new_issues: Annotated[int, Field(ge=0)] = 5  # for one scan of one watch; the rest share a summary
    author: Annotated[str | None, optional(text)] = None  # whom the token writes as, where GitHub does not say
    app_id: Annotated[str | None, optional(str)] = None
    private_key: Annotated[SecretStr | None, optional(_private_key)] = None
    installation_id: Annotated[int | None, optional(str)] = None

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        if bool(self.app_id) != bool(self.private_key) or (self.installation_id and not self.app_id):
            raise ValueError("an App needs both app_id and private_key")
        if self.app_id and self.token:
            raise ValueError('give token or app_id, not both; a watch takes back a shared key with token = ""')
        return self

    @property
    def label(self) -> str:
        return f"GitHub {self.repo}"

    @property
    def delay(self) -> timedelta:
        return self.after

    @property
    def max_new_threads(self) -> int:
        return self.max_new_issues

    def accepts(self, check: str, severity: Severity, cells: Iterable[str]) -> bool:
        from checks.context.check import Trait
        from checks.engine.registry import has_trait

        return not has_trait(check, Trait.OUTAGE) and super().accepts(check, severity, cells)


class Slack(_Bot):
    destination_keys = ("api_url", "channel")
    secret_keys = ("webhook_url", "token")
    token_variable = "SLACK_BOT_TOKEN"

    type: Annotated[Literal["slack"], Word] = "slack"
    name: ReceiverName = "slack"
    channel: Annotated[str | None, optional(text)] = None
    webhook_url: Annotated[SecretStr | None, optional(values.secret_url)] = None
    mention: Annotated[tuple[str, ...], each(_mention), Field(max_length=20)] = ()

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if self.channel and self.webhook_url:
            raise ValueError('give channel or webhook_url, not both; a watch takes back a shared key with channel = ""')
        if not (self.channel or self.webhook_url):
            raise ValueError("needs a channel (with a bot token) or a webhook_url")
        return self

    @property
    def label(self) -> str:
        return f"Slack {self.channel or 'webhook'}"
