"""How deep each cell is checked, and what it says of the rest."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from checks.model.evidence import BadFile, Binaries, Defect, Importing, Unknown, Waiting
from checks.model.finding import Skip
from checks.model.status import cell_statuses
from tests.support.memory import MemoryEvidence, causes, library, verdicts
from tests.support.nightlies import day

GOOD, NO_V100 = library(gpus="sm_70 sm_80"), library(gpus="sm_80")
CUDA = {"variants": ("cu128",)}


@pytest.fixture
def index():
    index = MemoryEvidence()
    for days_ago in (2, 1, 0):
        index.nightly(days_ago, label="+cu128", libraries=[GOOD])
    return index


@pytest.mark.parametrize(
    ("inspect", "levels"),
    [
        ((), ["metadata", "metadata"]),
        (("*",), ["metadata imports libraries"] * 2),
        (("*/3.13",), ["metadata", "metadata imports libraries"]),
        ("sample", ["metadata imports libraries", "metadata imports"]),
    ],
)
def test_cells_list_the_levels_that_ran(index, inspect, levels):
    report = index.scan(inspect=inspect, **CUDA)
    assert [" ".join(cell.checked) for cell in report.cells] == levels
    assert not any(cell.skipped for cell in report.cells)


@pytest.mark.parametrize(("read", "inspect"), [(Importing, ("*",)), (Binaries, ("*",)), (Importing, "sample")])
def test_a_cell_does_not_wait_for_the_files_of_another(index, monkeypatch, read, inspect):
    both_reading, threads, answer = threading.Barrier(2, timeout=10), set(), index.facts

    def when_both_are_reading(*arguments):
        if isinstance(arguments[0], read) and threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            both_reading.wait()
        return answer(*arguments)

    monkeypatch.setattr(index, "facts", when_both_are_reading)
    with ThreadPoolExecutor(2) as pool:
        report = index.scan(map_cells=pool.map, inspect=inspect, **CUDA)
    assert ["imports" in cell.checked and not cell.skipped for cell in report.cells] == [True, True]


def test_a_cell_that_installs_nothing_says_what_it_could_not_check(index):
    for days_ago in (2, 1, 0):
        index.nightly(days_ago, ["absent"], label="+cu128")
    cell = index.scan(inspect=("*",), **CUDA).cells[0]
    assert cell.checked == ("metadata",)
    assert Skip("libraries", "the command installs nothing") in cell.skipped


@pytest.mark.parametrize(
    ("delay", "verdict", "reason"),
    [
        (Waiting(), "ok", "waiting in the queue"),
        (Unknown("url", "HTTP 500"), "unknown", "could not read url: HTTP 500"),
    ],
)
def test_libraries_that_are_not_read_yet_are_skipped(index, delay, verdict, reason):
    index.files[-1].native.delay = delay
    cell = index.scan(inspect=("*",), **CUDA).cells[1]
    assert (cell.verdict, cell.binaries) == (verdict, "waiting")
    assert Skip("libraries", reason) in cell.skipped and "libraries" not in cell.checked


def test_a_file_that_vanishes_while_it_is_read_fails_the_cell(index):
    gone = index.files[-1]
    gone.native.delay = BadFile(gone, Defect.NOT_SERVED, "cannot be downloaded")
    report = index.scan(inspect=("*",), **CUDA)
    assert (causes(report), verdicts(report)) == ([("unreachable-file", "error", "engine")], ["ok", "fails"])


def test_a_fault_in_the_sample_has_its_siblings_read_until_it_ends(index):
    index.nightly(0, label="+cu128", libraries=[NO_V100])
    report = index.scan(inspect="sample", **CUDA)
    assert len(report.findings[0].cells) == 2
    assert [cell.last_good.night for cell in report.cells] == [day(1), day(1)]

    index.nightly(-1, label="+cu128", libraries=[GOOD])
    assert ["libraries" in cell.checked for cell in index.scan(-1, inspect="sample", **CUDA).cells] == [True, True]
    assert ["libraries" in cell.checked for cell in index.scan(-1, inspect="sample", **CUDA).cells] == [True, False]


def test_a_sibling_that_waits_to_be_read_is_not_good_and_stays_a_night_behind(index):
    index.nightly(0, label="+cu128", libraries=[NO_V100])[1].native.delay = Waiting()
    report = index.scan(inspect="sample", **CUDA)
    assert [status.label for status in cell_statuses(report).values()] == ["error", "waiting"]
    assert report.cells[1].last_good.night == day(1)
    assert f"dev{day(1):%Y%m%d}" in report.findings[0].workaround


@pytest.mark.parametrize("mishap", ["does not resolve", "does not answer"])
@pytest.mark.parametrize(("libraries", "labels"), [([GOOD], ["ok", "ok"]), ([NO_V100], ["error", "error"])])
def test_the_next_python_stands_in_for_a_sample_that_misses_the_build(monkeypatch, mishap, libraries, labels):
    index, pythons = MemoryEvidence(), ("3.11", "3.12", "3.13")
    index.nightly(1, label="+cu128", libraries=[GOOD], pythons=pythons)
    index.nightly(0, label="+cu128", libraries=libraries, pythons=pythons)
    index.nightly(0, ["absent"], label="+cu128", libraries=libraries, pythons=pythons[:1])
    resolve = index.resolve

    def silent_for_the_sample(cell, pins=None):
        if cell.python == "3.11":
            raise Unknown("url", "HTTP 500")
        return resolve(cell, pins)

    if mishap == "does not answer":
        monkeypatch.setattr(index, "resolve", silent_for_the_sample)
    _, *others = cell_statuses(index.scan(inspect="sample", **CUDA)).values()
    assert [status.label for status in others] == labels
    assert ["libraries" in status.report.checked for status in others] == [True, labels[1] == "error"]
    assert [status.recommended.night for status in others] == [day(labels[0] == "error")] * 2


def test_the_next_python_stands_in_for_a_sample_whose_file_is_not_served(index):
    sample, _ = index.nightly(0, label="+cu128", libraries=[NO_V100])
    sample.native.fault = BadFile(sample, Defect.NOT_SERVED, "cannot be downloaded")
    _, other = cell_statuses(index.scan(inspect="sample", **CUDA)).values()
    assert (other.label, other.recommended.night) == ("error", day(1))


def test_a_stale_python_recommends_no_build_whose_libraries_nobody_read():
    index = MemoryEvidence()
    index.nightly(2, label="+cu128", libraries=[GOOD])
    index.nightly(1, label="+cu128", libraries=[NO_V100])
    index.nightly(0, label="+cu128", libraries=[GOOD], pythons=["3.12"])
    statuses = cell_statuses(index.scan(inspect="sample", **CUDA)).values()
    assert [(status.label, status.recommended.night) for status in statuses] == [("ok", day(0)), ("stale", day(2))]
