"""Nights, cells and targets, and builds that are absent."""

import pytest

from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, MAC, WINDOWS, Nightlies, day, night, wheel_tag


def test_a_healthy_matrix_is_quiet_though_it_is_no_cross_product(host, scan):
    channel = Nightlies(host)
    channel.build("cu128", platforms=[LINUX], pythons=["3.14t"])
    channel["cu128"].wheel("engine", f"3.0.0.dev{night()}", wheel_tag(MAC, "3.12"))
    result = scan(channel.watch)
    assert result.is_quiet()
    assert len(result.cells) == 11
    assert result.names("*/3.14t") == ["cu128/linux-x86_64/3.14t"]
    assert set(result.cells["cu128/windows-x86_64/3.12"].gets) == {"engine", "vision", "helper"}
    assert "aarch64" in result.cells["cu128/linux-aarch64/3.12"].gets["nvidia-nccl-cu12"].file


def test_a_variant_that_stops_blames_the_first_package_and_offers_its_last_night(host, scan):
    channel = Nightlies(host)
    for days_ago in (0, 1):
        channel["cu128"].remove(f"*{night(days_ago)}*")
    result = scan(channel.watch)
    assert result.causes == [("missing-build", "engine")]
    finding = result.finding("missing-build")
    assert (result.verdicts("cu128/*"), result.verdicts("cpu/*")) == ({"stale"}, {"ok"})
    assert finding.since == day(1)
    assert finding.summary == f"engine has no {day()} build for cu128/*/*"
    assert 'retired = ["cu128/*/*"]' in result.says("missing-build")
    assert finding.workaround == (
        f"pip install --pre engine==3.0.0.dev{night(2)}+cu128 vision==1.0.0.dev{night(2)}+cu128 "
        f"--index-url {channel['cu128'].url}"
    )


def test_a_pin_on_a_missing_build_is_that_missing_build(host, scan):
    channel = Nightlies(host)
    channel["cu128"].remove(f"engine*{night()}*win*")
    assert scan(channel.watch).causes == [("missing-build", "engine")]


def test_a_night_is_pending_until_it_is_due(host, scan):
    channel = Nightlies(host)
    channel["cpu"].remove(f"vision*{night()}*macosx*")
    early = scan(channel.watch, at="14:59")
    assert early.is_quiet()
    assert early.verdicts("*/macos-*") == {"pending"}
    assert scan(channel.watch, at="15:00").causes == [("missing-build", "vision")]


@pytest.mark.parametrize(("behind", "quiet"), [(3, True), (4, False)])
def test_lag_days_let_a_cell_be_behind(host, scan, behind, quiet):
    channel = Nightlies(host)
    for days_ago in range(behind):
        channel["cu128"].remove(f"*{night(days_ago)}*")
    assert scan(channel.watch | {"lag_days": 3}).is_quiet() is quiet


def test_a_channel_goes_stale_after_max_age_days_and_recovers_without_a_second_alarm(host, scan):
    channel = Nightlies(host)
    assert scan(channel.watch, -2).is_quiet()
    stale = scan(channel.watch, -3)
    assert stale.causes == [("stale-channel", "engine")]
    assert stale.verdicts() == {"stale"}
    channel.build("cpu", -9, platforms=[LINUX])
    assert scan(channel.watch, -9, at="12:00").is_quiet()


def test_one_package_that_stops_is_one_finding(host, scan):
    channel = Nightlies(host)
    for index in channel.indexes.values():
        for days_ago in range(4):
            index.remove(f"vision*{night(days_ago)}*")
    assert scan(channel.watch).causes == [("stale-channel", "vision")]


def test_a_variant_that_the_watch_does_not_list_still_sets_the_target(host, scan):
    channel = Nightlies(host, {"cu128": [LINUX]})
    channel["cu128"].remove(f"*{night()}*")
    assert scan(channel.watch, at="19:00").is_quiet()
    Index(host, "/nightly").wheel("engine", f"3.0.0.dev{night()}+cpu", wheel_tag(LINUX, "3.12"))
    assert scan(channel.watch).causes == [("missing-build", "engine")]


def test_an_outage_of_the_newer_variant_is_no_recovery_of_the_other(host, scan):
    channel = Nightlies(host)
    channel["cu128"].remove(f"*{night()}*")
    scan(channel.watch, at="19:00")
    host.faults["/nightly/cpu/*"] = 401
    result = scan(channel.watch)
    assert (result.verdicts("cpu/*"), result.verdicts("cu128/*")) == ({"unknown"}, {"stale"})


