"""`stale-channel`: a tracked package has had no new build, in any variant, for longer than the watch allows."""

from collections.abc import Iterator
from datetime import timedelta

from checks.context.check import Check
from checks.context.scan import ScanContext
from checks.model.cell import Cell
from checks.model.finding import Finding, Severity

CHECK = Check("stale-channel")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    watch, targets, policy = scan.watch, scan.watch.targets, scan.watch.policy
    blamed: dict[str, list[Cell]] = {}
    for outcome in scan.judged:
        tracked = watch.variant_files(outcome.cell).tracked
        if stopped := [name for name in tracked if name in targets and targets[name].stopped]:
            blamed.setdefault(stopped[0], []).append(outcome.cell)
    for name, cells in blamed.items():
        target = targets[name]
        newest = f"{target.newest_at:%Y-%m-%d %H:%M} UTC" if policy.max_age and target.newest_at else target.newest
        others = (targets.get(other) for other in watch.variant_files(cells[0]).tracked if other != name)
        key = "max_age" if policy.max_age else "max_age_days"
        limit = _length(policy.max_age) if policy.max_age else policy.max_age_days
        missed = "" if policy.max_age else f"nights due since then: {(policy.due - target.newest).days}; "
        yield Finding(
            CHECK.name,
            Severity.ERROR,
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


def _length(age: timedelta) -> str:
    return f"{age / timedelta(hours=1):g}h" if age.seconds else f"{age.days}d"
