"""Making virtual environments and installing wheels, with uv."""

import os
import re
import subprocess
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from monitor.smoke.errors import InstallError
from monitor.smoke.store import StoredPackage

TIME_LIMIT = 1800  # seconds
_DATA_FOR_SITE = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


def create_virtual_environment(prefix: Path, python: str, unpacked: Path) -> None:
    """`python` is a path, or a request for uv to find or download as the user's uv settings allow."""
    settings = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
    _run_uv(["venv", "--no-project", "--clear", "--python", python, str(prefix)], prefix, unpacked, settings)


def install_wheels(prefix: Path, wheels: Sequence[StoredPackage], unpacked: Path) -> None:
    """Install these files and no others. uv starts the interpreter only while the environment is still empty."""
    # The user's settings could add constraints, or compile bytecode, which would run the packages' .pth files.
    settings = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    options = ["--no-config", "--offline", "--no-index", "--no-deps", "--no-build", "--python", str(prefix)]
    listing = "\n".join(wheel.path.as_uri() for wheel in wheels)
    _run_uv(["pip", "install", *options, "--requirements", "-"], prefix, unpacked, settings, listing)


def files_in_site(wheel: StoredPackage) -> list[str]:
    """Return the paths that a wheel puts in site-packages. uv copies its RECORD unchecked, so that may lack some."""
    with zipfile.ZipFile(wheel.path) as archive:
        return [_DATA_FOR_SITE.sub("", name) for name in archive.namelist()]


def _run_uv(arguments: list[str], prefix: Path, unpacked: Path, settings: Mapping[str, str], stdin: str = "") -> None:
    command = [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", str(unpacked / "uv"), *arguments]
    try:
        done = subprocess.run(
            command, cwd=prefix.parent, env=settings, input=stdin.encode(), capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"uv took longer than the limit of {TIME_LIMIT} s") from None
    if done.returncode:
        message = " ".join(done.stderr.decode(errors="replace").removeprefix("error:").split())
        raise InstallError(f"uv failed: {message[:500] or f'status {done.returncode}'}")
