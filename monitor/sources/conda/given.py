"""Given conda packages as the repodata of a channel of their own."""

import json
from collections.abc import Sequence

from rattler import Channel, SparseRepoData

from monitor.sources.overlay import GIVEN, LocalFile


def given_repodata(files: Sequence[LocalFile], subdir: str) -> SparseRepoData:
    tables: dict[str, dict[str, object]] = {"packages": {}, "packages.conda": {}}
    for file in files:
        if file.index_json and file.index_json.get("subdir") == subdir:
            listed = {"size": file.size, "sha256": file.sha256, "timestamp": int(file.uploaded_at.timestamp() * 1000)}
            table = tables["packages.conda" if file.path.suffix == ".conda" else "packages"]
            table[file.path.name] = {**file.index_json, **listed}
    return SparseRepoData.from_bytes(Channel(GIVEN.base), subdir, json.dumps(tables).encode())


def given_address(files: Sequence[LocalFile], subdir: str, name: str) -> str:
    found = (file for file in files if file.path.name == name and (file.index_json or {}).get("subdir") == subdir)
    return next(found).path.as_uri()
