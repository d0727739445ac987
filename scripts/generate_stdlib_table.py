"""Writes checks/imports/stdlib.json from real interpreters.

    python scripts/generate_stdlib_table.py FOLDER [PYTHON…]

micromamba installs conda-forge's build of each version into FOLDER. The Linux builds are run. Those for Windows and
macOS are only searched for the names that their C modules hold. Any further PYTHON is run too: other patch releases,
and builds against a newer C library, have names that conda-forge's lack.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

VERSIONS = [f"3.{minor}" for minor in range(7, 16)]
OTHER_SYSTEMS = {"windows": ("win-64", ["3.9", "3.14"]), "macos": ("osx-arm64", ["3.9", "3.14"])}
TABLE = Path(__file__).parent.parent / "checks/imports/stdlib.json"

# Their names depend on the system, on a library's version or on how Python was started.
VARYING = re.compile(
    r"_.*|os|posix|signal|socket|select|selectors|time|errno|mmap|fcntl|resource|termios|tty|syslog|stat|sys|builtins|ssl"
    r"|hashlib|sqlite3.*|curses.*|readline|locale|zlib|ctypes.*|uuid|site|sysconfig|mimetypes|tkinter.*|pyexpat.*"
    r"|xml\.parsers\.expat.*|os\.path|decimal|faulthandler|dbm.*|compression.*|lzma|distutils.*|multiprocessing\..*"
)
# What one build or distribution adds.
LOCAL = ("_sysconfigdata", "_distutils_system_mod", "sitecustomize")
# Only their existence is recorded.
UNNAMED = re.compile(r"(encodings|lib2to3|idlelib|turtledemo|pydoc_data|ensurepip|test)(\..*)?|turtle|this|antigravity")
# A module, and the C module whose names it passes on.
SYSTEM_CALLS = {
    "os": "posix",
    "signal": "_signal",
    "socket": "_socket",
    "select": "select",
    "time": "time",
    "mmap": "mmap",
}
# The modules that each system lacks.
ONLY_UNIX = "_crypt _posixshmem _posixsubprocess crypt fcntl grp posix pty pwd resource syslog termios tty"
ONLY_WINDOWS = "_msi _overlapped _winapi _wmi msilib msvcrt nt winreg winsound"
ABSENT = {
    "linux": ONLY_WINDOWS,
    "macos": f"{ONLY_WINDOWS} ossaudiodev spwd",
    "windows": f"{ONLY_UNIX} nis readline spwd",
}

PROBE = r"""
import importlib, json, os, pkgutil, re, sys, sysconfig, warnings
warnings.simplefilter("ignore")
unnamed = sys.argv[1]
library = sysconfig.get_path("stdlib")

def walk(folder, prefix):
    for _, name, is_package in pkgutil.iter_modules([folder]):
        if name.isidentifier() and name not in ("__main__", "test", "tests", "idle_test"):
            yield prefix + name
            if is_package and name not in ("idlelib", "turtledemo"):
                yield from walk(os.path.join(folder, name), prefix + name + ".")

names = {*sys.builtin_module_names, *getattr(sys, "stdlib_module_names", ()), *walk(library, "")}
names.update(walk(os.path.join(library, "lib-dynload"), ""))
found = dict.fromkeys(names)
for name in sorted(names):
    if not re.fullmatch(unnamed, name) and not re.match("_test|__|xx|_xx", name):
        try:
            importlib.import_module(name)
        except Exception:
            pass
loaded = {name: module for name, module in sys.modules.items() if name.partition(".")[0] in names}
all_names = {word for module in loaded.values() for word in dir(module)}

def serves(module, word):
    try:
        return hasattr(module, word)
    except Exception:
        return True

for name, module in loaded.items():
    if not re.fullmatch(unnamed, name):
        asked = set(getattr(module, "__all__", None) or ())
        # A __getattr__ serves names that dir() leaves out: those of another module, or those that its source spells.
        if "__getattr__" in vars(module):
            with open(getattr(module, "__file__", os.devnull), encoding="latin-1") as source:
                asked.update(all_names, re.findall(r"\w+", source.read()))
        served = [word for word in asked if serves(module, word)]
        found[name] = {"names": [*dir(module), *vars(module), *served]}
