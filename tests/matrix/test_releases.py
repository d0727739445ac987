"""Projects that are built for releases, and conda builds that name their CUDA only by `cuda-version`."""

import pytest

from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import LINUX, day, wheel_tag


@pytest.fixture
def releases(host):
    index = Index(host)

    def upload(version, python, days_ago):
        index.wheel("engine", version, wheel_tag(LINUX, python), uploaded=f"{day(days_ago)}T03:00:00Z")

    return upload, {"kind": "pip", "index": index.url, "install": ["engine"], "max_age": "never"}


@pytest.mark.parametrize("days_between", [20, 90])
def test_a_wheel_added_for_a_new_python_does_not_end_the_others(releases, scan, days_between):
    upload, watch = releases
    upload("1.0", "3.12", 2 + days_between)
    upload("1.0", "3.14", 2)
    result = scan(watch)
    assert (len(result.cells), result.verdicts(), result.report.findings) == (2, {"ok"}, ())


def test_a_backport_does_not_end_the_pythons_of_the_newest_release(releases, scan):
    upload, watch = releases
    upload("2.0", "3.12", 60)
    upload("2.0", "3.13", 60)
    upload("1.9.1", "3.12", 2)
    result = scan(watch)
    assert (len(result.cells), result.verdicts()) == (2, {"ok"})


def test_a_file_past_max_age_does_not_keep_its_python(releases, scan):
    upload, watch = releases
    upload("2.0.dev0", "3.11", 60)
    upload("2.0.dev0", "3.12", 2)
    assert list(scan(watch | {"max_age": "10d"}).cells) == ["default/linux-x86_64/3.12"]


@pytest.fixture
def forge(host):
    channel = Channel(host, "forge")
    for version in ("11.8", "12.6", "13.0"):
        channel.package("cuda-version", version)
    watch = {"kind": "conda", "channels": [channel.url], "install": ["engine", "cuda-version={cuda}"]}
    return channel, watch | {"pythons": ["any"], "max_age": "never"}


def test_a_cuda_build_of_the_newest_release_outlasts_a_cpu_rebuild(forge, scan):
    channel, watch = forge
    channel.package("engine", "1.0", "cuda126_0", ["cuda-version >=12.6,<13"], built=str(day(80)))
    channel.package("engine", "1.0", "cpu_1", built=str(day(2)), track_features="engine-cpu")
    result = scan(watch | {"variants": ["cu*"]})
    assert (result.is_quiet(), result.verdicts("cu126/*")) == (True, {"ok"})


@pytest.mark.parametrize("variant", ["cu11", "cu118"])
@pytest.mark.parametrize("cudas", [">=12", ">=12,<14", ">=12,<13"])
def test_a_variant_that_cuda_version_rules_out_is_a_missing_build(forge, scan, variant, cudas):
    channel, watch = forge
    channel.package("engine", "1.0", "h0", ["cuda-version >=11.8"], built=str(day(9)))
    channel.package("engine", "1.1", "h0", [f"cuda-version {cudas}"], built=str(day(2)))
    result = scan(watch | {"variants": [variant, "cu126"]})
    assert (result.causes, result.verdicts("cu126/*")) == ([("missing-build", "engine")], {"ok"})


def test_builds_of_one_version_are_told_apart_by_their_files(forge, scan):
    channel, watch = forge
    channel.package("engine", "1.0", "cuda126_0", built=str(day(2)))
    channel.package("engine", "1.0", "cpu_1", built=str(day(2)), build_number=1)
    summary = scan(watch | {"variants": ["cu126"]}).finding("outranked").summary
    assert "engine-1.0-cuda126_0.conda can be installed, but the installer prefers engine-1.0-cpu_1.conda" in summary
