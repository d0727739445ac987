"""What `pin` makes of the lines that people wrote in its file."""

from datetime import date

import pytest

from checks.advice.locks import cell_marker
from checks.model.cell import Cell
from monitor.project.pin_file import PinFile

UNIX = "sys_platform == 'linux' or sys_platform == 'darwin'"
OLD, NEW = (cell_marker(Cell("cpu", "linux-x86_64", python)) for python in ("3.12", "3.13"))
HASHES = " \\\n    --hash=sha256:aa \\\n    --hash=sha256:bb"


def write(path, *pins):
    PinFile(path).write(pins, "nightly", date(2025, 6, 10))
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


@pytest.mark.parametrize(
    ("theirs", "lines"),
    [
        (f"acme==1; {UNIX}  # ours", [f"acme==2 ; {UNIX}"]),
        (f"acme==1{HASHES}\nother==1{HASHES}", [*f"other==1{HASHES}".splitlines(), "acme==2"]),
        (f"acme[gpu] \\\n  ==1 ; {UNIX}{HASHES}", [f"acme[gpu]==2 ; {UNIX}"]),
        (f"acme==1 ; {UNIX} --hash=sha256:aa", [f"acme==2 ; {UNIX}"]),
        (f"acme[gpu]==1; {UNIX}\nacme==0; os_name == 'nt'", [f"acme[gpu]==2 ; {UNIX}", "acme==2 ; os_name == 'nt'"]),
        (f"acme; {UNIX}", [f"acme; {UNIX}", f"acme==2 ; {UNIX}"]),
        (f"acme<9; {UNIX}", [f"acme<9; {UNIX}", "acme==2"]),
        (f"acme==1; {OLD}", [f"acme==2 ; ({OLD})"]),
    ],
)
def test_a_pin_keeps_its_extras_and_marker_and_loses_its_hashes(tmp_path, theirs, lines):
    (path := tmp_path / "pins.txt").write_text(theirs)
    assert write(path, "acme==2") == lines
    assert write(path, "acme==3") == [line.replace("==2", "==3") for line in lines]


@pytest.mark.parametrize(("marker", "before"), [("", ""), (f" ; {UNIX}", f"({UNIX}) and ")])
def test_the_markers_of_cells_join_a_persons_and_leave_again(tmp_path, marker, before):
    (path := tmp_path / "pins.txt").write_text(f"acme==1{marker}")
    assert write(path, f"acme==2 ; {OLD}", f"acme==3 ; {NEW}") == [
        f"acme==2 ; {before}{OLD}",
        f"acme==3 ; {before}{NEW}",
    ]
    assert write(path, "acme==4") == [f"acme==4{marker}"]


def test_a_pin_that_does_not_move_is_left_as_it_was_written(tmp_path):
    (path := tmp_path / "pins.txt").write_text(theirs := f"acme==1; {UNIX}{HASHES}")
    assert write(path, "acme==1") == theirs.splitlines()
