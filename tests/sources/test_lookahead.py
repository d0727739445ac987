"""Backtracking through a fault that has lasted long, without reading every wheel."""

import random

import pytest

from monitor.sources.pip.builds import Release
from tests.support.index import Index
from tests.support.nightlies import LINUX, night, wheel_tag

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
NIGHTS = 60


@pytest.fixture
def index(host):
    return Index(host, as_json=True)


def publish(index, requires):
    """`requires` gives a wheel's requirements by its age in days and its Python."""
    for days_ago in range(NIGHTS):
        for python in PYTHONS:
            version, tag = f"1.0.dev{night(days_ago)}", wheel_tag(LINUX, python)
            index.wheel("engine", version, tag, requires(days_ago, python), sidecar=False)
    return {"kind": "pip", "index": index.url, "install": ["engine"], "ready_by": "15:00"}


def nights_got(result):
    return [result.gets(name, "engine").removeprefix("1.0.dev") for name in result.cells]


def test_one_wheel_a_night_is_read_and_a_lone_good_night_is_found(host, index, scan):
    watch = publish(index, lambda days_ago, python: [] if days_ago == 50 else ["absent"])
    assert nights_got(scan(watch)) == [night(50)] * len(PYTHONS)
    assert len({seen.path for seen in host.seen}) < NIGHTS * len(PYTHONS) / 2


def test_wheels_that_differ_by_python_are_each_read(index, scan):
    good = dict(zip(PYTHONS, (40, 30, 20, 10), strict=True))
    watch = publish(index, lambda days_ago, python: [] if days_ago == good[python] else [f"absent=={python}"])
    assert nights_got(scan(watch)) == list(map(night, good.values()))


def test_a_dependencys_history_is_not_read_beside_one_that_is_not_listed(host, index, scan):
    for number in range(30):
        index.wheel("helper", f"1.{number}", requires=["absent"])
    watch = publish(index, lambda days_ago, python: ["helper", "absent"])
    assert scan(watch).causes == [("unresolvable-pin", "absent")]
    assert len([seen for seen in host.seen if "/files/helper" in seen.path]) == 1


@pytest.mark.parametrize("listed_size", [True, 10**5, 250_000, 10**7])
def test_a_listed_size_leads_to_the_metadata_at_once_and_a_wrong_one_does_no_harm(host, index, scan, listed_size):
    members = {"engine/data": random.Random(0).randbytes(500_000)}
    path = index.wheel("engine", f"1.0.dev{night()}", requires=["absent"], members=members, sidecar=False, sized=True)
    if listed_size is not True:
        index.projects["engine"][path.rpartition("/")[2]]["size"] = listed_size
    assert scan({"kind": "pip", "index": index.url, "install": ["engine"]}).causes == [("unresolvable-pin", "absent")]
    assert ([seen.path for seen in host.seen].count(path) == 1) == (listed_size is True)


def test_a_dependencys_old_versions_are_looked_at_only_if_the_newer_ones_fail(index, scan, monkeypatch):
    made, build = set(), Release._build
    monkeypatch.setattr(Release, "_build", lambda *given: made.add(given[1].filename) or build(*given))
    for number in range(200):
        index.wheel("helper", f"1.{number}")
        index.wheel("capped", f"1.{number}", yanked=number == 9)
    index.wheel("engine", f"1.0.dev{night()}", requires=["helper", "capped<1.10"])
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"]})
    assert [result.gets("default/linux-x86_64/3.12", name) for name in ("helper", "capped")] == ["1.199", "1.8"]
    assert len([file for file in made if file.startswith("helper")]) < 10


def test_a_file_that_the_lone_root_rules_out_is_not_read_for_a_deeper_requirement(host, index, scan):
    index.wheel("storage", "1.0")
    newer = index.wheel("storage", "2.0")
    index.wheel("layers", "1.0", requires=["storage"])
    index.wheel("engine", f"1.0.dev{night()}", requires=["layers", "storage<2"])
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.12"]})
    assert result.gets("default/linux-x86_64/3.12", "storage") == "1.0"
    assert not [seen for seen in host.seen if seen.path.startswith(newer)]
