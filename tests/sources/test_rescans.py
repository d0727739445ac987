"""A rescan judges less than a fresh scan, a service also asks for less, and both report the same."""

import itertools
import os
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import pytest

from monitor import scan as scan_module
from monitor.fetch.cache import Cache
from tests.sources.test_conda import CondaNightlies
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, Nightlies, day, linux_pins, night, wheel_tag
from tests.support.scanning import Scanning
from tests.support.serving_scans import lasting_scanner

QUARTER = timedelta(minutes=15)


def every_quarter(start="16:00"):
    first = datetime.combine(day(), time.fromisoformat(start), UTC)
    return (first + number * QUARTER for number in itertools.count())


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX, ARM], "cu128": [LINUX]}, nights=3)


@pytest.fixture
def judgements(monkeypatch):
    """A list that grows by one whenever a watch is judged."""
    calls, judge_watch = [], scan_module.judge_watch
    monkeypatch.setattr(scan_module, "judge_watch", lambda *arguments: calls.append(1) or judge_watch(*arguments))
    return calls


def files_asked(host):
    return [request.path for request in host.seen if ".whl" in request.path]


def test_each_file_is_asked_for_once_an_hour_and_each_page_every_time(host, channel, tmp_path, judgements):
    clock = every_quarter()
    with lasting_scanner(tmp_path, channel.watch) as scan:
        first = [scan(next(clock)) for _ in range(2)][-1]
        every_file = {path for path in files_asked(host) if night(1) not in path}
        host.seen.clear(), judgements.clear()
        reports = [scan(next(clock)) for _ in range(4)]
    assert set(files_asked(host)) == every_file
    assert len(files_asked(host)) < len(every_file) + 4
    assert Counter(request.path for request in host.seen)["/nightly/cpu/helper/"] == 4
    assert len(judgements) == 1  # the hourly one
    assert {report.cells == first.cells for report in reports} == {True}


def test_a_slow_pace_asks_for_every_file_each_time(host, channel, tmp_path):
    with lasting_scanner(tmp_path, channel.watch | {"every": "1h"}) as scan:
        requests = [scan(now).requests for now in itertools.islice(every_quarter(), 0, 16, 4)]
    assert requests[2] == requests[3] >= len({path for path in files_asked(host) if night(1) not in path})


def test_one_file_that_has_gone_has_all_asked_for_and_is_then_asked_for_every_time(host, channel, tmp_path):
    clock = every_quarter()
    with lasting_scanner(tmp_path, channel.watch) as scan:
        scan(next(clock))
        host.faults[f"*/engine-*{night()}*.whl"] = 404
        noticed = next(report for now in itertools.islice(clock, 4) if (report := scan(now)).findings)
        assert len(noticed.findings[0].cells) == len(noticed.cells)
        host.faults.clear()
        assert not scan(next(clock)).findings


def test_a_page_written_anew_with_the_same_links_is_no_change(host, channel, tmp_path, judgements):
    clock = every_quarter()
    with lasting_scanner(tmp_path, channel.watch) as scan:
        scan(next(clock)), scan(next(clock))
        host.files["/nightly/cpu/engine/"] = host.content("/nightly/cpu/engine/") + b"<!--TIMESTAMP 1-->"
        scan(next(clock))
    assert len(judgements) == 2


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
    """Each fresh scan has a copy of the service's history, and no cache. A change in a file alone may take an hour."""
    rng = random.Random(seed)
    watch, in_pages, in_files = changes(host, rng)
    now = next(every_quarter("14:00"))
    with lasting_scanner(tmp_path / "service", watch) as rescan:
        for step in range(10):
            change = rng.choice([*in_pages, *in_files, None, None, None])
            if change:
                change()
            for _ in range(3 if change in in_files else rng.randrange(3)):
                rescan(now := now + QUARTER)
            now += rng.choice([QUARTER] * 5 + [timedelta(hours=9)])
            folder = shutil.copytree(tmp_path / "service", tmp_path / str(step), ignore=shutil.ignore_patterns("cache"))
            with lasting_scanner(folder, watch, serving=False) as fresh_scan:
                fresh = fresh_scan(now)
            assert replace(rescan(now), seconds=0, requests=0) == replace(fresh, seconds=0, requests=0), step


def scan_command(folder, watch, now):
    with lasting_scanner(folder, watch, serving=False) as scan:
        return scan(now)


