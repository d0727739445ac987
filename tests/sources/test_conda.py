import json

import pytest

from tests.support.conda import Channel
from tests.support.nightlies import day, night


class CondaNightlies:
    def __init__(self, host, compressed=False, sharded=False):
        self.own, self.base = Channel(host, "acme/label/nightly", compressed), Channel(host, "base", sharded=sharded)
        channels = [self.own.url, self.base.url]
        self.watch = {
            "kind": "conda",
            "channels": channels,
            "install": ["engine", "toolkit={cuda}"],
            "variants": ["cu128"],
            "ready_by": "15:00",
        }
        self.base.package("toolkit", "12.8", subdir="noarch")
        for python in ("3.12", "3.13"):
            self.base.package("python", f"{python}.4")
        for days_ago in range(3):
            self.build(days_ago, "cpu", track_features="slow")
            self.build(days_ago, "cuda128", ["__cuda >=12", "toolkit 12.8.*"])

    def build(self, days_ago, flavour, depends=(), **fields):
        for python in ("3.12", "3.13"):
            needs = [f"python >={python},<{python}.999", *depends]
            self.own.package("engine", f"3.0.dev{night(days_ago)}", f"{flavour}_py{python}", needs, **fields)


@pytest.fixture
def channel(host):
    return CondaNightlies(host)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_healthy_channel(host, scan, compressed):
    channel = CondaNightlies(host, compressed)
    result = scan(channel.watch)
    assert result.is_quiet()
    assert list(result.cells) == [f"cu128/linux-x86_64/{python}" for python in ("3.12", "3.13", "any")]
    cell, channels = result.cells["cu128/linux-x86_64/3.12"], f"-c {channel.own.url} -c {channel.base.url}"
    assert cell.gets["engine"].file == f"engine-3.0.dev{night()}-cuda128_py3.12.conda"
    assert cell.command == f"conda install engine toolkit=12.8 python=3.12 --override-channels {channels}"


def test_cpu_builds_that_come_first_are_pending_and_then_the_wrong_variant(channel, scan):
    channel.own.remove("*")
    for days_ago in (1, 2):
        channel.build(days_ago, "cuda128", ["toolkit 12.8.*"])
    channel.build(0, "cpu")
    assert scan(channel.watch, at="12:00").verdicts() == {"pending"}
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("missing-build", "engine")], {"wrong-variant"})
    assert f"engine=3.0.dev{night(1)}=cuda128_py3.12" in result.finding("missing-build").workaround
    assert "Built instead: cpu on linux-x86_64" in result.says("missing-build")


@pytest.mark.parametrize(
    ("need", "name"), [("libabsent >=2", "libabsent"), ("__cuda >=13", "__cuda"), ("__glibc >=2.34", "__glibc")]
)
def test_what_a_target_needs_and_cannot_have(channel, scan, need, name):
    channel.build(0, "cuda128", [need])
    result = scan(channel.watch)
    assert result.causes == [("unresolvable-pin", name)]
    assert result.finding("unresolvable-pin").since == day()


def test_a_constraint_conflicts_only_with_what_is_installed(channel, scan):
    channel.base.package("toolkit", "12.6", subdir="noarch")
    channel.build(0, "cuda128", constrains=["uninstalled <0"])
    assert scan(channel.watch).is_quiet()
    channel.build(0, "cuda128", constrains=["toolkit <12.8"])
    assert scan(channel.watch).causes == [("pin-conflict", "toolkit")]


def test_a_later_channel_is_used_when_the_first_has_the_name_but_not_the_version(channel, scan):
    channel.own.package("library", "1.0")
    channel.base.package("library", "2.0")
    channel.build(0, "cuda128", ["library >=2"])
    assert scan(channel.watch).gets("cu128/linux-x86_64/any", "library") == "2.0"


def test_a_replay_hides_later_builds_from_the_solver(channel, scan):
    result = scan(channel.watch, 1)
    assert result.is_quiet()
    assert result.gets("cu128/linux-x86_64/3.13", "engine") == f"3.0.dev{night(1)}"


def test_free_threaded_and_noarch_builds(channel, scan):
    channel.own.remove("*py3.13*")
    channel.base.package("python", "3.13.4", "0_cp313t", track_features="freethreading")
    channel.base.package("python_abi", "3.13", "0_cp313t", constrains=["python 3.13.* *_cp313t"], subdir="noarch")
    channel.own.package(
        "engine", f"3.0.dev{night()}", "cuda128_py313t", ["python 3.13.*", "python_abi 3.13.* *_cp313t"], build_number=0
    )
    channel.own.package("tools", f"1.0.dev{night()}", depends=["python >=3.13"], subdir="noarch")
    result = scan(channel.watch | {"install": ["engine", "tools"]})
    assert [name.rpartition("/")[2] for name in result.cells] == ["3.13t", "any"]
    assert "py313t" in result.cells["cu128/linux-x86_64/3.13t"].gets["engine"].file


