"""Which cells a watch has, on the shapes that publishers have."""

from datetime import UTC, datetime, time

import pytest

from monitor.alerts.delivery import deliver
from monitor.config.load import load_config
from monitor.history.database import Database
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, WINDOWS, Nightlies, day, night, wheel_tag
from tests.support.receivers import FakeGitHub
from tests.support.scanning import Scanning, toml_table

ABI3 = "abi3-manylinux_2_28_x86_64"


@pytest.fixture
def index(host):
    return Index(host)


@pytest.fixture
def watch(index):
    return {"kind": "pip", "index": index.url, "install": ["engine"], "ready_by": "15:00"}


def publish(index, days, tag="py3-none-any", name="engine", **options):
    for days_ago in days:
        index.wheel(name, f"1.0.dev{night(days_ago)}", tag, **options)


def pythons(result):
    return sorted({name.rpartition("/")[2] for name in result.cells})


def test_an_abi3_wheel_names_a_python_beside_specific_ones(index, watch, scan):
    publish(index, range(3), wheel_tag(LINUX, "3.11"))
    publish(index, range(1, 3), f"cp312-{ABI3}")
    result = scan(watch)
    assert (pythons(result), result.finding("missing-build").cells) == (["3.11", "3.12"], (f"default/{LINUX}/3.12",))


@pytest.mark.parametrize(("requires_python", "lowest"), [(">=3.8", "3.10"), (">=3.12", "3.12")])
def test_an_abi3_wheel_names_the_lowest_supported_python_that_its_metadata_admits(
    index, watch, scan, requires_python, lowest
):
    publish(index, range(2), f"cp38-{ABI3}", fields={"Requires-Python": requires_python})
    result = scan(watch)
    assert (pythons(result), result.is_quiet()) == ([lowest], True)


def test_an_abi3_wheel_beside_a_pure_one_with_a_higher_floor(index, watch, scan):
    publish(index, range(2), f"cp38-{ABI3}")
    publish(index, range(2), name="tools", fields={"Requires-Python": ">=3.12"})
    result = scan(watch | {"install": ["engine", "tools"]})
    assert (pythons(result), result.is_quiet()) == (["3.12"], True)


def test_a_cell_goes_on_when_cpython_stops_supporting_its_python(index, watch, scan):
    publish(index, [0, -240, -260], f"cp38-{ABI3}")
    assert [pythons(scan(watch, days_ago)) for days_ago in (0, -240)] == [["3.10"], ["3.10", "3.11"]]
    result = scan(watch, -260)
    assert (result.verdicts(), result.report.findings) == ({"ok"}, ())


@pytest.mark.parametrize("in_link", [True, False])
def test_a_pure_project_that_raised_its_floor_is_judged_on_the_new_one(index, watch, scan, in_link):
    for days, floor in [([3, 90], ">=3.9"), ([0, 1, 2], ">=3.12")]:
        publish(index, days, python=floor if in_link else None, fields={"Requires-Python": floor})
    result = scan(watch)
    assert (pythons(result), result.is_quiet()) == (["3.12"], True)


def test_old_releases_do_not_pass_for_a_variants_nightlies(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX]})
    channel["cu128"].remove("vision*")
    channel["cu128"].wheel("vision", "0.1.6", "py2.py3-none-any")
    result = scan(channel.watch)
    assert (result.causes, result.finding("missing-build").gaps) == ([("missing-build", "vision")], ("cu128/*/*",))


def test_a_package_with_only_releases_is_blamed_for_a_variant_without_cells(host, scan):
    channel = Nightlies(host, {"cu128": [LINUX]})
    channel["cu128"].remove("vision*")
    channel["cu128"].wheel("vision", "0.1.6", wheel_tag(LINUX, "3.6"))
    assert scan(channel.watch).causes == [("missing-build", "vision")]


