"""The whole configuration, checked and with its defaults."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from packaging.utils import canonicalize_name
from pydantic import BeforeValidator, Field, SecretStr

from checks.model.policy import Mute
from monitor.config import values
from monitor.config.values import CellGlobs, Table, Url, Word
from monitor.config.watch import Watch
from monitor.errors import UsageError

APP = "nightly-monitor"


def default_cache() -> Path:
    return platformdirs.user_cache_path(APP, appauthor=False)


def _default_database() -> SecretStr:
    return SecretStr(f"sqlite:///{platformdirs.user_data_path(APP, appauthor=False) / 'history.db'}")


class MuteTable(Table):
    check: Annotated[str | None, BeforeValidator(values.check)] = None
    watch: str | None = None
    package: Annotated[str | None, BeforeValidator(lambda value: canonicalize_name(values.text(value)))] = None
    cells: CellGlobs = ()
    until: Annotated[date | None, BeforeValidator(values.day)] = None
    reason: str = ""


class Service(Table):
    public_url: Url | None = None  # where people reach the dashboard
    heartbeat_url: Annotated[SecretStr | None, BeforeValidator(values.url)] = None


class Config(Table):
    database: SecretStr = Field(default_factory=_default_database)
    cache: Path = Field(default_factory=default_cache)
    watch: tuple[Watch, ...] = ()
    mute: tuple[MuteTable, ...] = ()
    service: Service = Service()
    sandbox: Annotated[Literal["bubblewrap", "none"], Word] = "bubblewrap"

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
        for name in names or ():
            if name.strip().lower() not in known:
                raise UsageError(
                    f"no watch is named {name!r}; there are: {', '.join(each.name for each in self.watch)}"
                )
        return tuple(known[name] for name in dict.fromkeys(name.strip().lower() for name in names or known))
