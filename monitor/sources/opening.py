"""Setting up one look at one watch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from checks.model.memory import Memory
from checks.model.policy import NEVER, Policy
from monitor.binaries.store import CacheStore, FactStore
from monitor.config.addresses import Addresses
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.liveness import Liveness
from monitor.fetch.once import Once
from monitor.progress import Progress, no_progress
from monitor.sources.base import Source, SourceSession
from monitor.sources.build_dates import BuildDates
from monitor.sources.contents import Contents
from monitor.sources.files import Files
from monitor.sources.pip import listings
from monitor.sources.pip.source import PipSource
from monitor.sources.trusted_contents import TrustedContents

if TYPE_CHECKING:
    from monitor.jobs.executor import Job, JobExecutor
    from monitor.jobs.smoke_tests import Handover, SmokeTests


class ReadingOptions(NamedTuple):
    """Where the facts of files are kept, by default in the cache; and who reads them, by default the scan itself."""

    store: Callable[[], FactStore] | None = None
    defer: "Callable[[Job], None] | None" = None
    progress: Progress = no_progress
    config: Config | None = None  # for the sandbox and its limits, which otherwise are the defaults
    handover: "Handover | None" = None  # for smoke tests


def policy_of(config: Config, watch: Watch, now: datetime, serving: bool = False) -> Policy:
    public = config.service.public_url
    return Policy(
        watch.name,
        now,
        kind=watch.kind,
        has_extra_indexes=bool(watch.extra_indexes),
        variants=watch.variants,
        platforms=watch.platforms,
        pythons=watch.pythons,
        retired=watch.retired,
        ready_by=watch.ready_by,
        lag_days=watch.lag_days,
        max_age_days=watch.max_age_days,
        max_age=watch.max_age,
        glibc=watch.glibc,
        inspect=watch.inspect if watch.inspect is not None else "sample" if serving else (),
        gpus=watch.gpus,
        mutes=config.mutes,
        macos=watch.macos,
        imports=watch.imports,
        host_provides=watch.host_provides,
        smoke=watch.smoke,
        repositories=watch.repositories,
        docs=f"{public.rstrip('/')}/checks" if public else Policy.docs,
    )


@contextmanager
def open_source(
    cache: Cache, watch: Watch, now: datetime, replay: bool, memory: Memory, reading: ReadingOptions
) -> Iterator[Source]:
    """Open a watch's sources. Leaving the block raises MonitorError if what seemed absent was a host's refusal."""
    with unconfirmed_source(cache, watch, now, replay, memory, reading) as source:
        yield source
        liveness = source.session.http.liveness
        if not liveness.confirm(source.session.once.map, found_errors=False):
            raise MonitorError(f"could not read the sources of {watch.name}: {liveness.problem}")


@contextmanager
def unconfirmed_source(
    cache: Cache,
    watch: Watch,
    now: datetime,
    replay: bool,
    memory: Memory,
    reading: ReadingOptions,
    failed: Liveness | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Source]:
    """Open a watch's sources for a caller that confirms absences itself. `failed` is that of its last try."""
    addresses = Addresses(watch)
    max_age = watch.max_age if watch.max_age and watch.max_age != NEVER else timedelta(days=watch.max_age_days)
    if failed:
        liveness = failed.repeated()
    else:
        liveness = Liveness(now, memory.sources, max_age if memory.cells else None, addresses.source_of)
    with ExitStack() as stack:
        once = stack.enter_context(closing(Once()))
        http = stack.enter_context(Http(cache, addresses.credentials(), liveness=liveness, stop=stop))
        liveness.lists_files = partial(_lists_files, http)
        files = Files(http, once)

        def open_executor() -> "JobExecutor":
            from monitor.jobs.executor import JobExecutor

            return JobExecutor(http, reading.store() if reading.store else CacheStore(cache), reading.progress)

        smoke_tests = stack.enter_context(closing(_smoke_tests(watch, http, reading))) if watch.smoke else None
        contents = Contents(watch.name, files, open_executor, reading.defer, smoke_tests)
        build_dates = BuildDates(files, now, replay, memory.first_seen)
        session = SourceSession(
            watch, addresses, http, once, files, build_dates, TrustedContents(contents, files, once)
        )
        yield _SOURCES[watch.kind](session)


def _lists_files(http: Http, url: str) -> bool:
    if url.rpartition("/")[2].startswith("repodata"):
        from monitor.sources.conda import repodata

        return repodata.lists_files(http, url)
    return listings.lists_files(http, url)


def _smoke_tests(watch: Watch, http: Http, reading: ReadingOptions) -> "SmokeTests":
    from monitor.jobs.smoke_tests import SmokeTests
    from monitor.smoke.settings import SmokeSettings
    from monitor.smoke.tester import SmokeTester

    config, store = reading.config or Config(), reading.store() if reading.store else CacheStore(http.cache)
    settings, tester = SmokeSettings.of(config, watch), SmokeTester(config, http, reading.progress)
    return SmokeTests(watch.name, settings, tester, store, reading.handover)


def _conda_source(session: SourceSession) -> Source:
    from monitor.sources.conda.source import CondaSource

    return CondaSource(session)


_SOURCES: dict[str, Callable[[SourceSession], Source]] = {"pip": PipSource, "conda": _conda_source}