class Globbed:
    """Variants whose files are also on the page above them."""

    def __init__(self, host, last_built):
        self.channel = Nightlies(host, dict.fromkeys(last_built, (LINUX,)), nights=0)
        self.top, self.watch = Index(host, "/nightly"), self.channel.watch | {"variants": ["rocm*"]}
        for variant, days_ago in last_built.items():
            self.build(variant, range(days_ago, 8))

    def build(self, variant, days):
        for days_ago in days:
            self.channel.build(variant, days_ago)
            self.top.wheel("engine", f"3.0.0.dev{night(days_ago)}+{variant}", wheel_tag(LINUX, "3.12"))


def test_a_variant_that_was_replaced_before_the_first_scan_stays_retired_until_it_is_built(host, scan):
    source = Globbed(host, {"rocm7.2": 3, "rocm7.14": 0})
    result = scan(source.watch)
    assert (result.is_quiet(), result.verdicts("rocm7.2/*")) == (True, {"retired"})
    assert "before the first scan" in result.says("matrix-change")
    assert scan(source.watch, -1).verdicts("rocm7.2/*") == {"retired"}
    source.build("rocm7.2", [-2])
    source.build("rocm7.14", [-2, -3])
    assert scan(source.watch, -3).verdicts("rocm7.2/*") == {"stale"}


@pytest.mark.parametrize("last_built", [{"rocm7.2": 2, "rocm7.14": 0}, {"rocm7.2": 0, "rocm7.14": 5}])
def test_a_variant_that_only_just_stopped_or_is_the_newest_is_missed(host, scan, last_built):
    assert scan(Globbed(host, last_built).watch).causes == [("missing-build", "engine")]


def test_a_variant_that_was_seen_alive_is_missed(host, scan):
    source = Globbed(host, {"rocm7.2": 4, "rocm7.14": 0})
    assert scan(source.watch, 4).is_quiet()
    assert scan(source.watch).causes == [("missing-build", "engine")]


def test_a_variant_that_an_open_issue_names_does_not_retire_when_the_database_is_lost(host, tmp_path):
    source = Globbed(host, {"rocm7.2": 4, "rocm7.14": 0})
    with FakeGitHub() as github:
        tracker = toml_table("[github]", {"repo": "acme/builds", "token": github.TOKEN, "api_url": github.url})
        for days_ago in (3, 0):
            (folder := tmp_path / str(days_ago)).mkdir()
            scan = Scanning(folder)
            assert scan(source.watch, days_ago, more=f"[alerts]\nopen_after = 1\n{tracker}").verdicts("rocm7.2/*") == {
                "stale"
            }
            with Database(scan.database_url) as database:
                deliver(database, load_config(folder / "monitor.toml"), datetime.combine(day(days_ago), time(20), UTC))
        assert len(github.own) == 1


@pytest.mark.parametrize("variants", [["rocm*"], ["rocm10.1", "rocm-preview"]])
def test_the_preview_folder_holds_builds_for_an_unreleased_rocm(host, scan, variants):
    top = Index(host, "/nightly")
    for folder, label in [("rocm10.1", "rocm10.1"), ("rocm-preview", "rocm10.2.0a20260316")]:
        for index in (top, Index(host, f"/nightly/{folder}")):
            index.wheel("engine", f"3.0.dev{night()}+{label}", wheel_tag(LINUX, "3.12"))
    result = scan({"kind": "pip", "index": f"{top.url}/{{variant}}", "install": ["engine"], "variants": variants})
    assert result.is_quiet()
    assert list(result.cells) == [f"rocm-preview/{LINUX}/3.12", f"rocm10.1/{LINUX}/3.12"]


def test_a_glob_that_matches_nothing_is_an_error_unless_another_glob_matches(host, scan):
    source = Globbed(host, {"cpu": 0, "rocm7.14": 0})
    assert scan(source.watch | {"variants": ["cpu", "cu*"]}).finding("missing-build").gaps == ("cu*/*/*",)
    result = scan(source.watch | {"variants": ["cpu", "cu*", "rocm*"]})
    assert (result.is_quiet(), result.finding("matrix-change").gaps) == (True, ("cu*/*/*",))


