"""Linking conda packages into a prefix, and finding a Python on conda-forge, with rattler."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from checks.model.build import ResolvedFile
from monitor.binaries.limits import PastLimit
from monitor.smoke import linker
from monitor.smoke.errors import InstallError, Refused, Unsupported
from monitor.smoke.store import StoredPackage
from monitor.smoke.unpacking import Workshop, folder_of
from monitor.smoke.validation import first_escape

PYTHON_CHANNEL = "conda-forge"
SOLVE_TIME_LIMIT = 300  # seconds, with the download of the repodata
_LINKER_NEEDS = "rattler", "conda_package_handling", "conda_package_streaming"


def link_packages(workshop: Workshop, packages: Sequence[StoredPackage]) -> None:
    """Install these files and no others, without running their link scripts."""
    for package in packages:
        if (name := package.manifest.record["name"]).lower() != package.file.name:
            raise Refused(package.file, f"its own record calls it {name}")
    try:
        escape = first_escape([package.manifest for package in packages])
    except PastLimit as error:
        raise Unsupported(f"the install {error}") from None
    if escape:
        raise Refused(packages[escape[0]].file, escape[1])
    python, listing = Path(sys.executable).resolve(), workshop.unpacked / "link.json"
    sites = list(dict.fromkeys(folder_of(library).parent for library in _LINKER_NEEDS))
    workshop.unpacked.mkdir(parents=True, exist_ok=True)
    listing.write_text(
        json.dumps([(str(package.path), package.sha256, package.manifest.record) for package in packages])
    )
    arguments = linker.__file__, os.pathsep.join(map(str, sites)), workshop.prefix, workshop.unpacked / "conda", listing
    workshop.run([str(python), "-I", "-S", "-B", *map(str, arguments)], packages, python, *sites, Path(linker.__file__))


def solve_python(python: str, unpacked: Path) -> list[ResolvedFile]:
    """Return the files of a Python such as `3.12` or `3.13t` for this machine."""
    import rattler  # slow to load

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
    except Exception as error:  # rattler's errors share no base class
        raise InstallError(f"{PYTHON_CHANNEL}: {' '.join(str(error).split())[:300] or type(error).__name__}") from None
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
