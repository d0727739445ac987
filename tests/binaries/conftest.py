import pytest

from tests.binaries.channel import Channel


@pytest.fixture
def channel(tmp_path, http):
    return Channel(tmp_path, http)
