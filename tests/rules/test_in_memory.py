"""Each check of listings and metadata, on evidence held in memory."""

import pytest

from checks.engine.registry import CHECKS
from checks.model.evidence import BadFile
from tests.support.memory import EXTRA, MemoryEvidence, causes, verdicts
from tests.support.nightlies import ARM, day, night


@pytest.fixture
def index():
    index = MemoryEvidence()
    for days_ago in (2, 1, 0):
        index.nightly(days_ago)
    return index


def only(report, check, package, severity="error"):
    assert causes(report) == [(check, severity, package)]
    return report.findings[0]


def test_a_healthy_channel_is_quiet(index):
    report = index.scan()
    assert (causes(report), verdicts(report)) == ([], ["ok", "ok"])
    assert [file.name for file in report.cells[0].resolution.files] == ["engine"]


def test_missing_build_says_that_the_cuda_command_installs_a_cpu_build():
    index = MemoryEvidence()
    index.nightly(1, label="+cu118")
    index.nightly(0, label="+cpu")
    finding = only(index.scan(variants=("cu118",)), "missing-build", "engine")
    assert finding.summary.startswith("The CUDA command installs a CPU build")


def test_stale_channel(index):
    assert str(day()) in only(index.scan(-3), "stale-channel", "engine").summary


def test_of_packages_that_stop_on_different_nights_only_the_first_is_blamed():
    index = MemoryEvidence(("engine", "vision"))
    index.nightly(9)
    for days_ago in (9, 8):
        index.nightly(days_ago, name="vision")
    only(index.scan(), "stale-channel", "engine")


def test_unresolvable_pin_at_any_depth(index):
    index.add("helper", "1", ["leaf>=2"])
    index.add("leaf", "1")
    index.nightly(0, ["helper"])
    finding = only(index.scan(), "unresolvable-pin", "leaf")
    assert finding.summary == "engine needs leaf>=2 through helper, which the index does not list"
    assert (finding.since, finding.workaround) == (day(), f"pip install engine==1.dev{night(1)}")


def test_a_failing_cell_that_also_lacks_tonights_build_is_told_why_it_fails():
    index = MemoryEvidence()
    index.nightly(1, ["absent"], platform=ARM)
    index.nightly(0)
    report = index.scan()
    assert sorted(causes(report)) == [("missing-build", "error", "engine"), ("unresolvable-pin", "error", "absent")]
    assert report.findings[0].cells == report.findings[1].cells


def test_a_conflict_that_follows_from_a_missing_build_is_not_reported():
    index = MemoryEvidence(names=("engine", "vision"))
    index.nightly(1)
    index.nightly(0, [f"engine==1.dev{night()}"], name="vision")
    only(index.scan(), "missing-build", "engine")


def test_pin_conflict(index):
    index.add("helper", "1", ["leaf<2"])
    index.add("leaf", "1")
    index.add("leaf", "2")
    index.nightly(0, ["helper", "leaf>=2"])
    assert only(index.scan(), "pin-conflict", "leaf").summary == "engine needs leaf>=2, but helper needs leaf<2"


def test_outranked(index):
    index.add("engine", "2", origin=EXTRA)
    assert "prefers engine 2 from an extra index" in only(index.scan(), "outranked", "engine").summary


def test_a_publishers_own_name_for_a_variant_still_tells_its_cuda():
    index = MemoryEvidence()
    index.add("nvidia-cublas-cu11", "11.11")
    index.nightly(0, ["nvidia-cublas-cu11"], label="+cu126")
    only(index.scan(variants=("cu126-full",)), "cuda-mismatch", "nvidia-cublas-cu11")


@pytest.mark.parametrize(
    ("requires", "expected"),
    [
        (["nvidia-cublas-cu11"], [("cuda-mismatch", "error", "nvidia-cublas-cu11")]),
        (["nvidia-nccl-cu11"], [("nccl-mismatch", "error", "engine")]),
        (["nvidia-cublas-cu11", "nvidia-cublas-cu12"], []),  # it picks one at run time
    ],
)
def test_libraries_of_another_cuda(requires, expected):
    index = MemoryEvidence()
    for name in requires:
        index.add(name, "11.1" if "cu11" in name else "12.1")
    index.nightly(0, requires, label="+cu128")
    assert causes(index.scan(variants=("cu128",))) == expected


def test_nccl_pins_that_differ_between_pythons_explain_the_divergence(index):
    for python, version in (("3.12", "2.19"), ("3.13", "2.20")):
        index.add("nvidia-nccl-cu12", version)
        index.nightly(0, [f"nvidia-nccl-cu12=={version}"], pythons=[python])
    only(index.scan(), "nccl-mismatch", "engine", "warning")


def test_metadata_divergence(index):
    index.add("helper", "1")
    index.nightly(0, ["helper"], pythons=["3.13"])
    assert "differ in their requirements" in only(index.scan(), "metadata-divergence", "engine", "warning").summary


def test_cuda_lag():
    index = MemoryEvidence(cuda=[(12, 8), (13, 0)])
    index.nightly(0, label="+cu128")
    assert "CUDA 13.0 is out" in only(index.scan(variants=("cu128",)), "cuda-lag", "engine", "info").summary


def test_matrix_change():
    index = MemoryEvidence(names=("engine", "vision"))
    index.nightly(0)
    index.nightly(0, name="vision", pythons=["3.12"])
    only(index.scan(), "matrix-change", "vision", "info")


@pytest.mark.parametrize("check", ["unreachable-file", "hash-mismatch", "bad-metadata"])
def test_a_file_that_cannot_be_used(index, check):
    build = index.files[-1]
    build.native.fault = BadFile(build, CHECKS[check].defect, "is of no use", "HTTP 404")
    report = index.scan()
    assert only(report, check, "engine").evidence[:2] == (f"File: {build.file}", "HTTP 404")
    assert (verdicts(report), report.cells[1].last_good.night) == (["ok", "fails"], day(1))


def test_source_build_is_a_warning_only_for_a_project_that_has_wheels(index):
    index.add("helper", "2", sdist=True)
    index.nightly(0, ["helper"])
    only(index.scan(), "source-build", "helper", "info")
    index.add("helper", "1")
    only(index.scan(), "source-build", "helper", "warning")


def test_shadowed_name_remembers_what_only_the_own_source_had(index):
    index.add("helper", "1")
    index.nightly(0, ["helper"])
    assert causes(index.scan(has_extra_indexes=True)) == []
    index.add("helper", "99", origin=EXTRA)
    only(index.scan(has_extra_indexes=True), "shadowed-name", "helper")


def test_size_jump(index):
    index.nightly(0, size=50_000_000)
    assert "50.0 MB" in only(index.scan(), "size-jump", "engine", "warning").summary
