"""A fresh look at the cells of one watch that could serve a machine. It stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from checks.advice.answers import Machine
from checks.matrix.context import WatchContext
from checks.model.cell import DEFAULT, is_glob, matches_any
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.memory import Memory
from checks.model.policy import Policy
from monitor.config.files import preset_names
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.progress import Progress, no_progress
from monitor.sources.base import Source
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit


@dataclass(frozen=True)
class Query:
    """What `advise`, `diff` and `bisect` are asked about."""

    config: Config
    watch: Watch
    machine: Machine
    variant: str | None = None  # a name or a glob
    now: datetime | None = None  # giving it replays that time
    progress: Progress = no_progress
    memory: Memory = field(default_factory=Memory)  # what scans of the watch knew


def gather(policy: Policy, source: Source, memory: Memory, is_project: bool) -> WatchContext:
    """List a watch's cells. Raises UsageError for a project that its source does not have."""
    context = WatchContext.gather(policy, source, memory)
    absent = [name for name, builds in context.published.everything.items() if not builds]
    if context.published.complete and absent and is_project:
        problem = f"no preset is named {absent[0]!r}, and {source.own_source(DEFAULT)} has no built package of it"
        raise UsageError(f"{problem}; the presets are {', '.join(preset_names())}")
    return context


def narrowed_variants(watch: Watch, variant: str | None) -> tuple[str, ...]:
    """Return the watch's variants, or just the one asked for. Raises UsageError if the watch has no such variant."""
    if variant and not (is_glob(variant) or matches_any(variant, watch.variants)):
        raise UsageError(f"--variant: {watch.name} has no variant {variant}; it has {', '.join(watch.variants)}")
    named = tuple(name for name in watch.variants if variant and not is_glob(name) and matches_any(name, [variant]))
    return watch.variants if variant is None else tuple(dict.fromkeys([*named, variant]))


@contextmanager
def open_lookup(query: Query) -> Iterator[WatchContext]:
    """Open the watch's sources. One that cannot be read within the block ends it with a MonitorError."""
    clock = (query.now or datetime.now(UTC)).astimezone(UTC)
    system = {key: value for key in ("glibc", "macos", "archspec") if (value := getattr(query.machine, key))}
    watch = query.watch.model_copy(update=system)
    config, is_replay = query.config, query.now is not None
    visit = Visit(Cache(config.cache), config, watch, clock, is_replay, query.memory, query.progress)
    policy = replace(visit.policy(), variants=narrowed_variants(watch, query.variant))
    with open_source(visit) as source:
        try:
            yield gather(policy, source, query.memory, watch.is_ad_hoc)
        except (Unknown, BadFile) as error:
            raise MonitorError(f"could not read {error}") from None
        except Waiting:
            problem = "a check that the watch asks for could not run on the newest build with no error"
            raise MonitorError(f"cannot tell which build is good: {problem}; try again later") from None
