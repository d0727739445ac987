"""`size-jump`: a tracked file is far larger or smaller than the last one, or than those of the other Pythons."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.scan import Measured, ScanContext
from checks.model.build import Build
from checks.model.finding import Finding
from checks.model.wording import megabytes

CHECK = Check("size-jump")

LEAST_JUMP = 10_000_000


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    nights: dict[tuple[str, ...], dict[Build, Measured]] = {}
    for outcome in scan.judged:
        if outcome.measured is None:
            outcome.unfinished.add(CHECK.name)
        for file in (outcome.measured or {}).values():
            nights.setdefault((*outcome.cell[:2], str(file.build)), {})[file.build] = file
    for outcome in scan.judged:
        for file in (outcome.measured or {}).values():
            siblings = nights[*outcome.cell[:2], str(file.build)].values()
            if usual := _usual(file, [other for other in siblings if other.build is not file.build]):
                build, (size, what) = file.build, usual
                yield CHECK.warning(
                    build.name,
                    f"{build} is {megabytes(file.now.size)}, against {megabytes(size)} for {what}",
                    (f"{build.file}: {megabytes(file.now.size)}, against {megabytes(size)}",),
                    "Look for debug symbols or bundled libraries that came in, or for GPU code that dropped out.",
                    since=build.night,
                    cells=(outcome.cell.name,),
                )


def _usual(file: Measured, others: list[Measured]) -> tuple[int, str] | None:
    """The size that the file strays from, if it does."""
    size = file.now.size
    if file.before and _jumped(size, file.before.size):
        return file.before.size, f"its last file, {file.before.version}"
    steady = [other.now.size for other in others if not (other.before and _jumped(other.now.size, other.before.size))]
    if not steady or not all(_jumped(size, other) for other in steady):
        return None
    if len(steady) == 1 and (file.before or size < steady[0]):
        return None  # of two Pythons that differ, only the larger is suspect, and only if it has no past
    return min(steady, key=lambda other: abs(other - size)), "the other Pythons"


def _jumped(size: int, usual: int) -> bool:
    return abs(size - usual) >= LEAST_JUMP and (2 * size >= 3 * usual or 3 * size <= 2 * usual)