print(json.dumps([sys.version_info[1], found]))
"""


def install(folder: Path, subdir: str, version: str) -> Path:
    prefix = folder / f"{subdir}-{version}"
    if not prefix.exists():
        options = [] if subdir == "linux-64" else ["--no-deps"]
        command = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", subdir, "--no-pyc", "-p", prefix]
        subprocess.run(
            [*command, *options, f"python={version}"], check=True, env=os.environ | {"CONDA_OVERRIDE_OSX": "14"}
        )
    return prefix


def probe(python: Path) -> tuple[int, dict]:
    answer = subprocess.check_output([python, "-I", "-S", "-c", PROBE, UNNAMED.pattern], text=True)
    return json.loads(answer.splitlines()[-1])


def names_in(builds: list[tuple[int, dict]]) -> dict[str, dict[str, set[int]]]:
    """Return for each module and name the minor versions in which any build has it."""
    names = defaultdict(lambda: defaultdict(set))
    for minor, modules in builds:
        for module, facts in modules.items():
            for name in facts["names"] if facts else ():
                if name.isidentifier() and not (name.startswith("__") and name != "__version__"):
                    names[module][name].add(minor)
    return names


def span(minors: set[int]) -> str:
    return f"{min(minors)}-{max(minors)}"


def lacking_on(prefixes: list[Path], builds: list[tuple[int, dict]], newest: int) -> dict[str, str]:
    """Return the names of Linux's system calls that no binary of another system spells, and no Python there defines."""
    patterns = ("python3*.dll", "DLLs/*.pyd", "bin/python3.*[0-9]", "lib/python3.*/lib-dynload/*.so")
    binaries = b"".join(path.read_bytes() for prefix in prefixes for glob in patterns for path in prefix.glob(glob))
    names = names_in([build for build in builds if build[0] <= newest])
    lacking = {}
    for module, native in SYSTEM_CALLS.items():
        files = [
            path
            for prefix in prefixes
            for glob in ("Lib", "lib/python3*")
            for path in prefix.glob(f"{glob}/{module}.py")
        ]
        defined = set(re.findall(r"\w+(?= = )|(?<=def )\w+", "".join(path.read_text("utf-8") for path in files)))
        absent = [name for name in names[native] if name.encode() + b"\0" not in binaries and name not in defined]
        lacking[module] = " ".join(sorted(name for name in absent if not name.startswith("_")))
    return lacking


def row(module: str, builds: list[tuple[int, dict]], names: dict[str, set[int]]) -> str:
    minors = {minor for minor, modules in builds if module in modules}
    read = {minor for minor, modules in builds if modules.get(module)}
    if read != minors or (module.startswith("_") and module != "_collections_abc"):
        return f"{span(minors)} partial"
    if VARYING.fullmatch(module) and module != "builtins":
        # Only a name that all builds of one version had, and then none, is known to have been removed.
        def universal(name: str, minor: int) -> bool:
            return all(name in (modules.get(module) or {}).get("names", ()) for at, modules in builds if at == minor)

        gone = [name for name, at in names.items() if max(at) < max(minors) and universal(name, max(at))]
        names, kind = {name: {min(minors), max(names[name])} for name in gone if not name.startswith("_")}, "partial"
    else:
        kind = "whole"
    groups = defaultdict(list)
    for name in sorted(names):
        groups[span(names[name])].append(name)
    return "; ".join([f"{span(minors)} {kind}", *(" ".join([key, *groups[key]]) for key in sorted(groups))])


def main(folder: Path, further: list[Path]) -> None:
    pythons = [install(folder, "linux-64", version) / "bin/python" for version in VERSIONS] + further
    builds = [probe(python) for python in pythons]
    names = names_in(builds)
    modules = sorted({module for _, found in builds for module in found if not module.startswith(LOCAL)})
    table = {
        "oldest": int(VERSIONS[0][2:]),
        "newest": int(VERSIONS[-1][2:]),
        "modules": {module: row(module, builds, names[module]) for module in modules},
        "lacking": {},
        "absent": {system: " ".join(sorted(modules.split())) for system, modules in ABSENT.items()},
    }
    for system, (subdir, versions) in OTHER_SYSTEMS.items():
        lacking = lacking_on([install(folder, subdir, version) for version in versions], builds, int(versions[-1][2:]))
        table["lacking"][system] = {module: text for module, text in lacking.items() if text}
    TABLE.write_text(json.dumps(table, indent=0) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [Path(argument) for argument in sys.argv[2:]])
