"""The program that unpacks and links conda packages: `linker.py SITE_FOLDERS PREFIX CACHE PACKAGES_JSON`.

It runs in a process of its own, with no module of the monitor's in reach, since rattler aborts on some packages.
"""

import asyncio
import json
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def unpack(archive: Path, sha256: str, folder: Path) -> str:
    """Unpack into rattler's cache with conda's own code, which reads an archive just as the validation did."""
    from conda_package_handling.api import extract

    Path(f"{folder}.lock").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        extract(str(archive), str(folder))
    except Exception as error:  # as text, since its errors cannot be pickled
        return f"{archive}: {error}"
    finally:
        _make_removable(folder)
    Path(f"{folder}.lock").write_bytes(_receipt(sha256))
    return ""


def _receipt(sha256: str) -> bytes:
    """By a revision and the hash, rattler knows a folder as unpacked. Otherwise it would unpack the archive again."""
    return (1).to_bytes(8) + bytes.fromhex(sha256)


def _make_removable(folder: Path) -> None:
    """An archive may close its folders even to their owner."""
    if folder.is_dir() and not folder.is_symlink():
        folder.chmod(0o755)
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                _make_removable(Path(entry))


def record_of(archive: Path, sha256: str, index: dict[str, Any]) -> Any:
    import rattler

    record = rattler.PackageRecord(
        index["name"],
        index["version"],
        rattler.BuildString(index["build"]),
        index.get("build_number", 0),
        index.get("subdir", "noarch"),
        noarch=index.get("noarch") or None,
        depends=index.get("depends"),  # they decide who wins a path that two packages write
        sha256=bytes.fromhex(sha256),
        size=archive.stat().st_size,
        python_site_packages_path=index.get("python_site_packages_path"),
    )
    return rattler.RepoDataRecord(record, archive.name, archive.as_uri(), archive.parent.as_uri())


def main(sites: str, prefix: str, cache: str, listing: str) -> str:
    """Return the error, if any, after the archive that caused it if that is known."""
    sys.path += sites.split(os.pathsep)
    packages = [(Path(path), sha256, index) for path, sha256, index in json.loads(Path(listing).read_bytes())]
    with ProcessPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        unpacking = []
        for archive, sha256, index in sorted(packages, key=lambda package: -package[0].stat().st_size):
            folder = Path(cache, "{name}-{version}-{build}".format_map(index))
            if not ((receipt := Path(f"{folder}.lock")).exists() and receipt.read_bytes() == _receipt(sha256)):
                unpacking.append(pool.submit(unpack, archive, sha256, folder))
    if failure := next(filter(None, (future.result() for future in unpacking)), None):
        return failure
    import rattler

    records, culprit = [], ""
    try:
        for archive, sha256, index in packages:
            culprit = f"{archive}: "
            records.append(record_of(archive, sha256, index))
        culprit = ""
        asyncio.run(rattler.install(records, prefix, Path(cache), execute_link_scripts=False, show_progress=False))
    except BaseException as error:  # rattler's errors share no base class, and its panics are no Exception
        return f"{culprit}{error!s}" or type(error).__name__
    return ""


if __name__ == "__main__":
    print(outcome := main(*sys.argv[1:]), file=sys.stderr, flush=True)
    os._exit(bool(outcome))  # rattler's threads can crash the interpreter as it shuts down
