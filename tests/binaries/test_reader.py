import bz2
import io
import random
import struct
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.model.evidence import Unknown, Waiting
from monitor.binaries import limits
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages import Packages
from monitor.binaries.packages.content import Meter
from monitor.binaries.reader import Reader
from monitor.binaries.store import CacheStore, StoredOnly
from monitor.fetch.ranges import FileNotServed
from tests.support.index import make_wheel
from tests.support.libraries import conda_package, elf, tar

WHEEL = "x-1-py3-none-any.whl"
BALLAST = random.Random(0).randbytes(600_000)


@pytest.fixture
def reader(http):
    return Reader(Packages(http), CacheStore(http.cache))


@pytest.fixture
def serve(host):
    def serve(file, content):
        host.files[f"/{file}"] = content
        return PackageFile(file.split("-")[0], "1", file, f"{host.url}/{file}", file, len(content))

    return serve


@pytest.fixture
def install(serve):
    """app loads liba, which loads libb. Nothing loads libspare."""
    app = make_wheel("app", "1", members={"app/libapp.so": elf("libapp.so", needs=("liba.so",))})
    members = {
        "dep/liba.so": elf("liba.so", needs=("libb.so.1",)),
        "dep/libspare.so": elf("libspare.so") + BALLAST,
        "dep/libb-0123abcd.so.1.2": elf("libb.so.1"),
    }
    dep = make_wheel("dep", "1", members=members)
    return [serve("app-1-py3-none-any.whl", app)], [serve("dep-1-py3-none-any.whl", dep)]


def stored(http, *install):
    """What is known without reading; None if that is not all."""
    with suppress(Waiting):
        return Reader(Packages(http), StoredOnly(CacheStore(http.cache))).gather(*install)


def names(binary):
    return sorted(library.soname for library in binary.libraries)


def test_what_importing_loads_is_read_with_its_needs_though_no_subject_has_a_library(reader, install, http):
    [dep] = reader.gather([], install[1], ["dep/liba.so"])
    assert names(dep) == ["liba.so", "libb.so.1"] and stored(http, [], install[1], ["dep/libspare.so"]) is None


def test_of_a_dependency_only_what_is_loaded_is_fetched(reader, install, host):
    app, dep = reader.gather(*install)
    assert (names(app), names(dep), dep.unread) == (["libapp.so"], ["liba.so", "libb.so.1"], {"dep/libspare.so"})
    assert host.bytes_sent < len(BALLAST)


def test_what_was_read_is_known_to_a_later_reader_without_a_request(reader, install, host, http):
    assert stored(http, *install) is None
    assert not host.seen
    first = reader.gather(*install)
    host.seen.clear()
    later = Reader(Packages(http), CacheStore(http.cache))
    assert [each.libraries for each in stored(http, *install)] == [each.libraries for each in first]
    assert stored(http, install[1]) is None  # libspare was never read
    later.gather(*install)
    assert not host.seen


def test_a_host_without_ranges_sends_a_file_whole_once(reader, install, host):
    host.ranges = False
    assert names(reader.gather(*install)[1]) == ["liba.so", "libb.so.1"]
    assert [each.path for each in host.seen if each.method == "GET" and "Range" not in each.headers].count(
        "/dep-1-py3-none-any.whl"
    ) == 1


def test_many_cells_at_once_read_a_file_once(reader, install, host):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: reader.gather(install[1]), range(8)))
    assert all(len(dep.libraries) == 3 for [dep] in results)
    assert len(BALLAST) < host.bytes_sent < 2 * len(BALLAST)


@pytest.mark.parametrize(("status", "raised"), [(401, Unknown), (404, FileNotServed)])
def test_trouble_with_the_host_is_raised_and_not_remembered(reader, install, host, status, raised):
    host.faults["/dep*"] = status
    with pytest.raises(raised):
        reader.gather(*install)
    host.faults.clear()
    assert not any(binary.faults for binary in reader.gather(*install))