def test_a_cell_stays_expected_after_its_files_are_gone(host, scan):
    channel = Nightlies(host)
    scan(channel.watch, at="19:00")
    channel["cu128"].remove("*win_amd64*")
    result = scan(channel.watch)
    assert result.verdicts("*/windows-*") == {"fails"}
    assert result.causes == [("missing-build", "engine")]
    assert result.cells["cu128/windows-x86_64/3.12"].gets is None
    assert scan(channel.watch | {"retired": ["*/windows-*/*"]}).is_quiet()


@pytest.mark.parametrize(
    ("listed", "gap"),
    [
        ({"variants": ["cpu", "cu130"]}, "cu130/*/*"),
        ({"platforms": [LINUX, "windows-arm64"]}, "*/windows-arm64/*"),
        ({"pythons": ["3.12", "3.15"]}, "*/*/3.15"),
    ],
)
def test_what_is_listed_and_never_built_is_missing(host, scan, listed, gap):
    watch = Nightlies(host).watch | listed
    result = scan(watch)
    assert result.causes == [("missing-build", "engine")]
    assert result.finding("missing-build").gaps == (gap,)
    assert scan(watch | {"retired": [gap]}).is_quiet()


def test_a_python_that_only_one_package_builds_is_a_note_unless_it_is_listed(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]})
    channel["cpu"].wheel("engine", f"3.0.0.dev{night()}+cpu", wheel_tag(LINUX, "3.15"))
    result = scan(channel.watch)
    assert result.is_quiet()
    assert result.finding("matrix-change").package == "vision"
    assert scan(channel.watch | {"pythons": ["3.12", "3.15"]}).causes == [("missing-build", "vision")]


def test_a_discovered_python_retires_itself_after_14_days_and_a_listed_one_does_not(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]}, pythons=["3.13"], nights=16)
    channel.build("cpu", 14, pythons=["3.12"])
    assert scan(channel.watch, 1).verdicts("*/3.12") == {"stale"}
    result = scan(channel.watch)
    assert result.is_quiet()
    assert result.verdicts("*/3.12") == {"retired"}
    assert "Python 3.12" in result.says("matrix-change")
    assert scan(channel.watch | {"pythons": ["3.12", "3.13"]}).verdicts("*/3.12") == {"stale"}


def test_globs_take_recent_variants_which_retire_themselves(host, scan):
    channel, top = (
        Nightlies(host, {"cu126": [LINUX], "cu128": [LINUX], "cpu": [LINUX]}, nights=0),
        Index(host, "/nightly"),
    )
    for variant, days_ago in [("cu118", 31), ("cu126", 20), ("cu128", 0), ("cpu", 0)]:
        top.wheel("engine", f"3.0.0.dev{night(days_ago)}+{variant}", wheel_tag(LINUX, "3.12"))
        if variant in channel.matrix:
            channel.build(variant, days_ago)
    result = scan(channel.watch | {"variants": ["cu*"]})
    assert result.is_quiet()
    assert {name.split("/")[0]: each.verdict for name, each in result.cells.items()} == {
        "cu126": "retired",
        "cu128": "ok",
    }


def test_a_yanked_night_counts_as_absent(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX, ARM]})
    channel.build("cpu", platforms=[ARM], yanked=True)
    result = scan(channel.watch)
    assert result.causes == [("missing-build", "engine")]
    assert "is yanked" in result.says("missing-build")


def test_a_wheel_for_too_new_a_glibc_says_so(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX, WINDOWS]}, pythons=["3.12"])
    channel["cpu"].remove(f"engine*{night()}*manylinux*")
    channel["cpu"].wheel("engine", f"3.0.0.dev{night()}+cpu", "cp312-cp312-manylinux_2_34_x86_64", ["helper"])
    assert "glibc 2.28" in scan(channel.watch).says("missing-build")
    assert scan(channel.watch | {"glibc": "2.34"}).is_quiet()


def test_files_that_name_no_python_get_the_lowest_supported_one_that_they_admit(host, scan):
    index = Index(host)
    index.wheel("pure", f"1.0.dev{night()}")
    index.wheel("stable", f"1.0.dev{night()}", "cp312-abi3-win_amd64")
    watch = {"kind": "pip", "index": index.url}
    assert list(scan(watch | {"name": "a", "install": ["pure"]}).cells) == ["default/linux-x86_64/3.10"]
    assert list(scan(watch | {"name": "b", "install": ["stable"]}).cells) == ["default/windows-x86_64/3.12"]


