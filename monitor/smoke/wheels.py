"""Making virtual environments and installing wheels, with uv."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.errors import InstallError, Refused
from monitor.smoke.store import StoredPackage
from monitor.smoke.unpacking import TIME_LIMIT, Workshop, folder_of


def create_virtual_environment(prefix: Path, python: str, unpacked: Path) -> None:
    """`python` is a path, or a request for uv to find or download as the user's uv settings allow."""
    settings = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
    command = [*_uv(unpacked), "venv", "--no-project", "--clear", "--python", python, str(prefix)]
    try:
        done = subprocess.run(
            command, cwd=prefix.parent, env=settings, input=b"", capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"uv took longer than the limit of {TIME_LIMIT} s") from None
    if done.returncode:
        raise InstallError(f"uv failed: {' '.join(done.stderr.decode(errors='replace').split())[:500]}")


def install_with_uv(workshop: Workshop, wheels: Sequence[StoredPackage]) -> None:
    """Install these files and no others. uv starts the interpreter only while the environment is still empty."""
    python = _interpreter(workshop)
    options = ["--no-config", "--offline", "--no-deps", "--no-build", "--python", str(python)]
    command = [*_uv(workshop.unpacked), "pip", "install", *options, *(wheel.path.as_uri() for wheel in wheels)]
    workshop.run(command, wheels, python, Path(find_uv_bin()))


def install_with_pip(workshop: Workshop, wheels: Sequence[StoredPackage], by_uv: Refused) -> None:
    """Do the same after uv's refusal, which stands if pip fails too without naming a file."""
    python, pip = _interpreter(workshop), folder_of("pip")
    options = ["--isolated", "--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"]
    command = [str(python), "-I", "-B", str(pip), "install", *options, *(str(wheel.path) for wheel in wheels)]
    workshop.run(command, wheels, python, pip, suspect=by_uv)


def _uv(unpacked: Path) -> list[str]:
    return [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", str(unpacked / "uv")]


def _interpreter(workshop: Workshop) -> Path:
    python = PythonEnvironment(workshop.prefix).python
    assert python
    return python
