from checks.engine.grouping import MOST_EVIDENCE, merge
from checks.model.finding import Finding, Severity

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