def test_the_command_asks_for_everything_and_judges_only_after_a_change(host, channel, tmp_path, judgements):
    clock = every_quarter()
    scan_command(tmp_path, channel.watch, next(clock))
    host.seen.clear()
    judged = scan_command(tmp_path, channel.watch, next(clock))
    asked = Counter(request.path for request in host.seen)
    host.seen.clear(), judgements.clear()
    assert scan_command(tmp_path, channel.watch, next(clock)).cells == judged.cells
    assert Counter(request.path for request in host.seen) == asked
    assert not judgements
    host.faults[f"*/cpu/*engine-*{night()}*.whl"] = 404
    found = scan_command(tmp_path, channel.watch, next(clock)).findings
    assert [finding.check for finding in found] == ["unreachable-file"]


@pytest.mark.parametrize("change", [{"pythons": ["3.12"]}, {"install": ["engine"]}, {"glibc": "2.17"}])
def test_the_command_judges_anew_under_another_configuration(channel, tmp_path, judgements, change):
    clock = every_quarter()
    for watch in (channel.watch, channel.watch, channel.watch | change):
        scan_command(tmp_path, watch, next(clock))
    assert len(judgements) == 3


def test_another_process_reuses_the_judgement_of_a_page_written_anew(host, channel, tmp_path):
    config, cache, kept = Scanning(tmp_path).configure(channel.watch), Cache(tmp_path / "cache"), []
    for now in itertools.islice(every_quarter(), 3):
        host.files["/nightly/cpu/engine/"] = host.content("/nightly/cpu/engine/") + b"<!--TIMESTAMP 1-->"
        subprocess.run([sys.executable, "-m", "monitor", "scan", "--config", config, "--now", str(now)], check=True)
        kept.append(cache.get("last scan nightly"))
    assert kept[2] == kept[1] is not None


@pytest.mark.parametrize("serving", [True, False])
def test_a_source_that_now_refuses_everything_ends_the_reuse(host, channel, tmp_path, serving):
    """The names that it lacks have always answered 403, so only its root page shows the change."""
    extra, clock = Index(host, "/extra"), every_quarter()
    extra.wheel("other", "1.0")
    host.faults["/extra/?*/"] = 403
    with lasting_scanner(tmp_path, channel.watch | {"extra_indexes": [extra.url]}, serving) as scan:
        assert not [scan(next(clock)) for _ in range(3)][-1].findings
        host.faults["/extra/*"] = 403
        assert {cell.verdict for cell in scan(next(clock)).cells} == {"unknown"}


@pytest.mark.parametrize("key", ["index", "find_links"])
def test_no_token_is_kept_with_a_judgement(host, tmp_path, monkeypatch, key):
    monkeypatch.setenv("INDEX_TOKEN", token := "open-sesame-7361")
    index = Index(host, f"/{token}" if key == "index" else "/simple")
    index.wheel("engine", f"1.0.dev{night()}")
    source = f"{host.url}/${{INDEX_TOKEN}}" if key == "index" else [f"{index.flat}?token=${{INDEX_TOKEN}}"]
    for now in itertools.islice(every_quarter(), 2):
        assert not scan_command(tmp_path, {"kind": "pip", "install": ["engine"], key: source}, now).findings
    assert Cache(tmp_path / "cache").get("last scan nightly") is None


def test_a_kept_judgement_cannot_run_code(channel, tmp_path, judgements):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "planted"),)

    clock = every_quarter()
    judged = [scan_command(tmp_path, channel.watch, next(clock)) for _ in range(2)][-1]
    cache, key = Cache(tmp_path / "cache"), f"last scan {judged.name}"
    cache.put(key, cache.get(key)[:32] + pickle.dumps(Planted()))
    assert scan_command(tmp_path, channel.watch, next(clock)).cells == judged.cells
    assert len(judgements) == 3
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize("seed", range(2))
def test_after_any_changes_the_command_reports_what_a_new_judgement_would(host, tmp_path, seed):
    rng = random.Random(seed)
    watch, in_pages, in_files = pip_changes(host, rng)
    now = next(every_quarter("14:00"))
    for step in range(10):
        for _ in range(2):
            last = scan_command(tmp_path / "kept", watch, now := now + timedelta(minutes=1))
        rng.choice([*in_pages, *in_files, *in_files, lambda: None])()
        now += rng.choice([QUARTER] * 5 + [timedelta(hours=9)])
        folder = shutil.copytree(tmp_path / "kept", tmp_path / str(step))
        Cache(folder / "cache").forget(f"last scan {last.name}")
        kept, fresh = (scan_command(place, watch, now) for place in (tmp_path / "kept", folder))
        assert replace(kept, seconds=0, requests=0) == replace(fresh, seconds=0, requests=0), step
