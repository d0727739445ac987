"""`matrix-change`: a Python or variant retired itself, or some of what is built makes no cell."""

from collections.abc import Iterator
from datetime import timedelta

from checks.context.check import Check
from checks.context.scan import ScanContext
from checks.matrix.cells import RETIRES_AFTER
from checks.model.cell import as_globs, matches_any
from checks.model.finding import Finding
from checks.model.wording import listing

CHECK = Check("matrix-change")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    matrix = scan.watch.matrix
    for glob, night in matrix.ended.items():
        cells = [cell for cell in matrix.cells if matches_any(cell.name, [glob])]
        name = scan.watch.evidence.tracked(cells[0].variant)[0]
        what = f"Python {cells[0].python}" if glob.startswith("*/") else f"The variant {cells[0].variant}"
        why = f"lacks builds for {RETIRES_AFTER.days} days or more, while others go on"
        if glob.partition("/")[0] in matrix.superseded:
            why = "had stopped before the first scan, while a newer one of its family goes on"
        yield CHECK.note(
            name,
            f"{what} has had no build since {night}, and has retired itself",
            (f"{what} {why}",),
            f'Tell users that it has ended. To silence this, add to the watch: retired = ["{glob}"]',
            since=night + timedelta(days=1),
            cells=tuple(cell.name for cell in cells),
        )
    for glob in matrix.unmatched:
        name, pattern = scan.watch.evidence.tracked(matrix.cells[0].variant)[0], glob.partition("/")[0]
        summary = f"{name} has no recent build for a variant like {pattern}"
        fix = f"Publish {name} for such a variant, or take {pattern} out of the watch."
        yield CHECK.note(name, summary, (f"No cell matches {glob}, so none is judged",), fix, gaps=(glob,))
    among = [cell.name for cell in (*matrix.cells, *matrix.partial)]
    lacking = {cell: names for cell, names in matrix.partial.items() if not matches_any(cell.name, matrix.gaps)}
    for name in dict.fromkeys(names[0] for names in lacking.values()):
        globs = as_globs([cell.name for cell, names in lacking.items() if names[0] == name], among)
        summary = f"{name} is not built for {listing(globs, 4)}, though other tracked packages are"
        evidence = tuple(f"{glob} lacks {name}, so it is not judged" for glob in globs)
        fix = f"Build {name} there too, or tell users that the command does not work there."
        yield CHECK.note(name, summary, evidence, fix, gaps=tuple(globs))


@CHECK.on_watch
def wheel_variants(scan: ScanContext) -> Iterator[Finding]:
    for variant, files in scan.watch.published.by_variant.items():
        for name in files.tracked:
            if labelled := [file for file in scan.watch.evidence.refused(variant, name) if file.variant_label]:
                yield CHECK.note(
                    name,
                    f"{name} has wheels with a variant label (PEP 825), which pip and uv pass over and are not judged",
                    (f"Such as {labelled[-1].file}",),
                    "Keep a plain wheel beside them for every cell.",
                    gaps=(f"{variant}/*/*",),
                )
