import hashlib
import io
import os
import subprocess
import sys
import zipfile

import psutil
import pytest

from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.smoke.installer import EnvironmentMaker
from monitor.smoke.store import SPARE_ROOM, HashMismatch, InstallError, Refused
from tests.smoke.packages import CELL, conda_package, resolution, served, wheel
from tests.support.index import make_wheel, wheel_name


def output(environment, *command):
    variables = environment.variables(os.environ)
    return subprocess.check_output(environment.activated(list(command)), env=variables, text=True).strip()


def downloads(host, file):
    return sum(seen.method == "GET" and seen.path == f"/{file.file}" for seen in host.seen)


def install(installer, *files, **options):
    with installer.install(resolution(*files, **options)):
        pass


def test_exactly_the_resolved_wheels_are_installed_and_then_removed(host, http):
    files = wheel(host, "acme", {"acme.py": "import dep"}, "1.0+cu126"), wheel(host, "dep", {"dep.py": ""})
    listing = "import acme, importlib.metadata as m; print(sorted(d.name + d.version for d in m.distributions()))"
    with EnvironmentMaker(http).install(resolution(*files)) as environment:
        assert output(environment, "python", "-I", "-c", listing) == "['acme1.0+cu126', 'dep1.0']"
    assert not list(http.cache.folder.glob("smoke/environments/*"))


def test_installing_runs_no_pth_file_whatever_the_users_uv_settings(host, http, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    mark = tmp_path / "ran"
    install(EnvironmentMaker(http), wheel(host, "acme", {"a.py": "", "a.pth": f"import os; os.mkdir({str(mark)!r})"}))
    assert not mark.exists()


def test_conda_packages_are_linked_without_their_link_scripts_and_can_be_activated(host, http, tmp_path):
    mark = tmp_path / "ran"
    members = {
        "bin/acme": "#!/bin/sh\necho $ACME_HOME\n",
        "bin/.acme-post-link.sh": f"touch {mark}\n",
        "etc/conda/activate.d/acme.sh": "export ACME_HOME=$CONDA_PREFIX/share\n",
    }
    with EnvironmentMaker(http).install(resolution(conda_package(host, "acme", members), kind="conda")) as environment:
        assert output(environment, "acme") == str(environment.prefix / "share")
        assert environment.python is None
    assert not mark.exists()


def test_a_conda_package_rebuilt_under_the_same_name_is_unpacked_again(host, http):
    for text in ("old", "new"):
        package = conda_package(host, "acme", {"share/text": text})
        with EnvironmentMaker(http).install(resolution(package, kind="conda")) as environment:
            assert (environment.prefix / "share/text").read_text() == text


@pytest.mark.parametrize("hashed", [True, False])
def test_an_unchanged_dependency_is_downloaded_once_and_a_replaced_one_again(host, http, hashed):
    for value in (1, 1, 2):
        file = wheel(host, "dep", {"dep.py": f"print({value})"})
        with EnvironmentMaker(http).install(resolution(file if hashed else file._replace(digest=None))) as environment:
            assert output(environment, "python", "-m", "dep") == str(value)
    assert downloads(host, file) == 2


def test_local_files_and_credentials(host, http, tmp_path):
    remote, local = wheel(host, "acme", {"acme.py": ""}), wheel(host, "dep", {"dep.py": ""}, "1+cpu")
    path = tmp_path / "my wheels" / local.file
    path.parent.mkdir()
    path.write_bytes(host.files.pop(f"/{local.file}"))
    host.faults["*"] = lambda request: request.serve() if request.headers["Authorization"] else request.send(401)
    files = remote, local._replace(url=path.as_uri(), digest=None)
    with (
        Http(http.cache, Credentials([host.url.replace("//", "//user:secret@")])) as client,
        EnvironmentMaker(client).install(resolution(*files)) as environment,
    ):
        assert output(environment, "python", "-c", "import acme, dep; print('both')") == "both"


@pytest.mark.parametrize("algorithm", ["sha256", "md5", "sha512"])
def test_every_listed_hash_is_checked(host, http, algorithm):
    file = wheel(host, "acme", {"acme.py": ""})
    wrong, right = (hashlib.new(algorithm, data).hexdigest() for data in (b"other", host.files[f"/{file.file}"]))
    with pytest.raises(HashMismatch, match=f"served {algorithm}={right}"):
        install(EnvironmentMaker(http), file._replace(digest=f"{algorithm}={wrong}"))
    assert not list(http.cache.folder.glob("smoke/archives/*"))
    install(EnvironmentMaker(http), file._replace(digest=f"{algorithm}={right.upper()}"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sdist": True}, "built from source"),
        ({"file": "../acme-1.0-py3-none-any.whl"}, "not the name of a wheel"),
        ({"file": "acme-1.0-cp27-cp27m-win32.whl"}, "not for this machine"),
        ({"digest": "crc=1"}, "unknown kind"),
        ({"size": 10**12}, "limit of 30 GB"),
    ],
)
def test_files_that_cannot_be_installed_are_refused_with_the_reason(host, http, change, reason):
    with pytest.raises(InstallError, match=reason):
        install(EnvironmentMaker(http), wheel(host, "acme", {})._replace(**change))
    assert not list(http.cache.folder.glob("smoke/environments/*"))


@pytest.mark.parametrize("file", ["acme-1-py3-none-any.whl", "acme-1-0.conda", "acme-1-0.tar.bz2"])
@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"<html>Service unavailable</html>", "web page"), (b"PK\3\4BZh9", "not a readable archive")],
)
def test_a_bad_download_is_neither_kept_nor_called_a_hash_mismatch(host, http, file, content, reason):
    page = served(host, "acme", "1", file, content)._replace(digest="sha256=00")
    with pytest.raises(InstallError, match=reason):
        install(EnvironmentMaker(http), page)
    assert not list(http.cache.folder.glob("smoke/archives/*"))


