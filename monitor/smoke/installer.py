"""Installing exactly the files of a resolution into a fresh environment. Nothing of a package is run."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from checks.model.resolution import Resolution
from monitor.fetch.client import Http
from monitor.machine import local_platform, local_python
from monitor.progress import Progress, no_progress
from monitor.smoke.conda import link_packages, solve_python
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.errors import InstallError, Refused, Unsupported
from monitor.smoke.sandbox import Bubblewrap
from monitor.smoke.store import DEFAULT_LIMIT, PackageStore
from monitor.smoke.unpacking import Workshop
from monitor.smoke.wheels import create_virtual_environment, install_with_pip, install_with_uv


class EnvironmentMaker:
    """Keeps its downloads and environments in the cache of `http`, whose credentials it uses.

    Threads and processes that share a cache install one at a time, and use their environments side by side.
    """

    def __init__(self, http: Http, progress: Progress = no_progress, store_limit: int = DEFAULT_LIMIT) -> None:
        self._folder = http.cache.folder.resolve() / "smoke"
        self._store = PackageStore(self._folder, http, progress, store_limit)
        self._progress, self._sandbox = progress, Bubblewrap()
        self._missing_pythons: dict[str, str] = {}  # with the reason

    @contextmanager
    def install(self, resolution: Resolution, uv_decides: bool = False) -> Iterator[PythonEnvironment]:
        """Yield the environment, and remove it afterwards. Raises InstallError.

        uv is stricter than pip, so wheels that it refuses are given to pip, unless `uv_decides`.
        """
        check_installable(resolution)
        with self.scratch() as folder:
            with _disk_errors(), FileLock(self._folder / "lock"):
                environment = self._fill(folder / "env", resolution, uv_decides)
            yield environment

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder that is removed afterwards or, if this process is killed, by the next that asks."""
        with ExitStack() as stack:
            with _disk_errors():
                (environments := self._folder / "environments").mkdir(parents=True, exist_ok=True)
                with FileLock(self._folder / "environments.lock"):
                    _remove_abandoned(environments)
                    folder = stack.enter_context(_claimed_folder(environments))
            yield folder

    def _fill(self, prefix: Path, resolution: Resolution, uv_decides: bool) -> PythonEnvironment:
        if resolution.kind == "pip":
            self._create_virtual_environment(prefix, resolution.cell.python)  # first, to spare a useless download
        packages, workshop = self._store.fetch(resolution.files), self._workshop(prefix)
        label = f"Installing {resolution.cell.name}"
        self._progress(label, 0, None)
        try:
            if resolution.kind == "conda":
                link_packages(workshop, packages)
                return PythonEnvironment(prefix)
            try:
                install_with_uv(workshop, packages)
            except Refused as refusal:
                if uv_decides:
                    raise
                self._create_virtual_environment(prefix, resolution.cell.python)
                install_with_pip(workshop, packages, refusal)
            return PythonEnvironment(prefix, wheel_files={wheel.file.name: wheel.manifest.files for wheel in packages})
        finally:
            self._progress(label, 1, 1)

    def _workshop(self, prefix: Path) -> Workshop:
        return Workshop(prefix, self._store.unpacked, self._sandbox)

    def _create_virtual_environment(self, prefix: Path, python: str) -> None:
        """Take the Python from this machine or through uv, else from conda-forge."""
        if python in self._missing_pythons:
            raise Unsupported(self._missing_pythons[python])
        from_conda = self._folder / "pythons" / python
        if python == local_python():
            return create_virtual_environment(prefix, sys.executable, self._store.unpacked)
        if not (from_conda / "complete").exists():
            with suppress(InstallError):
                request = f"cpython-{python}" if python.endswith("t") else f"cpython-{python}+gil"
                return create_virtual_environment(prefix, request, self._store.unpacked)
            self._install_python(from_conda, python)
        return create_virtual_environment(prefix, str(PythonEnvironment(from_conda).python), self._store.unpacked)

    def _install_python(self, prefix: Path, python: str) -> None:
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            link_packages(self._workshop(prefix), self._store.fetch(solve_python(python, self._store.unpacked)))
        except InstallError as error:
            reason = f"Python {python} is not on this machine, and neither uv nor conda-forge provides it ({error})"
            self._missing_pythons[python] = reason
            raise Unsupported(reason) from None
        (prefix / "complete").touch()


def check_installable(resolution: Resolution) -> None:
    """Raise InstallError for what can be refused without a download."""
    if resolution.cell.platform != local_platform():
        raise Unsupported(f"it is for {resolution.cell.platform}, and this machine is {local_platform()}")
    refuse_source_builds(resolution)


def refuse_source_builds(resolution: Resolution) -> None:
    if sources := [file.file for file in resolution.files if file.sdist]:
        raise Unsupported(f"{sources[0]} would have to be built from source, which is never done")


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InstallError(f"installing failed: {error}") from None


def _remove_abandoned(environments: Path) -> None:
    """Remove the environments of processes that were killed, which no longer hold their locks."""
    for folder in environments.glob("*/"):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            shutil.rmtree(folder, ignore_errors=True)
    for lock in environments.glob("*.lock"):
        if not lock.with_suffix("").exists():
            lock.unlink(missing_ok=True)


@contextmanager
def _claimed_folder(environments: Path) -> Iterator[Path]:
    folder = environments / uuid4().hex[:12]
    folder.mkdir(parents=True)
    try:
        with FileLock(folder.with_suffix(".lock")):
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        folder.with_suffix(".lock").unlink(missing_ok=True)
