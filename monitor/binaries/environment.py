"""The facts of an installed environment, with the libraries that this machine would add to it."""

import os
import platform
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from checks.cuda.libraries import kernel_file_target
from checks.linking.environment import Environment
from checks.linking.loader import Loader, Search, expand
from checks.model.binary import Binary, Fault, Library
from monitor.binaries.archives.installed import Package, installed_packages, owner_of
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.progress import Progress


def read_environment(folder: Path, library_path: str, progress: Progress) -> tuple[list[Binary], Environment]:
    """`library_path` is the value of LD_LIBRARY_PATH."""
    root = folder.resolve()
    packages = installed_packages(root)
    claims: dict[Path, list[Package]] = defaultdict(list)
    for package in packages:
        for path in filter(os.path.lexists, package.files):
            claims[path].append(package)
    owners = {path: owner_of(path, claimants) for path, claimants in claims.items()}
    binaries = []
    for done, package in enumerate(packages, 1):
        own = [path for path in package.files if owners.get(path) is package]
        about = replace(
            package.about,
            overwritten=tuple(path.as_posix() for path in package.files if owners.get(path, package) is not package),
            deleted=tuple(path.as_posix() for path in package.files if path not in owners),
            kernel_files=tuple(sorted(set(filter(None, map(kernel_file_target, package.names))))),
        )
        binaries.append(_read(_listed(about, own), map(Path.as_posix, own)))
        progress(f"Reading {folder}", done, len(packages))

    # An empty entry stands for the working folder.
    listed = tuple(os.path.realpath(entry) for entry in re.split("[:;]", library_path)) if library_path else ()
    interpreter = ((root / "lib").as_posix(),) if (root / "conda-meta").is_dir() else ()
    search = Search(listed, _system_folders(), interpreter)
    return binaries, Environment(search, _glibc(), _outside(binaries, search, owners))


def _outside(binaries: list[Binary], search: Search, owned: Mapping[Path, Package]) -> Binary:
    """The libraries in the loader's folders, and those that links lead to. Only what is loaded is read."""
    libraries = [library for binary in binaries for library in binary.libraries]
    folders = {folder for group in search for folder in group}
    for library in libraries:
        folders.update(expand((*library.rpath, *library.runpath), library.path))
    paths = {Path(target) for binary in binaries for target in binary.links.values()}
    paths.update(
        path
        for folder in map(os.path.normpath, folders)
        for path in Path(folder).glob("*.so*")
        if named_like_library(path.name)
    )
    paths.update([Path(os.path.realpath(path)) for path in paths])
    outside = _listed(Binary("this machine", "system", "", kind="system"), sorted(paths - owned.keys()))
    while unread := Loader(binaries, [outside], search).unread:
        outside = _read(outside, {entry.path for entry in unread})
    return outside


def _listed(about: Binary, paths: Iterable[Path]) -> Binary:
    """Links that lead nowhere, and pipes and devices, which would block a reader, are left out."""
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
        libraries=(*binary.libraries, *(each for each in facts.values() if isinstance(each, Library))),
        faults=(*binary.faults, *(each for each in facts.values() if isinstance(each, Fault))),
        unread=binary.unread - facts.keys(),
    )


def _system_folders() -> tuple[str, ...]:
    """Those of the 64-bit libraries in the loader's cache, in its order."""
    program = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    if not program:
        return ()
    cached = subprocess.run([program, "-p"], capture_output=True, text=True, errors="replace", check=False).stdout
    return tuple(dict.fromkeys(map(os.path.realpath, re.findall(r"\(.*64.*\) => (/.*)/", cached))))


def _glibc() -> tuple[int, ...] | None:
    name, version = platform.libc_ver()
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else None
