"""Requirements that cannot be met, and NVIDIA's libraries."""

import pytest

from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, WINDOWS, Nightlies, day, linux_pins, night


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cu128": [LINUX, ARM, WINDOWS]})


def test_every_absent_pin_is_named_with_its_own_start(channel, scan):
    channel.build("cu128", 1, requires=linux_pins({"nvidia-cublas-cu12": "12.8.5.0"}))
    channel.build("cu128", 0, requires=linux_pins({"nvidia-cublas-cu12": "12.8.5.0", "nvidia-nvtx-cu12": "12.8.90"}))
    result = scan(channel.watch)
    assert result.causes == [("unresolvable-pin", "nvidia-cublas-cu12"), ("unresolvable-pin", "nvidia-nvtx-cu12")]
    cublas, nvtx = result.report.findings
    assert cublas.summary == "engine needs nvidia-cublas-cu12==12.8.5.0, which the cu128 index does not list"
    assert "Nearest listed versions: 12.8.4.1" in cublas.evidence
    assert (cublas.since, nvtx.since) == (day(1), day(0))
    assert list(cublas.cells) == result.names("*/linux-*")
    cell = result.cells["cu128/linux-x86_64/3.12"]
    assert night(2) in cell.last_good.install["engine"]
    assert "engine now needs nvidia-nvtx-cu12==12.8.90" in cell.changes


def test_a_pin_delisted_under_every_night_starts_when_it_is_first_seen(channel, scan):
    scan(channel.watch, at="19:00")
    channel["cu128"].remove("nvidia_nccl*")
    result = scan(channel.watch)
    assert result.verdicts("*/linux-*") == {"fails"}
    assert result.finding("unresolvable-pin").since == day()
    assert result.finding("unresolvable-pin").workaround
    assert result.cells["cu128/linux-x86_64/3.12"].last_good is None
    assert scan(channel.watch, -1).finding("unresolvable-pin").since == day()


def test_a_deep_pin_comes_with_its_chain(channel, scan):
    channel["cu128"].wheel("kit", "2.0", requires=["absent==1; extra == 'fft'", "unwanted; extra == 'npp'"])
    channel.build("cu128", requires=["kit[fft]"])
    result = scan(channel.watch)
    assert result.causes == [("unresolvable-pin", "absent")]
    assert f"engine 3.0.0.dev{night()}+cu128 → kit 2.0 → absent==1" in result.says("unresolvable-pin")


def test_a_dependency_with_an_older_version_that_works_is_no_fault(channel, scan):
    channel["cu128"].wheel("helper", "2.0", requires=["absent"])
    result = scan(channel.watch)
    assert result.is_quiet()
    assert result.gets("cu128/linux-x86_64/3.12", "helper") == "1.0"


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ({"tag": "py3-none-manylinux2014_ppc64le"}, "has tags for another platform"),
        ({"yanked": True}, "is yanked"),
        ({"python": ">=3.14"}, "has Requires-Python >=3.14"),
        ({"fields": {"Requires-Python": "<3.12"}}, "has Requires-Python <3.12"),
    ],
)
def test_a_file_that_matches_and_is_passed_over_says_why(channel, scan, file, reason):
    channel["cu128"].wheel("newcomer", "2.0", **file)
    channel.build("cu128", requires=["newcomer>=2"])
    assert reason in scan(channel.watch).says("unresolvable-pin", "newcomer")


def test_nvidias_source_distributions_do_not_count_and_others_are_a_warning(channel, scan):
    channel["cu128"].sdist("compiled", "1.0")
    channel.build("cu128", requires=["compiled"])
    assert scan(channel.watch).finding("source-build").severity == "info"  # it has never had a wheel
    channel["cu128"].wheel("compiled", "0.9")
    assert scan(channel.watch).causes == [("source-build", "compiled")]
    channel["cu128"].sdist("nvidia-nvtx-cu12", "12.8.90")
    channel.build("cu128", requires=["nvidia-nvtx-cu12"])
    assert "is a source distribution" in scan(channel.watch).says("unresolvable-pin")


def test_a_sibling_that_pins_last_night_is_a_conflict(channel, scan):
    channel.build("cu128", platforms=[ARM], pinned_night=1)
    result = scan(channel.watch)
    assert result.causes == [("pin-conflict", "engine")]
    assert f"vision needs engine==3.0.0.dev{night(1)}" in result.says("pin-conflict")


