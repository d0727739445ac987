"""Making virtual environments and installing wheels, with uv."""

import json
import os
import re
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from monitor.smoke.errors import InstallError
from monitor.smoke.relay import address_of, relaying
from monitor.smoke.store import Download, StoredPackage

TIME_LIMIT = 1800  # seconds
_SETTING = re.compile(r"UV_.*|(https?|all|no)_proxy", re.IGNORECASE)
_DATA_FOR_SITE = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


def create_virtual_environment(prefix: Path, python: str, unpacked: Path) -> None:
    """`python` is a path, or a request for uv to find or download as the user's uv settings allow."""
    settings = {name: value for name, value in os.environ.items() if name != "UV_VENV_SEED"}
    with _running_uv(["venv", "--no-project", "--clear", "--python", python, str(prefix)], prefix, unpacked, settings):
        pass


def install_wheels(prefix: Path, wheels: Sequence[Download], unpacked: Path) -> list[list[str]]:
    """Install these files and no others, and list what each put in site-packages.

    uv starts the interpreter only while the environment is still empty.
    """
    lock = prefix.with_name("pylock.toml")  # from a lock file, uv reads nothing of a wheel ahead of its first byte
    lock.write_text(_lock_file(wheel.announced() for wheel in wheels), encoding="utf-8")
    options = ["--no-config", "--no-deps", "--no-build", "--python", str(prefix), "--requirements", str(lock)]
    # The user's settings could add constraints, or compile bytecode, which would run the packages' .pth files.
    settings = {name: value for name, value in os.environ.items() if not _SETTING.fullmatch(name)}
    with relaying(wheels) as proxy:
        # The store gives up on a silent host, and tells why. HTTP_PROXY also overrides the system's own setting.
        settings |= {"HTTP_PROXY": proxy, "UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": str(24 * 3600)}
        with _running_uv(["pip", "install", *options], prefix, unpacked, settings):
            return [_files_in_site(wheel.finished.result()) for wheel in wheels]


def _lock_file(wheels: Iterable[StoredPackage]) -> str:
    """The store checks the hashes, so uv need not."""
    lines = ['lock-version = "1.0"', 'created-by = "nightly-monitor"']
    for wheel in wheels:
        name, url = canonicalize_name(wheel.path.name.partition("-")[0]), address_of(wheel)
        lines += ["[[packages]]", f"name = {json.dumps(name)}", f'wheels = [{{ url = "{url}", hashes = {{}} }}]']
    return "\n".join(lines)


def _files_in_site(wheel: StoredPackage) -> list[str]:
    """Return the paths that a wheel puts in site-packages. uv copies its RECORD unchecked, so that may lack some."""
    with zipfile.ZipFile(wheel.path) as archive:
        return [_DATA_FOR_SITE.sub("", name) for name in archive.namelist()]


@contextmanager
def _running_uv(arguments: list[str], prefix: Path, unpacked: Path, settings: Mapping[str, str]) -> Iterator[None]:
    """Run uv beside the block. Its time limit starts when the block ends, and it is killed if the block fails."""
    command = [find_uv_bin(), "--quiet", "--color=never", "--cache-dir", str(unpacked / "uv"), *arguments]
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=prefix.parent, env=settings, **streams) as uv:
        try:
            yield
            _, said = uv.communicate(timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise InstallError(f"uv took longer than the limit of {TIME_LIMIT} s") from None
        finally:
            uv.kill()
    if uv.returncode:
        message = " ".join(said.decode(errors="replace").removeprefix("error:").split())
        raise InstallError(f"uv failed: {message[:500] or f'status {uv.returncode}'}")
