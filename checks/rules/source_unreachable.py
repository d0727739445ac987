"""`source-unreachable`: a source did not answer. It is the one check that says nothing about builds."""

from collections.abc import Iterator

from checks.context.check import Check, Trait
from checks.context.scan import ScanContext
from checks.model.cell import matches_any
from checks.model.finding import Finding

CHECK = Check("source-unreachable", traits=(Trait.OUTAGE,))


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    unread, cells = scan.watch.unread, scan.watch.matrix.cells
    affected = [outcome for outcome in scan.outcomes if outcome.read_error]
    read_errors = [*unread.values(), *(outcome.read_error for outcome in affected), *scan.read_errors]
    if answers := list(dict.fromkeys(map(str, read_errors))):
        more = f" (and {len(answers) - 1} more)" if answers[1:] else ""
        yield CHECK.warning(
            None,
            f"Could not read {answers[0]}{more}",
            tuple(answers),
            "Check the host, and the watch's address and credentials. This says nothing about the builds.",
            cells=tuple(outcome.cell.name for outcome in affected),
            gaps=tuple(glob for glob in unread if not any(matches_any(cell.name, [glob]) for cell in cells)),
        )
