from datetime import date

import pytest

from checks.advice.answers import Advice, Machine
from checks.advice.choice import advise
from checks.cuda.gpus import GPUS, coverage, find_gpu, target_order
from checks.cuda.toolkits import minimum_driver, toolkit_supports
from checks.model.cell import Cell
from checks.model.report import Offer
from monitor.machine import local_gpu

LINUX = "linux-x86_64"


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("Tesla K40m", "sm_35"), ("NVIDIA A100-SXM4-80GB", "sm_80"), ("a10g", "sm_86"), ("RTX4090", "sm_89"),
        ("GeForce GTX 1080 Ti", "sm_61"), ("Quadro RTX 6000", "sm_75"), ("RTX 6000 Ada Generation", "sm_89"),
        ("RTX PRO 6000", "sm_120"), ("Jetson Orin Nano", "sm_87"), ("8.6", "sm_86"), ("sm_90a", "sm_90"),
        ("10.1", "sm_110"), ("AMD Instinct MI250X", "gfx90a"), ("gfx942:xnack-", "gfx942"), ("sm_130", "sm_130"),
    ],
)  # fmt: skip
def test_gpus_are_found_as_people_and_drivers_name_them(name, target):
    assert find_gpu(name).target == target


@pytest.mark.parametrize("name", ["", "toaster", "sm_81", "A1000000"])
def test_an_unknown_gpu_says_what_is_allowed(name):
    with pytest.raises(ValueError, match="compute capability"):
        find_gpu(name)


def test_the_table_is_ascending_and_each_name_finds_its_row():
    assert list(GPUS) == sorted(GPUS, key=lambda gpu: target_order(gpu.target))
    assert all(find_gpu(name) == gpu for gpu in GPUS for name in (gpu.target, *gpu.names))


@pytest.mark.parametrize(
    ("gpu", "code", "how"),
    [
        ("8.9", "sm_80", "native"), ("8.0", "sm_86", None), ("9.0", "sm_80", None), ("9.0", "compute_80", "ptx"),
        ("10.3", "sm_100a", None), ("10.3", "sm_100f", "native"), ("12.0", "compute_100f", None),
        ("10.0", "compute_90a", None), ("Orin", "sm_80", None), ("Thor", "sm_101", "native"),
        ("gfx1101", "gfx1100", None), ("gfx1101", "gfx11-generic", "native"),
    ],
)  # fmt: skip
def test_what_runs_where(gpu, code, how):
    assert coverage(find_gpu(gpu), *(([], [code]) if code.startswith("compute") else ([code], []))) == how


def test_toolkits_need_drivers_and_bound_gpus():
    assert [minimum_driver((12, 8), LINUX), minimum_driver((12, 8), LINUX, ptx=True)] == ["525.60.13", "570"]
    assert [minimum_driver((11,), "windows-x86_64"), minimum_driver((), LINUX)] == ["452.39", None]
    assert [toolkit_supports(cuda, find_gpu("B200")) for cuda in ((12, 6), (12,), (12, 8))] == [False, None, True]
    assert [toolkit_supports(cuda, find_gpu("V100")) for cuda in ((12, 9), (13, 0))] == [True, False]


class Matrix:
    """For each variant, its nights in June from the newest back, each as (day, targets)."""

    def __init__(self, **variants):
        self.variants, self.taken = variants, []

    def offers(self, cell):
        for day, code in self.variants[cell.variant]:
            self.taken.append((cell.variant, day))
            words = (code or "").split()
            gpus = None if code is None else tuple(word for word in words if "compute" not in word)
            yield Offer(cell, date(2025, 6, day), {}, "", (), gpus, tuple(word for word in words if "compute" in word))

    def advise(self, gpu=None, driver=None, platform=LINUX, python="3.12", **options):
        cells = [Cell(variant, LINUX, each) for variant in self.variants for each in ("3.12", "any")]
        self.answer = advise(Machine(platform, python, gpu and find_gpu(gpu), driver), cells, self.offers, **options)
        if isinstance(self.answer, Advice):
            return self.answer.offer.cell.variant, self.answer.offer.night.day
        return self.answer.obstacle


@pytest.fixture
def matrix():
    return Matrix(
        cpu=[(10, "")],
        cu118=[(10, "sm_50 sm_80"), (9, "sm_35 sm_50 sm_80"), (8, "sm_35 sm_50 sm_80")],
        cu126=[(10, "sm_50 sm_80 sm_90 compute_90"), (9, "sm_50 sm_80 sm_90")],
        cu130=[(9, "sm_80 sm_90")],
        rocm6=[(10, "gfx942")],
    )


@pytest.mark.parametrize(
    ("machine", "answer"),
    [
        ({}, ("cpu", 10)),
        ({"gpu": "A100"}, ("cu126", 10)),
        ({"gpu": "A100", "driver": "470.82"}, ("cu118", 10)),
        ({"driver": "525"}, ("cu126", 10)),
        ({"gpu": "K40"}, ("cu118", 9)),
        ({"gpu": "MI300X"}, ("rocm6", 10)),
        ({"gpu": "B200", "driver": "570"}, ("cu126", 10)),
        ({"gpu": "B200", "driver": "550"}, "driver"),
        ({"gpu": "A100", "driver": "440"}, "driver"),
        ({"gpu": "K10"}, "gpu"),
        ({"gpu": "MI100"}, "gpu"),
        ({"python": "3.9"}, "python"),
        ({"platform": "macos-arm64"}, "platform"),
    ],
)
def test_the_newest_night_wins_then_the_newest_variant(matrix, machine, answer):
    assert matrix.advise(**machine) == answer


def test_no_offer_is_taken_that_cannot_change_the_answer(matrix):
    matrix.advise("K40", "470")
    assert matrix.taken == [("cu118", 10), ("cu118", 9)]
    matrix.taken.clear()
    matrix.advise("A100", newest_night=lambda cell: date(2025, 6, matrix.variants[cell.variant][0][0]))
    assert matrix.taken == [("cu130", 9), ("cu126", 10)]


def test_binaries_overrule_the_toolkit_table():
    assert Matrix(cu126=[(10, "sm_50"), (9, "sm_35")]).advise("K40") == ("cu126", 9)
    assert Matrix(cu126=[(10, None)]).advise("K40") == "gpu"


def test_unread_binaries_are_judged_by_their_toolkit_and_it_says_so():
    matrix = Matrix(cu126=[(10, None)], cu128=[(9, None)])
    assert matrix.advise("RTX 5090") == ("cu128", 9)
    assert not matrix.answer.to_json()["binaries_read"] and "toolkit alone" in matrix.answer.why


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ('echo "550.54.15, Some New Card, 8.6"; echo "550.54.15, Tesla T4, 7.5"', ("sm_86", "550.54.15")),
        ('case "$1" in *compute_cap) exit 2;; esac; echo "470.82.01, Tesla K40m"', ("sm_35", "470.82.01")),
        ('echo "NVIDIA-SMI has failed"; exit 9', (None, None)),
    ],
)
def test_the_local_gpu_comes_from_nvidia_smi(tmp_path, monkeypatch, script, found):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    gpu, driver = local_gpu()
    assert (gpu and gpu.target, driver) == found
