"""Ways in which published releases go wrong, and ways in which they only seem to."""

import pytest

from tests.support.index import Index
from tests.support.nightlies import LINUX, MAC, day, wheel_tag

MB = 1_000_000


@pytest.fixture
def index(host):
    return Index(host)


def releases(index, *install, **keys):
    watch = {"kind": "pip", "index": index.url, "install": install, "max_age": "never", "inspect": False}
    return watch | {"pythons": ["3.12"], **keys}


def uploaded(days_ago):
    return f"{day(days_ago)}T03:00:00Z"


@pytest.mark.parametrize("order", [1, -1])
def test_a_size_is_compared_with_the_file_that_the_cell_got_before(host, index, scan, order):
    sizes = {"manylinux2014_x86_64": 4 * MB, "manylinux_2_28_x86_64": 223 * MB}
    for days_ago, version in ((9, "2.1.0"), (2, "2.1.1")):
        for platform, size in list(sizes.items())[::order]:
            path = index.wheel("boost", version, f"py3-none-{platform}", uploaded=uploaded(days_ago))
            host.faults[path] = lambda request, size=size: request.send(200, headers={"Content-Length": size})
    assert scan(releases(index, "boost")).is_quiet()
    index.remove("boost-2.1.1-*2_28*")
    assert "4.0 MB, against 223.0 MB" in scan(releases(index, "boost"), at="21:00").says("size-jump")


def test_a_dropped_extra_gives_the_wrong_variant_and_the_release_before_is_good(index, scan):
    index.wheel("plugin", "1.0")
    for days_ago, version, extras in ((9, "0.5", ("cuda12_pip", "cuda12")), (2, "0.6", ("cuda12",))):
        requires = [f"plugin; extra == '{extra}'" for extra in extras]
        index.wheel("acme", version, requires=requires, uploaded=uploaded(days_ago))
    result = scan(releases(index, "acme[CUDA12-pip]"))
    assert (result.causes, result.verdicts()) == ([("missing-extra", "acme")], {"wrong-variant"})
    assert "Extras of acme 0.6: cuda12" in result.says("missing-extra")
    assert "==0.5" in result.finding("missing-extra").workaround
    assert scan(releases(index, "acme[cuda12]"), at="21:00").is_quiet()


@pytest.mark.parametrize("install", ["acme==1.20.1", "acme>1.20.0,<1.20.2"])
def test_a_withdrawn_release_is_named_beside_the_ones_that_remain(index, scan, install):
    for days_ago, version in ((9, "1.20.0"), (5, "1.20.1"), (2, "1.20.2")):
        index.wheel("acme", version, wheel_tag(LINUX, "3.12"), uploaded=uploaded(days_ago))
    assert scan(releases(index, install), 1).is_quiet()
    index.remove("acme-1.20.1-*")
    result = scan(releases(index, install))
    assert (result.causes, result.verdicts()) == ([("unresolvable-pin", "acme")], {"fails"})
    assert set(result.finding("unresolvable-pin").evidence[-1].split(": ")[1].split(", ")) == {"1.20.0", "1.20.2"}
    assert "withdrawn" in result.finding("unresolvable-pin").fix


def test_a_pinned_release_that_is_yanked_still_installs_and_is_a_warning(index, scan):
    index.wheel("acme", "1.20.1", uploaded=uploaded(5), yanked=True)
    index.wheel("acme", "1.20.2", uploaded=uploaded(2))
    result = scan(releases(index, "acme==1.20.1"))
    assert (result.verdicts(), result.finding("unresolvable-pin").severity) == ({"ok"}, "warning")
    assert "Nearest listed versions: 1.20.2" in result.says("unresolvable-pin")


def test_a_file_whose_name_installers_refuse_is_named(index, scan):
    for platform in (LINUX, MAC):
        index.wheel("acme", "3.1.0", wheel_tag(platform, "3.12"), uploaded=uploaded(9))
    index.wheel("acme", "2.0.", wheel_tag(MAC, "3.12"), uploaded=uploaded(99))
    index.wheel("acme", "3.1.1", wheel_tag(LINUX, "3.12"), uploaded=uploaded(2))
    index.wheel("acme", "3.1.1.", wheel_tag(MAC, "3.12"), uploaded=uploaded(2))
    result = scan(releases(index, "acme"))
    assert "acme-3.1.1.-cp312" in result.says("missing-build")
    assert "acme-2.0.-" not in result.says("missing-build")
    assert "next release" in result.finding("missing-build").fix


def test_a_source_archive_that_came_before_its_wheels_outranks_them(index, scan):
    index.wheel("acme", "1.0", wheel_tag(LINUX, "3.12"), uploaded=uploaded(9))
    index.sdist("acme", "1.1", uploaded=uploaded(2))
    assert scan(releases(index, "acme"), 2).verdicts() == {"pending"}
    result = scan(releases(index, "acme"))
    assert (result.causes, result.verdicts()) == ([("outranked", "acme")], {"stale"})
    assert "source archive acme-1.1.tar.gz" in result.says("outranked")
    assert "acme==1.0" in result.finding("outranked").workaround


def test_a_source_archive_of_nvidias_that_outranks_its_wheels_is_an_error(index, scan):
    index.wheel("acme", "1.0", requires=["nvidia-cublas-cu12"], uploaded=uploaded(9))
    index.wheel("nvidia-cublas-cu12", "12.8.4")
    index.sdist("nvidia-cublas-cu12", "12.9.0")
    assert scan(releases(index, "acme")).finding("source-build").is_error


@pytest.mark.parametrize("has_plain_wheel", [True, False])
def test_wheels_with_a_variant_label_are_passed_over_and_said(index, scan, has_plain_wheel):
    tag = wheel_tag(LINUX, "3.12")
    index.add("acme", f"acme-1.0-{tag}-cu128.whl", b"", uploaded=uploaded(2))
    if has_plain_wheel:
        index.wheel("acme", "1.0", tag, uploaded=uploaded(2))
    result = scan(releases(index, "acme"))
    assert result.causes == [("missing-build", "acme")] * (not has_plain_wheel)
    assert "-cu128.whl" in result.says("matrix-change" if has_plain_wheel else "missing-build")
