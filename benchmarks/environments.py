"""Builds the installs of `installs.toml` with uv, and really imports each.

python -m benchmarks.environments FOLDER [NAME…]
"""

import subprocess
import sys
import tomllib
from pathlib import Path

INSTALLS = tomllib.loads(Path(__file__).with_name("installs.toml").read_text())


def build(folder: Path, install: dict) -> str:
    """Return the last line of the real import's traceback, which is empty if it works. It is kept in the folder."""
    outcome = folder / "outcome"
    if not outcome.exists():
        outcome.write_text(_install(folder, install))
    return outcome.read_text().strip().rpartition("\n")[2]


def _install(folder: Path, install: dict) -> str:
    subprocess.run(["uv", "venv", "-q", "--clear", "--python", install.get("python", "3.11"), folder], check=True)
    options = ["--no-deps"] * install.get("no_deps", False)
    subprocess.run(["uv", "pip", "install", "-q", "-p", folder, *options, *install["install"].split()], check=True)
    if "then" in install:
        subprocess.run(["uv", "pip", "install", "-q", "-p", folder, "--no-deps", *install["then"].split()], check=True)
    script = f"import {', '.join(install['imports'].split())}"
    real = subprocess.run([folder / "bin/python", "-I", "-B", "-c", script], cwd=folder, capture_output=True, text=True)
    return real.stderr or f"exit status {real.returncode}" if real.returncode else ""


def built(root: Path, names: list[str]):
    """Yield the group, name, settings, folder and outcome of each install that `names` holds, by its name or group."""
    for group, installs in INSTALLS.items():
        for name, install in installs.items():
            if not names or {name, group} & set(names):
                folder = root.resolve() / group / name
                try:
                    yield group, name, install, folder, build(folder, install)
                except subprocess.CalledProcessError:
                    print(group, name, "could not be installed", flush=True)


if __name__ == "__main__":
    for group, name, _, _, outcome in built(Path(sys.argv[1]), sys.argv[2:]):
        print(group, name, outcome or "imports", flush=True)