def test_a_conflict_and_an_absent_pin_are_both_reported(channel, scan):
    channel["cu128"].wheel("helper", "2.0")
    channel["cu128"].wheel("old", "1.0", requires=["helper<2"])
    channel.build("cu128", requires=["old", "helper>=2", "absent"])
    result = scan(channel.watch)
    assert result.causes == [("pin-conflict", "helper"), ("unresolvable-pin", "absent")]
    assert "old 1.0 → helper<2" in result.says("pin-conflict")


def test_a_conflict_in_every_version_of_a_dependency_is_found(channel, scan):
    channel["cu128"].wheel("helper", "2.0")
    for version in ("1.0", "1.1"):
        channel["cu128"].wheel("old", version, requires=["helper<2"])
    channel.build("cu128", requires=["old", "helper>=2"])
    assert scan(channel.watch).causes == [("pin-conflict", "helper")]


def test_nccl_for_another_cuda_blames_who_needs_it_and_is_not_last_good(channel, scan):
    channel.library("cu128", "nvidia-nccl-cu13", "2.27.5")
    channel.build("cu128", requires=linux_pins({"nvidia-nccl-cu12": None, "nvidia-nccl-cu13": "2.27.5"}))
    result = scan(channel.watch)
    assert result.causes == [("nccl-mismatch", "engine")]
    assert night(1) in result.cells["cu128/linux-x86_64/3.12"].last_good.install["vision"]


@pytest.mark.parametrize(
    ("name", "version", "foreign"),
    [
        ("nvidia-cudnn-cu11", "9.1.0", True),
        ("nvidia-cublas", "13.1.0", True),
        ("nvidia-cufft", "12.0.0", True),
        ("nvidia-cufft", "11.3.0", False),
        ("nvidia-curand", "10.4.0", False),
        ("nvidia-ml-py", "13.580", False),
    ],
)
def test_libraries_of_another_cuda(channel, scan, name, version, foreign):
    channel["cu128"].wheel(name, version)
    channel.build("cu128", requires=[name])
    assert scan(channel.watch).causes == ([("cuda-mismatch", name)] if foreign else [])


def test_what_a_foreign_library_brings_along_is_not_reported_again(channel, scan):
    channel["cu128"].wheel("nvidia-cublas-cu11", "11.11")
    channel["cu128"].wheel("nvidia-cudnn-cu11", "9.1", requires=["nvidia-cublas-cu11"])
    channel.build("cu128", requires=["nvidia-cudnn-cu11"])
    assert scan(channel.watch).causes == [("cuda-mismatch", "nvidia-cudnn-cu11")]


def test_nccl_pins_that_differ_between_pythons_are_one_warning(channel, scan):
    channel.library("cu128", "nvidia-nccl-cu12", "2.26.2")
    channel.build("cu128", pythons=["3.12"], platforms=[LINUX], requires=linux_pins({"nvidia-nccl-cu12": "2.26.2"}))
    result = scan(channel.watch)
    assert result.causes == [("nccl-mismatch", "engine")]
    assert result.finding("nccl-mismatch").severity == "warning"


@pytest.mark.parametrize(
    ("version", "lags"), [("12.8.90", False), ("13.0.48", True), ("13.1.0rc1", False), ("0.0.1", False)]
)
def test_cuda_lag(host, channel, scan, version, lags):
    vendor = Index(host, "/vendor")
    vendor.wheel("nvidia-cuda-runtime", version)
    result = scan(channel.watch | {"cuda_index": vendor.url})
    assert [each.check for each in result.report.findings] == ["cuda-lag"] * lags


def test_a_wheel_that_is_required_by_its_address(host, channel, scan):
    path = Index(host, "/elsewhere").wheel("linked", "1.0", requires=["helper"])
    channel.build("cu128", requires=[f"linked @ {host.url}{path}", "cloned @ git+https://example.invalid/cloned"])
    assert scan(channel.watch).gets("cu128/linux-x86_64/3.12", "linked") == "1.0"
    host.faults[path] = 404
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("unreachable-file", "linked")], {"fails"})


@pytest.mark.parametrize("url", ["file:///home/ci/sdk", "{}/sdk-1.0-py3-none-win_amd64.whl"])
def test_an_address_at_which_pip_stops_fails_the_cell_and_keeps_its_last_good_build(host, scan, url):
    channel = Nightlies(host, {"cpu": [LINUX]})
    channel.build("cpu", requires=[f"sdk @ {url.format(host.url)}"])
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("unresolvable-pin", "sdk")], {"fails"})
    assert night(1) in result.finding("unresolvable-pin").workaround
