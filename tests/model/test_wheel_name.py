import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from checks.model.wheel_name import parse_wheel_name, variant_label, why_refused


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


@pytest.mark.parametrize(
    ("file", "label"),
    [
        ("a-1.0-py3-none-any-cu128.whl", "cu128"),
        ("a-1.0-2-cp312-cp312-win_amd64-null.whl", "null"),
        ("a-1.0-2-py3-none-any.whl", None),  # a build tag
        ("a-b-1.0-py3-none-any.whl", None),  # a hyphen in the project's name
    ],
)
def test_a_variant_label_is_told_from_a_build_tag(file, label):
    assert variant_label(file) == label


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("a-1.0-py3-none-any-cu128.whl", "variant label cu128"),
        ("a-1.0-py3-any.whl", "NAME-VERSION"),
        ("a b-1.0-py3-none-any.whl", "'a b' is not a project's name"),
        ("a-1.0_nightly-py3-none-any.whl", "'1.0_nightly' is not a version"),
        ("a-1.0-x-py3-none-ANY.whl", "build tag"),
        ("a-1.0-py3-none-any (1).whl", "are not tags"),
    ],
)
def test_a_refused_name_comes_with_its_reason(file, words):
    assert words in why_refused(file)
    assert why_refused("a-1.0-py3-none-any.whl") is None
