from checks.engine.grouping import MOST_EVIDENCE, merge
from checks.model.finding import Cause, Finding, Level, Severity

CELLS = [f"cpu/linux-x86_64/3.{minor}" for minor in range(40)]


def found(check, cell, *evidence, severity=Severity.ERROR, summary="it fails"):
    return Finding(check, severity, "engine", summary, evidence, cells=(CELLS[cell],))


def test_lines_that_are_left_out_can_be_unfolded():
    [finding] = merge((found("bad-metadata", cell, f"File: {cell}.whl") for cell in reversed(range(40))), CELLS)
    assert finding.cells == tuple(CELLS)
    assert finding.evidence == ("File: 39.whl", "File: 38.whl", "… and 38 more lines like these")
    assert len(finding.more_evidence) == 38


def test_the_first_findings_lines_stay_whole_like_a_traceback():
    lines = ["  again"] * (MOST_EVIDENCE + 4)
    assert merge([found("bad-metadata", 0, *lines)], CELLS)[0].evidence == tuple(lines)


def test_a_cell_in_which_it_is_only_a_note_is_not_named_by_the_error():
    note = found("missing-library", 1, severity=Severity.INFO, summary="a back end fails")
    [finding] = merge([note, found("missing-library", 0)], CELLS)
    assert (finding.severity, finding.cells) == ("error", (CELLS[0],))


def test_a_consequence_is_dropped_only_in_the_cells_of_its_cause():
    jumps = [found("size-jump", cell, severity=Severity.WARNING) for cell in (0, 1)]
    merged = merge([*jumps, found("no-gpu-code", 0)], CELLS)
    assert [(finding.check, finding.cells) for finding in merged] == [
        ("no-gpu-code", (CELLS[0],)),
        ("size-jump", (CELLS[1],)),
    ]


def test_the_headline_is_the_fault_that_breaks_the_most_cells():
    def error(check, summary, cells, **fields):
        return Finding(check, Severity.ERROR, "acme", summary, cells=tuple(cells), **fields)

    def lacks(module, build, cells):
        return error("import-error", f"{build} lacks {module}", cells, causes=(Cause(module),), **deep)

    deep = {"level": Level.IMPORTS, "breaks": True}
    found = [
        error("missing-build", "no build", "a"),
        error("gpu-dropped", "no V100", "abcdefgh", level=Level.LIBRARIES),
    ]
    found += [lacks("fcntl", "cpu", "bc"), *(lacks("mempool", f"cu12{n}", cell) for n, cell in enumerate("def"))]
    assert [each.summary for each in merge(found, "abcdefgh")] == ["cu120 lacks mempool", "no build", "no V100"]
