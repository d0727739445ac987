"""The libraries of an installed environment, and those that this machine would add to it. Each is read when needed."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from checks.cuda.libraries import is_nccl_library, kernel_file_targets
from checks.linking.loader import Loader
from checks.linking.system import Search, System
from checks.model.binary import Binary, Fault, Library
from checks.model.groups import grouped
from monitor.binaries.formats.library import may_hold_gpu_code, named_like_library, read_library, with_facts
from monitor.binaries.packages.installed import InstalledPackage, owner_of, site_folders

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_NO_HOST = Binary("this machine", "system", "", kind="system")

# Returns a package with some more of its libraries read.
ReadMore = Callable[[Binary, Collection[str]], Binary]


def list_libraries(root: Path, packages: Sequence[InstalledPackage]) -> list[Binary]:
    """List each package's libraries, in the same order, and then those of no package. Only GPU code is read."""
    claims = grouped((path, package) for package in packages for path in package.libraries if os.path.lexists(path))
    owners = {path: owner_of(path, claimants) for path, claimants in claims.items()}
    strays = _strays(root, owners, [package.about.package for package in packages])
    binaries = []
    for package in packages:
        recorded = package.libraries
        about = replace(
            package.about,
            overwritten=tuple(path.as_posix() for path in recorded if owners.get(path, package) is not package),
            deleted=tuple(path.as_posix() for path in recorded if path not in owners),
            kernel_files=kernel_file_targets(package.recorded),
        )
        own = [path for path in recorded if owners.get(path) is package]
        binaries.append(_listed(about, [*own, *strays.pop(about.package, ())]))
    binaries += (_listed(Binary(name, name, ""), paths) for name, paths in strays.items())
    return [read_from_disk(binary, list(filter(_is_for_gpus, binary.unread))) for binary in binaries]


def read_what_loads(
    subjects: Sequence[Binary], others: Sequence[Binary], imported: Sequence[str], system: System, read: ReadMore
) -> list[Binary]:
    """Read the subjects, and of the others what would be loaded. The host's libraries come last, as one more package.

    Those are found by looking wherever the loader would.
    """
    binaries = [*(read(binary, binary.unread) for binary in subjects), *(read(binary, imported) for binary in others)]
    owned = {path for binary in binaries for path in binary.paths}
    outside = {target for binary in binaries for target in binary.links.values()} - owned
    looked_at = {path for binary in binaries for path in binary.deleted}
    while True:
        outside.update([os.path.realpath(path) for path in outside])
        host = _listed(_NO_HOST, map(Path, sorted(outside - owned)))
        host = read_from_disk(host, [path for path in host.unread if path in looked_at])
        loader = Loader(binaries[: len(subjects)], [*binaries[len(subjects) :], host], system, imported)
        found = [path for path in loader.files.tried - looked_at if os.path.isfile(path)]  # noqa: PTH113
        unread = loader.unread
        if not (found or unread):
            return [*binaries, host]
        outside.update(found)
        looked_at |= {*loader.files.tried, *map(os.path.realpath, found), *(entry.path for entry in unread)}
        binaries = [read(binary, [entry.path for entry in unread if entry.binary is binary]) for binary in binaries]


def read_from_disk(binary: Binary, paths: Collection[str]) -> Binary:
    facts = {path: _library_at(path) for path in sorted(binary.unread.intersection(paths))}
    return with_facts(binary, facts) if facts else binary


def search_of(root: Path, library_path: str) -> Search:
    """Tell where this machine's loader looks. `library_path` is the value of LD_LIBRARY_PATH."""
    # An empty entry stands for the working folder.
    listed = tuple(os.path.realpath(entry) for entry in re.split("[:;]", library_path)) if library_path else ()
    # The RPATH of a conda environment's Python, which a virtual environment made from one shares.
    prefixes = (root, (root / "bin" / "python").resolve().parent.parent)
    interpreter = tuple((prefix / "lib").as_posix() for prefix in prefixes if (prefix / "conda-meta").is_dir())[:1]
    return Search(listed, _system_folders(), interpreter)


def _library_at(path: str) -> Library | Fault | None:
    try:
        status = Path(path).stat()
        return _read_once(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except OSError as error:
        return Fault(f"cannot be read: {error.strerror}", path)


@cache
def _read_once(path: str, version: object) -> Library | Fault | None:
    """A search for a repair asks for the same libraries again and again."""
    with Path(path).open("rb") as file:
        return read_library(file, path)


def _is_for_gpus(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return is_nccl_library(path.rpartition("/")[2]) or may_hold_gpu_code(file)
    return False


def _listed(about: Binary, paths: Iterable[Path]) -> Binary:
    """List files as unread, less links that lead nowhere, and pipes and devices, which would block a reader."""
    real = {path.as_posix(): Path(os.path.realpath(path)).as_posix() for path in paths if path.is_file()}
    links = {path: target for path, target in real.items() if path != target}
    return replace(about, paths=tuple(real), links=links, unread=frozenset(real.keys() - links.keys()))


def _strays(root: Path, recorded: Collection[Path], packages: Sequence[str]) -> dict[str, list[Path]]:
    """Libraries that no record lists are loaded all the same. Each goes to the package that its folders spell."""
    parts = {name: {p for p in name.split("-") if not re.fullmatch(r"cu(da)?\d+x?", p)} for name in packages}
    strays: dict[str, list[Path]] = defaultdict(list)
    for site in site_folders(root):
        for folder, folders, names in os.walk(site):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (Path(folder, name) for name in names if not name.endswith(".py") and named_like_library(name)):
                if path not in recorded:
                    inside = path.relative_to(site)
                    words = set(re.split(r"[-_./\\]+", str(inside.parent).lower()))
                    alike = (name for name in packages if parts[name] and parts[name] <= words)
                    top = canonicalize_name(inside.parts[0].partition(".")[0])
                    strays[max(alike, key=lambda name: len(parts[name]), default=top)].append(path)
    return strays


def _system_folders() -> tuple[str, ...]:
    """List the folders of the 64-bit libraries in the loader's cache, in its order, then the loader's own."""
    program = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    if not program:
        return ()
    cached = subprocess.run([program, "-p"], capture_output=True, text=True, errors="replace", check=False).stdout
    folders = dict.fromkeys(re.findall(r"\(.*64.*\) => (/.*)/", cached))
    return tuple(dict.fromkeys(map(os.path.realpath, [*folders, *_DEFAULT_FOLDERS] if folders else [])))
