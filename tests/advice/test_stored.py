"""Advice from a stored scan never blames the machine for the channel."""

import pytest

from checks.advice.answers import Machine
from checks.advice.stored import StoredAdvisor
from checks.cuda.gpus import find_gpu
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.nightlies import LINUX, Nightlies, day


def ask(result, gpu=None, driver=None, variant=None, python="3.12"):
    return StoredAdvisor(result.report).advise(Machine(LINUX, python, gpu and find_gpu(gpu), driver), variant)


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]}, pythons=["3.12"], nights=2)


def test_an_index_that_is_down_leaves_the_advice_that_the_pins_give(host, channel, scan):
    before = ask(scan(channel.watch, at="19:00"), "A100")
    host.faults["*"] = 401
    answer = ask(scan(channel.watch), "A100")
    assert answer.offer == before.offer and "could not tell" in answer.why


def test_an_index_that_never_answered_cannot_tell(host, channel, scan):
    host.faults["*"] = 401
    answer = ask(scan(channel.watch), "A100")
    assert (answer.obstacle, [finding.check for finding in answer.findings]) == ("unknown", ["source-unreachable"])


def test_a_broken_variant_is_named_with_its_finding_unless_it_would_not_serve_anyway(channel, scan):
    channel["cu128"].remove("nvidia_cublas*")
    result = scan(channel.watch)
    answer = ask(result, "A100")
    assert (answer.obstacle, answer.cells) == ("broken", (f"cu128/{LINUX}/3.12",))
    assert answer.findings == (result.finding("unresolvable-pin"),) and "nvidia-cublas-cu12" in answer.why
    assert ask(result, "K40").obstacle == "gpu"


def test_a_named_variant(channel, scan):
    result = scan(channel.watch)
    assert [ask(result, variant=variant).offer.cell.variant for variant in (None, "cu128")] == ["cpu", "cu128"]
    assert ask(result, variant="cu999").obstacle == "variant"


def test_the_driver_must_know_the_gpu(channel, scan):
    result = scan(channel.watch)
    answer = ask(result, "RTX 5090", "525")
    assert (answer.obstacle, answer.driver[:3]) == ("driver", "570")
    assert ask(result, "RTX 5090", answer.driver).offer and ask(result, "A100", "525").offer
    assert answer.driver in StoredAdvisor(result.report).driver_thresholds(LINUX, find_gpu("RTX 5090"))


def test_a_build_that_dropped_a_gpu_is_only_for_a_named_one_that_it_kept(host, scan):
    channel = GpuNightlies(host)
    channel.compile(1)
    channel.compile(0, gpus="sm_80 sm_90")
    result = scan(channel.watch)
    assert [ask(result, gpu).offer.night for gpu in ("A100", "V100", None)] == [day(), day(1), day(1)]
    accepted = ask(scan(channel.watch | {"gpus": ["A100"]}, at="21:00"), "V100")
    assert accepted.obstacle == "gpu" and "Only the last scan was searched" in accepted.why
