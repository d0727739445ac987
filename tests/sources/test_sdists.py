"""Source distributions and requirements by URL, in an install."""

import gzip
import io
import tarfile
import zipfile
from datetime import UTC, datetime

import pytest

from checks.model.cell import Cell
from checks.model.evidence import BadFile, Unknown
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit
from tests.support.index import Index, make_sdist, metadata_text


@pytest.fixture
def index(host):
    index = Index(host)
    index.wheel("runtime", "1.0")
    return index


@pytest.fixture
def resolve(index, tmp_path):
    def resolve(*requires, **keys):
        index.wheel("engine", "1.0", requires=requires)
        watch = Watch(name="nightly", kind="pip", index=index.url, install=["engine"], **keys)
        with open_source(Visit(Cache(tmp_path), Config(), watch, datetime.now(UTC))) as source:
            return source.resolve(Cell("default", "linux-x86_64", "3.12"))

    return resolve


def versions(install):
    return {name: build.version for name, build in install.builds.items() if name != "engine"}


def test_the_requirements_in_pkg_info_are_followed_with_their_extras(index, resolve):
    index.wheel("kernels", "1.0")
    index.sdist("sdk", "1.0", ["runtime", "kernels; extra == 'gpu'", "absent; sys_platform == 'win32'"])
    install = resolve("sdk[gpu]")
    assert (set(versions(install)), install.incomplete) == ({"sdk", "runtime", "kernels"}, set())


def test_an_archive_that_cannot_be_installed_gives_way_to_an_older_one(index, resolve):
    index.sdist("sdk", "3.0", fields={"Requires-Python": ">=3.13"})
    index.sdist("sdk", "2.0", ["absent"])
    index.sdist("sdk", "1.0")
    assert versions(resolve("sdk")) == {"sdk": "1.0"}


@pytest.mark.parametrize("fields", [{"Dynamic": "Requires-Dist"}, {"Metadata-Version": "2.1"}])
def test_requirements_that_a_build_may_add_to_are_followed_and_marked(index, resolve, fields):
    index.sdist("sdk", "1.0", ["runtime"], fields=fields)
    install = resolve("sdk")
    assert (set(versions(install)), install.incomplete) == ({"sdk", "runtime"}, {"sdk"})


def test_a_zip_archive_is_read_and_a_vendored_pkg_info_is_not(index, resolve):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sdk-1.0/vendor/PKG-INFO", metadata_text("other", "1", ["absent"]))
        archive.writestr("sdk-1.0/PKG-INFO", metadata_text("sdk", "1.0", ["runtime"]))
    index.add("sdk", "sdk-1.0.zip", data.getvalue())
    assert "runtime" in versions(resolve("sdk"))


def test_an_archive_with_a_hash_is_fetched_once_and_one_without_is_read_again_when_it_changes(host, index, resolve):
    hashed = index.sdist("sdk", "1.0", sha256=True)
    index.sdist("tools", "1.0")
    resolve("sdk", "tools")
    index.sdist("tools", "1.0", ["runtime"])
    assert "runtime" in versions(resolve("sdk", "tools"))
    assert [(seen.method, seen.path) for seen in host.seen].count(("GET", hashed)) == 1


def test_an_error_page_in_place_of_an_archive_is_unknown_and_not_kept(host, index, resolve):
    path = index.sdist("sdk", "1.0", ["runtime"], sha256=True)
    host.faults[path] = lambda handler: handler.send(200, b"<html>Back soon</html>")
    with pytest.raises(Unknown):
        resolve("sdk")
    host.faults.clear()
    assert "runtime" in versions(resolve("sdk"))


def test_a_header_that_claims_gigabytes_is_not_read(index, resolve):
    header = tarfile.TarInfo("long")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 4 << 30
    index.add("sdk", "sdk-1.0.tar.gz", gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20)))
    assert resolve("sdk").incomplete == {"sdk"}


@pytest.mark.parametrize("order", [("helper @ {}", "other"), ("other", "helper @ {}"), ("linker", "other")])
def test_a_file_named_by_url_meets_a_plain_requirement_too(host, index, resolve, order):
    url = host.url + Index(host, "/private").wheel("helper", "2.0")
    index.wheel("linker", "1.0", requires=[f"helper @ {url}"])
    index.wheel("other", "2.0", requires=["helper>=2"])
    index.wheel("other", "1.0")
    assert versions(resolve(*(entry.format(url) for entry in order))).items() >= {("helper", "2.0"), ("other", "2.0")}


def test_a_source_archive_named_by_url_is_installed_with_its_requirements(host, resolve):
    host.files["/sdk-1.0.tar.gz"] = host.files["/archive/main.tar.gz"] = make_sdist("sdk", "1.0", ["runtime"])
    assert versions(resolve(f"sdk @ {host.url}/sdk-1.0.tar.gz")) == {"sdk": "1.0", "runtime": "1.0"}
    assert versions(resolve(f"sdk @ {host.url}/archive/main.tar.gz")) == {"sdk": "unknown", "runtime": "1.0"}
    with pytest.raises(BadFile, match="required by its URL, but answers HTTP 404"):
        resolve(f"sdk @ {host.url}/archive/deleted.zip")


def test_a_repository_is_not_fetched_and_may_have_any_version(host, resolve):
    install = resolve(f"sdk @ git+{host.url}/sdk.git@main", "sdk>=7")
    assert (versions(install), install.incomplete) == ({"sdk": "unknown"}, {"sdk"})
    assert not [seen for seen in host.seen if "sdk.git" in seen.path]


@pytest.mark.parametrize("url", ["file:///home/ci/sdk", "file:///ci/sdk-1.0-py3-none-any.whl", "git+file:///ci/sdk"])
def test_a_path_on_the_publishers_machine_stops_the_installer(resolve, url):
    with pytest.raises(BadFile, match="a path on its publisher's machine"):
        resolve(f"sdk @ {url}")


def test_uv_refuses_a_url_in_a_dependency(host, resolve):
    url = host.url + Index(host, "/private").wheel("helper", "2.0")
    with pytest.raises(BadFile, match="requires helper by URL, which uv refuses"):
        resolve(f"helper @ {url}", installer="uv")
