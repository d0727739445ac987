"""Finding an installed environment, and the platform and Python that it is for."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from checks.advice.repairs import Installer
from checks.model.binary import Binary
from checks.model.cell import Cell
from checks.model.platform import Platform
from checks.model.variant import DEFAULT
from monitor.binaries.package_file import PackageFile
from monitor.binaries.packages.installed import record_text, site_folders
from monitor.errors import UsageError
from monitor.inspection.fits import fit_of
from monitor.inspection.packages import GivenPackage


def active_environment() -> Path:
    """Find the activated virtual or conda environment; failing that, the one whose Python is first on PATH."""
    if prefix := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(prefix)
    python = shutil.which("python") or shutil.which("python3")
    for folder in Path(python).parents[:2] if python else ():
        if site_folders(folder):
            return folder
    raise UsageError("no environment is active. Activate one, or name its folder or some package files")


def installed(root: Path, binaries: Sequence[Binary]) -> list[GivenPackage]:
    """Give each package the record that lists its files."""
    sites = site_folders(root) or [root]
    packages = []
    for binary in binaries:
        records = [root / "conda-meta" / f"{binary.file}.json"] * (binary.kind == "conda")
        records += (site / binary.file for site in sites)
        record = next(filter(Path.exists, records), records[0])
        file = PackageFile(binary.package, binary.version, binary.file, record, str(record))
        packages.append(GivenPackage(file, binary, fit_of(binary)))
    return packages


def cell_of(root: Path, packages: Sequence[GivenPackage]) -> Cell:
    """Take the platform that most packages are for, and the Python that the folders or settings name."""
    here = str(Platform.of(platform.system(), platform.machine()))
    platforms = Counter(name for package in packages for name in package.fit.platforms)
    pythons = Counter(name for package in packages for name in package.fit.pythons)
    settings = record_text(root / "pyvenv.cfg")
    named = [
        *(match[1] for site in site_folders(root) if (match := re.fullmatch(r"python(3\.\d+t?)", site.parent.name))),
        *(python for python, _ in pythons.most_common(1)),
        *re.findall(r"^version(?:_info)?\s*=\s*(3\.\d+)", settings, re.MULTILINE),
        f"{sys.version_info.major}.{sys.version_info.minor}",
    ]
    return Cell(DEFAULT, max(platforms, key=lambda name: (platforms[name], name == here), default=here), named[0])


def installers_of(root: Path) -> dict[str, Installer]:
    """Give the commands that change this environment and no other, by the kind of package."""
    is_active = any(Path(os.environ.get(name, "/-")).resolve() == root for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    python = next(filter(Path.exists, (root / "bin/python", root / "Scripts/python.exe", root / "python.exe")), None)
    program = "python" if is_active or not python else shlex.quote(str(python))
    if python and not any((site / "pip").is_dir() for site in site_folders(root)):  # as uv makes them
        pip, place, yes = "uv pip", "" if is_active else f" --python {program}", ""
    else:
        pip, place, yes = f"{program} -m pip", "", " -y"
    prefix = "" if is_active else f" --prefix {shlex.quote(str(root))}"
    again = "--force-reinstall --no-deps"
    return {
        "conda": Installer(
            f"conda remove{prefix} --force -y",
            f"conda install{prefix} {again}",
            f"conda install{prefix}",
            f"conda update{prefix}",
        ),
        "wheel": Installer(
            f"{pip} uninstall{place}{yes}",
            f"{pip} install{place} {again}",
            f"{pip} install{place}",
            f"{pip} install{place} --upgrade",
        ),
    }
