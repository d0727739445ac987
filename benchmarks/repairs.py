"""How often the command that `inspect` prints mends a broken environment at the first try.

python -m benchmarks.repairs FOLDER [NAME or INSTALLER…] [--smoke]

It needs uv and micromamba. Each environment of `repairs.toml`, and under the name `unseen` each older one of
`installs.toml`, is made in the folder and removed afterwards.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

from benchmarks.measure import MONITOR, run

LISTED = tomllib.loads(Path(__file__).with_name("repairs.toml").read_text())
# Older releases beside today's dependencies. Those that import are passed over.
LISTED["unseen"] = tomllib.loads(Path(__file__).with_name("installs.toml").read_text())["older"]


def build(folder, installer, settings):
    installer = installer.replace("unseen", "uv")
    if installer == "conda":
        add, remove = ["micromamba", "install", "-qy", "-p", folder, "-c", "conda-forge"], ["--force", "-y"]
        steps = [["micromamba", "create", *add[2:], "python=3.11", *settings["install"].split()]]
        remove = ["micromamba", "remove", "-q", "-p", folder, *remove]
    else:
        pip = ["uv", "pip"] if installer == "uv" else [folder / "bin/python", "-m", "pip"]
        options = ["-q", "-p", folder] if installer == "uv" else ["-q"]
        add, remove = [*pip, "install", *options], [*pip, "uninstall", *options, *["-y"] * (installer == "pip")]
        make = (
            ["uv", "venv", "-q", "-p", settings.get("python", "3.11")]
            if installer == "uv"
            else [sys.executable, "-m", "venv"]
        )
        steps = [[*make, folder], [*add, *["--no-deps"] * settings.get("no_deps", False), *settings["install"].split()]]
    steps += [[*add, "--no-deps", *settings["then"].split()]] if "then" in settings else []
    steps += [[*remove, *settings["remove"].split()]] if "remove" in settings else []
    return all(subprocess.run(step, capture_output=True).returncode == 0 for step in steps)


def failure(folder, modules):
    """The last line that a real import prints; empty if it works."""
    done = subprocess.run([folder / "bin/python", "-I", "-c", f"import {', '.join(modules)}"], capture_output=True)
    return (done.stderr.decode().strip().rpartition("\n")[2][:120] or "it exits") if done.returncode else ""


def trial(folder, modules, flags):
    if not (before := failure(folder, modules)):
        return "not broken", ""
    measured = run([*MONITOR, "inspect", folder, "--import", ",".join(modules), "--format", "json", *flags])
    report = json.loads(measured.output)
    if not report["command"]:
        return ("no command", report["repair"]["summary"]) if report["repair"] else ("no error found", before)
    done = subprocess.run(report["command"], shell=True, capture_output=True)
    after = "the command fails" if done.returncode else failure(folder, modules)
    return "not mended" if after else "mended", f"{measured.cpu:.0f} s of CPU. {report['repair']['summary']} {after}"


if __name__ == "__main__":
    root, words = Path(sys.argv[1]).resolve(), sys.argv[2:]
    flags, names = [word for word in words if word == "--smoke"], {word for word in words if word != "--smoke"}
    outcomes = Counter()
    for installer, environments in LISTED.items():
        for name, settings in environments.items():
            if not names or names & {name, installer}:
                folder = root / f"{installer}-{name}"
                made = build(folder, installer, settings)
                outcome, detail = trial(folder, settings["imports"].split(), flags) if made else ("not made", "")
                print(f"{installer} {name}: {outcome}. {detail}", flush=True)
                outcomes[outcome] += 1
                shutil.rmtree(folder, ignore_errors=True)
    print(dict(outcomes))
