"""A `[[watch]]`: one published install command, and what is expected of it."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from checks.model.binary import required_name
from checks.model.cell import ANY_PYTHON, DEFAULT, dotted, is_glob, parse_variant
from monitor.config import values
from monitor.config.alerts import Alerts, GitHub, ReceiverSettings, Slack
from monitor.config.values import CellGlobs, RelativePath, Table, Word, each
from monitor.errors import UnsetVariable

PYPI = "pypi"
PIN_FILE = "nightly-pins.txt"
RECEIVER_TABLES = ("github", "slack")  # the receivers that have a table of their own, which a watch may override
PLACEHOLDERS = ("{variant}", "{cuda}", "{cuda_major}", "{backend}")
_PIP_ONLY = ("index", "extra_indexes", "find_links", "installer", "index_strategy", "own_first", "pre")


def fill(entries: Iterable[str], variant: str) -> list[str]:
    """Fill in the placeholders, and leave out entries that need a CUDA version or backend which the variant lacks."""
    cuda = parse_variant(variant).cuda
    parts, filled = (variant, dotted(cuda), dotted(cuda[:1]), variant), []
    for entry in entries:
        if (cuda or "{cuda" not in entry) and (variant != DEFAULT or "{backend}" not in entry):
            entry = entry.replace("/{variant}", "") if variant == DEFAULT else entry
            for placeholder, value in zip(PLACEHOLDERS, parts, strict=True):
                entry = entry.replace(placeholder, value)
            filled.append(entry)
    return filled


def _template(value: Any) -> str:
    entry = re.sub(r"\{([\w\s]*)\}", lambda found: f"{{{found[1].strip().lower()}}}", values.text(value))
    for placeholder in re.findall(r"\{\w*\}", entry):
        if placeholder not in PLACEHOLDERS:
            raise ValueError(f"{placeholder} is not one of {', '.join(PLACEHOLDERS)}")
    if not entry:
        raise ValueError("an entry is empty")
    return entry


def _page(value: Any) -> str:
    return values.url(_template(value))


def _index(value: Any) -> str:
    return PYPI if values.word(value) == PYPI else _page(value)


def _optional_index(value: Any) -> str | None:
    """An empty value takes back what a preset gives."""
    return _index(value) if value else None


def _channel(value: Any) -> str:
    channel = _template(value)
    return channel if re.fullmatch(r"\w[\w./{}-]*", channel) else _page(channel)


def _cell_choice(value: Any) -> str | tuple[str, ...]:
    words: dict[str, str | tuple[str, ...]] = {"true": ("*",), "false": (), "sample": "sample"}
    if (spelled := str(value).strip().lower()) in words:
        return words[spelled]
    try:
        return values.listed(values.cell_glob, value)
    except ValueError:
        raise ValueError('must be true, false, "sample" or globs over cells, such as ["cu*/linux-*/3.12"]') from None


def _gpus(value: Any) -> dict[str, tuple[str, ...]]:
    table = value if isinstance(value, dict) else {"*": value}
    return {values.cell_glob(glob): values.listed(values.gpu, names) for glob, names in table.items()}


def _repositories(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('must be a table, such as { torch = "https://github.com/pytorch/pytorch" }')
    return {required_name(package.lower()): values.url(address) for package, address in value.items()}


def _sources(value: Any, info: ValidationInfo) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('must be a table, such as { pyarrow = "https://example.org/simple" }')
    is_conda = info.data.get("kind") == "conda"
    for name, address in value.items():
        if not re.fullmatch(r"[\w.*?\[\]!-]+", name.strip()) or isinstance(address, dict):
            raise ValueError(f"{name!r} is not a package or a glob; one with a dot or a star goes in quotes")
    if is_conda:
        return {values.word(name): _channel(address) for name, address in value.items()}
    return {canonicalize_name(name.strip()): _index(address) for name, address in value.items()}


class ProjectPath(NamedTuple):
    path: Path  # a folder or a file
    parts: tuple[str, ...] = ()  # extras and dependency groups


def project_path(value: Any, info: ValidationInfo | None = None) -> ProjectPath:
    found = re.fullmatch(r"(.*?)\s*\[([\w\s.,-]*)\]", values.text(value))
    path, parts = (found[1] or ".", found[2].replace(",", " ").split()) if found else (value, [])
    return ProjectPath(values.path(path, info), tuple(dict.fromkeys(map(canonicalize_name, parts))))


def _command(value: Any) -> str | None:
    """A line for the shell, or a list of its words."""
    command = shlex.join(map(values.text, value)) if isinstance(value, list) else values.text(value)
    try:
        return command if shlex.split(command, comments=True) else None
    except ValueError:
        raise ValueError("has a quote that is not closed") from None


def _requirements(value: Any, info: ValidationInfo) -> tuple[str, ...]:
    check = _match_spec if info.data.get("kind") == "conda" else _requirement
    return tuple(map(check, values.listed(_template, value)))


def _requirement(entry: str) -> str:
    try:
        if Requirement(*fill([entry], "cu126")).url:
            raise ValueError("an entry names a URL; give the package's name, and its page as find_links")
    except InvalidRequirement:
        raise ValueError(f'{entry!r} is not one requirement, such as "torch" or "jax[cuda12]>=0.5"') from None
    return entry


def _match_spec(entry: str) -> str:
    from rattler import MatchSpec

    try:
        MatchSpec(fill([entry], "cu126")[0])
    except Exception:  # rattler's errors share no base class
        raise ValueError(f'{entry!r} is not one match spec, such as "pytorch" or "cuda-version=12"') from None
    return entry


def _archspec(value: Any) -> str:
    problem = f'{value!r} is not the name of a processor, such as "x86_64", "x86_64_v3" or "zen4"'
    return values.matched(r"[a-z]\w*", values.word(value).replace("-", "_"), problem)[0]


class Watch(Table):
    name: Annotated[str, BeforeValidator(values.name)]
    kind: Annotated[Literal["pip", "conda"], Word]
    preset: str | None = None
    description: str = ""
    install: Annotated[tuple[str, ...], BeforeValidator(_requirements)] = ()
    track: Annotated[tuple[str, ...], BeforeValidator(_requirements)] = ()
    index: Annotated[str | None, BeforeValidator(_optional_index)] = None
    extra_indexes: Annotated[tuple[str, ...], each(_index)] = ()
    find_links: Annotated[tuple[str, ...], each(_page)] = ()
    sources: Annotated[dict[str, str], BeforeValidator(_sources)] = Field(default_factory=dict)  # by package or glob
    project: Annotated[ProjectPath | None, BeforeValidator(lambda value, info: project_path(value, info))] = None
    test: Annotated[str | None, BeforeValidator(_command)] = None
    test_timeout: Annotated[timedelta, BeforeValidator(values.age_limit)] = timedelta(hours=1)
    pin_file: RelativePath = Path(PIN_FILE)
    installer: Annotated[Literal["pip", "uv"], Word] = "pip"
    index_strategy: Annotated[Literal["first-index", "unsafe-first-match", "unsafe-best-match"], Word] = "first-index"
    own_first: bool = False
    pre: bool = True
    channels: Annotated[tuple[str, ...], each(_channel)] = ()
    variants: Annotated[tuple[str, ...], each(values.variant), Field(min_length=1)] = (DEFAULT,)
    platforms: Annotated[tuple[str, ...], each(values.platform)] = ()
    pythons: Annotated[tuple[str, ...], each(values.python)] = ()
    retired: CellGlobs = ()
    ready_by: Annotated[time | None, BeforeValidator(values.time_of_day)] = None
    glibc: Annotated[tuple[int, int], BeforeValidator(values.system_version)] = (2, 28)
    macos: Annotated[tuple[int, int], BeforeValidator(values.system_version)] = (14, 0)
    archspec: Annotated[str, BeforeValidator(_archspec)] = "x86_64_v3"
    lag_days: Annotated[int, Field(ge=0, le=3650)] = 0
    max_age_days: Annotated[int, Field(ge=0, le=36500)] = 2
    max_age: Annotated[timedelta | None, BeforeValidator(values.age_limit)] = None
    every: Annotated[timedelta | str, BeforeValidator(values.schedule)] = timedelta(minutes=15)
    inspect: Annotated[Literal["sample"] | tuple[str, ...], BeforeValidator(_cell_choice)] = "sample"
    gpus: Annotated[dict[str, tuple[str, ...]], BeforeValidator(_gpus)] = Field(default_factory=dict)
    imports: Annotated[tuple[str, ...], each(values.module)] = ()
    host_provides: Annotated[tuple[str, ...] | None, each(values.text)] = None
    smoke: Annotated[Literal["sample"] | tuple[str, ...], BeforeValidator(_cell_choice)] = ()
    smoke_script: RelativePath | None = None
    smoke_timeout: Annotated[timedelta, BeforeValidator(values.duration)] = timedelta(minutes=5)
    repositories: Annotated[dict[str, str], BeforeValidator(_repositories)] = Field(default_factory=dict)
    verify_hashes: bool = False
    cuda_index: Annotated[str | None, BeforeValidator(_optional_index)] = None
    # As they hold for this watch: its own keys, over the file's tables, over its preset's.
    alerts: Alerts = Field(default_factory=Alerts)
    github: GitHub | None = None
    slack: Slack | None = None
    _is_ad_hoc: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        with suppress(UnsetVariable):
            self._check_keys()
        return self

    def _check_keys(self) -> None:
        if not (self.install or self.project):
            raise ValueError("install: is required, unless the watch has a project")
        if self.index_strategy != "first-index" and self.kind == "pip" and self.installer != "uv":
            raise ValueError('index_strategy is an option of uv; set installer = "uv"')
        if self.kind == "conda":
            if wrong := [key for key in _PIP_ONLY if key in self.model_fields_set]:
                raise ValueError(f"{wrong[0]} is for pip watches; a conda watch takes channels")
            if not self.channels:
                raise ValueError("a conda watch needs channels")
        elif self.channels:
            raise ValueError("channels is for conda watches; a pip watch takes index or find_links")
        elif not (self.index or self.find_links):
            raise ValueError("a pip watch needs an index or find_links")
        elif ANY_PYTHON in self.pythons:
            raise ValueError('pythons: "any" is for conda watches; a pip watch takes versions such as "3.12"')
        own = self.channels[:1] or (*filter(None, [self.index]), *self.find_links)
        for variant in (name for name in self.variants if not is_glob(name)):
            for key, entries in (("install", self.install), ("the own source", own)):
                if entries and not fill(entries, variant):
                    raise ValueError(f"{key} needs a CUDA version, which the variant {variant} does not have")

    @property
    def is_ad_hoc(self) -> bool:
        """No one has configured it, so its name may be a slip, and its builds need not be nightly."""
        return self._is_ad_hoc

    @property
    def receivers(self) -> tuple[ReceiverSettings, ...]:
        """Its own `[github]` and `[slack]`. `Config.receivers` adds each `[[receiver]]`."""
        return tuple(table for table in (self.github, self.slack) if table)

    @property
    def urls(self) -> list[str]:
        """Every address of a source, with its secrets."""
        sources = self.index, *self.extra_indexes, *self.find_links, *self.channels, *self.sources.values()
        return list(filter(None, [*sources, self.cuda_index]))


def latest_slot(every: timedelta | str, moment: datetime) -> datetime:
    """The last time at or before `moment` at which a watch's `every` falls due. 15 minutes is :00, :15, :30, :45 UTC.

    It depends on the clock alone, so all processes agree on it.
    """
    if isinstance(every, timedelta):
        return moment - (moment - datetime.fromtimestamp(0, UTC)) % every
    return _cron(every, moment + timedelta(seconds=1), backwards=True)


def next_slot(every: timedelta | str, moment: datetime) -> datetime:
    """The first time due after `moment`."""
    return latest_slot(every, moment) + every if isinstance(every, timedelta) else _cron(every, moment, backwards=False)


def _cron(line: str, moment: datetime, *, backwards: bool) -> datetime:
    from croniter import croniter

    times = croniter(line, moment.astimezone(UTC).replace(microsecond=0))
    return cast(datetime, times.get_prev(datetime) if backwards else times.get_next(datetime))
