"""Making virtual environments and installing wheels, with uv."""

import os
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.errors import InstallError, Refused
from monitor.smoke.store import StoredPackage
from monitor.smoke.unpacking import Workshop, folder_of, run_tool


def create_virtual_environment(workshop: Workshop, python: str) -> None:
    """`python` is a path, or a request for uv to find or download as the user's uv settings allow."""
    settings = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
    command = [*_uv(workshop), "venv", "--no-project", "--clear", "--python", python, str(workshop.prefix)]
    status, said = run_tool(command, settings, workshop.prefix.parent)
    if status:
        raise InstallError(f"uv failed: {said[:500]}")


def install_with_uv(workshop: Workshop, wheels: Sequence[StoredPackage]) -> None:
    """Install these files and no others. uv starts the interpreter only while the environment is still empty."""
    python = str(PythonEnvironment(workshop.prefix).python)
    options = ["--no-config", "--offline", "--no-deps", "--no-build", "--python", python]
    command = [*_uv(workshop), "pip", "install", *options, *(wheel.path.as_uri() for wheel in wheels)]
    workshop.run(command, wheels, Path(python), Path(find_uv_bin()))


def install_with_pip(workshop: Workshop, wheels: Sequence[StoredPackage], by_uv: Refused) -> None:
    """Do the same after uv's refusal, which stands if pip fails too without naming a file."""
    python, pip = str(PythonEnvironment(workshop.prefix).python), folder_of("pip")
    options = ["--isolated", "--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"]
    command = [python, "-I", "-B", str(pip), "install", *options, *(str(wheel.path) for wheel in wheels)]
    workshop.run(command, wheels, Path(python), pip, suspect=by_uv)


def _uv(workshop: Workshop) -> list[str]:
    return [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", str(workshop.unpacked / "uv")]
