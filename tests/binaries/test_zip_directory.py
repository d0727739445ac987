"""The directory reader, held against zipfile."""

import io
import zipfile
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.content import LocalContent
from monitor.binaries.packages.zip import Zip

MEMBERS = st.dictionaries(st.text("ab/._é模", min_size=1, max_size=12), st.binary(max_size=200), max_size=8)


def archive(members, comment=b"", zip64_from=zipfile.ZIP64_LIMIT):
    buffer = io.BytesIO()
    with patch("zipfile.ZIP64_LIMIT", zip64_from), zipfile.ZipFile(buffer, "w") as writer:
        writer.comment = comment
        for number, (name, content) in enumerate(members.items()):
            entry = zipfile.ZipInfo(name)
            entry.extra, entry.comment = b"UT\1\0\0" * (number % 2), b"note" * (number % 3)
            writer.writestr(entry, content, zipfile.ZIP_DEFLATED if number % 2 else zipfile.ZIP_STORED)
    return buffer.getvalue()


def ours(data):
    return [entry[:6] for entry in Zip(LocalContent(io.BytesIO(data))).entries]


def theirs(data):
    opened = zipfile.ZipFile(io.BytesIO(data))
    return [
        (e.header_offset, e.filename, e.file_size, e.compress_size, e.CRC, e.compress_type) for e in opened.filelist
    ]


@given(
    MEMBERS, st.sampled_from([0, 5, 16300, 16360, 65535]), st.sampled_from([20, 300, 1 << 30]), st.binary(max_size=9)
)
def test_it_reads_what_zipfile_reads(members, comment_size, zip64_from, prefix):
    data = archive(members, b"c" * comment_size, zip64_from)
    data = data if b"PK\6\6" in data else prefix + data
    assert ours(data) == theirs(data)


def test_a_name_without_the_utf_8_flag_is_in_code_page_437():
    data = archive({"caf_.py": b""}).replace(b"caf_", b"caf\x82")
    assert ours(data) == theirs(data)
    assert ours(data)[0][1] == "café.py"


@given(MEMBERS, st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_damage_is_either_read_as_it_stands_or_called_damage(members, distance, noise):
    data = bytearray(archive(members, zip64_from=100))
    at = max(0, len(data) - distance - len(noise))
    data[at : at + len(noise)] = noise
    with suppress(InvalidArchive):
        assert len(ours(bytes(data))) <= len(members)


@pytest.mark.parametrize("data", [b"", b"PK\5\6", b"<html>" * 20_000, archive({"a": b"x"})[:-1]], ids=len)
def test_what_has_no_end_record_is_no_archive(data):
    with pytest.raises(InvalidArchive, match="not a zip archive"):
        ours(data)
