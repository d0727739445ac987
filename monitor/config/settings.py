"""The whole configuration, checked and with its defaults."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import BeforeValidator, Field, PrivateAttr, SecretStr, ValidationInfo

from checks.model.cell import matches_any
from checks.model.policy import Mute
from monitor.config import values
from monitor.config.alerts import ReceiverSettings, parse_receiver
from monitor.config.values import CellGlobs, RelativePath, Table, Word, optional, secret_text
from monitor.config.watch import Watch
from monitor.errors import UsageError

USER_FOLDERS = platformdirs.PlatformDirs("nightly-monitor", appauthor=False)


def _database(value: Any, info: ValidationInfo) -> str:
    scheme, _, rest = secret_text(value).partition("://")
    if scheme.lower() in ("postgres", "postgresql", "postgresql+psycopg"):
        return f"postgresql://{rest}"
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return f"sqlite:///{values.path(rest[1:], info)}"
    raise ValueError('must be a file, as "sqlite:///history.db", or "postgresql://user@host/name"')


def _service_token(value: Any) -> str:
    problem = "must be 16 or more ASCII characters, with no spaces; `openssl rand -hex 32` makes one"
    return values.matched("[!-~]{16,}", secret_text(value), problem)[0]


class MuteTable(Table):
    check: Annotated[str | None, BeforeValidator(values.check)] = None
    watch: str | None = None
    package: Annotated[str | None, BeforeValidator(values.package)] = None
    cells: CellGlobs = ()
    until: Annotated[date | None, BeforeValidator(values.day)] = None
    reason: str = ""


class Service(Table):
    public_url: Annotated[str, BeforeValidator(values.url)] | None = None  # where people reach the dashboard
    heartbeat_url: Annotated[SecretStr | None, BeforeValidator(values.secret_url)] = None
    token: Annotated[SecretStr | None, optional(_service_token)] = None  # for the routes that change something


class Config(Table):
    database: Annotated[SecretStr, BeforeValidator(_database)] = Field(
        default_factory=lambda: SecretStr(f"sqlite:///{USER_FOLDERS.user_data_path / 'history.db'}")
    )
    cache: RelativePath = Field(default_factory=lambda: USER_FOLDERS.user_cache_path)
    watch: tuple[Watch, ...] = ()
    mute: tuple[MuteTable, ...] = ()
    receiver: tuple[Annotated[ReceiverSettings, BeforeValidator(parse_receiver)], ...] = ()
    service: Service = Service.model_construct()
    sandbox: Annotated[Literal["bubblewrap", "none"], Word] = "bubblewrap"
    smoke_memory_gb: Annotated[float, Field(gt=0, le=10_000)] = 4
    smoke_store_gb: Annotated[float, Field(gt=0, le=100_000)] = 30
    _path: Path | None = PrivateAttr(None)
    _smoke_scripts: dict[Path, str] = PrivateAttr(default_factory=dict)

    @property
    def path(self) -> Path | None:
        """The file that this was read from; None for presets."""
        return self._path

    def smoke_script_of(self, watch: Watch) -> str | None:
        """Return the text of a watch's `smoke_script`, as it was when the configuration was read."""
        return self._smoke_scripts[watch.smoke_script] if watch.smoke_script else None

    def receivers(self, watch: Watch) -> tuple[ReceiverSettings, ...]:
        """List the receivers of a watch: its `[github]` and `[slack]`, then each `[[receiver]]` that serves it."""
        receivers = *watch.receivers, *self.receiver
        return tuple(one for one in receivers if not one.watches or matches_any(watch.name.lower(), one.watches))

    @property
    def mutes(self) -> tuple[Mute, ...]:
        """With each watch's name spelled as the watch spells it."""
        names = {watch.name.lower(): watch.name for watch in self.watch}
        return tuple(
            Mute(mute.check, names.get((mute.watch or "").lower()), mute.package, mute.cells, mute.until, mute.reason)
            for mute in self.mute
        )

    def select(self, names: list[str] | None) -> tuple[Watch, ...]:
        """The watches of these names; all of them for none."""
        known = {watch.name.lower(): watch for watch in self.watch}
        wanted = dict.fromkeys(name.strip().lower() for name in names or known)
        if unknown := [name for name in wanted if name not in known]:
            raise UsageError(f"no watch is named {unknown[0]!r}; there are: {', '.join(known)}")
        return tuple(known[name] for name in wanted)

    def only(self, name: str | None) -> Watch:
        chosen, *others = self.select([name] if name else None)
        if others:
            raise UsageError(f"--watch: name one of {', '.join(watch.name for watch in self.watch)}")
        return chosen

    def to_pin(self, names: list[str] | None) -> tuple[Watch, ...]:
        """Take the watches named; else those that have a project or a test; else all."""
        watches = self.select(names)
        watches = watches if names else tuple(watch for watch in watches if watch.project or watch.test) or watches
        if len({watch.pin_file.resolve() for watch in watches}) < len(watches):
            raise UsageError("pin_file: two watches would write one file; give each its own, or name one with --watch")
        return watches
