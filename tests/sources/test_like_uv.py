"""Where uv chooses otherwise than pip. The expected versions are those that the real installers choose."""

import pytest

from tests.support.index import Index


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
