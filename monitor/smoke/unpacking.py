"""Running an installer in a process of its own, where a mistake can neither reach outside nor end the monitor."""

import errno
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from monitor.smoke.errors import InstallError, Refused, Unsupported
from monitor.smoke.sandbox import Bubblewrap, bare_variables
from monitor.smoke.store import StoredPackage

TIME_LIMIT = 1800  # seconds
_MACHINE_ERRORS = "ENOSPC", "EDQUOT", "ENOMEM", "EMFILE", "ENFILE", "EIO", "EAGAIN", "EACCES", "EPERM", "ENOENT"
_OS_ERROR = re.compile(r"(?:os error|Errno) (\d+)")
_OTHER_SYSTEM = re.compile(
    r"no wheels with a matching|incompatible with the current|does not satisfy Python"  # as uv says it
    r"|not a supported wheel on this platform|requires a different Python|pip does not support python"  # and pip
)


class Workshop(NamedTuple):
    """Where installers work. With bubblewrap they can write only to `prefix` and `unpacked`, and have no network."""

    prefix: Path
    unpacked: Path  # beside the folder that holds all environments, so that files can be hard links
    sandbox: Bubblewrap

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
        if _OTHER_SYSTEM.search(said):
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
