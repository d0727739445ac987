"""What `inspect` prints: for an environment the cause, the command and the evidence; and the full report."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from checks.cuda.gpus import coverage
from checks.cuda.libraries import is_runtime_package
from checks.linking.gpu_targets import targets_of
from checks.linking.nccl import nccl_of
from checks.model.binary import Binary
from checks.model.cell import as_globs
from checks.model.finding import Finding, Severity
from checks.model.report import SCHEMA
from checks.model.wording import count, listing
from monitor.cli.output.reports import COLOURS, finding_counts, finding_lines, finding_markdown, not_checked
from monitor.cli.terminal import Format, note, paint, spaced, wrap
from monitor.inspection.outcome import Inspection
from monitor.text import code_block, code_span, markdown_table, printable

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


def _short_evidence(inspection: Inspection, finding: Finding) -> tuple[str, ...]:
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
        for text in _short_evidence(inspection, finding)[:4]:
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


def report_lines(inspection: Inspection, format: Format) -> list[str]:
    if format == "json":
        return [json.dumps(_as_json(inspection), indent=2)]
    if format == "markdown":
        return spaced([part] for part in _as_markdown(inspection) if part)
    return spaced(filter(None, _as_text(inspection)))


def _as_json(inspection: Inspection) -> dict[str, Any]:
    files = [
        {
            "file": binary.file,
            "package": binary.package,
            "version": binary.version,
            **targets_of(binary)._asdict(),
            "nccl": nccl_of(binary),
            "libraries": _libraries(binary),
        }
        for binary in inspection.binaries
    ]
    loads = [
        {
            "needed_by": use.binary.package,
            "path": use.gets.entry.path,
            "version": use.version,
            "package": use.gets.entry.binary.package if use.gets.entry.binary.version else None,
            "found_by": use.gets.way,
        }
        for use in inspection.nccl
        if use.gets
    ]
    repair = inspection.repair
    changes = [
        {"package": name, "from": old and old.version, "to": new and new.version}
        for name, old, new in (repair.changes if repair else ())
    ]
    return {
        "schema": SCHEMA,
        "files": files,
        "installs": [cell.name for cell in inspection.cells],
        "nccl": [load for number, load in enumerate(loads) if load not in loads[:number]],
        "findings": [finding.to_json() for finding in inspection.findings],
        "command": inspection.command,
        "repair": repair and {"summary": repair.summary, "changes": changes, "imported": repair.imported},
        "gpus": [gpu.target for gpu in inspection.gpus],
        "driver": inspection.driver,
        "checked": inspection.checked,
        "skipped": [skip._asdict() for skip in inspection.skipped],
    }


def _libraries(binary: Binary) -> int:
    return len(binary.libraries) + len(binary.unread)


def _findings(inspection: Inspection) -> Iterator[tuple[Finding, list[str]]]:
    """Yield each with its cells. In an environment, the repair has given the command."""
    cells = [cell.name for cell in inspection.cells]
    for finding in inspection.findings:
        if inspection.environment:
            finding = replace(finding, evidence=_short_evidence(inspection, finding), workaround=None)
        yield finding, as_globs(finding.cells, cells) if cells[1:] else []


def _loads(inspection: Inspection) -> Iterator[str]:
    for use in inspection.nccl if inspection.environment else ():
        if use.gets:
            yield f"{use.binary.package} would load NCCL {use.version or 'of unknown version'}:"
            yield from (f"  {use.gets.entry.path}", f"  {use.gets.origin}")


def _gpu_facts(inspection: Inspection) -> Iterator[tuple[str, dict[str, str]]]:
    """Most packages of an environment have nothing to do with GPUs, and are left out."""
    for binary in inspection.binaries:
        gpus, ptx = targets_of(binary)
        facts = {"GPUs": " ".join(gpus), "PTX": " ".join(ptx), "NCCL": nccl_of(binary) or ""}
        if any(facts.values()) or not inspection.environment:
            yield binary.file, facts


def _outcome(inspection: Inspection) -> str:
    packages, libraries = count(len(inspection.binaries), "package"), sum(map(_libraries, inspection.binaries))
    read = f"{packages} with {libraries} {'library' if libraries == 1 else 'libraries'}"
    if inspection.environment:
        read = f"{inspection.environment} (Python {inspection.cells[0].python}, {read})"
    return f"{finding_counts(inspection.findings) or 'No findings'} in {read}."


def _as_text(inspection: Inspection) -> Iterator[list[str]]:
    files = []
    for file, facts in _gpu_facts(inspection):
        files += [file.removesuffix(".dist-info"), *(f"  {label:<5} {facts[label]}" for label in facts if facts[label])]
    yield from (list(map(printable, lines)) for lines in (files, _loads(inspection)))
    yield from (list(finding_lines(*placed)) for placed in _findings(inspection))
    depth = f"Checked: {listing(inspection.checked) or 'nothing'}.", *not_checked(dict.fromkeys(inspection.skipped, ""))
    yield [printable(_outcome(inspection)), *(line for text in depth for line in note(text))]


def _as_markdown(inspection: Inspection) -> Iterator[str]:
    yield f"**{_outcome(inspection)}**"
    if inspection.command:
        yield from ("To mend it, run:", code_block([inspection.command], "sh"))
    if inspection.repair:
        yield code_block([inspection.repair.summary])
    rows = [[cell and code_span(cell) for cell in (file, *facts.values())] for file, facts in _gpu_facts(inspection)]
    yield markdown_table(["File", "GPUs", "PTX", "NCCL"], rows) if rows else ""
    yield code_block(loads) if (loads := list(_loads(inspection))) else ""
    for placed in _findings(inspection):
        yield from finding_markdown(*placed)
    yield f"Checked: {listing(inspection.checked) or 'nothing'}."
    yield code_block(list(not_checked(dict.fromkeys(inspection.skipped, "")))) if inspection.skipped else ""