def test_undated_files_take_their_night_from_upload_time_then_last_modified_then_first_sight(host, scan):
    index = Index(host)
    index.wheel("uploaded", "1.0.dev0", uploaded=f"{day(7)}T10:00:00Z")
    host.headers[index.wheel("modified", "1.0.dev0")] = {"Last-Modified": f"{day(6):%a, %d %b %Y} 10:00:00 GMT"}
    index.wheel("seen", "1.0.dev0")
    for name, expected in [("uploaded", day(7)), ("modified", day(6)), ("seen", day(5))]:
        watch = {"name": name, "kind": "pip", "index": index.url, "install": [name]}
        scan(watch, 5)
        assert scan(watch).finding("stale-channel").summary.endswith(str(expected))
    index.wheel("seen", "1.0.dev0", members={"new": b"bytes"})
    assert scan(watch).is_quiet()


def test_a_replay_hides_later_nights_and_uses_no_later_history(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]})
    channel.build("cpu", 0, pythons=["3.14"])
    scan(channel.watch)
    past = scan(channel.watch, 2)
    assert past.is_quiet()
    assert not past.names("*/3.14")
    assert night(2) in past.gets("cpu/linux-x86_64/3.12", "engine")


def test_a_source_with_no_tracked_file_is_unknown_unless_it_lists_other_projects(host, scan):
    index = Index(host)
    watch = {"kind": "pip", "index": index.url, "install": ["engine"]}
    assert scan(watch).causes == [("source-unreachable", None)]
    index.wheel("other", "1.0")
    assert scan(watch).causes == [("missing-build", "engine")]


@pytest.mark.parametrize(
    ("mute", "muted"),
    [
        ('check = "missing-build"', True),
        ('package = "Engine"\ncells = ["cu128/*/*"]', True),
        ('cells = ["cu128/linux-*/*"]', False),  # the fault is wider than the mute
        (f'check = "missing-build"\nuntil = {day()}', True),
        (f'check = "missing-build"\nuntil = {day(1)}', False),
        ('check = "size-jump"', False),
    ],
)
def test_mutes(host, scan, mute, muted):
    channel = Nightlies(host, nights=2)
    channel["cu128"].remove(f"*{night()}*")
    assert scan(channel.watch, more=f"[[mute]]\n{mute}").finding("missing-build").is_error is not muted


def test_requires_python_in_the_metadata_alone_raises_the_lowest_python(host, scan):
    index = Index(host)
    path = index.wheel("engine", f"1.0.dev{night()}", "cp38-abi3-win_amd64", fields={"Requires-Python": ">=3.12"})
    watch = {"kind": "pip", "index": index.url, "install": ["engine"]}
    host.faults[f"{path}*"] = 401
    assert scan(watch).causes == [("source-unreachable", None)]
    host.faults.clear()
    assert list(scan(watch).cells) == ["default/windows-x86_64/3.12"]


def test_undated_versions_are_dated_back_as_far_as_cells_reach_and_asked_once(host, scan):
    index = Index(host)
    for days_ago in range(1, 50):
        for platform in (LINUX, MAC) if days_ago > 8 else (LINUX,):
            path = index.wheel("engine", f"1.dev{100 - days_ago}", wheel_tag(platform, "3.12"))
            host.headers[path] = {"Last-Modified": f"{day(days_ago):%a, %d %b %Y} 03:00:00 GMT"}
    watch = {"kind": "pip", "index": index.url, "install": ["engine"]}
    assert scan(watch).finding("missing-build").cells == ("default/macos-arm64/3.12",)
    host.seen.clear()
    scan(watch)
    assert len(host.seen) < 15
    assert scan(watch, 12).is_quiet()


def test_a_version_that_went_backwards_is_outranked_by_the_old_one(host, scan):
    index = Index(host)
    index.wheel("engine", "2.0.dev9", uploaded=f"{day(9)}T03:00:00Z")
    index.wheel("engine", "1.9.dev1", uploaded=f"{day(1)}T03:00:00Z")
    assert "prefers engine 2.0.dev9" in scan({"kind": "pip", "index": index.url, "install": ["engine"]}).says(
        "outranked"
    )


def test_with_lag_days_siblings_are_judged_on_one_night(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]})
    channel["cpu"].remove(f"vision*{night()}*")
    channel.build("cpu", 1, requires=["absent"])
    assert scan(channel.watch | {"lag_days": 1}).causes == [("unresolvable-pin", "absent")]
    channel["cpu"].remove(f"engine*{night(1)}*")
    assert scan(channel.watch | {"lag_days": 1}).causes == [("missing-build", "vision")]
