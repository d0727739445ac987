"""An installed environment: where it is, what it holds, what of that is damaged, and which cell it is."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from checks.imports.roots import default_modules
from checks.linking.system import Damage, Environment
from checks.model.cell import DEFAULT, Cell
from checks.model.groups import grouped
from checks.model.members import site_of
from monitor.binaries.environment import list_libraries, search_of
from monitor.binaries.formats.library import named_like_library
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.content import sha256_of
from monitor.binaries.packages.installed import InstalledPackage, installed_packages, record_text, site_folders
from monitor.errors import UsageError
from monitor.inspection.packages import GivenPackage
from monitor.machine import local_glibc, local_platform, local_python

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)


@dataclass(frozen=True)
class Installation:
    root: Path
    records: Sequence[InstalledPackage]
    packages: list[GivenPackage]
    cell: Cell
    environment: Environment

    @classmethod
    def read(cls, root: Path) -> "Installation":
        """Raises UsageError for a folder that is no environment."""
        found = installed_packages(root)
        # pip leaves conda's record of a package that it replaces, and a killed installer may leave its own.
        newest = {one.about.package: one for one in sorted(found, key=lambda one: one.record.stat().st_mtime)}
        records = [one for one in found if newest[one.about.package] is one]
        packages = []
        for binary in list_libraries(root, records):
            record = newest[binary.package].record if binary.version else root / binary.file
            file = PackageFile(binary.package, binary.version, binary.file, record, str(record))
            packages.append(GivenPackage(file, binary))
        search = search_of(root, os.environ.get("LD_LIBRARY_PATH", ""))
        folders = map(Path, (*search.library_path, *search.system, "/usr/local/cuda/lib64"))
        runtimes = frozenset(path.name for folder in folders for path in folder.glob("libcudart.so.*"))
        environment = Environment(local_platform(), search, local_glibc(), runtimes, find_damage(records))
        return cls(root, records, packages, _cell_of(root, packages), environment)


def environment_at(argument: str) -> Path | None:
    """Return the environment that an argument names, by its folder or by its Python."""
    if os.path.isdir(argument):  # noqa: PTH112  (a URL can be too long for Path.is_dir)
        return Path(argument)
    if not (_INTERPRETER.fullmatch(Path(argument).name) and (python := shutil.which(argument))):
        return None
    # A virtual environment's Python is a link to another's, so it is followed only as a last resort.
    folders = (*Path(python).absolute().parents[:2], *Path(python).resolve().parents[:2])
    if (root := next(filter(site_folders, folders), None)) is None:
        raise UsageError(f"{argument} has no site-packages beside it; name the environment's folder")
    return root


def activated_prefix() -> Path | None:
    return Path(prefix) if (prefix := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")) else None


def active_environment() -> Path:
    """Find the activated virtual or conda environment; failing that, the one whose Python is first on PATH."""
    if prefix := activated_prefix():
        return prefix
    if python := shutil.which("python") or shutil.which("python3"):
        return environment_at(python) or Path(python)
    raise UsageError("no environment is active. Activate one, or name its folder or some package files")


def _cell_of(root: Path, packages: Sequence[GivenPackage]) -> Cell:
    """Take the platform that most packages are for, and the Python that the folders or settings name."""
    here = local_platform()
    platforms = Counter(name for package in packages for name in package.fit.platforms)
    pythons = Counter(name for package in packages for name in package.fit.pythons)
    settings = record_text(root / "pyvenv.cfg")
    named = [
        *(match[1] for site in site_folders(root) if (match := re.fullmatch(r"python(3\.\d+t?)", site.parent.name))),
        *(python for python, _ in pythons.most_common(1)),
        *re.findall(r"^version(?:_info)?\s*=\s*(3\.\d+)", settings, re.MULTILINE),
        local_python(),
    ]
    return Cell(DEFAULT, max(platforms, key=lambda name: (platforms[name], name == here), default=here), named[0])


def code_of(package: InstalledPackage) -> dict[str, str]:
    """Map each recorded module and library, from site-packages where it lies there, to its name in the record."""
    site = site_of(package.recorded) if package.about.kind == "conda" else ""
    return {name.removeprefix(site): name for name in package.recorded if is_code(name)}


def is_code(path: str) -> bool:
    return path.endswith(".py") or (not path.endswith(".pyc") and named_like_library(path))


def shared_code(ours: Collection[str], theirs: Collection[str]) -> set[str]:
    """Pick the paths for which two packages compete. Sharing only `__init__.py` files makes a namespace."""
    shared = {path for path in ours if path in theirs and not path.startswith(("test", "example", "docs/", "../"))}
    is_namespace = all(path.endswith("/__init__.py") for path in shared) and len(shared) < min(len(ours), len(theirs))
    return set() if is_namespace else shared


def find_damage(packages: Sequence[InstalledPackage]) -> dict[str, Damage]:
    code = {package: code_of(package) for package in packages}
    claims = grouped((path, package) for package, paths in code.items() for path in paths)
    found = {}
    for package, paths in code.items():
        about = package.about
        gone = [path for path, name in paths.items() if not os.path.lexists(f"{package.root}/{name}")]
        rivals = {other for path in paths for other in claims[path] if other is not package}
        replaced = {
            path: rival.about.package
            for rival in rivals
            # A package that requires the other lays its files over that one's on purpose.
            if not (about.declares(rival.about.package) or rival.about.declares(about.package))
            for path in sorted(shared_code(paths, code[rival]))
            if _holds_file_of(rival, code[rival][path], package.recorded[paths[path]])
        }
        if gone or replaced:
            found[about.package] = Damage(tuple(default_modules(about.package, paths)), tuple(gone), replaced)
    return found


def _holds_file_of(package: InstalledPackage, name: str, other_digest: str) -> bool:
    digest = package.recorded[name]
    with suppress(OSError):
        if digest and digest != other_digest and (package.root / name).is_file():
            return sha256_of(package.root / name) == digest
    return False
