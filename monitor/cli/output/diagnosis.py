"""What `inspect` prints of an environment: the cause, the command, then the evidence."""

import re
from collections.abc import Iterator, Sequence

from checks.cuda.gpus import coverage
from checks.cuda.libraries import is_runtime_package
from checks.linking.gpu_targets import targets_of
from checks.model.finding import Finding, Severity
from checks.model.wording import count, listing
from monitor.cli.output.findings import COLOURS, finding_counts
from monitor.cli.output.terminal import paint, wrap
from monitor.inspection.outcome import Inspection
from monitor.text import printable

MOST_LINES = 20
MOST_CAUSES = 3


def cause_lines(inspection: Inspection) -> list[str]:
    """Say what is wrong. This is known before any repair is looked for."""
    serious = [finding for finding in inspection.findings if finding.severity is not Severity.INFO]
    shown = _distinct(serious)[:MOST_CAUSES]
    lines = []
    for finding, alike in shown:
        label = f"{finding.severity.capitalize()}: "
        first, *rest = wrap(f"{finding.summary}.{f' So too {listing(alike, 3)}.' * bool(alike)}", label, "  ")
        lines += [paint(label, COLOURS[finding.severity], bold=True) + first.removeprefix(label), *rest]
    if not any(finding.is_error for finding in serious):
        lines += wrap(" ".join([f"No error was found in {inspection.environment}.", *_gpu_use(inspection)]))
    return lines


def after_causes(inspection: Inspection, full_report: Sequence[str]) -> list[str]:
    """Give the rest of the text: the repair, then the full report if there is one, else as much evidence as fits."""
    repair = list(_repair_lines(inspection))
    room = MOST_LINES - len(cause_lines(inspection)) - len(repair) - 1
    return [*repair, "", *(full_report or _evidence_lines(inspection, room))]


def short_evidence(inspection: Inspection, finding: Finding) -> tuple[str, ...]:
    """Leave out the environment's folder, which another line names."""
    folder = re.compile(re.escape(f"{inspection.environment}/") + r"(?:[\w./]*?site-packages/)?")
    return tuple(folder.sub("", line) for line in finding.evidence)


def _repair_lines(inspection: Inspection) -> Iterator[str]:
    if not (repair := inspection.repair):
        return
    yield ""
    if repair.command:
        left = listing(dict.fromkeys(package or check for check, package in repair.leaves), 3)
        yield from wrap(f"To mend all but {left}, for which no repair was found, run:" if left else "To mend it, run:")
        yield "  " + paint(printable(repair.command), "green")
    yield from wrap(repair.summary)
    unmended = (found for found in inspection.findings if found.is_error and found.fix and not found.workaround)
    if finding := next(unmended, None):
        yield from wrap(finding.fix, "Fix: ")


def _evidence_lines(inspection: Inspection, room: int) -> list[str]:
    """Give the first finding's evidence, as far as it fits, and say what was judged."""
    python, packages = inspection.cells[0].python, count(len(inspection.binaries), "package")
    machine = [*(gpu.best_known for gpu in inspection.gpus), *[f"driver {inspection.driver}"] * bool(inspection.driver)]
    levels = listing(inspection.checked) or "nothing"
    judged = f"Checked {levels} of {packages}, for {listing([f'Python {python}', *machine])}"
    more = [finding_counts(inspection.findings), "what was not checked" * bool(inspection.skipped)]
    hint = f" -v shows {' and '.join(filter(None, more))}." if any(more) else ""
    skips = (skip for skip in inspection.skipped if skip.level not in inspection.checked)
    unrun = [f"Not checked ({skip.level}): {skip.reason}." for skip in skips]
    ending = [paint(line, dim=True) for text in (*unrun[:2], f"{judged}.{hint}") for line in wrap(text)]
    lines: list[str] = []
    for finding in [found for found in inspection.findings if found.severity is not Severity.INFO][:1]:
        for text in short_evidence(inspection, finding)[:4]:
            if len(lines) + len(wrapped := wrap(text, "- ")) + len(ending) <= room:
                lines += wrapped
    return [*lines, *ending]


def _distinct(findings: Sequence[Finding]) -> list[tuple[Finding, list[str]]]:
    """Fold the findings that one remedy mends into the first, with the other packages' names."""
    groups: dict[object, tuple[Finding, list[str]]] = {}
    for finding in findings:
        key = (finding.check, finding.remedy) if finding.remedy else finding.key
        first, others = groups.setdefault(key, (finding, []))
        if first is not finding and finding.package:
            others.append(finding.package)
    return list(groups.values())


def _gpu_use(inspection: Inspection) -> Iterator[str]:
    for gpu in inspection.gpus:
        own = (binary for binary in inspection.binaries if not is_runtime_package(binary.package))
        serving = [str(binary) for binary in own if coverage(gpu, *targets_of(binary))]
        yield f"Code for {gpu.best_known} is in {listing(serving, 3) or 'none of its packages'}."
