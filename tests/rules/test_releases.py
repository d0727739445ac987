"""Ways in which published releases go wrong, and ways in which they only seem to."""

import pytest

from tests.support.index import Index
from tests.support.nightlies import day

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