def test_a_large_download_is_announced_and_its_progress_runs_to_its_end(http, serve, caplog, monkeypatch):
    monkeypatch.setattr(Meter, "LARGE", 1_000_000)
    members = {f"lib{name}.so": elf(f"lib{name}.so") + BALLAST for name in "abc"}
    told = []
    packages = Packages(http, lambda *step: told.append(step), ", unless skipped")
    Reader(packages, CacheStore(http.cache)).gather([serve(WHEEL, make_wheel("x", "1", members=members))])
    assert caplog.messages == [f"downloading 2 MB of {WHEEL}, unless skipped"]
    assert told[0][1] < told[0][2] == told[-1][1]


def test_the_libraries_that_were_read_before_a_break_are_not_fetched_again(reader, serve, host, http):
    members = {"liba.so": elf("liba.so") + BALLAST, "libb.so": elf("libb.so") + BALLAST[:100_000]}
    file = serve(WHEEL, content := make_wheel("x", "1", members=members))
    second = f"bytes={content.index(b'libb.so') - 30}-"
    host.faults["*"] = lambda request: request.send(401) if second in request.headers["Range"] else request.serve()
    with pytest.raises(Unknown):
        reader.gather([file])
    host.faults.clear()
    host.bytes_sent = 0
    assert names(Reader(Packages(http), CacheStore(http.cache)).gather([file])[0]) == ["liba.so", "libb.so"]
    assert host.bytes_sent < len(BALLAST) / 2


@pytest.mark.parametrize("ending", [".conda", ".tar.bz2"])
def test_conda_packages_are_read_with_their_links(reader, serve, ending):
    members = {"lib/liba.so": "liba.so.1.0", "lib/liba.so.1.0": elf("liba.so"), "bin/tool": b"x"}
    [binary] = reader.gather([serve(f"a-1-0{ending}", conda_package(f"a-1-0{ending}", members, ["b >=2"]))])
    assert (names(binary), binary.links) == (["liba.so"], {"lib/liba.so": "lib/liba.so.1.0"})
    assert (binary.requires, binary.faults) == (("b >=2",), ())


def test_a_conda_dependency_that_nothing_loads_is_only_listed(reader, serve, host):
    app = serve(
        "app-1-0.conda", conda_package("app-1-0.conda", {"lib/libapp.so": elf("libapp.so", needs=("liba.so",))})
    )
    used = serve(
        "a-1-0.conda", conda_package("a-1-0.conda", {"lib/liba.so": "liba.so.1", "lib/liba.so.1": elf("liba.so")})
    )
    spare = serve("b-1-0.conda", conda_package("b-1-0.conda", {"lib/libb.so": elf("libb.so") + BALLAST}))
    _, a, b = reader.gather([app], [used, spare])
    assert (names(a), b.unread) == (["liba.so"], {"lib/libb.so"})
    assert host.bytes_sent < len(BALLAST) / 2


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_members_need_not_be_deflated(reader, serve, method):
    data = io.BytesIO(make_wheel("x", "1"))
    with zipfile.ZipFile(data, "a", method) as archive:
        archive.writestr("x-1.data/platlib/x/liba.so", elf("liba.so") + BALLAST)
    [binary] = reader.gather([serve(WHEEL, data.getvalue())])
    assert [library.path for library in binary.libraries] == ["x/liba.so"]


