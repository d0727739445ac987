"""What `init` learns from a listing, and that the watch it writes is quiet."""

from datetime import UTC, datetime, time
from itertools import product

import pytest

from monitor.errors import MonitorError, UsageError
from monitor.suggest.source import TooManyProjects
from monitor.suggest.watch import suggest_watch
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import LINUX, WINDOWS, Nightlies, day, night, wheel_tag


@pytest.fixture
def suggest():
    def suggest(typed, *packages):
        now = datetime.combine(day(), time(20), UTC)
        return suggest_watch(typed, packages, now).keys

    return suggest


@pytest.fixture
def default(host, monkeypatch):
    index = Index(host, "/simple", as_json=True)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    return index


def publish(index, days, at="06:10", platform=LINUX, late=0):
    for days_ago in days:
        uploaded = f"{day(days_ago - late)}T{at}:00Z"
        index.wheel("engine-nightly", f"1.0.dev{night(days_ago)}", wheel_tag(platform, "3.12"), uploaded=uploaded)


@pytest.mark.parametrize(
    "typed",
    [
        "Engine_Nightly",
        "{}/project/engine-nightly/",
        "{}/project/engine-nightly/1.0/#files",
        "{}/simple/engine-nightly",
    ],
)
def test_a_project_of_the_default_index_by_its_name_or_page(host, default, suggest, scan, typed):
    publish(default, range(10))
    watch = suggest(typed.format(host.url))
    assert watch == {
        "name": "engine-nightly",
        "kind": "pip",
        "index": "pypi",
        "install": ["engine-nightly"],
        "pre": False,
        "max_age_days": 0,
        "ready_by": "08:00",
    }
    assert scan(watch).is_quiet()


def test_a_version_watches_that_release(default, suggest, scan):
    for version, days_ago in [("1.0", 3), ("1.1", 2), ("1.2", 1), ("1.3", 0)]:
        default.wheel("engine", version, uploaded=f"{day(days_ago + 10)}T10:00:00Z")
    watch = suggest("Engine == 1.1")
    assert (watch["name"], watch["install"], watch["max_age"]) == ("engine-1.1", ["engine==1.1"], "never")
    assert scan(watch).is_quiet()
    with pytest.raises(UsageError, match=r"no listed version matches engine==2; the newest are 1\.3"):
        suggest("engine==2")


def test_a_release_beside_the_nightlies_keeps_pre(default, suggest):
    publish(default, range(3))
    default.wheel("engine-nightly", "0.9")
    assert "pre" not in suggest("engine-nightly")


def test_a_name_that_the_default_index_lacks(default, suggest):
    with pytest.raises(UsageError, match=r"no package named 'pytroch'.*pytorch"):
        suggest("pytroch")


def test_a_weekly_project_may_wait_a_week_but_not_two(default, suggest, scan):
    publish(default, range(6, 60, 7))
    watch = suggest("engine-nightly")
    assert scan(watch).is_quiet()
    assert scan(watch, days_ago=-8).causes == [("stale-channel", "engine-nightly")]


def test_one_outage_and_one_late_night_are_no_habit(default, suggest):
    publish(default, [*range(1, 15), *range(25, 40)])
    publish(default, [0], at="19:00")
    watch = suggest("engine-nightly")
    assert (watch.get("max_age_days"), watch["ready_by"]) == (None, "08:00")


def test_uploads_that_end_on_the_next_day_may_lag(default, suggest, scan):
    publish(default, range(10), at="23:00")
    publish(default, range(1, 10), at="03:00", platform=WINDOWS, late=1)
    assert scan(suggest("engine-nightly"), days_ago=-1, at="01:00").is_quiet()


def test_a_project_that_follows_releases_is_never_too_old(default, suggest, scan):
    for version, days_ago in [("1.0", 300), ("1.1", 200), ("1.2", 90)]:
        default.wheel("engine", version, uploaded=f"{day(days_ago)}T10:00:00Z")
    watch = suggest("engine")
    assert watch["max_age"] == "never"
    assert scan(watch).is_quiet()


@pytest.mark.parametrize(("missed", "retired"), [(2, None), (9, ["default/windows-x86_64/3.12"])])
def test_a_cell_that_is_long_dead_is_retired_and_one_that_just_broke_is_not(default, suggest, missed, retired):
    publish(default, range(20))
    publish(default, range(missed, 20), platform=WINDOWS)
    assert suggest("engine-nightly").get("retired") == retired


def test_a_project_page_and_a_flat_page(host, suggest):
    index = Nightlies(host)["cpu"]
    assert suggest(f"{index.url}/vision/")["install"] == ["vision"]
    assert suggest(index.flat)["find_links"] == [index.flat]


def test_an_index_that_dates_no_file(host, suggest):
    index = Index(host, "/own")
    index.wheel("engine", "1.0")
    assert suggest(f"{index.url}/engine/")["install"] == ["engine"]


def test_an_index_without_the_dependencies_gets_the_default_one_beside_it(host, suggest):
    index = Index(host, "/own")
    index.wheel("engine", f"1.0.dev{night()}", requires=["numpy", "sympy"])
    assert suggest(index.url)["extra_indexes"] == ["pypi"]
    index.wheel("numpy", "2.0")
    assert "extra_indexes" not in suggest(index.url)


@pytest.fixture
def channel(host, monkeypatch):
    channel = Channel(host, "nightly")
    monkeypatch.setattr("monitor.suggest.source.BASE_CHANNEL", Channel(host, "base").url)
    channel.package("python", "3.12.4")
    return channel


