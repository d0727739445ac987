"""The installer that manages an environment, and a repair as a command for it."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from checks.advice.repair import Swap
from monitor.binaries.packages.installed import record_text, site_folders
from monitor.sources.commands import shell_line

_CONDAS = ("conda", "mamba", "micromamba")


def uses_uv(root: Path) -> bool:
    """Whether uv made the environment, or nothing else can change it."""
    has_pip = any((site / "pip").is_dir() for site in site_folders(root))
    return not has_pip or bool(re.search(r"(?m)^uv\s*=", record_text(root / "pyvenv.cfg")) and shutil.which("uv"))


def pip_command(root: Path, changes: Sequence[Swap], indexes: Sequence[str], *, alone: bool) -> str:
    """With `alone`, the installer must not follow requirements, since it would also mend others than those judged."""
    python = next(filter(Path.exists, (root / "bin/python", root / "Scripts/python.exe", root / "python.exe")), None)
    if uses_uv(root):
        from uv import find_uv_bin

        pip, yes = ["uv" if shutil.which("uv") else find_uv_bin(), "pip"], []
        place = [] if _is_active(root) else ["--python", str(root)] if python else ["--target", str(root)]
    else:
        pip, yes, place = ["python" if _is_active(root) or not python else str(python), "-m", "pip"], ["-y"], []
    again = any(old and new and old.public_version == new.public_version for _, old, new in changes)
    options = [*["--force-reinstall"] * again, *["--no-deps"] * (again or alone)]
    for position, index in enumerate(indexes):
        options += ["--extra-index-url" if position else "--index-url", index]
    options += ["--index-strategy=unsafe-best-match"] * (uses_uv(root) and len(indexes) > 1)
    pins = [f"{new.name}=={new.version}" for _, _, new in changes if new]
    return _in_turn(changes, [*pip, "uninstall", *place, *yes], [*pip, "install", *place, *options, *pins])


def conda_command(root: Path, changes: Sequence[Swap], channels: Sequence[str]) -> str:
    used = re.findall(r"(?m)^# cmd: \S*?(\w+)(?:\.exe|-script\.py)? ", record_text(root / "conda-meta/history"))
    program = next((name for name in (*reversed(used), *_CONDAS) if name in _CONDAS and shutil.which(name)), "conda")
    place = ["-y", *([] if _is_active(root) else ["--prefix", str(root)])]
    again = any(old and new and new.file.startswith(f"{old.file}.") for _, old, new in changes)
    sources = ["--override-channels", *(word for channel in channels for word in ("-c", channel))]
    pins = [f"{new.name}={new.version}={new.native.build}" for _, _, new in changes if new]
    install = [program, "install", *place, *["--force-reinstall"] * again, *sources, *pins]
    return _in_turn(changes, [program, "remove", *place, "--force"], install)


def library_path_command(folders: Sequence[str]) -> str:
    return f"export LD_LIBRARY_PATH={shlex.quote(':'.join(folders))}" if folders else "unset LD_LIBRARY_PATH"


def _in_turn(changes: Sequence[Swap], remove: list[str], install: list[str]) -> str:
    gone = [name for name, _, new in changes if new is None]
    return " && ".join(map(shell_line, [[*remove, *gone], install] if gone else [install]))


def _is_active(root: Path) -> bool:
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return bool(active) and Path(active or "").resolve() == root
