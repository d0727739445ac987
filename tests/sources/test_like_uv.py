"""uv mode against the real uv, and where uv chooses otherwise than pip."""

import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.sources.random_indexes import INDEXES, random_watch, resolved, tangled_watch
from tests.support.index import Index


def uv_installs(watch, folder):
    """The versions that uv installs; None if it fails. It only notices some faults once it has the files."""
    sources = [f"--index-url={watch.index}", *(f"--extra-index-url={url}" for url in watch.extra_indexes)]
    machine = [f"--python={sys.executable}", "--python-platform=x86_64-manylinux_2_28", f"--target={folder}"]
    options = ["--no-config", f"--cache-dir={folder.parent / 'uv'}", *["--prerelease=allow"] * watch.pre]
    options.append(f"--index-strategy={watch.index_strategy}")
    command = [find_uv_bin(), "pip", "install", *options, *sources, *machine, *watch.install]
    done = subprocess.run(command, capture_output=True, text=True, env={})
    return None if done.returncode else dict(re.findall(r"^ \+ (\w+)==(\S+)", done.stderr, re.MULTILINE))


def test_the_same_outcome_as_uv_and_nearly_always_the_same_versions(host, tmp_path):
    ours, theirs = {}, {}
    for seed in range(INDEXES):
        watch = (tangled_watch if seed % 2 else random_watch)(host, seed, "uv")
        if versions := uv_installs(watch, tmp_path / str(seed)):
            theirs[seed] = versions
        if builds := resolved(watch, tmp_path / "cache"):
            ours[seed] = {build.name: build.version for build in builds}
    assert ours.keys() == theirs.keys()
    assert INDEXES / 2 < len(theirs) < INDEXES, "some commands must resolve, and some must not"
    assert len([seed for seed in theirs if ours[seed] != theirs[seed]]) <= len(theirs) / 25


@pytest.mark.parametrize("strategy", ["unsafe-first-match", "unsafe-best-match"])
def test_the_same_versions_as_uv_where_it_looks_past_the_first_index(host, tmp_path, strategy):
    ours, theirs = [], []
    for seed in range(INDEXES // 3):
        watch = random_watch(host, seed, "uv", strategy)
        theirs.append(uv_installs(watch, tmp_path / str(seed)))
        ours.append((builds := resolved(watch, tmp_path / "cache")) and {build.name: build.version for build in builds})
    differing = {seed: (one, other) for seed, (one, other) in enumerate(zip(ours, theirs, strict=True)) if one != other}
    assert any(theirs) and len(differing) <= len(theirs) / 25, differing


@pytest.fixture
def gets(host, scan):
    def gets(wheels, install, **keys):
        index = Index(host)
        for name, version, requires in wheels:
            index.wheel(name, version, requires=requires)
        watch = {"kind": "pip", "index": index.url, "install": install, **keys}
        cells = (scan(watch | {"installer": installer}).report.cells[0] for installer in ("pip", "uv"))
        return [cell.gets and " ".join(f"{name}-{got.version}" for name, got in cell.gets.items()) for cell in cells]

    return gets


def test_uv_keeps_its_first_choice_until_five_versions_of_another_package_conflict_with_it(gets):
    wheels = [("a", "2", []), ("a", "1", []), ("b", "1", []), ("b", "2", ["a<2"])]
    assert gets(wheels, ["a", "b"]) == ["a-1 b-2", "a-2 b-1"]
    wheels += [("b", str(version), ["a<2"]) for version in range(3, 9)]
    assert gets(wheels, ["a", "b"]) == ["a-1 b-8", "a-1 b-8"]


def test_uv_turns_to_a_prerelease_when_no_release_works_out(gets):
    assert gets([("a", "1", ["absent"]), ("a", "2rc1", [])], ["a"], pre=False) == [None, "a-2rc1"]


def test_uv_prefers_a_release_even_where_the_requirement_names_a_prerelease(gets):
    assert gets([("a", "1", []), ("a", "2rc1", [])], ["a>=0a0"], pre=False) == ["a-2rc1", "a-1"]


def test_uv_goes_back_to_an_earlier_choice_that_a_later_package_pins(gets):
    wheels = [("a", "3", ["b"]), ("a", "1", []), ("b", "3", ["c"]), ("b", "2", ["c"]), ("c", "1", ["a==1"])]
    assert gets(wheels, ["a"])[1] == "a-1"
