"""How what the binaries show reaches verdicts, last good builds and memory."""

import pytest

from tests.support.gpu_nightlies import GpuNightlies
from tests.support.libraries import NCCL_2_19
from tests.support.nightlies import day, night

CELL = "cu128/linux-x86_64/3.12"


@pytest.fixture
def channel(host):
    channel = GpuNightlies(host)
    for days_ago in range(4):
        channel.compile(days_ago)
    return channel


def test_a_build_that_would_not_load_is_broken_even_before_it_is_due(channel, scan):
    for days_ago in (0, 1):
        channel.compile(days_ago, uses=NCCL_2_19)
    result = scan(channel.watch, at="10:00")
    assert (result.causes, result.verdicts()) == ([("nccl-mismatch", "engine")], {"broken"})
    assert result.finding("nccl-mismatch").since == day(1)
    assert night(2) in result.finding("nccl-mismatch").workaround
    assert scan(channel.watch | {"inspect": False}).is_quiet()


def test_a_dropped_gpu_is_remembered_until_gpus_leaves_it_out(channel, scan):
    channel.compile(0, gpus="sm_80 sm_90")
    scan(channel.watch)
    channel.compile(-1, gpus="sm_80 sm_90")
    result = scan(channel.watch, -1)
    assert (result.causes, result.verdicts()) == ([("gpu-dropped", "engine")], {"ok"})
    assert [offer.night for offer in result.cells[CELL].offers] == [day(-1), day(1)]
    assert "GPU code lost: sm_70" in result.cells[CELL].changes
    assert scan(channel.watch | {"gpus": ["A100", "H100"]}, -1).is_quiet()


def test_a_sample_is_one_python_and_unchanged_files_are_not_read_again(host, scan):
    channel = GpuNightlies(host, pythons=("3.12", "3.13"))
    channel.compile(0)
    watch = channel.watch | {"inspect": "sample"}
    assert [each.binaries for each in scan(watch).report.cells] == ["read", "off"]
    host.bytes_sent = 0
    assert scan(watch).cells[CELL].last_good.gpus == ("sm_70", "sm_80", "sm_90")
    assert host.bytes_sent == 0


def test_binaries_that_cannot_be_fetched_make_the_cell_unknown(host, channel, scan):
    host.faults["*/engine-*.whl"] = lambda request: request.serve() if request.command == "HEAD" else request.send(401)
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("source-unreachable", None)], {"unknown"})
