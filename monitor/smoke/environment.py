"""A Python environment on disk: a virtual environment, a conda prefix or a plain installation."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_WINDOWS_PROGRAM_FOLDERS = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
_ACTIVATE = 'for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$hook"; done >&2; exec "$@"'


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
        return kept | {
            "PATH": os.pathsep.join(path),
            "CONDA_PREFIX" if self.is_conda else "VIRTUAL_ENV": str(self.prefix),
        }

    def activated(self, command: list[str]) -> list[str]:
        """Return `command` preceded by the packages' activation scripts, as `conda activate` runs them."""
        if sys.platform != "win32" and self.is_conda and any(self.prefix.glob("etc/conda/activate.d/*.sh")):
            return ["bash", "-c", _ACTIVATE, "activate", *command]
        return command
