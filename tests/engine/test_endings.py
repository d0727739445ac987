"""Only a check that ran and passed ends a finding."""

import pytest

from checks.model.evidence import Unknown
from checks.model.finding import Level
from tests.support.memory import MemoryEvidence, causes, library, verdicts
from tests.support.nightlies import day

DEEP = {"variants": ("cu128",), "inspect": ("*",)}


def publish(index, days_ago, gpus, requires=("cudnn",), **more):
    index.nightly(days_ago, requires, label="+cu128", libraries=[library(gpus=gpus)], **more)


@pytest.fixture
def dropped():
    """A channel whose last build has lost the V100."""
    index = MemoryEvidence()
    index.add("cudnn", "9")
    publish(index, 2, "sm_70 sm_80")
    publish(index, 1, "sm_80")
    assert causes(index.scan(1, **DEEP)) == [("gpu-dropped", "error", "engine")]
    return index


def test_a_fault_stays_open_while_nothing_installs(dropped):
    dropped.remove("cudnn")
    assert causes(dropped.scan(1, **DEEP)) == [("unresolvable-pin", "error", "cudnn")]
    assert dropped.still_open == ["gpu-dropped", "unresolvable-pin"]
    dropped.add("cudnn", "9")
    publish(dropped, 0, "sm_80")
    assert dropped.scan(**DEEP).findings[0].since == day(1)
    assert dropped.still_open == ["gpu-dropped"]


def test_a_fault_stays_open_while_the_cell_falls_back_to_a_build_from_before_it(dropped):
    publish(dropped, 1, "sm_80", ["absent"])
    assert verdicts(dropped.scan(1, **DEEP)) == ["stale", "stale"]
    assert dropped.still_open == ["gpu-dropped", "unresolvable-pin"]


def test_a_fault_ends_when_its_build_is_withdrawn(dropped):
    dropped.files = [build for build in dropped.files if build.night != day(1)]
    dropped.scan(1, **DEEP)
    assert dropped.still_open == ["stale-channel"]  # the note that the night is missing


def test_a_fault_ends_with_its_reason_when_its_level_or_cells_go(dropped):
    cells = dropped.memory.open_findings[0].cells
    assert dropped.scan(1, **DEEP, retired=("*",)).end_reason(Level.LIBRARIES, cells) == "retired"
    assert dropped.scan(1, variants=("cu128",)).end_reason(Level.LIBRARIES, cells) == "unchecked"


def test_an_unmet_pin_stays_open_when_the_next_night_is_not_built():
    index = MemoryEvidence()
    index.nightly(2)
    index.nightly(1, ["absent"])
    index.scan(1)
    index.nightly(0, pythons=["3.12"], requires=["absent"])
    report = index.scan(pythons=("3.13",))
    assert causes(report) == [("missing-build", "error", "engine")]
    assert index.still_open == ["missing-build", "unresolvable-pin"]


def test_a_check_of_the_watch_that_cannot_read_its_source_ends_nothing():
    index = MemoryEvidence(cuda=[(13, 0)])
    index.nightly(0, label="+cu128")
    index.scan(variants=("cu128",))
    index.cuda = Unknown("url", "HTTP 503")
    index.scan(variants=("cu128",))
    assert index.still_open == ["cuda-lag", "source-unreachable"]
