"""Builds the installs of `installs.toml` with uv, and really imports each.

python benchmarks/environments.py FOLDER [NAME…]
"""

import subprocess
import sys
import tomllib
from pathlib import Path

INSTALLS = tomllib.loads(Path(__file__).with_name("installs.toml").read_text())


def build(folder: Path, install: dict) -> str:
    """Return the last line of the real import's traceback, which is empty if it works. Both are kept in the folder."""
    outcome = folder / "outcome"
    if not outcome.exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "--python", install.get("python", "3.11"), folder], check=True)
        options = ["--no-deps"] * install.get("no_deps", False)
        subprocess.run(
            ["uv", "pip", "install", "-q", "--python", folder, *options, *install["install"].split()], check=True
        )
        statement = "import " + ", ".join(install["imports"].split())
        real = subprocess.run([folder / "bin/python", "-I", "-B", "-c", statement], capture_output=True, text=True)
        (folder / "imports").write_text(install["imports"] + "\n")
        outcome.write_text(real.stderr or f"exit status {real.returncode}" if real.returncode else "")
    return outcome.read_text().strip().rpartition("\n")[2]


if __name__ == "__main__":
    for group, installs in INSTALLS.items():
        for name, install in installs.items():
            if name in sys.argv[2:] or not sys.argv[2:]:
                try:
                    print(group, name, build(Path(sys.argv[1], group, name), install) or "imports", flush=True)
                except subprocess.CalledProcessError:
                    print(group, name, "could not be installed", flush=True)
