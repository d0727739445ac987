import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from checks.model.wheel_name import parse_wheel_name


@pytest.mark.parametrize(
    "file",
    [
        "engine-1.0-py2..py3-none-any.whl",  # an empty tag
        "engine-1.0-3py-none-any.whl",  # not an interpreter
        "engine-1.0-none-any.whl",  # too few parts
        "engine-1.0-first-py3-none-any.whl",  # a build tag starts with a digit
        "engine-latest-py3-none-any.whl",
        "engine- 1.0-py3-none-any.whl",
        "engine-1.0-py3-none-any.zip",
        f"engine-1.0+cu{'1' * 5000}-py3-none-any.whl",
        ".whl",
    ],
    ids=lambda file: file[:40],
)
def test_a_malformed_name_is_no_wheel(file):
    assert parse_wheel_name(file) is None


def test_a_build_tag_may_hold_marks():
    assert parse_wheel_name("engine-1.0-1~x-py3-none-any.whl").build_tag == (1, "~x")


@given(st.lists(st.sampled_from(["My_App", "1.0", "2.0RC1+cpu", "2b", "py2.py3", "none", "any", "", "."]), max_size=7))
def test_a_name_is_read_as_packaging_reads_it(parts):
    file = "-".join(["My_App", "1.0", *parts]) + ".whl"
    parsed = parse_wheel_name(file)
    try:
        name, version, build_tag, tags = parse_wheel_filename(file)
    except InvalidWheelFilename:
        assert parsed is None
    else:
        assert (parsed.name, parsed.version, parsed.build_tag, parsed.tags) == (name, str(version), build_tag, tags)
