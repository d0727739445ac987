"""What the cache keeps between scans changes no report."""

import itertools
import random
import shutil
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import pytest

from tests.sources.test_conda import CondaNightlies
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, Nightlies, day, linux_pins, night, wheel_tag
from tests.support.serving_scans import lasting_scanner

QUARTER = timedelta(minutes=15)


def every_quarter(start="16:00"):
    first = datetime.combine(day(), time.fromisoformat(start), UTC)
    return (first + number * QUARTER for number in itertools.count())


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX, ARM], "cu128": [LINUX]}, nights=3)


def files_asked(host):
    return [request.path for request in host.seen if ".whl" in request.path]


def test_every_scan_asks_for_every_chosen_file(host, channel, tmp_path):
    clock = every_quarter()
    with lasting_scanner(tmp_path, channel.watch) as scan:
        for _ in range(3):
            host.seen.clear()
            chosen = {file.file for cell in scan(next(clock)).cells for file in cell.gets.values()}
            assert chosen and chosen <= {path.rpartition("/")[2] for path in files_asked(host)}


def test_a_conda_dependency_that_vanishes_shows_in_the_next_scan(host, scan):
    channel = CondaNightlies(host)
    assert scan(channel.watch, at="19:00").is_quiet()
    host.faults["/base/*/python-*"] = 404
    assert scan(channel.watch).causes == [("unreachable-file", "python")]


@pytest.mark.parametrize("make", [CondaNightlies, Nightlies])
def test_the_cache_may_be_deleted_between_scans(host, tmp_path, make):
    channel, clock = make(host), every_quarter()
    with lasting_scanner(tmp_path, channel.watch) as scan:
        scan(next(clock))
        shutil.rmtree(tmp_path / "cache")
        assert not scan(next(clock)).findings
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        channel.build(0, "cuda128", ["absent"]) if make is CondaNightlies else channel.build("cpu", requires=["absent"])
        assert [finding.check for finding in scan(next(clock)).findings] == ["unresolvable-pin"]


def test_the_cache_may_be_deleted_during_a_scan(host, scan, tmp_path):
    channel, requests = CondaNightlies(host), itertools.count()

    def delete_once(request):
        if next(requests) == 0:
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        request.serve()

    host.faults["*/repodata.json"] = delete_once
    assert scan(channel.watch).is_quiet()


def test_a_host_that_refuses_head_is_asked_once_for_each_of_the_newest_files(host, scan):
    index = Index(host)
    for version, python in itertools.product(range(5), ("3.12", "3.13")):
        index.wheel("engine", f"1.0a{version}", wheel_tag(LINUX, python), sidecar=False)
    host.faults["*.whl"] = lambda request: request.send(403) if request.command == "HEAD" else request.serve()
    watch = {"kind": "pip", "index": index.url, "install": ["engine"]}
    scan(watch, at="19:00")
    host.seen.clear()
    assert scan(watch).is_quiet()
    assert sorted(path.rpartition("/")[2][:18] for path in files_asked(host)) == [
        "engine-1.0a4-cp312",
        "engine-1.0a4-cp313",
    ]


def pip_changes(host, rng):
    """Return a watch, and changes that are each sure to show in a page or else only in a file's answer."""
    channel = Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]}, pythons=["3.12"], nights=3)
    extra = Index(host, "/extra")
    extra.wheel("other", "1.0")
    variant, ago = lambda: rng.choice(list(channel.matrix)), lambda: rng.randrange(-1, 2)
    in_pages = [
        lambda: channel.build(variant(), ago()),
        lambda: channel.build("cu128", ago(), requires=linux_pins({"absent": "1"})),
        lambda: channel[variant()].remove(f"vision*{night(ago())}*"),
        lambda: channel.build(variant(), ago(), yanked=True),
        lambda: extra.wheel("helper", f"{rng.randrange(9)}.5"),
        lambda: host.faults.update({f"/nightly/{variant()}/helper/": rng.choice([401, 403, 404])}),
        lambda: host.faults.update({"/extra/*": 403}),
        lambda: host.faults.clear(),
    ]
    in_files = [
        lambda: host.faults.update({f"*/{variant()}/*engine*{night(ago())}*.whl{rng.choice(['', '.metadata'])}": 404}),
        lambda: channel[variant()].wheel("helper", "1.0", requires=rng.choice([["absent"], ["other"]]), sidecar=False),
    ]
    return channel.watch | {"extra_indexes": [extra.url]}, in_pages, in_files


def conda_changes(host, rng):
    channel = CondaNightlies(host, sharded=rng.random() < 0.5)
    in_pages = [
        lambda: channel.build(rng.randrange(-1, 2), "cuda128", rng.choice([[], ["library"], ["library >=2"]])),
        lambda: channel.base.package("library", f"{rng.randrange(1, 4)}.0"),
        lambda: channel.base.package(f"unrelated{rng.randrange(9)}", "1.0"),
        lambda: channel.own.remove(f"*{night(rng.randrange(2))}-cuda*"),
        lambda: host.faults.update({"/base/linux-64/*": 401}),
        lambda: host.faults.clear(),
    ]
    return channel.watch, in_pages, [lambda: host.faults.update({f"*{night()}-cuda128_py3.12.conda": 404})]


@pytest.mark.parametrize(("changes", "seed"), [*itertools.product([pip_changes, conda_changes], range(2))])
def test_after_any_changes_a_rescan_reports_what_a_fresh_scan_would(host, tmp_path, changes, seed):
    """Each fresh scan has a copy of the service's history, and no cache."""
    rng = random.Random(seed)
    watch, in_pages, in_files = changes(host, rng)
    now = next(every_quarter("14:00"))
    with lasting_scanner(tmp_path / "service", watch) as rescan:
        for step in range(6):
            change = rng.choice([*in_pages, *in_files, None])
            if change:
                change()
            now += rng.choice([QUARTER] * 5 + [timedelta(hours=9)])
            folder = shutil.copytree(tmp_path / "service", tmp_path / str(step), ignore=shutil.ignore_patterns("cache"))
            with lasting_scanner(folder, watch, serving=False) as fresh_scan:
                fresh = fresh_scan(now)
            assert replace(rescan(now), seconds=0, requests=0) == replace(fresh, seconds=0, requests=0), step


def test_a_source_that_now_refuses_everything_is_unknown(host, channel, tmp_path):
    """The names that it lacks have always answered 403, so only its root page shows the change."""
    extra, clock = Index(host, "/extra"), every_quarter()
    extra.wheel("other", "1.0")
    host.faults["/extra/?*/"] = 403
    with lasting_scanner(tmp_path, channel.watch | {"extra_indexes": [extra.url]}) as scan:
        assert not [scan(next(clock)) for _ in range(3)][-1].findings
        host.faults["/extra/*"] = 403
        assert {cell.verdict for cell in scan(next(clock)).cells} == {"unknown"}
