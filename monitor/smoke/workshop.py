"""Running an installer in a process of its own, where a mistake can neither reach outside nor end the monitor."""

import asyncio
import errno
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from checks.model.build import ResolvedFile
from monitor.binaries.limits import PastLimit
from monitor.smoke import linker
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.sandbox import Sandbox, bare_variables
from monitor.smoke.store import InstallError, Refused, StoredPackage, Unsupported
from monitor.smoke.transcript import MESSAGES
from monitor.smoke.validation import first_escape

TIME_LIMIT = 1800  # seconds
PYTHON_CHANNEL = "conda-forge"
SOLVE_TIME_LIMIT = 300  # seconds, with the download of the repodata
_LINKER_NEEDS = "rattler", "conda_package_handling", "conda_package_streaming"
_MACHINE_ERRORS = "ENOSPC", "EDQUOT", "ENOMEM", "EMFILE", "ENFILE", "EIO", "EAGAIN", "EACCES", "EPERM", "ENOENT"
_OS_ERROR = re.compile(r"(?:os error|Errno) (\d+)")


class Workshop(NamedTuple):
    """Where installers work. With bubblewrap they can write only to `prefix` and `unpacked`, and have no network."""

    prefix: Path
    unpacked: Path  # beside the folder that holds all environments, so that files can be hard links
    sandbox: Sandbox

    def run(
        self,
        command: list[str],
        packages: Sequence[StoredPackage],
        python: Path,
        *tools: Path,
        suspect: Refused | None = None,
    ) -> None:
        """Run an installer, which may read `python` and `tools`. Raises Refused if it names a package as the cause."""
        self.unpacked.mkdir(parents=True, exist_ok=True)
        self.prefix.mkdir(parents=True, exist_ok=True)
        if not self.sandbox.problem:
            command = self.sandbox.for_installer(command, python, tools, [self.prefix, self.unpacked])
        status, said = run_tool(command, bare_variables(), self.prefix)
        if status:
            raise self._blame(said, packages, suspect if status in (1, 2) else None)

    def _blame(self, said: str, packages: Sequence[StoredPackage], suspect: Refused | None) -> InstallError:
        named = next((package for package in packages if _is_named(package, said)), None)
        folders = rf"(file://)?({re.escape(str(self.prefix))}|\S*/archives/\w+)/"
        reason = re.sub(folders, "", said.removeprefix("error: ").removeprefix("ERROR: "))[:500]
        if re.search("|".join(MESSAGES["other_system"]), said):
            return Unsupported(f"it is not for this machine: {reason}")
        refusal = Refused(named.file, reason) if named else suspect
        if refusal and not any(errno.errorcode.get(int(code)) in _MACHINE_ERRORS for code in _OS_ERROR.findall(said)):
            return refusal
        shutil.rmtree(self.unpacked, ignore_errors=True)  # in case it is damaged
        return InstallError(f"the installer failed: {reason}")


def run_tool(command: list[str], variables: Mapping[str, str], folder: Path) -> tuple[int, str]:
    """Return an installer's status, and its errors on one line."""
    try:
        done = subprocess.run(command, env=variables, cwd=folder, input=b"", capture_output=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise InstallError(f"installing took longer than the limit of {TIME_LIMIT} s") from None
    return done.returncode, " ".join(done.stderr.decode(errors="replace").split()) or f"status {done.returncode}"


def _is_named(package: StoredPackage, said: str) -> bool:
    names = package.path.parent.name, package.path.name, f"Because {package.file.name}"
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", said) for name in names)


def folder_of(module: str) -> Path:
    """Return where one of the monitor's own dependencies is installed, without importing it."""
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).parent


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


def link_packages(workshop: Workshop, packages: Sequence[StoredPackage]) -> None:
    """Install these files and no others, without running their link scripts."""
    for package in packages:
        if (name := package.manifest.record["name"]).lower() != package.file.name:
            raise Refused(package.file, f"its own record calls it {name}")
    try:
        escape = first_escape([package.manifest for package in packages])
    except PastLimit as error:
        raise Unsupported(f"the install {error}") from None
    if escape:
        raise Refused(packages[escape[0]].file, escape[1])
    python, listing = Path(sys.executable).resolve(), workshop.unpacked / "link.json"
    sites = list(dict.fromkeys(folder_of(library).parent for library in _LINKER_NEEDS))
    workshop.unpacked.mkdir(parents=True, exist_ok=True)
    listing.write_text(
        json.dumps([(str(package.path), package.sha256, package.manifest.record) for package in packages])
    )
    arguments = linker.__file__, os.pathsep.join(map(str, sites)), workshop.prefix, workshop.unpacked / "conda", listing
    workshop.run([str(python), "-I", "-S", "-B", *map(str, arguments)], packages, python, *sites, Path(linker.__file__))


def solve_python(python: str, unpacked: Path) -> list[ResolvedFile]:
    """Return the files of a Python such as `3.12` or `3.13t` for this machine."""
    import rattler  # slow to load

    minor = python.rstrip("t")
    specs = [f"python {minor}.*", f"python_abi {minor}.* *_cp{python.replace('.', '')}"]
    try:
        solving = rattler.solve(
            [PYTHON_CHANNEL],
            specs,
            gateway=rattler.Gateway(cache_dir=unpacked / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        records = asyncio.run(asyncio.wait_for(solving, SOLVE_TIME_LIMIT))
    except Exception as error:  # rattler's errors share no base class
        raise InstallError(f"{PYTHON_CHANNEL}: {' '.join(str(error).split())[:300] or type(error).__name__}") from None
    return [
        ResolvedFile(
            name=record.name.normalized,
            version=str(record.version),
            file=record.file_name,
            url=record.url,
            digest=f"sha256={record.sha256.hex()}" if record.sha256 else None,
            size=record.size,
            sdist=False,
            requires=(),
        )
        for record in records
    ]
