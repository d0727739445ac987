import os
from pathlib import Path

import pytest

from monitor.errors import StorageError
from monitor.fetch.cache import Cache, CacheRemoved


def test_a_folder_that_is_deleted_just_as_it_is_found_to_exist_counts_as_removed(tmp_path, monkeypatch):
    cache, mkdir = Cache(tmp_path), os.mkdir

    def then_deleted(path, mode):
        try:
            mkdir(path, mode)
        finally:
            Path(path).rmdir()

    with monkeypatch.context() as racing:
        racing.setattr(os, "mkdir", then_deleted)
        with pytest.raises(CacheRemoved), cache.scratch():
            pass
    with cache.scratch() as folder:
        assert folder.is_dir()


def test_a_file_in_the_way_is_an_error(tmp_path):
    (tmp_path / "scratch").touch()
    with pytest.raises(StorageError, match="File exists"):
        Cache(tmp_path)