@pytest.mark.parametrize("below", ["", "/", "/linux-64", "/noarch/repodata.json"])
def test_a_conda_channel(channel, suggest, below):
    channel.package("engine", f"3.0.dev{night()}", depends=["python 3.12.*"])
    watch = suggest(channel.url + below)
    assert (watch["kind"], watch["channels"][0], watch["install"]) == ("conda", channel.url, ["engine"])


def test_a_gpu_package_on_a_large_channel(channel, suggest, scan):
    for number in range(300):
        channel.package(f"library{number}", "1.0")
    for major in (12, 13):
        channel.package("cuda-version", f"{major}.1")
        channel.package("arrays", "14.0", f"h{major}", ["python 3.12.*", f"cuda-version >={major},<{major + 1}.0a0"])
    with pytest.raises(TooManyProjects):
        suggest(channel.url)
    watch = suggest(channel.url, "arrays")
    assert (watch["install"], watch["variants"]) == (["arrays", "cuda-version={cuda}"], ["cu*"])
    assert suggest(f"{channel.url}::arrays") == watch
    result = scan(watch)
    assert result.is_quiet()
    assert result.names("*/3.12") == ["cu12/linux-x86_64/3.12", "cu13/linux-x86_64/3.12"]


@pytest.mark.parametrize(("days_ago", "retired"), [(3, None), (20, ["default/windows-x86_64/3.12"])])
def test_a_cell_that_a_release_left_behind_is_retired_after_a_fortnight(default, suggest, days_ago, retired):
    for platform in (LINUX, WINDOWS):
        default.wheel("engine", "1.0", wheel_tag(platform, "3.12"), uploaded=f"{day(days_ago + 10)}T10:00:00Z")
    default.wheel("engine", "1.1", wheel_tag(LINUX, "3.12"), uploaded=f"{day(days_ago)}T10:00:00Z")
    assert suggest("engine").get("retired") == retired


def test_files_that_need_newer_systems_get_them(default, suggest, scan):
    for platform in ("manylinux_2_34_x86_64", "manylinux_2_39_x86_64", "manylinux_2_31_aarch64", "macosx_15_0_arm64"):
        default.wheel("engine", f"1.0.dev{night()}", f"cp312-cp312-{platform}")
    watch = suggest("engine")
    assert (watch["glibc"], watch["macos"]) == ("2.34", "15.0")
    result = scan(watch)
    assert (result.is_quiet(), len(result.cells)) == (True, 3)


def test_a_conda_package_that_needs_a_newer_glibc(channel, suggest, scan):
    channel.package("engine", f"3.0.dev{night()}", depends=["python 3.12.*", "__glibc >=2.34,<3.0.a0"])
    watch = suggest(channel.url)
    assert (watch["glibc"], "macos" in watch) == ("2.34", False)
    assert scan(watch).is_quiet()


def test_the_page_above_the_variants_follows_them_with_globs(host, suggest, scan):
    top = Index(host, "/nightly")
    labels = {"cpu": "cpu", "rocm7.14": "rocm7.14", "rocm10.0": "rocm10.0", "rocm-preview": "rocm10.2.0a20260316"}
    for variant, label in labels.items():
        folder = Index(host, f"/nightly/{variant}")
        for days_ago, index in product(range(5 * (variant == "rocm7.14"), 8), (top, folder)):
            index.wheel("engine", f"1.0.dev{night(days_ago)}+{label}", wheel_tag(LINUX, "3.12"))
    watch = suggest(top.url)
    assert watch["variants"] == ["cpu", "rocm*"]
    result = scan(watch)
    assert (result.is_quiet(), result.verdicts("rocm-preview/*")) == (True, {"ok"})
    assert suggest(f"{top.url}/rocm-preview")["variants"] == ["rocm-preview"]


@pytest.mark.parametrize(("name", "label"), [("engine", "+cu{}6"), ("engine-cuda{}x", "")])
def test_an_index_that_mixes_variants_has_no_folders_for_them(host, suggest, scan, name, label):
    index = Index(host, "/own")
    for major in (12, 13):
        index.wheel(name.format(major), f"1.0.dev{night(1)}{label.format(major)}", wheel_tag(LINUX, "3.12"))
    watch = suggest(index.url)
    assert watch["index"] == index.url
    assert scan(watch).is_quiet()


def test_a_project_with_no_wheels_is_refused(default, suggest):
    default.sdist("engine", f"1.0.dev{night()}")
    with pytest.raises(UsageError, match="only as source archives"):
        suggest("engine")


def test_a_project_that_gave_up_nightlies_is_judged_on_its_releases(default, suggest, scan):
    publish(default, range(200, 204))
    for version, days_ago in [("1.0", 150), ("1.1", 90), ("1.2", 10)]:
        default.wheel("engine-nightly", version, wheel_tag(LINUX, "3.12"), uploaded=f"{day(days_ago)}T10:00:00Z")
    watch = suggest("engine-nightly")
    assert scan(watch, days_ago=200).gets("default/linux-x86_64/3.12", "engine-nightly") == f"1.0.dev{night(200)}"
    assert scan(watch).is_quiet()
    assert ("stale-channel", "engine-nightly") in scan(watch | {"pre": True, "max_age": "30d"}).causes


def test_a_conda_record_that_cannot_be_read_is_named(channel, suggest):
    channel.package("engine", "1.0", timestamp=10**17)
    with pytest.raises(MonitorError, match="malformed record of engine"):
        suggest(f"{channel.url}::engine")
