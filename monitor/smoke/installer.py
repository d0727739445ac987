"""Installing exactly the files of a resolution into a fresh environment. Nothing of a package is run.

Each installer has a process of its own, where a mistake can neither reach outside nor end the monitor.
"""

import asyncio
import errno
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from filelock import FileLock
from uv import find_uv_bin

from checks.model.build import Resolution, ResolvedFile
from monitor.binaries.limits import PastLimit
from monitor.errors import explained
from monitor.fetch.client import Http
from monitor.machine import local_platform, local_python
from monitor.progress import Progress, no_progress, showing
from monitor.smoke import linker
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.sandbox import Sandbox, bare_variables
from monitor.smoke.store import DEFAULT_LIMIT, InstallError, PackageStore, Refused, StoredPackage, Unsupported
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

    @property
    def _uv(self) -> list[str]:
        return [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", str(self.unpacked / "uv")]

    def create_virtual_environment(self, python: str) -> None:
        """`python` is a path, or a request for uv to find or download as the user's uv settings allow."""
        settings = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
        command = [*self._uv, "venv", "--no-project", "--clear", "--python", python, str(self.prefix)]
        status, said = _run_tool(command, settings, self.prefix.parent)
        if status:
            raise InstallError(f"uv failed: {said[:500]}")

    def install_wheels(self, wheels: Sequence[StoredPackage], by_uv: Refused | None = None) -> None:
        """Install these files and no others. After uv's refusal pip tries, and that stands if pip names no file."""
        python = str(PythonEnvironment(self.prefix).python)
        if by_uv:
            tool, files = _folder_of("pip"), [str(wheel.path) for wheel in wheels]
            command = [python, "-I", "-B", str(tool), "install", "--isolated", "--quiet", "--no-index"]
            command += ["--no-compile", "--no-cache-dir"]
        else:  # it starts the interpreter only while the environment is still empty
            tool, files = Path(find_uv_bin()), [wheel.path.as_uri() for wheel in wheels]
            command = [*self._uv, "pip", "install", "--no-config", "--offline", "--no-build", "--python", python]
        self.run([*command, "--no-deps", *files], wheels, [Path(python), tool], by_uv)

    def link(self, packages: Sequence[StoredPackage]) -> None:
        """Install these conda packages and no others, without running their link scripts."""
        for package in packages:
            if (name := package.manifest.record["name"]).lower() != package.file.name:
                raise Refused(package.file, f"its own record calls it {name}")
        try:
            if escape := first_escape([package.manifest for package in packages]):
                raise Refused(packages[escape[0]].file, escape[1])
        except PastLimit as error:
            raise Unsupported(f"the install {error}") from None
        python, listing = Path(sys.executable).resolve(), self.unpacked / "link.json"
        sites = list(dict.fromkeys(_folder_of(library).parent for library in _LINKER_NEEDS))
        self.unpacked.mkdir(parents=True, exist_ok=True)
        listing.write_text(json.dumps([(str(one.path), one.sha256, one.manifest.record) for one in packages]))
        arguments = linker.__file__, os.pathsep.join(map(str, sites)), self.prefix, self.unpacked / "conda", listing
        command = [str(python), "-I", "-S", "-B", *map(str, arguments)]
        self.run(command, packages, [python, *sites, Path(linker.__file__)])

    def run(
        self, command: list[str], packages: Sequence[StoredPackage], tools: list[Path], suspect: Refused | None = None
    ) -> None:
        """Run an installer, which may read `tools`: a Python, and others. Raises Refused if it blames a package."""
        self.unpacked.mkdir(parents=True, exist_ok=True)
        self.prefix.mkdir(parents=True, exist_ok=True)
        if not self.sandbox.problem:
            command = self.sandbox.for_installer(command, tools[0], tools[1:], [self.prefix, self.unpacked])
        status, said = _run_tool(command, bare_variables(), self.prefix)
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


class EnvironmentMaker:
    """Keeps its downloads and environments in the cache of `http`, whose credentials it uses.

    Threads and processes that share a cache install one at a time, and use their environments side by side.
    """

    def __init__(self, http: Http, progress: Progress = no_progress, store_limit: int = DEFAULT_LIMIT) -> None:
        self._folder = http.cache.folder.resolve() / "smoke"
        self._store = PackageStore(self._folder, http, progress, store_limit)
        self._http, self._progress, self._sandbox = http, progress, Sandbox()
        self._missing_pythons: dict[str, str] = {}  # with the reason
        self._disk_errors = partial(explained, OSError, InstallError, f"installing in {self._folder} failed")

    @contextmanager
    def install(self, resolution: Resolution, uv_decides: bool = False) -> Iterator[PythonEnvironment]:
        """Yield the environment, and remove it afterwards. Raises InstallError.

        uv is stricter than pip, so wheels that it refuses are given to pip, unless `uv_decides`.
        """
        if resolution.cell.platform != local_platform():
            raise Unsupported(f"it is for {resolution.cell.platform}, and this machine is {local_platform()}")
        if reason := source_build(resolution):
            raise Unsupported(reason)
        with self.scratch() as folder:
            with self._disk_errors(), FileLock(self._folder / "lock"):
                if self._http.is_stopped():
                    raise InstallError("it was stopped")
                workshop = Workshop(folder / "env", self._store.unpacked, self._sandbox)
                environment = self._fill(workshop, resolution, uv_decides)
            yield environment

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder that is removed afterwards or, if this process is killed, by the next that asks."""
        with ExitStack() as stack:
            with self._disk_errors():
                (environments := self._folder / "environments").mkdir(parents=True, exist_ok=True)
                with FileLock(self._folder / "environments.lock"):
                    for other in environments.glob("*/"):
                        with suppress(OSError):  # a time-out among them, while its process lives
                            FileLock(other / "lock").acquire(timeout=0).lock.release()
                            shutil.rmtree(other)
                    (folder := environments / uuid4().hex[:12]).mkdir()
                    stack.callback(shutil.rmtree, folder, ignore_errors=True)
                    stack.enter_context(FileLock(folder / "lock"))
            yield folder

    def _fill(self, workshop: Workshop, resolution: Resolution, uv_decides: bool) -> PythonEnvironment:
        if resolution.kind == "pip":
            self._create_virtual_environment(workshop, resolution.cell.python)  # first, to spare a useless download
        packages = self._store.fetch(resolution.files)
        with showing(self._progress, f"Installing {resolution.cell.name}"):
            if resolution.kind == "conda":
                workshop.link(packages)
                return PythonEnvironment(workshop.prefix)
            try:
                workshop.install_wheels(packages)
            except Refused as refusal:
                if uv_decides:
                    raise
                self._create_virtual_environment(workshop, resolution.cell.python)
                workshop.install_wheels(packages, refusal)
        wheel_files = {wheel.file.name: wheel.manifest.files for wheel in packages}
        return PythonEnvironment(workshop.prefix, wheel_files=wheel_files)

    def _create_virtual_environment(self, workshop: Workshop, python: str) -> None:
        """Take the Python from this machine or through uv, else from conda-forge."""
        if python in self._missing_pythons:
            raise Unsupported(self._missing_pythons[python])
        from_conda = self._folder / "pythons" / python
        if python == local_python():
            return workshop.create_virtual_environment(sys.executable)
        if not (from_conda / "complete").exists():
            with suppress(InstallError):
                request = f"cpython-{python}" if python.endswith("t") else f"cpython-{python}+gil"
                return workshop.create_virtual_environment(request)
            shutil.rmtree(from_conda, ignore_errors=True)
            try:
                packages = self._store.fetch(list(_solve_python(python, workshop.unpacked)))
                workshop._replace(prefix=from_conda).link(packages)
            except InstallError as error:
                reason = f"Python {python} is not on this machine, and neither uv nor conda-forge provides it ({error})"
                raise Unsupported(self._missing_pythons.setdefault(python, reason)) from None
            (from_conda / "complete").touch()
        return workshop.create_virtual_environment(str(PythonEnvironment(from_conda).python))


def _run_tool(command: list[str], variables: Mapping[str, str], folder: Path) -> tuple[int, str]:
    """Unlike a supervised command, an installer must get the terminal's Ctrl-C, and have all its errors kept."""
    try:
        done = subprocess.run(command, env=variables, cwd=folder, input=b"", capture_output=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise InstallError(f"installing took longer than the limit of {TIME_LIMIT} s") from None
    return done.returncode, " ".join(done.stderr.decode(errors="replace").split()) or f"status {done.returncode}"


def _is_named(package: StoredPackage, said: str) -> bool:
    names = package.path.parent.name, package.path.name, f"Because {package.file.name}"
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", said) for name in names)


def _folder_of(module: str) -> Path:
    """Return where one of the monitor's own dependencies is installed, without importing it."""
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _solve_python(python: str, unpacked: Path) -> Iterator[ResolvedFile]:
    """Yield the files of a Python such as `3.12` or `3.13t` for this machine."""
    import rattler  # slow to load

    minor = python.rstrip("t")
    specs = [f"python {minor}.*", f"python_abi {minor}.* *_cp{python.replace('.', '')}"]
    try:
        gateway, machine = rattler.Gateway(cache_dir=unpacked / "repodata"), rattler.VirtualPackage.detect()
        solving = rattler.solve([PYTHON_CHANNEL], specs, gateway=gateway, virtual_packages=machine)
        records = asyncio.run(asyncio.wait_for(solving, SOLVE_TIME_LIMIT))
    except Exception as error:  # rattler's errors share no base class
        raise InstallError(f"{PYTHON_CHANNEL}: {' '.join(str(error).split())[:300] or type(error).__name__}") from None
    for record in records:
        name, digest = record.name.normalized, f"sha256={record.sha256.hex()}" if record.sha256 else None
        yield ResolvedFile(name, str(record.version), record.file_name, record.url, digest, record.size, False, ())


def source_build(resolution: Resolution) -> str | None:
    sources = (file.file for file in resolution.files if file.sdist)
    return next((f"{file} would have to be built from source, which is never done" for file in sources), None)
