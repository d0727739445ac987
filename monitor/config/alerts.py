"""The `[alerts]`, `[github]` and `[slack]` tables. A watch may override any of their keys."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, SecretStr

from checks.model.finding import Severity
from monitor.config.values import Duration, Table, Url, Word, duration, each, text


def _scans_or_time(value: Any) -> int | timedelta:
    if not str(value).strip().lstrip("-").isdecimal():
        return duration(value)
    if int(value) < 1:
        raise ValueError('must be 1 scan or more, or a time such as "90m"')
    return int(value)


Threshold = Annotated[int | timedelta, BeforeValidator(_scans_or_time)]


class Alerts(Table):
    open_after: Threshold = 2
    close_after: Threshold = 2


class GitHub(Table):
    repo: str
    token: SecretStr | None = None
    api_url: Url | None = None
    labels: Annotated[tuple[str, ...], each(text)] = ()
    min_severity: Annotated[Severity, Word] = Severity.ERROR
    after: Duration = timedelta()


class Slack(Table):
    channel: str | None = None
    token: SecretStr | None = None
    api_url: Url | None = None
    webhook_url: SecretStr | None = None
    min_severity: Annotated[Severity, Word] = Severity.WARNING