class TestMaxAge:
    def test_hours_count_from_the_newest_upload(self, index, watch, scan):
        index.wheel("engine", "1.0.dev9+g1a2b3c4", uploaded=f"{day()}T09:00:00Z")
        watch["max_age"] = "6h"
        assert scan(watch, at="14:59").is_quiet()
        result = scan(watch, at="15:01")
        assert (result.causes, result.verdicts()) == ([("stale-channel", "engine")], {"stale"})
        assert result.says("stale-channel").endswith("max_age is 6h")
        assert result.finding("stale-channel").since == day()

    def test_a_version_whose_uploads_straddle_midnight_is_whole(self, index, watch, scan):
        for platform, uploaded in [(LINUX, f"{day(1)}T23:00:00Z"), (WINDOWS, f"{day()}T05:00:00Z")]:
            index.wheel("engine", "1.0.dev9", wheel_tag(platform, "3.12"), uploaded=uploaded)
        assert scan(watch | {"max_age": "6h"}, at="10:00").is_quiet()

    def test_a_night_with_no_time_counts_from_its_end(self, index, watch, scan):
        publish(index, [1])
        assert [scan(watch | {"max_age": "6h"}, at=at).is_quiet() for at in ("05:00", "07:00")] == [True, False]

    def test_never_still_misses_a_build_of_the_newest_release(self, index, watch, scan):
        for version, days_ago, platforms in [("1.0", 420, [LINUX, ARM]), ("1.1", 400, [LINUX])]:
            for platform in platforms:
                index.wheel("engine", version, wheel_tag(platform, "3.12"), uploaded=f"{day(days_ago)}T09:00:00Z")
        result = scan(watch | {"max_age": " Never"})
        assert (result.causes, result.verdicts(f"*/{LINUX}/*")) == ([("missing-build", "engine")], {"ok"})


class TestConda:
    @pytest.fixture
    def channel(self, host):
        channel = Channel(host, "forge")
        for version in ("3.11.9", "3.12.4"):
            channel.package("python", version)
            channel.package("cpython", version, depends=[f"python {version}"], subdir="noarch")
        for version in ("12.6", "12.9", "13.0"):
            channel.package("cuda-version", version, subdir="noarch")
        return channel

    @pytest.fixture
    def watch(self, channel):
        install = ["arrays", "cuda-version={cuda}"]
        return {"kind": "conda", "channels": [channel.url], "install": install, "max_age": "never"}

    def build(self, channel, version, cuda, python="python 3.12.*"):
        number = len(channel.subdirs["linux-64"])
        channel.package("arrays", version, f"h{number}_0", ["python", python, f"cuda-version {cuda}"])

    @pytest.mark.parametrize(
        ("cuda", "variant"), [(">=12,<13.0a0", "cu12"), (">=12.9,<13", "cu129"), ("12.6.*", "cu126")]
    )
    def test_the_variant_comes_from_cuda_version(self, channel, watch, scan, cuda, variant):
        self.build(channel, "1.0", cuda)
        result = scan(watch | {"variants": ["cu*"]})
        assert (result.is_quiet(), result.names("*/3.12")) == (True, [f"{variant}/{LINUX}/3.12"])

    @pytest.mark.parametrize(("variant", "later"), [("cu12", ">=13,<14.0a0"), ("cu126", ">=12.8,<13")])
    def test_a_variant_that_the_target_is_not_built_for_lacks_a_build(self, channel, watch, scan, variant, later):
        self.build(channel, "1.0", ">=12,<13.0a0")
        self.build(channel, "2.0", later)
        assert scan(watch | {"variants": [variant]}).causes == [("missing-build", "arrays")]

    def test_cpython_names_the_lowest_python_beside_specific_builds(self, channel, watch, scan):
        self.build(channel, "1.0", "12.6.*", "python 3.11.*")
        self.build(channel, "1.0", "12.6.*", "cpython >=3.12")
        result = scan(watch | {"variants": ["cu126"]})
        assert (pythons(result), result.is_quiet()) == (["3.11", "3.12", "any"], True)


