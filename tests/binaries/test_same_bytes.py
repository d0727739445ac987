"""What was read of a file is used again only for the same bytes."""

import hashlib
import random

import pytest

from tests.support.index import make_wheel, wheel_name
from tests.support.project import PipProject, version

FILE = wheel_name("acme", version())
BALLAST = {"acme/ballast.bin": random.Random(0).randbytes(300_000)}
GOOD = make_wheel("acme", version(), members={"acme/__init__.py": b"import re\n", **BALLAST})
NO_IMPORT = make_wheel("acme", version(), members={"acme/__init__.py": b"import er\n", **BALLAST})
NO_PIN = make_wheel("acme", version(), requires=["absent"], members={"acme/__init__.py": b"", **BALLAST})


@pytest.fixture
def project(host):
    return PipProject(host, inspect=True)


def upload(project, host, content, sent=None):
    path = project.index.add("acme", FILE, content, sha256=True)
    assert hashlib.sha256(content).hexdigest() in host.content(f"{project.index.root}/acme/").decode()
    host.files[path] = sent or content
    return path


@pytest.mark.parametrize(
    ("new", "check"), [(NO_IMPORT, "import-error"), (NO_PIN, "unresolvable-pin")], ids=["code", "pin"]
)
@pytest.mark.parametrize(("etags", "ranges"), [(True, True), (False, True), (False, False)])
def test_a_cdn_sends_the_old_bytes_for_one_scan(project, host, scan, new, check, etags, ranges):
    host.ranges, host.headers["*.whl"] = ranges, {} if etags else {"ETag": None}
    upload(project, host, new, sent=GOOD)
    scan(project.watch, at="18:00")
    upload(project, host, new)
    assert [name for name, _ in scan(project.watch).causes] == [check]


def test_a_cdn_describes_the_new_upload_and_sends_the_old(project, host, scan):
    path = upload(project, host, NO_IMPORT)

    def stale_edge(request):
        host.files[path] = NO_IMPORT if request.command == "HEAD" else GOOD
        request.serve()

    scan(project.watch | {"inspect": False}, at="17:00")
    host.faults[path] = stale_edge
    assert "replaced while it was read" in scan(project.watch, at="18:00").says("source-unreachable")
    host.faults.clear()
    upload(project, host, NO_IMPORT)
    assert scan(project.watch).causes == [("import-error", "acme")]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_host_with_no_validator_is_not_asked_for_the_whole_file_again(project, host, scan, ranges):
    host.ranges, host.headers["*.whl"] = ranges, {"ETag": None}
    upload(project, host, GOOD)
    scan(project.watch, at="18:00")
    host.bytes_sent = 0
    assert scan(project.watch).is_quiet()
    assert host.bytes_sent < (len(GOOD) if ranges else 5000)
