"""Faults of the files and of the index itself."""

import pytest

from tests.support.index import Index, metadata_text, wheel_name
from tests.support.nightlies import ARM, LINUX, MAC, Nightlies, night, wheel_tag

MB = 1_000_000


@pytest.fixture
def channel(host):
    return Nightlies(host, {"cpu": [LINUX, ARM]}, nights=3)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("file", ["engine-*{night}*aarch64.whl", "engine-*{night}*aarch64.whl.metadata"])
def test_a_file_that_is_listed_and_forbidden_fails_whatever_the_cache_holds(host, channel, scan, file, warm):
    if warm:
        scan(channel.watch, at="19:00")
    host.faults[f"*/{file.format(night=night())}"] = 403
    result = scan(channel.watch)
    assert result.causes == [("unreachable-file", "engine")]
    assert (result.verdicts("*/linux-aarch64/*"), result.verdicts("*/linux-x86_64/*")) == ({"fails"}, {"ok"})
    assert result.cells["cpu/linux-aarch64/3.12"].gets is None
    assert night(1) in result.finding("unreachable-file").workaround


def test_a_dependency_that_is_gone_fails_too(host, channel, scan):
    channel["cpu"].wheel("helper", "1.0", sha256=True)
    scan(channel.watch, at="19:00")
    host.faults["*/helper-1.0-py3-none-any.whl"] = 404
    assert scan(channel.watch).causes == [("unreachable-file", "helper")]


@pytest.mark.parametrize(
    ("fields", "pip", "uv"),
    [
        ({"Version": "3.0.0a0"}, "stale", "fails"),
        ({"Name": "motor"}, "stale", "fails"),
        ({"Version": f"3.0.0.dev{night()}"}, "stale", "ok"),  # only the local label is missing
        ({"Requires-Dist": "helper>=1.0.*"}, "stale", "ok"),
        ({"Requires-Python": ">=3.15"}, "stale", "stale"),
    ],
)
def test_metadata_that_contradicts_the_file_as_each_installer_takes_it(channel, scan, fields, pip, uv):
    channel.build("cpu", fields=fields)
    for installer, verdict in (("pip", pip), ("uv", uv)):
        result = scan(channel.watch | {"installer": installer})
        assert (result.causes, result.verdicts()) == ([("bad-metadata", "engine")], {verdict})


def test_a_wheel_that_is_no_zip_is_bad_and_a_web_page_in_its_place_is_unknown(channel, scan):
    name = wheel_name("engine", f"3.0.0.dev{night()}+cpu", wheel_tag(ARM, "3.12"))
    channel["cpu"].add("engine", name, b"not a zip")
    assert scan(channel.watch).causes == [("bad-metadata", "engine")]
    channel["cpu"].add("engine", name, b"<html>Please sign in</html>")
    assert scan(channel.watch).causes == [("source-unreachable", None)]


def test_one_sidecar_among_twins_that_does_not_match_its_hash(host, channel, scan):
    version = f"3.0.0.dev{night()}+cpu"
    host.files[f"/nightly/cpu/files/{wheel_name('engine', version, wheel_tag(ARM, '3.13'))}.metadata"] = metadata_text(
        "engine", version
    )
    result = scan(channel.watch)
    assert result.causes == [("hash-mismatch", "engine")]
    assert result.finding("hash-mismatch").cells == ("cpu/linux-aarch64/3.13",)


def test_hashes_are_verified_once(host, channel, scan):
    channel.build("cpu", sha256=True)
    watch = channel.watch | {"verify_hashes": True}
    assert scan(watch).is_quiet()
    host.seen.clear()
    assert scan(watch).is_quiet()
    assert not [each for each in host.seen if each.method == "GET" and "/engine-" in each.path]
    channel.build("cpu", sha256="0" * 64)
    assert scan(channel.watch).is_quiet()
    result = scan(watch)
    assert (result.causes, result.verdicts()) == ([("hash-mismatch", "engine")], {"fails"})


def test_wheels_that_differ_in_requirements_hashes_or_label(channel, scan):
    channel.build("cpu", platforms=[ARM], pythons=["3.13"], requires=["helper>=1"])
    assert "has helper>=1" in scan(channel.watch).says("metadata-divergence")
    channel.build("cpu", platforms=[ARM], pythons=["3.13"], sha256=True)
    assert "differ in their hashes" in scan(channel.watch).says("metadata-divergence")
    channel["cpu"].remove(f"engine*{night()}*cp313*aarch64*")
    channel["cpu"].wheel("engine", f"3.0.0.dev{night()}", wheel_tag(ARM, "3.13"), ["helper"])
    assert "lacks the label +cpu" in scan(channel.watch).says("metadata-divergence")


def test_macos_wheels_need_no_label(host, scan):
    assert scan(Nightlies(host, {"cpu": [LINUX, MAC]}).watch).is_quiet()


def test_a_release_on_an_extra_index_outranks_by_each_installers_rules(host, channel, scan):
    public = Index(host, "/public")
    watch = channel.watch | {"install": ["engine"], "extra_indexes": [public.url]}
    public.wheel("engine", "2.9.0")
    assert scan(watch).is_quiet()
    assert scan(watch | {"installer": "uv", "own_first": True}).is_quiet()
    under_uv = scan(watch | {"installer": "uv"})
    assert "uv stops at an earlier index" in under_uv.says("outranked")
    assert under_uv.finding("outranked").workaround.endswith("--index-strategy unsafe-best-match")
    public.wheel("engine", "3.0.0")
    assert f"prefers engine 3.0.0 from {public.url}" in scan(watch).says("outranked")


def test_a_page_that_mixes_variants_gives_the_wrong_one(host, scan):
    index = Index(host)
    for variant in ("cu128", "cu92"):
        index.wheel("engine", f"3.0.dev{night()}+{variant}", wheel_tag(LINUX, "3.12"))
    result = scan({"kind": "pip", "find_links": [index.flat], "install": ["engine"], "variants": ["cu128"]})
    assert (result.causes, result.verdicts()) == ([("outranked", "engine")], {"wrong-variant"})


def test_a_name_that_only_the_own_source_had_is_shadowed_and_a_mirrored_one_is_not(host, channel, scan):
    public = Index(host, "/public")
    watch = channel.watch | {"extra_indexes": [public.url]}
    channel["cpu"].wheel("mirrored", "1.0")
    public.wheel("mirrored", "2.0")
    channel.build("cpu", requires=["mirrored"])
    assert scan(watch).is_quiet()
    public.wheel("helper", "99")
    assert scan(watch).causes == scan(watch, -1).causes == [("shadowed-name", "helper")]


def resize(host, glob, megabytes):
    host.faults[f"*/{glob}.whl"] = lambda request: request.send(200, headers={"Content-Length": megabytes * MB})


@pytest.mark.parametrize(
    ("before", "after", "jumps"), [(100, 150, True), (100, 149, False), (90, 60, True), (4, 13, False)]
)
def test_size_jump_against_the_last_file(host, channel, scan, before, after, jumps):
    resize(host, f"engine*{night()}*", after)
    resize(host, "engine*", before)
    assert scan(channel.watch).causes == scan(channel.watch).causes == [("size-jump", "engine")] * jumps


def test_size_jump_blames_only_the_python_that_strays(host, channel, scan):
    resize(host, f"engine*{night()}*cp312*x86_64", 300)
    resize(host, "engine*", 100)
    finding = scan(channel.watch).finding("size-jump")
    assert (finding.cells, finding.workaround) == (("cpu/linux-x86_64/3.12",), None)  # pinning it would not help
