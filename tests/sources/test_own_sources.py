"""`sources`: a package's own index or channel, and printed commands that get what was judged."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.sources.random_indexes import PYTHON
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import night

CELL = f"default/linux-x86_64/{PYTHON}"


def really_gets(command, folder):
    """Run a printed command with the real installer, and return the versions that it would install."""
    words = shlex.split(command)
    if words[0] == "conda":
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed")
        line = ["micromamba", "create", "--no-rc", "--dry-run", "--json", "-r", folder, "-n", "test", *words[2:]]
        plan = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
        return {record["name"]: record["version"] for record in plan["actions"]["LINK"]}
    if words[0] == "uv":
        line = [find_uv_bin(), *words[1:], "--no-config", "--no-cache", f"--python={sys.executable}"]
    else:
        line = [sys.executable, "-m", *words, "--no-cache-dir", "--disable-pip-version-check"]
    done = subprocess.run(
        [*line, "--dry-run", f"--target={folder}"], capture_output=True, text=True, env={"PIP_CONFIG_FILE": os.devnull}
    )
    return dict(
        re.findall(r"(?m)^ \+ (\w+)==(\S+)", done.stderr) or re.findall(r" (\w+)-(\S+)", done.stdout.splitlines()[-1])
    )


def versions(cell):
    return {name: got.version for name, got in cell.gets.items()}


@pytest.fixture
def indexes(host):
    main, other = Index(host, "/main"), Index(host, "/other")
    for ago in range(3):
        main.wheel("engine", f"3.0.dev{night(ago)}", requires=["helper"])
        other.wheel("arrow", f"21.0.dev{night(ago)}")
    main.wheel("helper", "1.0")
    keys = {"index": main.url, "sources": {"arr*": other.url}, "install": ["engine", "arrow"], "pythons": [PYTHON]}
    return main, other, {"kind": "pip", "ready_by": "15:00", **keys}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_package_comes_from_its_own_index(indexes, scan, tmp_path, installer):
    main, _, watch = indexes
    main.wheel("arrow", "20.0")
    result = scan(watch | {"installer": installer})
    assert result.is_quiet()
    assert result.gets(CELL, "arrow") == f"21.0.dev{night()}"
    assert really_gets(result.cells[CELL].command, tmp_path / "env") == versions(result.cells[CELL])


def test_pip_has_the_own_index_as_an_extra_one_and_uv_asks_no_other(indexes, host, scan):
    main, other, watch = indexes
    main.wheel("arrow", "22.0")
    other.wheel("helper", "2.0")
    under_pip = scan(watch, at="19:00")
    assert ("outranked", "arrow") in under_pip.causes
    assert under_pip.gets(CELL, "helper") == "2.0"
    host.seen.clear()
    under_uv = scan(watch | {"installer": "uv"})
    assert (under_uv.gets(CELL, "arrow"), under_uv.gets(CELL, "helper")) == (f"21.0.dev{night()}", "1.0")
    assert not {"/main/arrow/", "/other/helper/"} & {request.path for request in host.seen}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_workaround_gets_its_pins_though_another_packages_index_has_the_name(indexes, scan, tmp_path, installer):
    main, other, watch = indexes
    other.wheel("engine", "1.0")
    main.wheel("engine", f"3.0.dev{night()}", requires=["absent"])
    workaround = scan(watch | {"installer": installer}).finding("unresolvable-pin").workaround
    assert really_gets(workaround, tmp_path / "env")["engine"] == f"3.0.dev{night(1)}"


@pytest.mark.parametrize("token", ["", "t/Zq8s3cr3tT0k3nXy/"])
def test_a_conda_package_comes_from_its_own_channel_whatever_the_priority(host, scan, tmp_path, token):
    main, other = Channel(host, "main"), Channel(host, f"{token}other")
    main.package("python", f"{PYTHON}.1")
    main.package("pip", "25")
    for ago in range(3):
        main.package("engine", f"3.0.dev{night(ago)}", depends=["python"])
        for channel in (main, other):
            channel.package("arrow", f"21.0.dev{night(ago)}", depends=["python"])
    main.package("arrow", "22.0")
    keys = {"channels": [main.url], "sources": {"arrow": other.url}, "install": ["engine", "arrow"]}
    result = scan({"kind": "conda", "ready_by": "15:00", "pythons": [PYTHON], **keys})
    assert result.is_quiet()
    assert "/other/" in next(file.url for file in result.cells[CELL].resolution.files if file.name == "arrow")
    if not token:
        assert really_gets(result.cells[CELL].command, tmp_path / "root") == versions(result.cells[CELL])


@pytest.mark.parametrize(
    ("named", "is_listed"), [("{url}", False), ("{url}", True), ("{url}/linux-64", False), ("other", True)]
)
def test_a_spec_that_names_a_channel_makes_it_the_packages_own_source(host, scan, tmp_path, named, is_listed):
    main, other = Channel(host, "main"), Channel(host, "other")
    main.package("python", f"{PYTHON}.1")
    main.package("pip", "25")
    for ago in range(3):
        main.package("engine", f"3.0.dev{night(ago)}", depends=["python"])
        other.package("arrow", f"21.0.dev{night(ago)}", depends=["python"])
    main.package("arrow", "22.0")
    channels = [main.url, other.url] if is_listed else [main.url]
    keys = {"channels": channels, "install": ["engine", f"{named.format(url=other.url)}::arrow"]}
    result = scan({"kind": "conda", "ready_by": "15:00", "pythons": [PYTHON], **keys})
    assert result.is_quiet()
    assert result.gets(CELL, "arrow") == f"21.0.dev{night()}"
    assert really_gets(result.cells[CELL].command, tmp_path / "root") == versions(result.cells[CELL])


def test_a_cap_under_a_marker_does_not_choose_the_target_of_other_cells(indexes, scan):
    main, _, watch = indexes
    main.wheel("engine", f"1.0.dev{night(20)}")
    install = ["engine<2; python_version < '3.9'", "engine; python_version >= '3.9'"]
    assert scan(watch | {"install": install}).is_quiet()


def test_a_delisted_build_is_not_recommended_while_an_extra_index_is_down(indexes, host, scan):
    main, other, watch = indexes
    watch |= {"sources": {}, "extra_indexes": [other.url], "install": ["engine"]}
    assert scan(watch, at="19:00").cells[CELL].last_good
    main.remove(f"*{night()}*")
    host.faults["/other/*"] = 401
    cell = scan(watch).cells[CELL]
    assert cell.verdict == "unknown"
    assert not cell.last_good or night() not in cell.last_good.install["engine"]
