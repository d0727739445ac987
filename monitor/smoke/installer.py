"""Installing exactly the files of a resolution into a fresh environment. Nothing of a package is run."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from checks.model.resolution import Resolution, ResolvedFile
from monitor.fetch.client import Http
from monitor.machine import local_platform, local_python
from monitor.progress import Progress, no_progress
from monitor.smoke.environment import Environment
from monitor.smoke.errors import InstallError
from monitor.smoke.store import DEFAULT_LIMIT, PackageStore, StoredPackage, footprint, gigabytes
from monitor.smoke.wheels import create_virtual_environment, files_in_site, install_wheels

DOWNLOADS = 8  # at a time
SPARE_ROOM = 200 << 20  # bytes that an install leaves free for the history and the cache


class Installer:
    """Keeps its downloads and environments in the cache of `http`, whose credentials it uses.

    Threads and processes that share a cache install one at a time, and use their environments side by side.
    """

    def __init__(self, http: Http, progress: Progress = no_progress, store_limit: int = DEFAULT_LIMIT) -> None:
        self._folder = http.cache.folder.resolve() / "smoke"
        self._store = PackageStore(self._folder, http, progress, store_limit)
        self._progress = progress
        self._missing_pythons: dict[str, str] = {}  # with the reason

    @contextmanager
    def install(self, resolution: Resolution) -> Iterator[Environment]:
        """Yield the environment, and remove it afterwards. Raises InstallError."""
        check_installable(resolution)
        with self.scratch() as folder:
            with _disk_errors(), FileLock(self._folder / "lock"):
                environment = self._fill(folder / "env", resolution)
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

    def _fill(self, prefix: Path, resolution: Resolution) -> Environment:
        if resolution.kind == "pip":
            self._create_virtual_environment(prefix, resolution.cell.python)
        packages = self._fetch(resolution.files)
        self._progress(f"Installing {resolution.cell.name}", 0, None)
        try:
            if resolution.kind == "conda":
                from monitor.smoke.conda import link_packages  # rattler is slow to load

                link_packages(prefix, packages, self._store.unpacked)
                return Environment(prefix)
            install_wheels(prefix, packages, self._store.unpacked)
            names = (file.name for file in resolution.files)
            return Environment(prefix, wheel_files=dict(zip(names, map(files_in_site, packages), strict=True)))
        finally:
            self._progress(f"Installing {resolution.cell.name}", 1, 1)

    def _fetch(self, files: Sequence[ResolvedFile]) -> list[StoredPackage]:
        packages: list[StoredPackage] = []
        try:
            with ThreadPoolExecutor(DOWNLOADS, thread_name_prefix="download") as pool:
                packages = list(pool.map(self._store.fetch, files))
        finally:
            self._store.trim(keep=packages if footprint(packages) <= self._store.limit else ())
        if footprint(packages) > self._store.limit:
            sizes = f"{gigabytes(footprint(packages))}, more than the limit of {gigabytes(self._store.limit)}"
            raise InstallError(f"the install takes {sizes} (smoke_store_gb)")
        needed, free = sum(package.unpacked_size for package in packages), shutil.disk_usage(self._folder).free
        if needed + SPARE_ROOM > free:
            raise InstallError(f"there is no room: it unpacks to {gigabytes(needed)}, and {gigabytes(free)} are free")
        return packages

    def _create_virtual_environment(self, prefix: Path, python: str) -> None:
        """Take the Python from this machine or through uv, else from conda-forge."""
        if python in self._missing_pythons:
            raise InstallError(self._missing_pythons[python])
        from_conda = self._folder / "pythons" / python
        if python == local_python():
            return create_virtual_environment(prefix, sys.executable, self._store.unpacked)
        if not (from_conda / "complete").exists():
            with suppress(InstallError):
                request = f"cpython-{python}" if python.endswith("t") else f"cpython-{python}+gil"
                return create_virtual_environment(prefix, request, self._store.unpacked)
            self._install_python(from_conda, python)
        return create_virtual_environment(prefix, str(Environment(from_conda).python), self._store.unpacked)

    def _install_python(self, prefix: Path, python: str) -> None:
        from monitor.smoke.conda import link_packages, solve_python

        shutil.rmtree(prefix, ignore_errors=True)
        try:
            link_packages(prefix, self._fetch(solve_python(python, self._store.unpacked)), self._store.unpacked)
        except InstallError as error:
            reason = f"Python {python} is not on this machine, and neither uv nor conda-forge provides it ({error})"
            self._missing_pythons[python] = reason
            raise InstallError(reason) from None
        (prefix / "complete").touch()


def check_installable(resolution: Resolution) -> None:
    """Raise InstallError for what can be refused without a download."""
    if resolution.cell.platform != local_platform():
        raise InstallError(f"it is for {resolution.cell.platform}, and this machine is {local_platform()}")
    refuse_source_builds(resolution)


def refuse_source_builds(resolution: Resolution) -> None:
    if sources := [file.file for file in resolution.files if file.sdist]:
        raise InstallError(f"{sources[0]} would have to be built from source, which is never done")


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
