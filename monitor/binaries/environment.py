"""The facts of an installed environment, with the libraries that this machine would add to it."""

import os
import platform
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from checks.cuda.libraries import kernel_file_targets
from checks.linking.environment import Environment
from checks.linking.loader import Loader
from checks.linking.system import Search, System
from checks.model.binary import Binary, Fault, Library
from checks.model.platform import Platform
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.binaries.packages.installed import InstalledPackage, installed_packages, owner_of, site_folders
from monitor.progress import Progress

_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


def read_environment(folder: Path, library_path: str, progress: Progress) -> tuple[list[Binary], Environment]:
    """Read every library of an environment. `library_path` is the value of LD_LIBRARY_PATH."""
    root = folder.resolve()
    packages = installed_packages(root)
    claims: dict[Path, list[InstalledPackage]] = defaultdict(list)
    for package in packages:
        for path in filter(os.path.lexists, package.libraries):
            claims[path].append(package)
    owners = {path: owner_of(path, claimants) for path, claimants in claims.items()}
    strays = _strays(root, packages)
    owned = {*owners, *(path for paths in strays.values() for path in paths)}
    binaries = []
    for done, package in enumerate(packages, 1):
        own = [path for path in package.libraries if owners.get(path) is package] + strays.pop(package.about, [])
        about = replace(
            package.about,
            overwritten=tuple(
                path.as_posix() for path in package.libraries if owners.get(path, package) is not package
            ),
            deleted=tuple(path.as_posix() for path in package.libraries if path not in owners),
            kernel_files=kernel_file_targets(package.recorded),
        )
        binaries.append(_read(_listed(about, own), map(Path.as_posix, own)))
        progress(f"Reading {folder}", done, len(packages))
    binaries += (_read(_listed(about, own), map(Path.as_posix, own)) for about, own in strays.items())

    # An empty entry stands for the working folder.
    listed = tuple(os.path.realpath(entry) for entry in re.split("[:;]", library_path)) if library_path else ()
    here = Platform.of(platform.system(), platform.machine())
    search = Search(listed, _system_folders(), _interpreter_folders(root))
    outside = _outside(binaries, System(here, search=search), owned)
    return binaries, Environment(str(here), search, _glibc(), outside)


def _strays(root: Path, packages: list[InstalledPackage]) -> dict[Binary, list[Path]]:
    """Libraries that no record lists are loaded all the same. Each goes to the package that its folders spell."""
    listed = {path for package in packages for path in package.libraries}
    owners = [package.about for package in packages]
    strays: dict[Binary, list[Path]] = defaultdict(list)
    for site in site_folders(root):
        for folder, _, names in os.walk(site):
            for path in (Path(folder, name) for name in sorted(names) if named_like_library(name)):
                if path not in listed:
                    words = set(re.split(r"[-_./\\]+", str(path.parent.relative_to(site)).lower()))
                    likeness = [(_likeness(about.package, words), about) for about in owners]
                    score, owner = max(likeness, key=lambda scored: scored[0], default=(0, None))
                    if not score or not owner:
                        top = path.relative_to(site).parts[0]
                        owners.append(owner := Binary(top, canonicalize_name(top.partition(".")[0]), ""))
                    strays[owner].append(path)
    return strays


def _likeness(package: str, words: set[str]) -> int:
    parts = {part for part in package.split("-") if not re.fullmatch(r"cu(da)?\d+x?", part)}
    return len(parts) if parts <= words else 0


def _outside(binaries: list[Binary], system: System, owned: set[Path]) -> Binary:
    """Read the libraries of no package that the packages would load, by looking wherever the loader would."""
    nothing = Binary("this machine", "system", "", kind="system")
    paths = {Path(target) for binary in binaries for target in binary.links.values()}
    outside, looked_at = nothing, set[str]()
    while True:
        paths.update([Path(os.path.realpath(path)) for path in paths])
        listed = _listed(nothing, sorted(paths - owned))
        unread = listed.unread - (set(outside.paths) - outside.unread)
        outside = replace(listed, libraries=outside.libraries, faults=outside.faults, unread=unread)
        loader = Loader(binaries, [outside], system)
        found = [path for path in loader.files.tried - looked_at if os.path.isfile(path)]  # noqa: PTH113
        looked_at |= loader.files.tried
        if not (found or loader.unread):
            return outside
        paths.update(map(Path, found))
        outside = _read(outside, {entry.path for entry in loader.unread})


def _interpreter_folders(root: Path) -> tuple[str, ...]:
    """Return the RPATH of a conda environment's Python, which a virtual environment made from one shares."""
    prefixes = (root, (root / "bin" / "python").resolve().parent.parent)
    return tuple((prefix / "lib").as_posix() for prefix in prefixes if (prefix / "conda-meta").is_dir())[:1]


def _listed(about: Binary, paths: Iterable[Path]) -> Binary:
    """List files as unread, less links that lead nowhere, and pipes and devices, which would block a reader."""
    real = {path.as_posix(): Path(os.path.realpath(path)).as_posix() for path in paths if os.path.isfile(path)}  # noqa: PTH113
    links = {path: target for path, target in real.items() if path != target}
    return replace(about, paths=tuple(real), links=links, unread=frozenset(real.keys() - links.keys()))


def _read(binary: Binary, paths: Iterable[str]) -> Binary:
    facts: dict[str, Library | Fault | None] = {}
    for path in filter(binary.unread.__contains__, paths):
        try:
            with Path(path).open("rb") as file:
                facts[path] = read_library(file, path)
        except OSError as error:
            facts[path] = Fault(f"cannot be read: {error.strerror}", path)
    return replace(
        binary,
        libraries=(*binary.libraries, *(read for read in facts.values() if isinstance(read, Library))),
        faults=(*binary.faults, *(read for read in facts.values() if isinstance(read, Fault))),
        unread=binary.unread - facts.keys(),
    )


def _system_folders() -> tuple[str, ...]:
    """List the folders of the 64-bit libraries in the loader's cache, in its order, then the loader's own."""
    program = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    if not program:
        return ()
    cached = subprocess.run([program, "-p"], capture_output=True, text=True, errors="replace", check=False).stdout
    folders = re.findall(r"\(.*64.*\) => (/.*)/", cached)
    return tuple(dict.fromkeys(map(os.path.realpath, [*folders, *_DEFAULT_FOLDERS] if folders else [])))


def _glibc() -> tuple[int, ...] | None:
    name, version = platform.libc_ver()
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else None