def with_directory_field(offset, value):
    """A wheel in whose directory one field of the library's entry is wrong."""
    data = bytearray(make_wheel("x", "1", members={"liba.so": bytes(5000)}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + offset, value)
    return bytes(data)


def special_member(kind, target=""):
    member = tarfile.TarInfo("libx.so")
    member.type, member.linkname = kind, target
    return conda_package("x-1-0.conda", {"up/file": b"", "libx.so": member})


def long_header():
    info = tarfile.TarInfo("././@LongLink")
    info.type, info.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    return bz2.compress(info.tobuf() + bytes(3 << 20), 1)


def declared_bomb():
    info = tarfile.TarInfo("lib/liba.so")
    info.size = 1 << 32
    return bz2.compress(info.tobuf() + bytes(1 << 16), 1)


@pytest.mark.parametrize(
    ("file", "make", "words"),
    [
        (WHEEL, lambda: make_wheel("x", "1")[:-30], "cut or corrupt"),
        (WHEEL, lambda: make_wheel("x", "1").replace(b"/WHEEL", b"/WHALE"), "has no .dist-info/WHEEL"),
        (WHEEL, lambda: with_directory_field(16, 1), "checksum"),
        (WHEEL, lambda: with_directory_field(20, 1 << 30), "overlap"),
        (WHEEL, lambda: with_directory_field(24, 10), "more than the archive's directory says"),
        (WHEEL, lambda: with_directory_field(24, 1 << 31), "bytes of libraries"),
        (WHEEL, lambda: with_directory_field(42, 1 << 30), "not where"),
        ("x-1-0.conda", lambda: make_wheel("x", "1"), "instead of one"),
        ("x-1-0.conda", lambda: conda_package("x-1-0.conda", {"../evil.so": b""}), "outside the install"),
        ("x-1-0.conda", lambda: conda_package("x-1-0.conda", {"up": "../..", "up/evil.so": b""}), "under a link"),
        ("x-1-0.conda", lambda: special_member(tarfile.FIFOTYPE), "a device or a pipe"),
        ("x-1-0.conda", lambda: special_member(tarfile.LNKTYPE, "../file"), "hard link to no file of its own"),
        ("x-1-0.tar.bz2", lambda: conda_package("x-1-0.tar.bz2", {})[:-8], "cut or corrupt"),
        ("x-1-0.tar.bz2", lambda: bz2.compress(tar({"info/index.json": b"[]"})), "not a JSON object"),
        ("x-1-0.tar.bz2", lambda: bz2.compress(tar({"a": b""})), "has no info/index.json"),
        ("x-1-0.tar.bz2", long_header, "tar header"),
        ("x-1-0.tar.bz2", declared_bomb, "would unpack"),
    ],
)
def test_a_bad_archive_is_a_fault_and_leaves_nothing_behind(reader, serve, http, tmp_path, file, make, words):
    [binary] = reader.gather([serve(file, make())])
    assert words in binary.faults[0].problem
    assert binary.faults[0].past_limit == ("limit" in binary.faults[0].problem)
    assert not list((http.cache.folder / "scratch").iterdir())
    assert not list(tmp_path.rglob("evil*"))


def test_a_directory_beyond_the_limit_is_not_fetched(reader, serve, host, monkeypatch):
    monkeypatch.setattr(limits, "DIRECTORY", 100_000)
    content = make_wheel("x", "1", members={f"{number:0200}": b"" for number in range(2000)})
    [binary] = reader.gather([serve(WHEEL, content)])
    assert "bytes in its directory" in binary.faults[0].problem
    assert host.bytes_sent < 200_000


def test_damage_is_forgotten_the_next_day_so_a_repaired_file_recovers(serve, http):
    yesterday = Reader(Packages(http), CacheStore(http.cache))
    yesterday._facts._period = "2025-06-09"
    assert yesterday.gather([serve(WHEEL, b"cut short")])[0].faults
    assert not Reader(Packages(http), CacheStore(http.cache)).gather([serve(WHEEL, make_wheel("x", "1"))])[0].faults


@settings(max_examples=150)
@given(st.randoms(use_true_random=True), st.sampled_from([WHEEL, "x-1-0.conda", "x-1-0.tar.bz2"]))
def test_a_damaged_archive_never_raises_nor_passes_on_an_altered_library(reader, tmp_path, random, file):
    def read(content):
        (tmp_path / file).write_bytes(content)
        return reader.gather([PackageFile("x", "1", file, tmp_path / file, content.hex())])[0]

    members = {"lib/liba.so": elf("liba.so", defines="a", gpus="sm_80")}
    data = bytearray(make_wheel("x", "1", members=members) if file == WHEEL else conda_package(file, members))
    [sound] = read(bytes(data)).libraries
    for _ in range(random.randint(1, 3)):
        at = len(data) - 1 - min(len(data) - 1, int(random.expovariate(1 / 400)))  # mostly in the directory
        data[at : at + 1] = random.choice([b"\xff", b"\0", b"", random.randbytes(1)])
    assert all(replace(each, path=sound.path) == sound for each in read(bytes(data)).libraries)
