"""Where packages run: inside bubblewrap, or, on a disposable machine, unconfined."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from checks.model.tables import read_table
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.supervisor import Limits

_SHOWN = read_table("monitor.smoke", "sandbox.toml")
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_ON_UBUNTU = "on Ubuntu: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
_OTHERWISE = 'or set sandbox = "none" if this machine is disposable'


def bare_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _SHOWN["variables"] if name in os.environ}


def has_gpu() -> bool:
    return sys.platform != "linux" or bool(_existing("gpu_devices"))


@dataclass(frozen=True)
class Sandbox:
    """Unless it is confined, packages only get a home folder and variables of their own."""

    is_confined: bool = True

    @cached_property
    def problem(self) -> str | None:
        """Why nothing can be run, and what to do about it."""
        if not self.is_confined:
            return None
        if sys.platform != "linux":
            return f"there is no sandbox on this system; test on Linux, {_OTHERWISE}"
        if not shutil.which("bwrap"):
            return f"no sandbox can be made: install bubblewrap 0.8 or later (apt install bubblewrap), {_OTHERWISE}"
        command = _wrapped(["true"], [], {"PATH": _PATH}, Limits())
        try:
            trial = subprocess.run(command, env={}, capture_output=True, timeout=60)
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
    ) -> tuple[list[str], dict[str, str]]:
        """Wrap `command`, which may read the environment and the folder `files`, and give its variables."""
        language = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        own = {"USER": "nobody", "LANG": language} | ({"SMOKE_GPU": "1"} if gpu else {})
        if not self.is_confined:
            (home := files / "home").mkdir(exist_ok=True)
            own |= dict.fromkeys(("HOME", "TMPDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"), str(home))
            variables = environment.variables(bare_variables() | own | {"USERNAME": "nobody"})
            return environment.activated(command), variables
        mounts = []
        for name, content in _SHOWN["etc"].items():
            (files / name).write_text(content)
            mounts += ["--ro-bind", str(files / name), f"/etc/{name}"]
        if gpu:
            mounts += _binds("--ro-bind", _existing("gpu_system")) + _binds("--dev-bind", _existing("gpu_devices"))
        assert environment.python
        mounts += _showing(environment.python, [*environment.library_folders, environment.prefix, files])
        variables = environment.variables(own | {"PATH": _PATH, "HOME": "/tmp/home", "TMPDIR": "/tmp"})
        # bwrap itself gets no variables, since the packages can read them in /proc/1/environ.
        return _wrapped(environment.activated(command), mounts, variables, limits), {}

    def for_installer(
        self, command: list[str], python: Path, tools: Sequence[Path], writable: Sequence[Path]
    ) -> list[str]:
        """Wrap an installer. Hard links cannot cross mounts, so the writable folders share one, covered elsewhere."""
        shared = Path(os.path.commonpath(writable))
        on_the_way = {parent for path in writable for parent in path.parents if parent.is_relative_to(shared)}
        others = {entry for parent in on_the_way for entry in parent.iterdir()} - {*on_the_way, *writable}
        mounts = _showing(python, tools, shared) + _binds("--bind", [shared]) + _binds("--ro-bind-try", sorted(others))
        return [*_bubblewrap(mounts, {"PATH": _PATH, "HOME": "/tmp/home"}, Limits()), *command]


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
        *_binds("--ro-bind", _existing("system")),
        *mounts,
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp/home"),
        *(word for name, value in variables.items() for word in ("--setenv", name, value)),
    ]


def _existing(kind: str) -> list[Path]:
    return [path for glob in _SHOWN[kind] for path in sorted(Path("/").glob(glob)) if path.exists()]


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
    of_pythons = (base / name for base in bases for name in _SHOWN["interpreter_folders"])
    shown = [*filter(Path.is_dir, of_pythons), *folders]
    hidden = (link for link in links if not any(map(link.is_relative_to, (*_existing("system"), *shown, *bound_later))))
    return _binds("--ro-bind", shown) + [word for link in hidden for word in ("--symlink", str(real), str(link))]
