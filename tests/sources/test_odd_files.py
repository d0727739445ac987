"""Listed files that installers pass over, or take though they are no build."""

from datetime import UTC, datetime

import pytest

from checks.model.cell import Cell
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit
from tests.sources.random_indexes import PYTHON, resolved
from tests.sources.test_like_uv import uv_installs
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import day, night

CELL = Cell("default", "linux-x86_64", PYTHON)


@pytest.fixture
def index(host):
    return Index(host)


def watch_of(index, install="engine", **keys):
    return Watch(name="odd", kind="pip", index=index.url, install=[install], **keys)


def opened(watch, folder):
    return open_source(Visit(Cache(folder), Config(), watch, datetime.now(UTC)))


def test_refused_names_come_with_their_reasons_and_show_the_source_alive(index, tmp_path):
    labelled, malformed = f"my_engine-1.0.dev{night()}-py3-none-any-cu128.whl", "my_engine-3.1.1.-py3-none-any.whl"
    for file in (labelled, malformed, "my_engine_tools-1.-py3-none-any.whl"):
        index.add("my-engine", file, b"")
    with opened(watch_of(index, "my-engine"), tmp_path) as source:
        first, second = source.refused("default", "my-engine")
        assert not source.published("default", "my-engine") and source.lists_other_projects("default")
    assert (first.file, first.variant_label, first.night) == (labelled, True, day())
    assert (second.file, second.variant_label) == (malformed, False)
    assert "'3.1.1.' is not a version" in second.reason


def test_a_wheel_with_a_bad_build_tag_is_refused_and_its_version_keeps_the_others(index, tmp_path):
    good = index.wheel("engine", f"1.0.dev{night()}")
    index.add("engine", bad := f"engine-1.0.dev{night()}-x-py3-none-any.whl", b"")
    with opened(watch_of(index), tmp_path) as source:
        assert [file.file for file in source.refused("default", "engine")] == [bad]
        assert [build.file for build in source.published("default", "engine")] == [good.rpartition("/")[2]]


@pytest.mark.parametrize(
    "marker",
    [
        '"nvidia" in variant_namespaces',
        "'nvidia :: sm_arch' not in variant_features and python_version >= '3'",
        'variant_label == ""',
        '"cu128" == variant_label',
        'variant_label != "cu128"',
    ],
)
def test_uv_works_out_variant_markers_and_pip_skips_the_wheel(index, tmp_path, marker):
    index.wheel("engine", "1.0")
    index.wheel("engine", "2.0", requires=[f"helper; {marker}"])
    index.wheel("helper", "1.0")
    watch = watch_of(index, installer="uv")
    ours = {build.name: build.version for build in resolved(watch, tmp_path / "cache")}
    assert ours == uv_installs(watch, tmp_path / "env")
    assert [build.version for build in resolved(watch_of(index), tmp_path / "cache")] == ["1.0"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_source_archive_is_taken_only_if_it_is_newer_than_a_wheel(index, tmp_path, installer):
    def gets():
        return [build.file for build in resolved(watch_of(index, installer=installer), tmp_path) or ()]

    index.sdist("engine", "1.0")
    assert gets() == []
    index.wheel("engine", "1.0")
    assert gets() == ["engine-1.0-py3-none-any.whl"]
    index.sdist("engine", "1.1")
    assert gets() == ["engine-1.1.tar.gz"]


def test_a_cell_that_would_build_a_newer_source_archive_is_not_good(index, scan):
    for ago in (1, 2):
        index.wheel("engine", f"1.0.dev{night(ago)}")
    index.sdist("engine", f"1.0.dev{night()}")
    result = scan({"kind": "pip", "index": index.url, "install": ["engine"], "ready_by": "15:00"})
    [cell] = result.cells.values()
    assert cell.verdict.is_bad and cell.last_good.install == {"engine": f"1.0.dev{night(1)}"}
    assert "source" in result.says("outranked")


@pytest.mark.parametrize(("yanked", "verdict"), [(True, "ok"), (False, "fails")])
def test_a_pinned_release_installs_if_yanked_and_fails_if_deleted(index, scan, yanked, verdict):
    for version in ("1.0", "1.2", *["1.1"] * yanked):
        index.wheel("engine", version, yanked=version == "1.1", uploaded="2025-01-01T00:00:00Z")
    result = scan({"kind": "pip", "index": index.url, "install": ["engine==1.1"], "max_age": "never"})
    assert result.verdicts() == {verdict}
    assert yanked or "1.2" in result.says("unresolvable-pin")


@pytest.mark.parametrize(("installer", "extras"), [("pip", {"other"}), ("uv", {"gpu", "other"})])
def test_an_extra_that_only_a_marker_names_counts_for_uv(index, tmp_path, installer, extras):
    metadata = (
        b'Metadata-Version: 2.3\nName: engine\nVersion: 1\nProvides-Extra: Other\nRequires-Dist: a; extra == "GPU"\n'
    )
    index.add("engine", "engine-1-py3-none-any.whl", b"", metadata)
    with opened(watch_of(index, installer=installer), tmp_path) as source:
        assert source.resolve(CELL).extras == {"engine": extras}


@pytest.mark.parametrize(
    ("need", "keys", "verdict"),
    [
        ("__archspec 1.* x86_64_v3", {}, "ok"),
        ("__archspec 1.* x86_64_v3", {"archspec": "x86_64"}, "fails"),
        ("__cuda_arch >=9.0", {"variants": ["cu126"]}, "ok"),
        ("__cuda_arch >=10.0", {"variants": ["cu126"]}, "fails"),
        ("__cuda_arch >=10.0", {"variants": ["cu128"]}, "ok"),
        ("__cuda >=12", {"variants": ["cu126-full"]}, "ok"),
        ("__cuda_arch >=9.0", {}, "fails"),
    ],
)
def test_conda_cells_have_a_processor_and_the_newest_gpu_of_their_cuda(host, scan, need, keys, verdict):
    channel = Channel(host, "nightly")
    channel.package("python", "3.12.1")
    channel.package("engine", f"1.0.dev{night()}", depends=[need])
    result = scan({"kind": "conda", "channels": [channel.url], "install": ["engine"], "ready_by": "15:00", **keys})
    assert result.verdicts() == {verdict}
    assert result.causes == [("unresolvable-pin", need.split()[0])] * (verdict == "fails")
