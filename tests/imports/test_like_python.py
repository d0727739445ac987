"""Each program is really imported too, so that neither list can be wrong about Python."""

from pathlib import Path

import pytest

from tests.imports.programs import faults, real_failure, table

WORKING, BROKEN = (table(Path(__file__).with_name(name).read_text()) for name in ("working.txt", "broken.txt"))


@pytest.mark.parametrize("title", WORKING)
def test_a_program_that_imports_has_no_fault(title, tmp_path):
    assert real_failure(WORKING[title], tmp_path) == ""
    assert faults(WORKING[title]) == []


@pytest.mark.parametrize("title", BROKEN)
def test_a_program_that_fails_is_given_its_cause(title, tmp_path):
    assert real_failure(BROKEN[title], tmp_path)
    assert faults(BROKEN[title])[:1] == [title.rpartition(": ")[2]]
