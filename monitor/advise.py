"""Advice from a fresh look at a watch, reading only the cells that could serve the machine."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from checks.advice.choice import Advice, Machine, NothingFits, advise
from checks.advice.offers import cells_for, latest_possible, offers
from checks.matrix.context import WatchContext
from checks.model.cell import matches_any
from checks.model.evidence import Unknown
from checks.model.memory import Memory
from checks.model.variant import is_glob
from checks.model.wording import count
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.progress import Progress
from monitor.sources.opening import ReadingOptions, open_source, policy_of


def advise_on(
    config: Config,
    watch: Watch,
    machine: Machine,
    *,
    variant: str | None,
    max_age: int | None,
    now: datetime | None,
    read_binaries: bool,
    progress: Progress,
) -> Advice | NothingFits:
    """Raises MonitorError if a source that bears on the answer cannot be read."""
    clock = now or datetime.now(UTC)
    policy = policy_of(config, watch, clock)
    if variant and not (is_glob(variant) or matches_any(variant, watch.variants)):
        raise UsageError(f"--variant: {watch.name} has no variant {variant}; it has {', '.join(watch.variants)}")
    variants = (variant,) if variant else watch.variants
    # Which GPUs the builds must support is the publisher's concern; here only the machine's counts.
    policy = replace(policy, variants=variants, inspect=("*",) if read_binaries else (), gpus={"*": ()})
    oldest = None if max_age is None else clock.date() - timedelta(days=max_age)
    reading = ReadingOptions(progress=progress)
    with open_source(Cache(config.cache), watch, clock, now is not None, Memory(), reading) as source:
        try:
            context = WatchContext.gather(policy, source, Memory())
            cells = cells_for(context, machine.platform, machine.python)
            context = replace(context, matrix=replace(context.matrix, cells=cells))
            answer = advise(
                machine, cells, partial(offers, context, machine.gpu, oldest), partial(latest_possible, context)
            )
        except Unknown as read_error:
            raise MonitorError(f"could not read {read_error}") from None
    if isinstance(answer, NothingFits) and max_age is not None:
        return replace(answer, why=f"{answer.why} Builds older than {count(max_age, 'day')} were not considered.")
    return answer