def test_a_watch_whose_files_all_need_a_newer_glibc_says_so(host, scan):
    index = Index(host)
    index.wheel("engine", f"1.0.dev{night()}", "cp310-abi3-manylinux_2_35_x86_64")
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"]})
    assert "on linux-x86_64 with glibc 2.28" in result.says("missing-build")


def test_a_cell_that_a_raised_floor_leaves_out_is_told_why(host, scan):
    index = Index(host)
    index.wheel("engine", f"1.0.dev{night(2)}", python=">=3.10")
    index.wheel("engine", f"1.0.dev{night(1)}", python=">=3.12")
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"], "pythons": ["3.10", "3.12"]})
    assert "has Requires-Python >=3.12" in result.says("missing-build")


ON_LINUX = "kernels; sys_platform == 'linux'"


@pytest.mark.parametrize("tag", ["py3-none-any", "py3-none-win_amd64", "cp312-cp312-win_amd64"])
@pytest.mark.parametrize(
    "keys",
    [
        {"install": ["engine", ON_LINUX]},
        {"install": [ON_LINUX, "engine"], "track": ["kernels", "engine"]},
        {"install": ["engine"], "track": ["engine", ON_LINUX]},
        {"install": [], "project": "requirements.txt"},
    ],
)
def test_a_package_is_expected_only_where_its_marker_holds(index, watch, scan, tmp_path, tag, keys):
    (tmp_path / "requirements.txt").write_text(f"engine\n{ON_LINUX}\n")
    for name in ("engine", "kernels"):
        publish(index, range(1, 3), tag.replace("win_amd64", "manylinux2014_x86_64"), name)
    publish(index, range(1, 3), tag)
    watch |= keys | ({"platforms": [LINUX, WINDOWS]} if tag.endswith("any") else {})
    result = scan(watch, 1)
    [windows] = (result.cells[name] for name in result.names(f"*/{WINDOWS}/*"))
    assert (result.verdicts(), result.report.findings, windows.tracked) == ({"ok"}, (), ("engine",))

    for each in {tag, tag.replace("win_amd64", "manylinux2014_x86_64")}:
        publish(index, [0], each)
    result = scan(watch)
    assert result.finding("missing-build", "kernels").cells == tuple(result.names(f"*/{LINUX}/*"))
    assert result.verdicts(f"*/{WINDOWS}/*") == {"ok"}


def test_a_python_that_a_marker_leaves_out_needs_no_build(index, watch, scan):
    publish(index, range(2))
    publish(index, range(2), wheel_tag(LINUX, "3.12"), "kernels")
    result = scan(watch | {"install": ["engine", "kernels; python_version < '3.13'"], "pythons": ["3.12", "3.13"]})
    assert (pythons(result), result.verdicts(), result.report.findings) == (["3.12", "3.13"], {"ok"}, ())


def test_a_platform_with_nothing_tracked_has_no_cell_even_if_it_once_had(index, watch, scan):
    publish(index, range(2), name="kernels")
    watch["platforms"] = [LINUX, WINDOWS]
    assert len(scan(watch | {"install": ["kernels"]}, 1).cells) == 2
    result = scan(watch | {"install": [ON_LINUX]})
    assert (result.names(f"*/{WINDOWS}/*"), result.is_quiet()) == ([], True)


def test_a_pure_package_for_windows_alone_is_judged_there(index, watch, scan):
    publish(index, range(2))
    result = scan(watch | {"install": ["engine; sys_platform == 'win32'"]})
    assert (result.verdicts(f"*/{WINDOWS}/*"), result.is_quiet()) == ({"ok"}, True)


def test_a_platform_with_no_builds_is_blamed_on_a_package_that_it_installs(index, watch, scan):
    for name in ("engine", "kernels"):
        publish(index, range(2), wheel_tag(LINUX, "3.12"), name)
    result = scan(watch | {"install": [ON_LINUX, "engine"], "platforms": [LINUX, WINDOWS]})
    assert result.causes == [("missing-build", "engine")]
