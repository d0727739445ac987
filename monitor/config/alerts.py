"""The `[alerts]`, `[github]` and `[slack]` tables. A watch may override any of their keys."""

import os
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from checks.model.finding import Severity
from monitor.config.values import Duration, Table, Word, duration, each, text, url

_TOKEN = re.compile(r"[!-~]+")


def _scans_or_time(value: Any) -> int | timedelta:
    if not str(value).strip().lstrip("-").isdecimal():
        return duration(value)
    if int(value) < 1:
        raise ValueError('must be 1 scan or more, or a time such as "90m"')
    return int(value)


def _optional(parse: Callable[[Any], Any]) -> BeforeValidator:
    """An empty value counts as none: so a watch takes back a shared key, and so CI passes a secret that is not set."""
    return BeforeValidator(lambda value: None if value is None or not str(value).strip() else parse(value))


def _secret(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text in quotes")
    return value.strip()


def _token(value: Any) -> str:
    if not _TOKEN.fullmatch(_secret(value)):
        raise ValueError("must be the token alone, with no spaces or line breaks")
    return _secret(value)


def _private_key(value: Any) -> str:
    if "PRIVATE KEY-----" not in _secret(value):
        raise ValueError('must be the text of the App\'s .pem file, as in "${GITHUB_APP_KEY}", not its path')
    return _secret(value).replace("\\n", "\n")  # as an environment file holds it


def _webhook(value: Any) -> str:
    try:
        return url(value)
    except ValueError:
        raise ValueError("is not an http(s) URL") from None  # its path is the secret


def _api_url(value: Any) -> str:
    if "@" in url(value):
        raise ValueError("must not hold a user or password; give the token as token")
    return url(value).rstrip("/")


def _repo(value: Any) -> str:
    found = re.fullmatch(r"(?:https?://[^/@]+/)?([\w-]+/[\w.-]+?)(?:\.git)?/?", text(value), re.ASCII)
    if not found:
        raise ValueError('must be an owner and a name, as "acme/builds"')
    return found[1]


def _identifier(value: Any) -> str:
    return str(value).strip()


def _from_environment(name: str) -> SecretStr | None:
    value = os.environ.get(name, "").strip()
    return SecretStr(value) if _TOKEN.fullmatch(value) else None


Threshold = Annotated[int | timedelta, BeforeValidator(_scans_or_time)]
Token = Annotated[SecretStr | None, _optional(_token)]
ApiUrl = Annotated[str | None, _optional(_api_url)]


class Alerts(Table):
    open_after: Threshold = 2
    close_after: Threshold = 2


class GitHub(Table):
    repo: Annotated[str, BeforeValidator(_repo)]
    token: Token = None
    api_url: ApiUrl = None
    labels: Annotated[tuple[str, ...], each(text)] = ()
    min_severity: Annotated[Severity, Word] = Severity.ERROR
    after: Duration = timedelta()
    max_new_issues: Annotated[int, Field(ge=0)] = 5  # for one scan of one watch; the rest share a summary
    author: Annotated[str | None, _optional(text)] = None  # whom the token writes as, where GitHub does not say
    app_id: Annotated[str | None, _optional(_identifier)] = None
    private_key: Annotated[SecretStr | None, _optional(_private_key)] = None
    installation_id: Annotated[int | None, _optional(_identifier)] = None

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        if bool(self.app_id) != bool(self.private_key) or (self.installation_id and not self.app_id):
            raise ValueError("an App needs both app_id and private_key")
        if self.app_id and self.token:
            raise ValueError('give token or app_id, not both; a watch takes back a shared key with token = ""')
        return self

    @property
    def secret(self) -> SecretStr | None:
        return self.private_key or self.token or _from_environment("GITHUB_TOKEN")


class Slack(Table):
    channel: Annotated[str | None, _optional(text)] = None
    token: Token = None
    api_url: ApiUrl = None
    webhook_url: Annotated[SecretStr | None, _optional(_webhook)] = None
    min_severity: Annotated[Severity, Word] = Severity.WARNING

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if self.channel and self.webhook_url:
            raise ValueError('give channel or webhook_url, not both; a watch takes back a shared key with channel = ""')
        if not (self.channel or self.webhook_url):
            raise ValueError("needs a channel (with a bot token) or a webhook_url")
        return self

    @property
    def secret(self) -> SecretStr | None:
        return self.webhook_url or self.token or _from_environment("SLACK_BOT_TOKEN")
