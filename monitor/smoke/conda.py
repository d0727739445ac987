"""Linking conda packages into a prefix, and finding a Python on conda-forge, with rattler."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler import BuildString, PackageRecord, RepoDataRecord

from checks.model.resolution import ResolvedFile
from monitor.smoke.errors import InstallError
from monitor.smoke.store import StoredPackage

PYTHON_CHANNEL = "conda-forge"
SOLVE_TIME_LIMIT = 300  # seconds, with the download of the repodata


def link_packages(prefix: Path, packages: Sequence[StoredPackage], unpacked: Path) -> None:
    """Install these files and no others, without running their link scripts."""
    try:
        records = [_record(package) for package in packages]
        asyncio.run(
            rattler.install(records, prefix, unpacked / "conda", execute_link_scripts=False, show_progress=False)
        )
    except Exception as error:  # rattler's errors share no base class
        raise InstallError(f"rattler failed: {_one_line(error)}") from None


def solve_python(python: str, unpacked: Path) -> list[ResolvedFile]:
    """Return the files of a Python such as `3.12` or `3.13t` for this machine."""
    minor = python.rstrip("t")
    specs = [f"python {minor}.*", f"python_abi {minor}.* *_cp{python.replace('.', '')}"]
    try:
        solving = rattler.solve(
            [PYTHON_CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=unpacked / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = asyncio.run(asyncio.wait_for(solving, SOLVE_TIME_LIMIT))
    except Exception as error:
        raise InstallError(f"{PYTHON_CHANNEL}: {_one_line(error)}") from None
    return [
        ResolvedFile(
            name=record.name.normalized,
            version=str(record.version),
            file=record.file_name,
            url=record.url,
            digest=f"sha256={record.sha256.hex()}" if record.sha256 else None,
            size=record.size,
            sdist=False,
            requires=(),
        )
        for record in records
    ]


def _record(package: StoredPackage) -> RepoDataRecord:
    index = json.loads(package.index_json)
    record = PackageRecord(
        index["name"],
        index["version"],
        BuildString(index["build"]),
        index.get("build_number", 0),
        index.get("subdir", "noarch"),
        noarch=index.get("noarch") or None,
        depends=index.get("depends"),  # they decide who wins a path that two packages write
        sha256=bytes.fromhex(package.sha256),
        size=package.size,
        python_site_packages_path=index.get("python_site_packages_path"),
    )
    return RepoDataRecord(record, package.path.name, package.path.as_uri(), package.path.parent.as_uri())


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
