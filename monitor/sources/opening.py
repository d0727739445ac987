"""Setting up one look at one watch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from datetime import datetime, timedelta

from checks.model.memory import Memory
from checks.model.policy import NEVER, Policy
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.project.reading import read_project
from monitor.sources.base import Source, SourceSession
from monitor.sources.build_dates import BuildDates
from monitor.sources.contents import Contents, ReadingOptions
from monitor.sources.files import Files
from monitor.sources.health import HealthLedger
from monitor.sources.overlay import Overlay
from monitor.sources.pip.source import PipSource


def policy_of(config: Config, watch: Watch, now: datetime) -> Policy:
    """Take over the watch's keys that Policy has under the same name, and work out the others."""
    public = config.service.public_url
    shared = {field.name for field in fields(Policy)} & Watch.model_fields.keys() - {"project"}
    return Policy(
        **{key: getattr(watch, key) for key in shared},
        now=now,
        has_extra_indexes=bool(watch.extra_indexes or watch.sources),
        mutes=config.mutes,
        docs=f"{public.rstrip('/')}/checks" if public else None,
        project=read_project(watch),
        has_test=bool(watch.test),
    )


@contextmanager
def open_source(
    cache: Cache, watch: Watch, now: datetime, replay: bool, memory: Memory, reading: ReadingOptions
) -> Iterator[Source]:
    """Open a watch's sources. Leaving the block raises MonitorError if what seemed absent was a host's refusal."""
    with unconfirmed_source(cache, watch, now, replay, memory, reading) as source:
        yield source
        if not source.session.confirm_absences(found_errors=False):
            raise MonitorError(f"could not read the sources of {watch.name}: {source.session.health.problem}")


@contextmanager
def unconfirmed_source(
    cache: Cache,
    watch: Watch,
    now: datetime,
    replay: bool,
    memory: Memory,
    reading: ReadingOptions,
    failed: HealthLedger | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Source]:
    """Open a watch's sources for a caller that confirms absences itself. `failed` is that of its last try."""
    addresses, project = Addresses(watch), read_project(watch)
    max_age = watch.max_age if watch.max_age and watch.max_age != NEVER else timedelta(days=watch.max_age_days)
    max_empty = max_age if memory.cells else None
    health = failed.repeated() if failed else HealthLedger(now, memory.sources, max_empty, addresses.source_of)

    def on_absent(url: str, status: int) -> None:
        health.absent_file(session, url, status)

    with ExitStack() as stack:
        once = stack.enter_context(closing(Once()))
        http: Http = stack.enter_context(Http(cache, addresses.credentials(), stop=stop, on_absent=on_absent))
        files = Files(http, once, health.lasted)
        contents = stack.enter_context(closing(Contents(watch, files, reading)))
        build_dates = BuildDates(files, now, replay, memory.first_seen)
        overlay = Overlay(prefers_releases=watch.is_ad_hoc and not watch.pre)
        session = SourceSession(watch, addresses, http, once, health, files, build_dates, contents, project, overlay)
        if watch.kind == "pip":
            yield PipSource(session)
        else:
            from monitor.sources.conda.source import CondaSource  # a pip watch never loads rattler

            yield CondaSource(session)
