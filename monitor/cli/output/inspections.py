"""`inspect`'s full report."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from checks.linking.gpu_targets import targets_of
from checks.linking.nccl import nccl_of
from checks.model.binary import Binary
from checks.model.cell import as_globs
from checks.model.finding import Finding
from checks.model.report import SCHEMA
from checks.model.wording import count, listing
from monitor.cli.options import Format
from monitor.cli.output.depth import skips_of_inspection
from monitor.cli.output.diagnosis import short_evidence
from monitor.cli.output.findings import finding_counts, finding_lines, finding_markdown
from monitor.cli.output.terminal import note, spaced
from monitor.inspection.outcome import Inspection
from monitor.text import code_block, code_span, markdown_table, printable


def report_lines(inspection: Inspection, format: Format) -> list[str]:
    if format is Format.JSON:
        return [json.dumps(_as_json(inspection), indent=2)]
    if format is Format.MARKDOWN:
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
            finding = replace(finding, evidence=short_evidence(inspection, finding), workaround=None)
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
    depth = f"Checked: {listing(inspection.checked) or 'nothing'}.", *skips_of_inspection(inspection.skipped)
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
    yield code_block(list(skips_of_inspection(inspection.skipped))) if inspection.skipped else ""
