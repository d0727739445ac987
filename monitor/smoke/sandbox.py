"""Where packages run: inside bubblewrap, or, on a disposable machine, unconfined."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.supervisor import Limits

# Listed one by one, since /etc, /usr/src and /usr/local/etc are where services keep their secrets.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SYSTEM = (
    *(f"{root}/{folder}" for root in ("usr", "usr/local") for folder in _PROGRAM_FOLDERS),
    "bin", "sbin", "lib", "lib32", "lib64", "nix/store", "sys/devices/system",
    "etc/ld.so.*", "etc/alternatives", "etc/os-release", "etc/localtime", "etc/fonts", "etc/mime.types",
    "etc/protocols", "etc/services", "etc/ssl/certs", "etc/ssl/openssl.cnf", "etc/pki/tls/certs", "etc/python3*",
    "etc/pki/ca-trust/extracted", "etc/crypto-policies",
)  # fmt: skip
_GPU_SYSTEM = ("sys", "etc/OpenCL", "opt/rocm*", "opt/amdgpu", "usr/local/nvidia", "usr/local/cuda*")
_GPU_DEVICES = ("dev/nvidia*", "dev/kfd", "dev/dri", "dev/dxg")
_INTERPRETER_FOLDERS = ("bin", "lib", "lib64", "include", "ssl")
_ETC = {
    "passwd": "nobody:x:65534:65534:nobody:/tmp/home:/bin/sh\n",
    "group": "nogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Programs do not start on Windows without these.
_WINDOWS_VARIABLES = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE")
_ON_UBUNTU = "on Ubuntu: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
_OTHERWISE = 'or set sandbox = "none" if this machine is disposable'


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]


def open_sandbox(kind: str) -> "Bubblewrap | Unconfined":
    return Bubblewrap() if kind == "bubblewrap" else Unconfined()


def bare_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in ("PATH", *_WINDOWS_VARIABLES) if name in os.environ}


def has_gpu() -> bool:
    return sys.platform != "linux" or bool(_existing(_GPU_DEVICES))


class Bubblewrap:
    @cached_property
    def problem(self) -> str | None:
        """Why nothing can be run, and what to do about it."""
        if sys.platform != "linux":
            return f"there is no sandbox on this system; test on Linux, {_OTHERWISE}"
        if not shutil.which("bwrap"):
            return f"no sandbox can be made: install bubblewrap 0.8 or later (apt install bubblewrap), {_OTHERWISE}"
        try:
            trial = subprocess.run(
                _wrapped(["true"], [], {"PATH": _PATH}, Limits()), env={}, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            refusal = type(error).__name__
        else:
            if trial.returncode == 0:
                return None
            refusal = trial.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        needs = f"bubblewrap 0.8 or later and unprivileged user namespaces ({_ON_UBUNTU})"
        return f"no sandbox can be made ({refusal}): it needs {needs}, {_OTHERWISE}"

    def launch(
        self, command: list[str], environment: PythonEnvironment, files: Path, limits: Limits, gpu: bool
    ) -> Launch:
        """Wrap `command`, which may read the environment and the folder `files`."""
        mounts = []
        for name, content in _ETC.items():
            (files / name).write_text(content)
            mounts += ["--ro-bind", str(files / name), f"/etc/{name}"]
        if gpu:
            mounts += _binds("--ro-bind", _existing(_GPU_SYSTEM)) + _binds("--dev-bind", _existing(_GPU_DEVICES))
        assert environment.python
        mounts += _showing(environment.python, [*environment.library_folders, environment.prefix, files])
        own = {"PATH": _PATH, "HOME": "/tmp/home", "TMPDIR": "/tmp", "USER": "nobody", "LANG": "C.UTF-8"}
        variables = environment.variables(own) | _gpu_variable(gpu)
        # bwrap itself gets no variables, since the packages can read them in /proc/1/environ.
        return Launch(_wrapped(environment.activated(command), mounts, variables, limits), {})

    def for_installer(
        self, command: list[str], python: Path, tools: Sequence[Path], writable: Sequence[Path]
    ) -> list[str]:
        """Wrap an installer. Hard links cannot cross mounts, so the writable folders share one, covered elsewhere."""
        shared = Path(os.path.commonpath(writable))
        on_the_way = {parent for path in writable for parent in path.parents if parent.is_relative_to(shared)}
        others = {entry for parent in on_the_way for entry in parent.iterdir()} - {*on_the_way, *writable}
        mounts = _showing(python, tools, shared) + _binds("--bind", [shared]) + _binds("--ro-bind-try", sorted(others))
        return [*_bubblewrap(mounts, {"PATH": _PATH, "HOME": "/tmp/home"}, Limits()), *command]


class Unconfined:
    """Packages get a home folder and variables of their own, and can reach all that the user can."""

    problem = None

    def launch(
        self, command: list[str], environment: PythonEnvironment, files: Path, limits: Limits, gpu: bool
    ) -> Launch:
        (home := files / "home").mkdir(exist_ok=True)
        folders = dict.fromkeys(("HOME", "TMPDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"), str(home))
        language = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        own = bare_variables() | folders | {"USER": "nobody", "USERNAME": "nobody", "LANG": language}
        return Launch(environment.activated(command), environment.variables(own) | _gpu_variable(gpu))


def _wrapped(command: list[str], mounts: list[str], variables: dict[str, str], limits: Limits) -> list[str]:
    return [
        *_bubblewrap(mounts, variables, limits),
        # By its full path, as a package could put a prlimit of its own first on PATH.
        shutil.which("prlimit", path=_PATH) or "prlimit",
        *(f"--nproc={limits.threads}", f"--fsize={limits.disk}", "--core=0", "--", *command),
    ]


def _bubblewrap(mounts: list[str], variables: dict[str, str], limits: Limits) -> list[str]:
    disk = str(limits.disk)
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *("--uid", "65534", "--gid", "65534", "--hostname", "sandbox", "--new-session", "--die-with-parent"),
        *("--proc", "/proc", "--dev", "/dev"),
        *("--size", disk, "--tmpfs", "/dev/shm", "--size", disk, "--tmpfs", "/tmp", "--dir", "/tmp/home"),
        *_binds("--ro-bind", _existing(_SYSTEM)),
        *mounts,
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp/home"),
        *(word for name, value in variables.items() for word in ("--setenv", name, value)),
    ]


def _gpu_variable(gpu: bool) -> dict[str, str]:
    """Tell a smoke script whether it may count on a GPU."""
    return {"SMOKE_GPU": "1"} if gpu else {}


def _existing(globs: Iterable[str]) -> list[Path]:
    return [path for glob in globs for path in sorted(Path("/").glob(glob)) if path.exists()]


def _binds(option: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in dict.fromkeys(paths) for word in (option, str(path), str(path))]


def _showing(python: Path, folders: Sequence[Path], *bound_later: Path) -> list[str]:
    """Show `folders`, and the program and library folders of the Python that a virtual environment was made from.

    Links on the way to it, such as ~/.local/bin/python3, are made anew, without showing their folders.
    """
    chain = [python]
    while chain[-1].is_symlink() and len(chain) < 40:
        chain.append(Path(os.path.normpath(chain[-1].parent / chain[-1].readlink())))
    *links, real = dict.fromkeys([*chain, python.resolve()])
    outside = (link.parent.parent for link in (*links, real) if not any(map(link.is_relative_to, folders)))
    bases = (base for base in outside if any(base.glob("lib*/python3*/os.py")))
    shown = [*(base / name for base in bases for name in _INTERPRETER_FOLDERS if (base / name).is_dir()), *folders]
    hidden = (link for link in links if not any(map(link.is_relative_to, (*_existing(_SYSTEM), *shown, *bound_later))))
    return _binds("--ro-bind", shown) + [word for link in hidden for word in ("--symlink", str(real), str(link))]
