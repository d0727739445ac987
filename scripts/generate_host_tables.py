"""Writes the tables of what a Linux machine provides: checks/linking/manylinux.json and libc_symbols.json.

It needs auditwheel, `nm`, and folders that hold glibc, musl, libgcc_s and zlib:

    pip install auditwheel
    for arch in 64 aarch64; do
        micromamba create -y -p libc/$arch -c conda-forge --platform linux-$arch --no-deps \
            sysroot_linux-$arch libgcc libzlib
    done
    apt-get download musl && dpkg -x musl_*.deb libc/musl
    python scripts/generate_host_tables.py libc
"""

import json
import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

TABLES = Path(__file__).resolve().parent.parent / "checks" / "linking"
MACHINES = ("x86_64", "aarch64")
# The libraries whose symbols are often imported with no version, and with no need that names their source.
EVERYWHERE = re.compile(r"ld-linux.*\.so\.\d|lib(c|m|mvec|dl|rt|pthread|util|anl|resolv|gcc_s|z)\.so\.\d")


def policies(kind: str) -> dict[tuple[int, ...], dict]:
    """Read auditwheel's policies of one kind, by the version of their C library, oldest first."""
    rows = json.loads((resources.files("auditwheel") / "policy" / f"{kind}-policy.json").read_text())
    return dict(sorted((tuple(map(int, row["name"].split("_")[1:])), row) for row in rows if row["name"] != "linux"))


def write(name: str, table: dict) -> None:
    """Write a table as JSON, with each set of names as one string of words."""
    (TABLES / name).write_text(json.dumps(table, indent=1, default=lambda names: " ".join(sorted(names))) + "\n")


def manylinux_table() -> dict:
    """Under `versions`, by processor and then by each policy's glibc, are the symbol versions that it first allows."""
    table: dict = {"source": f"auditwheel {metadata.version('auditwheel')}, by scripts/generate_host_tables.py"}
    for kind in ("manylinux", "musllinux"):
        table[kind] = {soname for row in policies(kind).values() for soname in row["lib_whitelist"]}
    table["versions"] = {machine: {} for machine in MACHINES}
    for machine, by_glibc in table["versions"].items():
        for (major, minor), policy in policies("manylinux").items():
            if families := policy["symbol_versions"].get(machine):
                allowed = {f"{family}_{number}" for family, numbers in families.items() for number in numbers}
                by_glibc[f"{major}.{minor}"] = allowed.difference(*by_glibc.values())
    return table


def defined_names(libraries: list[Path]) -> set[str]:
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", *libraries], text=True)
    symbols = re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)@*(\S*)$", listed, re.MULTILINE)
    return {name for name, version in symbols if version != "GLIBC_PRIVATE"}


def symbol_table(folder: Path) -> dict:
    files = [path for path in sorted(folder.rglob("*.so*")) if path.is_file()]
    glibc = defined_names([path for path in files if EVERYWHERE.fullmatch(path.name)])
    musl = defined_names([path for path in files if path.name == "libc.so" and "musl" in path.parent.name])
    if not {"printf", "inflate", "__popcountdi2"} <= glibc or "printf" not in musl:
        sys.exit(f"{folder} lacks glibc, musl, libgcc_s or zlib")
    return {"source": "scripts/generate_host_tables.py", "glibc": glibc, "only_musl": musl - glibc}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write("libc_symbols.json", symbol_table(Path(sys.argv[1])))
    write("manylinux.json", manylinux_table())
