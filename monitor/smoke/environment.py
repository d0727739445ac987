"""A Python environment on disk: how to enter it, and which package installed which file."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from checks.imports.roots import user_modules
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.packages.installed import installed_packages, record_text, site_folders

_WINDOWS_PROGRAM_FOLDERS = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
_ACTIVATE = 'for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$hook"; done >&2; exec "$@"'
_BELOW_SITE = re.compile(r".*/(?:site|dist)-packages/(.*)")
_LIBRARY_FOLDER = re.compile(r"(?<![\w.+/-])(?:[\w.+-]*/)*lib(?:64)?/python3[\dt.]*/(?:site-packages/)?")


@dataclass(frozen=True)
class PythonEnvironment:
    prefix: Path
    library_folders: tuple[Path, ...] = ()  # that its user has on LD_LIBRARY_PATH
    # By package, the paths that its wheel put in site-packages; None if only the installer's records tell.
    wheel_files: Mapping[str, Sequence[str]] | None = None

    @property
    def is_conda(self) -> bool:
        return (self.prefix / "conda-meta").is_dir()

    @property
    def python(self) -> Path | None:
        """The interpreter; None for a conda environment that has none."""
        names = ("Scripts/python.exe", "python.exe") if sys.platform == "win32" else ("bin/python", "bin/python3")
        return next((self.prefix / name for name in names if (self.prefix / name).exists()), None)

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return `inherited` as it is once the environment is active: first on PATH, and named to installers."""
        folders = _WINDOWS_PROGRAM_FOLDERS if sys.platform == "win32" else ("bin",)
        path = [*(str(self.prefix / folder) for folder in folders), inherited.get("PATH", os.defpath)]
        kept = {name: value for name, value in inherited.items() if name not in ("PYTHONHOME", "VIRTUAL_ENV")}
        if self.library_folders:
            kept["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, self.library_folders))
        kept["CONDA_PREFIX" if self.is_conda else "VIRTUAL_ENV"] = str(self.prefix)
        return kept | {"PATH": os.pathsep.join(path)}

    def activated(self, command: list[str]) -> list[str]:
        """Return `command` preceded by the packages' activation scripts, as `conda activate` runs them."""
        if sys.platform != "win32" and self.is_conda and any(self.prefix.glob("etc/conda/activate.d/*.sh")):
            return ["bash", "-c", _ACTIVATE, "activate", *command]
        return command

    @cached_property
    def sites(self) -> list[Path]:
        return site_folders(self.prefix)

    def without_folders(self, text: str) -> str:
        """Return `text` with its paths made relative to site-packages, the standard library or the environment."""
        for folder in (*self.sites, self.prefix):
            text = text.replace(f"{folder}{os.sep}", "")
        return _LIBRARY_FOLDER.sub("", text)

    def owner(self, path: str) -> str | None:
        """Return the package that installed the file at a full path; None for the standard library."""
        below = _BELOW_SITE.fullmatch(path.replace("\\", "/"))
        return self._owners.get(below[1]) if below else None

    def modules_of(self, package: str) -> list[str]:
        return user_modules(package, self.site_files)

    def has_link_script(self, package: str) -> bool:
        return any(self.prefix.glob(f"*/.{package}-post-link.*"))

    def outside_folder_with(self, module: str) -> Path | None:
        """Find the folder outside from which a .pth file or setuptools' editable finder provides a top-level module."""
        folders: list[Path] = []
        for file in (file for site in self.sites for glob in ("*.pth", "__editable__*.py") for file in site.glob(glob)):
            with suppress(OSError, InvalidArchive):
                folders += filter(Path.is_absolute, map(Path, (text := record_text(file)).splitlines()))
                folders += (Path(mapped).parent for mapped in re.findall(r"': '(/[^']+)'", text))
        outside = (folder for folder in folders if not folder.is_relative_to(self.prefix))
        return next((folder for folder in outside if any(folder.glob(module)) or any(folder.glob(f"{module}.*"))), None)

    @cached_property
    def _owners(self) -> Mapping[str, str]:
        return {path: package for package, paths in self.site_files.items() for path in paths}

    @cached_property
    def site_files(self) -> Mapping[str, Sequence[str]]:
        if self.wheel_files is not None:
            return self.wheel_files
        files = {}
        for package in installed_packages(self.prefix):
            below = (match[1] for name in package.recorded if (match := _BELOW_SITE.fullmatch(f"/{name}")))
            files[package.about.package] = list(below) if package.about.kind == "conda" else list(package.recorded)
        return files
