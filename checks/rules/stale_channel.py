"""`stale-channel`: a tracked package has had no new build, in any variant, for longer than the watch allows."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from checks.context.check import Check
from checks.context.scan import ScanContext
from checks.matrix.targets import Target
from checks.model.cell import Cell
from checks.model.finding import Finding
from checks.model.groups import grouped
from checks.model.policy import Policy

CHECK = Check("stale-channel")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    watch, targets, policy = scan.watch, scan.watch.targets, scan.watch.policy
    stopped = _first_in_each_cell(scan, lambda target: target.stopped)
    if not stopped and policy.max_age is None:  # while nothing else explains it, a missed night is said at once
        # A package that is behind its siblings is a `missing-build`.
        late = _first_in_each_cell(scan, lambda target: target.night <= target.newest < policy.due)
        yield from (_missed(targets[name], policy, cells) for name, cells in late.items())
    for name, cells in stopped.items():
        target = targets[name]
        newest = f"{target.newest_at:%Y-%m-%d %H:%M} UTC" if policy.max_age and target.newest_at else target.newest
        others = (targets.get(other) for other in watch.variant_files(cells[0]).tracked if other != name)
        key = "max_age" if policy.max_age else "max_age_days"
        limit = _length(policy.max_age) if policy.max_age else policy.max_age_days
        missed = "" if policy.max_age else f"nights due since then: {(policy.due - target.newest).days}; "
        yield CHECK.error(
            name,
            f"{name} has had no new build since {newest}",
            (
                f"Last night built: {target.newest}; {missed}{key} is {limit}",
                *(f"{other.name} was last built on {other.newest}" for other in others if other),
            ),
            f"Find out why the nightly job of {name} has stopped. If the pace is normal, raise {key}.",
            since=min(target.newest + timedelta(days=1), policy.today),
            cells=tuple(cell.name for cell in cells),
        )


def _first_in_each_cell(scan: ScanContext, is_blamed: Callable[[Target], bool]) -> dict[str, list[Cell]]:
    tracked = ((outcome.cell, scan.watch.variant_files(outcome.cell).tracked) for outcome in scan.judged)
    blamed = {name for name, target in scan.watch.targets.items() if is_blamed(target)}
    firsts = ((next((name for name in names if name in blamed), None), cell) for cell, names in tracked)
    return grouped((name, cell) for name, cell in firsts if name)


def _missed(target: Target, policy: Policy, cells: list[Cell]) -> Finding:
    first = target.newest + timedelta(days=1)
    return CHECK.note(
        target.name,
        f"{target.name} was not built on {first}" + " or since" * (first < policy.due),
        (f"Last night built: {target.newest}; it is an error once {first + timedelta(policy.max_age_days)} is due",),
        f"If {target.name} should be built every night, look at its job, and set max_age_days = 0.",
        since=first,
        cells=tuple(cell.name for cell in cells),
    )


def _length(age: timedelta) -> str:
    return f"{age / timedelta(hours=1):g}h" if age.seconds else f"{age.days}d"
