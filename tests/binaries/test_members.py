import json
import random

import pytest

from monitor.binaries.members import MemberReader
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.store import CacheStore
from tests.support.index import make_wheel, wheel_name
from tests.support.libraries import conda_package

BALLAST = random.Random(0).randbytes(2 << 20)
PYTHON = {"app/__init__.py": b"import app.core\n", "app/core.py": b"size = 1\n"}


@pytest.fixture
def reader(http):
    """Each call starts another scan, with the same cache."""
    return lambda: MemberReader(Packages(http), CacheStore(http.cache))


def served(host, name, content):
    host.files[f"/{name}"] = content
    return PackageFile("app", "1", name, f"{host.url}/{name}", name, len(content))


def wheel(host, members, version="1"):
    return served(host, wheel_name("app", version), make_wheel("app", version, members=members))


def test_a_wheel_is_listed_by_installed_paths(host, reader):
    members = reader().members(wheel(host, PYTHON | {"app-1.data/purelib/extra.py": b"", "app-1.data/data/x": b"x"}))
    assert members.files["app/core.py"].size == 9
    assert "../../../x" in members.files
    assert [path for path in members.in_site() if "dist-info" not in path] == [*PYTHON, "extra.py"]


def test_neighbours_come_with_one_request_and_the_rest_is_left(host, reader):
    file, scan = wheel(host, PYTHON | {"app/weights.bin": BALLAST}), reader()
    scan.members(file)
    host.seen.clear()
    assert scan.texts(file, PYTHON) == {path: content.decode() for path, content in PYTHON.items()}
    assert len(host.seen) == 1
    assert host.bytes_sent < len(BALLAST) / 10


def test_a_rescan_and_an_unchanged_member_of_the_next_night_fetch_nothing(host, reader):
    first, second = wheel(host, PYTHON), wheel(host, PYTHON, "2")
    reader().texts(first, ["app/core.py"])
    reader().members(second)
    host.seen.clear()
    assert reader().texts(second, ["app/core.py", "absent.py"]) == {"app/core.py": "size = 1\n"}
    assert host.seen == []


def test_a_host_without_ranges_sends_the_wheel_once(host, reader):
    host.ranges = False
    file = wheel(host, PYTHON | {"app/weights.bin": BALLAST})
    assert len(reader().texts(file, PYTHON)) == 2
    assert [seen.headers.get("Range") for seen in host.seen if seen.method == "GET"].count(None) == 1


@pytest.mark.parametrize("ranges", [True, False])
def test_a_member_that_is_not_python_can_be_read(host, reader, ranges):
    host.ranges = ranges
    file = wheel(host, {"app/VERSION": b"1.0\r\n", "app/weights.bin": BALLAST})
    assert reader().texts(file, ["app/VERSION"]) == {"app/VERSION": "1.0\n"}


@pytest.mark.parametrize(
    "content", [b"\xef\xbb\xbfname = '\xc3\xa9'\n", b"name = '\xc3\xa9'\r\n", b"# coding: latin-1\nname = '\xe9'\n"]
)
def test_text_is_decoded_as_python_would(host, reader, content):
    text = reader().texts(wheel(host, {"app.py": content}), ["app.py"])["app.py"]
    assert text.removeprefix("# coding: latin-1\n") == "name = 'é'\n"


def test_a_damaged_file_is_a_problem(host, reader):
    whole = make_wheel("app", "1", members=PYTHON)
    assert "cut or corrupt" in reader().members(served(host, wheel_name("app", "1"), whole[:100])).problem


def test_a_member_that_fails_its_checksum_is_left_out(host, reader):
    whole = bytearray(make_wheel("app", "1", members={"app.py": b"size = 1\n"}))
    whole[38] ^= 1
    assert reader().texts(served(host, wheel_name("app", "1"), bytes(whole)), ["app.py"]) == {}


@pytest.mark.parametrize("name", ["app-1-0.conda", "app-1-0.tar.bz2"])
@pytest.mark.parametrize("site", ["lib/python3.12/site-packages/", "Lib/site-packages/", "site-packages/"])
def test_a_conda_package(host, reader, name, site):
    members = {site + path: content for path, content in PYTHON.items()} | {"bin/app": b"#!"}
    file = served(host, name, conda_package(name, members))
    assert set(reader().members(file).in_site()) == set(PYTHON)
    assert reader().texts(file, [f"{site}app/core.py"]) == {f"{site}app/core.py": "size = 1\n"}


@pytest.mark.parametrize("record", ["lib/python3.12/site-packages/app-1.dist-info", "conda-meta/app-1-0.json"])
def test_an_installed_package_has_the_files_that_are_still_there(tmp_path, reader, record):
    site = tmp_path / "lib/python3.12/site-packages"
    (site / "app-1.dist-info").mkdir(parents=True)
    (site / "app-1.dist-info/RECORD").write_text("app.py,,\ngone.py,,\n")
    (site / "app.py").write_text("size = 1\n")
    (tmp_path / "conda-meta").mkdir()
    listed = [f"lib/python3.12/site-packages/{name}" for name in ("app.py", "gone.py")]
    (tmp_path / "conda-meta/app-1-0.json").write_text(json.dumps({"name": "app", "version": "1", "files": listed}))
    file = PackageFile("app", "1", record, tmp_path / record, record)
    assert list(reader().members(file).in_site()) == ["app.py"]
    assert reader().texts(file, [str(site / "app.py")]) == {str(site / "app.py"): "size = 1\n"}


def test_a_source_tree_has_no_hidden_built_or_installed_files_and_no_link_that_leads_out(tmp_path, reader):
    tree = tmp_path / "checkout"
    for path in ("app/__init__.py", "app/build/a.py", ".git/a.py", "build/a.py", "env/pyvenv.cfg", "../secret.py"):
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text("size = 1\n")
    (tree / "caf\udce9.txt").touch()  # a name that is not UTF-8
    (tree / "app/out.py").symlink_to(tmp_path / "secret.py")
    file = PackageFile("app", "0", "app", tree, "app")
    assert list(reader().members(file).files) == ["app/__init__.py", "app/build/a.py"]
    reader().texts(file, ["app/__init__.py"])
    (tree / "app/__init__.py").write_text("size = 2\n")
    assert reader().texts(file, ["app/__init__.py"]) == {"app/__init__.py": "size = 2\n"}
