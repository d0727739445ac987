"""An installed environment: where it is, what it holds, and the platform and Python that it is for."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from checks.linking.environment import Environment
from checks.model.cell import DEFAULT, Cell
from monitor.binaries.environment import list_libraries, search_of
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.installed import InstalledPackage, installed_packages, record_text, site_folders
from monitor.errors import UsageError
from monitor.inspection.damage import find_damage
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


def active_environment() -> Path:
    """Find the activated virtual or conda environment; failing that, the one whose Python is first on PATH."""
    if prefix := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(prefix)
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
