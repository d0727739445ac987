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
        newest = targets[name].newest
        others = (targets.get(other) for other in watch.variant_files(cells[0]).tracked if other != name)
        yield Finding(
            CHECK.name,
            Severity.ERROR,
            name,
            f"{name} has had no new build since {newest}",
            (
                f"Last night built: {newest}; nights due since then: {(policy.due - newest).days}; "
                f"max_age_days is {policy.max_age_days}",
                *(f"{other.name} was last built on {other.newest}" for other in others if other),
            ),
            f"Find out why the nightly job of {name} has stopped. If the pace is normal, raise max_age_days.",
            since=newest + timedelta(days=1),
            cells=tuple(cell.name for cell in cells),
        )
