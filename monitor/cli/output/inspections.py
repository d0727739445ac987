"""What `inspect` prints."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from checks.linking.gpu_targets import targets_of
from checks.linking.nccl import nccl_of
from checks.model.binary import Binary
from checks.model.cell import as_globs
from checks.model.finding import Finding
from checks.model.report import SCHEMA
from checks.model.wording import count
from monitor.cli.options import Format
from monitor.cli.output.depth import checked_line, skips_of_inspection
from monitor.cli.output.diagnosis import MOST_LINES, cause_lines, evidence_lines, repair_lines
from monitor.cli.output.findings import finding_counts, finding_lines, finding_markdown
from monitor.cli.output.terminal import paint, wrap
from monitor.inspection.outcome import Inspection, Repair
from monitor.text import code_block, code_span, printable


def render(inspection: Inspection, output: Format) -> str:
    installed = inspection.environment is not None
    if output is Format.JSON:
        return json.dumps(_as_json(inspection), indent=2)
    # Most packages of an environment have nothing to do with GPUs.
    shown = [binary for binary in inspection.binaries if not installed or targets_of(binary) or nccl_of(binary)]
    loads = list(_loads(inspection)) if installed else []
    if output is Format.MARKDOWN:
        return "\n\n".join(filter(None, _as_markdown(inspection, shown, loads)))
    return "\n".join(_as_text(inspection, shown, loads)).lstrip("\n")


def after_causes(inspection: Inspection, *, verbose: bool) -> list[str]:
    """Give the rest of the text on an environment: the repair, then as much evidence as fits, or all."""
    lines = list(repair_lines(inspection))
    if verbose:
        return [*lines, "", render(inspection, Format.TEXT)]
    short = replace(inspection, findings=[_shortened(inspection, finding) for finding in inspection.findings])
    return [*lines, *evidence_lines(short, MOST_LINES - len(cause_lines(inspection)) - len(lines))]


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
    return {
        "schema": SCHEMA,
        "files": files,
        "installs": [cell.name for cell in inspection.cells],
        "nccl": [load for number, load in enumerate(loads) if load not in loads[:number]],
        "findings": [finding.to_json() for finding in inspection.findings],
        "command": inspection.command,
        "repair": _repair_as_json(inspection.repair) if inspection.repair else None,
        "gpus": [gpu.target for gpu in inspection.gpus],
        "driver": inspection.driver,
        "checked": [level.value for level in inspection.checked],
        "skipped": [skip.to_json() for skip in inspection.skipped],
    }


def _repair_as_json(repair: Repair) -> dict[str, Any]:
    changes = [
        {"package": name, "from": old and old.version, "to": new and new.version} for name, old, new in repair.changes
    ]
    return {"summary": repair.summary, "changes": changes, "imported": repair.imported}


def _libraries(binary: Binary) -> int:
    return len(binary.libraries) + len(binary.unread)


def _where(inspection: Inspection, finding: Finding) -> list[str]:
    return as_globs(finding.cells, [cell.name for cell in inspection.cells]) if inspection.cells[1:] else []


def _shortened(inspection: Inspection, finding: Finding) -> Finding:
    """Leave out what other lines say: the environment's folder, and the command."""
    if not inspection.environment:
        return finding
    folder = re.compile(re.escape(f"{inspection.environment}/") + r"(?:[\w./]*?site-packages/)?")
    evidence = tuple(folder.sub("", line) for line in finding.evidence)
    return replace(finding, evidence=evidence, workaround=None)


def _loads(inspection: Inspection) -> Iterator[str]:
    for use in inspection.nccl:
        if use.gets:
            yield f"{use.binary.package} would load NCCL {use.version or 'of unknown version'}:"
            yield f"  {use.gets.entry.path}"
            yield f"  {use.gets.origin}"


def _facts(binary: Binary) -> dict[str, str]:
    gpus, ptx = targets_of(binary)
    return {"GPUs": " ".join(gpus), "PTX": " ".join(ptx), "NCCL": nccl_of(binary) or ""}


def _outcome(inspection: Inspection) -> str:
    libraries = sum(map(_libraries, inspection.binaries))
    read = (
        f"{count(len(inspection.binaries), 'package')} with {libraries} {'library' if libraries == 1 else 'libraries'}"
    )
    if inspection.environment:
        read = f"{inspection.environment} (Python {inspection.cells[0].python}, {read})"
    return f"{finding_counts(inspection.findings) or 'No findings'} in {read}."


def _as_text(inspection: Inspection, shown: list[Binary], loads: list[str]) -> Iterator[str]:
    for binary in shown:
        yield printable(binary.file.removesuffix(".dist-info"))
        yield from (printable(f"  {label:<5} {value}") for label, value in _facts(binary).items() if value)
    if loads:
        yield from ("", *map(printable, loads))
    for finding in inspection.findings:
        yield from ("", *finding_lines(_shortened(inspection, finding), _where(inspection, finding)))
    yield from ("", printable(_outcome(inspection)))
    for line in (checked_line(inspection.checked), *skips_of_inspection(inspection.skipped)):
        yield from (paint(part, dim=True) for part in wrap(line, "", "  "))


def _as_markdown(inspection: Inspection, shown: list[Binary], loads: list[str]) -> Iterator[str]:
    yield f"**{_outcome(inspection)}**"
    if inspection.command:
        yield from ("To mend it, run:", code_block([inspection.command], "sh"))
    if inspection.repair:
        yield code_block([inspection.repair.summary])
    if shown:
        yield "\n".join(["| File | GPUs | PTX | NCCL |", "| --- | --- | --- | --- |", *map(_row, shown)])
    if loads:
        yield code_block(loads)
    for finding in inspection.findings:
        yield from finding_markdown(_shortened(inspection, finding), _where(inspection, finding))
    yield checked_line(inspection.checked)
    yield code_block(list(skips_of_inspection(inspection.skipped))) if inspection.skipped else ""


def _row(binary: Binary) -> str:
    cells = (binary.file, *_facts(binary).values())
    return "| " + " | ".join(code_span(cell).replace("|", "\\|") if cell else "" for cell in cells) + " |"
