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
from monitor.smoke.errors import InstallError, Unsupported
from monitor.smoke.store import DEFAULT_LIMIT, Download, PackageStore, StoredPackage, footprint, gigabytes
from monitor.smoke.wheels import create_virtual_environment, install_wheels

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
        label = f"Installing {resolution.cell.name}"
        with self._downloading(resolution.files) as downloads:
            self._progress(label, 0, None)
            try:
                if resolution.kind == "conda":
                    from monitor.smoke.conda import link_packages  # rattler is slow to load

                    link_packages(prefix, _finished(downloads), self._store.unpacked)
                    return Environment(prefix)
                installed = install_wheels(prefix, downloads, self._store.unpacked)
                names = (file.name for file in resolution.files)
                return Environment(prefix, wheel_files=dict(zip(names, installed, strict=True)))
            finally:
                self._progress(label, 1, 1)

    @contextmanager
    def _downloading(self, files: Sequence[ResolvedFile]) -> Iterator[list[Download]]:
        """Yield the downloads as soon as it is known that there is room for them."""
        try:
            with ThreadPoolExecutor(DOWNLOADS, thread_name_prefix="download") as pool:
                downloads = [self._store.start(file, pool) for file in files]
                try:
                    self._make_room([download.announced() for download in downloads])
                    yield downloads
                finally:
                    pool.shutdown(cancel_futures=True)
        except BaseException:
            self._store.trim(keep=())
            raise

    def _make_room(self, packages: Sequence[StoredPackage]) -> None:
        if footprint(packages) > self._store.limit:
            sizes = f"{gigabytes(footprint(packages))}, more than the limit of {gigabytes(self._store.limit)}"
            raise InstallError(f"the install takes {sizes} (smoke_store_gb)")
        self._store.trim(keep=packages)
        needed = sum(package.unpacked_size + (0 if package.sha256 else package.size) for package in packages)
        if needed + SPARE_ROOM > (free := shutil.disk_usage(self._folder).free):
            raise InstallError(f"there is no room: it needs {gigabytes(needed)}, and {gigabytes(free)} are free")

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
        return create_virtual_environment(prefix, str(Environment(from_conda).python), self._store.unpacked)

    def _install_python(self, prefix: Path, python: str) -> None:
        from monitor.smoke.conda import link_packages, solve_python

        shutil.rmtree(prefix, ignore_errors=True)
        try:
            with self._downloading(solve_python(python, self._store.unpacked)) as downloads:
                link_packages(prefix, _finished(downloads), self._store.unpacked)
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


def _finished(downloads: Sequence[Download]) -> list[StoredPackage]:
    return [download.finished.result() for download in downloads]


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
