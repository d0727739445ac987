"""When a finding began, and which build is offered in its place."""

import pytest

from tests.support.index import Index
from tests.support.nightlies import LINUX, Nightlies, day, linux_pins, night, wheel_tag

ABSENT = linux_pins({"nvidia-nccl-cu12": "2.99"})


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cu128": [LINUX]}, nights=6)


def onset(result, check):
    finding = result.finding(check)
    return finding.since, finding.since_or_earlier


@pytest.mark.parametrize("bad_nights", [1, 8, 9, 16, 17, 39])
def test_a_long_run_of_bad_nights_is_dated_to_its_first(host, scan, bad_nights):
    channel = Nightlies(host, {"cu128": [LINUX]}, ["3.12"], nights=40)
    for days_ago in range(bad_nights):
        channel.build("cu128", days_ago, requires=ABSENT)
    assert onset(scan(channel.watch), "unresolvable-pin") == (day(bad_nights - 1), False)


def test_a_fault_in_every_build_of_one_python_may_be_older_and_stays_so(channel, scan):
    channel.build("cu128", 0, requires=ABSENT)
    for days_ago in range(6):
        channel.build("cu128", days_ago, requires=ABSENT, pythons=["3.13"])
    assert onset(scan(channel.watch), "unresolvable-pin") == (day(5), True)
    assert onset(scan(channel.watch, at="21:00"), "unresolvable-pin") == (day(5), True)


def test_an_earlier_fault_of_another_kind_does_not_date_a_conflict(channel, scan):
    for days_ago in (2, 3):
        channel.build("cu128", days_ago, requires=ABSENT)
    for days_ago in (0, 1):
        channel.build("cu128", days_ago, pinned_night=4)
    assert onset(scan(channel.watch), "pin-conflict") == (day(1), False)


def test_an_earlier_fault_of_another_kind_does_not_date_a_fault_of_the_install(host, channel, scan):
    channel.library("cu128", "nvidia-cufft-cu11", "10.9")
    for days_ago in (0, 1):
        channel.build("cu128", days_ago, requires=linux_pins({"nvidia-cufft-cu11": "10.9"}))
    host.faults[f"*/engine-*{night(2)}*.whl"] = 404
    result = scan(channel.watch)
    assert onset(result, "cuda-mismatch") == (day(1), False)
    assert night(3) in result.finding("cuda-mismatch").workaround


def test_a_warning_on_a_first_scan_may_be_older(channel, scan):
    channel["cu128"].sdist("helper", "2.0")
    assert onset(scan(channel.watch), "source-build") == (day(), True)


def test_a_stray_build_is_dated_and_never_offered(channel, scan):
    channel["cu128"].wheel("engine", f"3.1.0.dev{night(3)}+cu128", wheel_tag(LINUX, "3.12"))
    result = scan(channel.watch | {"install": ["engine"]})
    assert onset(result, "outranked") == (day(2), False)
    assert f"engine==3.0.0.dev{night()}+cu128" in result.finding("outranked").workaround


def test_a_stray_build_without_dates_is_never_offered(host, scan):
    index = Index(host)
    index.wheel("engine", "9.0.dev1", uploaded=f"{day(20)}T01:00:00Z")
    index.wheel("engine", "1.0.dev7", uploaded=f"{day(1)}T01:00:00Z")
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"]})
    assert "engine==1.0.dev7" in result.finding("outranked").workaround


@pytest.mark.parametrize("file", ["gone-1.0-py3-none-any.whl", "main.zip"])
def test_a_dead_url_does_not_hide_the_last_good_build(host, channel, scan, file):
    for days_ago in (0, 1):
        channel.build("cu128", days_ago, requires=[f"gone @ {host.url}/{file}"])
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("unreachable-file", "gone")], {"fails"})
    assert onset(result, "unreachable-file") == (day(1), False)
    assert night(2) in result.finding("unreachable-file").workaround


def test_a_url_that_uv_refuses_is_the_fault_of_the_file_that_has_it(host, channel, scan):
    channel.build("cu128", requires=[f"helper @ {host.url}/nightly/cu128/files/helper-1.0-py3-none-any.whl"])
    result = scan(channel.watch | {"installer": "uv"})
    assert (result.causes, result.verdicts()) == ([("bad-metadata", "engine")], {"fails"})
    assert night(1) in result.finding("bad-metadata").workaround
