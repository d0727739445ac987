"""Single values as people type them. Each parser raises ValueError that says what is allowed."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

from checks.cuda.gpus import find_gpu
from checks.model.cell import ANY_PYTHON, PLATFORMS
from checks.model.policy import NEVER
from monitor.errors import UnsetVariable
from monitor.text import redact

_Any = TypeVar("_Any")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}  # by their first letter
_SPAN = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw]|(?:sec|second|min|minute|hr|hour|day|week)s?)(?![a-z])[\s,]*")
_DATE_FORMATS = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d %Y", "%b %d %Y")


class Table(BaseModel):
    """A TOML table in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_unset(cls, value: Any, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(known(value))
        except UnsetVariable as unset:
            return unset

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            return known(super().__getattribute__(name))

    def require_variables(self, *but: str) -> None:
        """Raise UnsetVariable now if any value here would, for a command that will use all keys `but` some."""
        for value in (value for key, value in self if key not in but):
            for part in value if isinstance(value, tuple) else [known(value)]:
                if isinstance(part, Table):
                    part.require_variables()


def known(value: _Any) -> _Any:
    if isinstance(value, UnsetVariable):
        raise UnsetVariable(*value.args)
    return value


def text(value: Any) -> str:
    if not isinstance(value := known(value), str):
        raise ValueError(f"{value!r} must be text in quotes")
    return value.strip()


def secret_text(value: Any) -> str:
    """Check that a value is text, without quoting it in the error."""
    if not isinstance(value := known(value), str):
        raise ValueError("must be text in quotes")
    return value.strip()


def word(value: Any) -> str:
    return text(value).lower()


def matched(pattern: str, spelled: str, problem: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, spelled):
        return found
    raise ValueError(problem)


def name(value: Any) -> str:
    return matched(r"\w[\w.+ -]{0,63}", text(value), "must be at most 64 letters, digits, spaces, dots and dashes")[0]


def listed(parse: Callable[[Any], _Any], value: Any) -> tuple[_Any, ...]:
    """Read a list, which may also be typed as its only entry. Repeats count once."""
    return tuple(dict.fromkeys(map(parse, map(known, value if isinstance(value, list | tuple) else [value]))))


def each(parse: Callable[[Any], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: listed(parse, value))


def optional(parse: Callable[[Any], Any]) -> BeforeValidator:
    """Count an empty value as none: so a watch takes back a shared key, and so CI passes a secret that is not set."""
    return BeforeValidator(lambda value: None if value is None or not str(value).strip() else parse(value))


def duration(value: Any) -> timedelta:
    spelled = str(value).strip().lower()
    parts = _SPAN.findall(spelled)
    if not parts or _SPAN.sub("", spelled):
        raise ValueError(f'{value!r} is not a length of time such as "90m", "1h30m" or "2 days"')
    return sum((timedelta(**{_UNITS[unit[0]]: float(number)}) for number, unit in parts), timedelta())


def age_limit(value: Any) -> timedelta:
    if isinstance(value, str) and word(value) == "never":
        return NEVER
    try:
        limit = duration(value)
    except ValueError:
        raise ValueError(f'{value!r} is not "never" or a length of time such as "6h" or "90d"') from None
    if not limit:
        raise ValueError('must be longer than nothing; for no limit, write "never"')
    return min(limit, NEVER)


def schedule(value: Any) -> timedelta | str:
    """An interval, or a cron line of five fields."""
    fields = str(value).split()
    if len(fields) == 5:
        from croniter import croniter

        if not croniter.is_valid(" ".join(fields), strict=True):
            raise ValueError(f'{value!r} is not a cron line such as "*/15 * * * *"')
        return " ".join(fields)
    if (interval := duration(value)) < timedelta(seconds=1):
        raise ValueError("must be a second or more")
    return interval


def time_of_day(value: Any) -> time | None:
    """A UTC time; None for the end of the day."""
    if isinstance(value, time):
        return value
    spelled = re.sub(r"\s*(z|utc|gmt|\+00:?00)$", "", str(value).strip().lower())
    if spelled in ("24:00", "24:00:00"):
        return None
    if isinstance(value, str):
        spelled = re.sub(r"([ap])\.m\.", r"\1m", spelled.replace(" ", ""))
        for pattern in ("%H:%M", "%H:%M:%S", "%H.%M", "%Hh%M", "%I:%M%p", "%I:%M:%S%p", "%I%p"):
            with suppress(ValueError):
                return datetime.strptime(spelled, pattern).replace(tzinfo=UTC).time()
    raise ValueError(f'{value!r} is not a time of day in UTC, such as "15:30"')


def day(value: Any) -> date:
    """Day and month in digits could stand either way round, so the year must then come first."""
    spelled = " ".join(str(value).replace(",", " ").upper().split())
    for pattern in (None, *_DATE_FORMATS):
        with suppress(ValueError):
            parsed = datetime.strptime(spelled, pattern) if pattern else datetime.fromisoformat(spelled)  # noqa: DTZ007
            if parsed.year >= 1970:
                return parsed.date()
    raise ValueError(f"{value!r} is not a date; write it with the year first, as 2025-06-30")


def moment(value: str) -> datetime:
    """ISO 8601, in UTC unless it names an offset."""
    with suppress(ValueError):
        parsed = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", value.strip().upper()))
        if 1990 <= parsed.year < 3000:
            return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    raise ValueError(f"{value!r} is not an ISO 8601 time, such as 2025-06-10T20:00Z")


def python(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f'{value!r} must be in quotes, as "3.10": TOML reads a bare 3.10 as 3.1')
    if word(value) == ANY_PYTHON:
        return ANY_PYTHON
    problem = f'{value!r} is not a Python version such as "3.12" or "3.13t"'
    match = matched(r"(?:python|py|cp)?\s*([23])\.?(\d{1,2})(?:\.\d+)?(t?)", word(value), problem)
    return f"{match[1]}.{int(match[2])}{match[3]}"


def platform(value: Any) -> str:
    spelled = re.sub(r"^([a-z]+)[_ /]", r"\1-", word(value)).replace("x86-64", "x86_64")
    if spelled not in PLATFORMS:
        raise ValueError(f"{value!r} is not one of {', '.join(PLATFORMS)}")
    return spelled


def variant(value: Any) -> str:
    problem = f'{value!r} is not one variant or glob, such as "cpu", "cu126", "rocm6.4" or "cu*"'
    return matched(r"[a-z0-9*?\[][a-z0-9._*?\[\]!-]*", word(value), problem)[0]


def gpu(value: Any) -> str:
    find_gpu(text(value))
    return text(value)


def package(value: Any) -> str:
    return canonicalize_name(text(value))


def module(value: Any) -> str:
    if not all(re.sub(r"[*?]|\[[!\w-]+\]", "x", part).isidentifier() for part in text(value).split(".")):
        raise ValueError(f'{value!r} is not a module or a glob, such as "torch.distributed" or "torch.*"')
    return text(value)


def path(value: Any, info: ValidationInfo | None) -> Path:
    """A path, relative to the folder of the configuration."""
    if not (spelled := text(str(value) if isinstance(value, Path) else value)) or "\0" in spelled:
        raise ValueError("must be a path")
    try:
        return Path((info and info.context) or "", Path(spelled).expanduser())
    except RuntimeError:
        raise ValueError(f"{spelled!r} names the home of no user") from None


def check(value: Any) -> str:
    from checks.engine.registry import CHECKS  # it loads every check

    if (spelled := re.sub("[_ ]", "-", word(value))) not in CHECKS:
        raise ValueError(f"{value!r} is not one of {', '.join(CHECKS)}")
    return spelled


def cell_glob(value: Any) -> str:
    glob = re.sub(r"\s*/\s*", "/", word(value))
    if glob.count("/") > 2 or (glob.count("/") < 2 and "*" not in glob) or " " in glob:
        raise ValueError(f'{value!r} is not a glob over variant/platform/python, such as "cu124/*/*"')
    return glob


def system_version(value: Any) -> tuple[int, int]:
    problem = f'{value!r} is not a version such as "2.28" or "14.0"'
    match = matched(r"(\d{1,2})(?:\.(\d{1,2}))?(?:\.\d+)?", text(value), problem)
    return int(match[1]), int(match[2] or 0)


def url(value: Any) -> str:
    spelled = text(value)
    with suppress(ValueError):
        parts = urlsplit(spelled)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in spelled:
            return parts.scheme + spelled[len(parts.scheme) :]
    shown = "the address" if "@" in spelled else repr(redact(spelled))
    raise ValueError(f"{shown} is not an http(s) URL (in a password, write / ? # and spaces as %2F %3F %23 %20)")


def secret_url(value: Any) -> str:
    """Check an address whose path is the secret, without quoting it in the error."""
    try:
        return url(value)
    except ValueError:
        raise ValueError("is not an http(s) URL") from None


def plain_message(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, worded to follow the name of what was wrong."""
    message = str(fault["msg"]).removeprefix("Value error, ").replace("Input should", "must")
    return {"missing": "is required", "extra_forbidden": "unknown key"}.get(fault.get("type", ""), message)


Word = BeforeValidator(word)
RelativePath = Annotated[Path, BeforeValidator(path)]
CellGlobs = Annotated[tuple[str, ...], each(cell_glob)]