def test_a_failed_download_another_platform_and_a_missing_python_say_so(host, http):
    file = wheel(host, "acme", {})
    with pytest.raises(InstallError, match="it is for windows-arm64"):
        install(EnvironmentMaker(http), file, cell=CELL._replace(platform="windows-arm64"))
    with pytest.raises(InstallError, match=r"Python 3\.99 is not on this machine"):
        install(EnvironmentMaker(http), file, cell=CELL._replace(python="3.99"))
    host.files.clear()
    with pytest.raises(InstallError, match=r"could not be downloaded.*404"):
        install(EnvironmentMaker(http), file)


def test_the_store_stays_within_its_limit_and_keeps_what_is_in_use(host, http):
    installer = EnvironmentMaker(http, store_limit=1_000_000)
    dependency = wheel(host, "dep", {"dep.py": ""})
    for night in range(8):
        install(installer, wheel(host, "acme", {"data": os.urandom(150_000)}, f"1.{night}"), dependency)
        stats = [path.stat() for path in http.cache.folder.rglob("*") if path.is_file()]
        assert sum({stat.st_ino: stat.st_size for stat in stats}.values()) < 1_000_000  # uv's files are hard links
    assert downloads(host, dependency) == 1
    with pytest.raises(InstallError, match="more than the limit"):
        install(installer, wheel(host, "acme", {"zeros": bytes(2_000_000)}, "2"))


def test_old_nights_make_way_on_a_disk_smaller_than_the_limit(host, http, monkeypatch):
    def usage(folder):
        stats = [path.lstat() for path in folder.rglob("*") if path.is_file()]
        used = sum({stat.st_ino: stat.st_size for stat in stats}.values())
        return psutil.disk_usage("/")._replace(free=SPARE_ROOM + 1_000_000 - used)

    monkeypatch.setattr("shutil.disk_usage", usage)
    for night in range(6):
        install(EnvironmentMaker(http), wheel(host, "acme", {"data": os.urandom(200_000)}, f"1.{night}"))
        assert usage(http.cache.folder).free >= SPARE_ROOM
    large = wheel(host, "acme", {"data": os.urandom(1_100_000)}, "2")
    with pytest.raises(InstallError, match="there is no room"):
        install(EnvironmentMaker(http), large)
    assert downloads(host, large) == 0


@pytest.mark.parametrize("kind", ["pip", "conda"])
def test_a_stored_package_is_unpacked_once_and_linked(host, http, kind):
    file, numbers = (wheel if kind == "pip" else conda_package)(host, "acme", {"data": "x"}), set()
    for _ in range(2):
        with EnvironmentMaker(http).install(resolution(file, kind=kind)) as environment:
            [data] = environment.prefix.rglob("data")
            numbers.add((data.stat().st_ino, data.stat().st_mtime_ns))
    assert len(numbers) == 1


def test_a_damaged_store_is_not_the_packages_fault_and_heals(host, http):
    file = conda_package(host, "acme", {"data": "x"})
    install(EnvironmentMaker(http), file, kind="conda")
    next(http.cache.folder.glob("smoke/unpacked/conda/*/data")).unlink()
    with pytest.raises(InstallError, match="the installer failed"):
        install(EnvironmentMaker(http), file, kind="conda")
    install(EnvironmentMaker(http), file, kind="conda")


def test_a_wheel_that_pip_and_uv_refuse_is_its_own_fault(host, http):
    bad = wheel(host, "dep", {"dep-1.0.data/nowhere/x": ""}, "1.0")
    with pytest.raises(Refused, match="nowhere") as raised:
        install(EnvironmentMaker(http), wheel(host, "acme", {"acme.py": ""}), bad)
    assert raised.value.file == bad
    assert str(http.cache.folder) not in str(raised.value)


def test_a_wheel_that_only_uv_refuses_is_a_fault_only_for_users_of_uv(host, http):
    archive = io.BytesIO(make_wheel("acme", "1.0", members={"acme.py": b""}))
    with zipfile.ZipFile(archive, "a") as added:
        added.writestr("acme-1.0.data/scripts/tool", "#!python", zipfile.ZIP_BZIP2)
    file = served(host, "acme", "1.0", wheel_name("acme", "1.0"), archive.getvalue())
    with EnvironmentMaker(http).install(resolution(file)) as environment:
        assert (environment.prefix / "bin/tool").exists()
    with pytest.raises(Refused, match="ompression"):
        EnvironmentMaker(http).install(resolution(file), uv_decides=True).__enter__()


def test_the_environment_of_a_killed_process_is_removed_and_that_of_a_living_one_is_not(host, http):
    file = wheel(host, "acme", {"acme.py": ""})
    holder = f"""
from pathlib import Path
from tests.smoke.test_installer import *
from checks.model.build import ResolvedFile
from monitor.fetch.cache import Cache
with EnvironmentMaker(Http(Cache(Path({str(http.cache.folder)!r})))).install(resolution({file!r})) as environment:
    input(str(environment.prefix) + "\\n")
"""
    with subprocess.Popen([sys.executable, "-c", holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        prefix = http.cache.folder / process.stdout.readline().decode().strip()
        install(EnvironmentMaker(http), file)
        assert (prefix / "pyvenv.cfg").exists()
        process.kill()
    install(EnvironmentMaker(http), file)
    assert not list(http.cache.folder.glob("smoke/environments/*"))