@pytest.mark.parametrize(
    "content",
    [
        b'{"packages": {"engine-1-0.tar',
        b"<html>Sign in</html>",
        b'{"packages": {"engine-1-0.tar.bz2": {"name": 5}}}',
        b'{"info": {"base_url": "http://["}, "packages": {"engine-1-0.tar.bz2": '
        b'{"name": "engine", "version": "1", "build": "0", "build_number": 0}}}',
    ],
)
def test_nonsense_for_repodata_is_unknown(host, channel, scan, content):
    scan(channel.watch, at="19:00")
    host.files[f"{channel.own.root}/linux-64/repodata.json"] = content
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("source-unreachable", None)], {"unknown"})


def test_a_channel_that_does_not_exist_is_not_a_missing_pin(host, channel, scan):
    host.faults["/base/*"] = 404
    assert "not a conda channel" in scan(channel.watch).says("source-unreachable")


def test_repodata_past_the_limit_is_refused(host, scan, monkeypatch):
    monkeypatch.setattr("monitor.sources.conda.repodata.MAX_REPODATA", 1 << 20)
    channel = CondaNightlies(host, compressed=True)
    channel.own.package("padding", "1", license="x" * (2 << 20))
    assert "the limit of 1 MiB for repodata" in scan(channel.watch).says("source-unreachable")


def test_unchanged_repodata_is_not_fetched_again_and_a_damaged_copy_is(host, channel, scan, tmp_path):
    scan(channel.watch)
    host.bytes_sent = 0
    assert scan(channel.watch).is_quiet()
    assert host.bytes_sent < 200  # the empty noarch, twice
    for path in (tmp_path / "cache/content").iterdir():
        path.write_bytes(path.read_bytes().replace(b"cuda128", b"cuda118"))
    assert scan(channel.watch).is_quiet()


def test_one_subdirectory_that_fails_leaves_the_other_platforms_judged(host, channel, scan):
    host.faults[f"{channel.own.root}/win-64/*"] = 401
    result = scan(channel.watch)
    assert (result.causes, result.verdicts()) == ([("source-unreachable", None)], {"ok"})
    assert result.finding("source-unreachable").gaps == ("cu128/windows-x86_64/*",)


def test_with_no_python_pin_an_older_python_wins_over_a_tracked_feature(channel, scan):
    channel.own.remove("*")
    channel.base.package("toolkit-mutex", "1", "cpu", track_features="slow")
    channel.base.package("toolkit-mutex", "1", "cuda")
    for days_ago in (0, 1):
        channel.build(days_ago, "cpu", ["toolkit-mutex 1 cpu"])
        channel.build(days_ago, "cuda128", ["toolkit-mutex 1 cuda"])
    channel.own.remove(f"*{night()}-cuda128_py3.13*")
    result = scan(channel.watch)
    assert result.causes == [("missing-build", "engine")]
    assert [each.verdict for each in result.report.cells] == ["ok", "wrong-variant", "ok"]


def test_a_higher_build_number_wins_though_it_needs_a_tracked_feature(host, scan):
    forge = Channel(host, "forge")
    forge.package("blas", "3", "mkl", track_features="blas_mkl")
    forge.package("blas", "3", "openblas")
    forge.package("engine", "2.0", "cuda129_mkl_303", ["blas * mkl"], build_number=303)
    forge.package("engine", "2.0", "cpu_generic_3", ["blas"], build_number=3)
    watch = {"kind": "conda", "channels": [forge.url], "install": ["engine"], "variants": ["cu129"], "pythons": ["any"]}
    assert scan(watch | {"max_age": "never"}).is_quiet()


def test_a_record_that_is_also_listed_as_removed_is_taken_as_conda_does(host, channel, scan):
    path = f"{channel.own.root}/linux-64/repodata.json"
    repodata = json.loads(host.content(path))
    host.files[path] = json.dumps(repodata | {"removed": list(repodata["packages.conda"])}).encode()
    assert scan(channel.watch).is_quiet()


def test_a_package_that_needs_no_python_on_channels_that_have_none(host, scan):
    own = Channel(host, "nightly")
    own.package("library", f"1.0.dev{night()}")
    result = scan({"kind": "conda", "channels": [own.url], "install": ["library"]})
    assert (list(result.cells), result.is_quiet()) == (["default/linux-x86_64/any"], True)
