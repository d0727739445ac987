"""Installing exactly the files of a resolution into a fresh environment. Nothing of a package is run."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from checks.model.build import Resolution
from monitor.fetch.client import Http
from monitor.machine import local_platform, local_python
from monitor.progress import Progress, no_progress
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.sandbox import Sandbox
from monitor.smoke.store import DEFAULT_LIMIT, InstallError, PackageStore, Refused, Unsupported
from monitor.smoke.workshop import Workshop, solve_python


class EnvironmentMaker:
    """Keeps its downloads and environments in the cache of `http`, whose credentials it uses.

    Threads and processes that share a cache install one at a time, and use their environments side by side.
    """

    def __init__(self, http: Http, progress: Progress = no_progress, store_limit: int = DEFAULT_LIMIT) -> None:
        self._folder = http.cache.folder.resolve() / "smoke"
        self._store = PackageStore(self._folder, http, progress, store_limit)
        self._http, self._progress, self._sandbox = http, progress, Sandbox()
        self._missing_pythons: dict[str, str] = {}  # with the reason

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
            with _disk_errors(), FileLock(self._folder / "lock"):
                if self._http.is_stopped():
                    raise InstallError("it was stopped")
                workshop = Workshop(folder / "env", self._store.unpacked, self._sandbox)
                environment = self._fill(workshop, resolution, uv_decides)
            yield environment

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder that is removed afterwards or, if this process is killed, by the next that asks."""
        with ExitStack() as stack:
            with _disk_errors():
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
                packages = self._store.fetch(list(solve_python(python, workshop.unpacked)))
                workshop._replace(prefix=from_conda).link(packages)
            except InstallError as error:
                reason = f"Python {python} is not on this machine, and neither uv nor conda-forge provides it ({error})"
                raise Unsupported(self._missing_pythons.setdefault(python, reason)) from None
            (from_conda / "complete").touch()
        return workshop.create_virtual_environment(str(PythonEnvironment(from_conda).python))


def source_build(resolution: Resolution) -> str | None:
    sources = (file.file for file in resolution.files if file.sdist)
    return next((f"{file} would have to be built from source, which is never done" for file in sources), None)


@contextmanager
def showing(progress: Progress, label: str) -> Iterator[None]:
    progress(label, 0, None)
    try:
        yield
    finally:
        progress(label, 1, 1)


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InstallError(f"installing failed: {error}") from None
