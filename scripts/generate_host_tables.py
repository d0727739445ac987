"""Writes the tables of what a Linux machine provides: checks/linking/manylinux.py and libc_symbols.py.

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
import textwrap
from importlib import metadata, resources
from pathlib import Path

TABLES = Path(__file__).resolve().parent.parent / "checks" / "linking"
MACHINES = ("x86_64", "aarch64")
HEADER = '"""{}\n\nWritten by scripts/generate_host_tables.py from {}.\n"""\n\n'
# The libraries whose symbols are often imported with no version, and with no need that names their source.
EVERYWHERE = re.compile(r"ld-linux.*\.so\.\d|lib(c|m|mvec|dl|rt|pthread|util|anl|resolv|gcc_s|z)\.so\.\d")


def policies(kind: str) -> dict[tuple[int, ...], dict]:
    """Read auditwheel's policies of one kind, by the version of their C library, oldest first."""
    rows = json.loads((resources.files("auditwheel") / "policy" / f"{kind}-policy.json").read_text())
    return dict(sorted((tuple(map(int, row["name"].split("_")[1:])), row) for row in rows if row["name"] != "linux"))


def words(names: set[str], indent: int = 0) -> str:
    """Write names as a string literal, wrapped to the width of the code."""
    margin = " " * indent
    text = textwrap.fill(" ".join(sorted(names)), 120, initial_indent=margin, subsequent_indent=margin)
    return f'"""\n{text}\n{margin}"""'


def manylinux_table() -> str:
    manylinux = policies("manylinux")
    text = HEADER.format("What manylinux and musllinux promise.", f"auditwheel {metadata.version('auditwheel')}")
    for name, rows in (("MANYLINUX", manylinux), ("MUSLLINUX", policies("musllinux"))):
        text += f"{name}_LIBRARIES = {words({soname for row in rows.values() for soname in row['lib_whitelist']})}\n\n"
    text += "# By processor, then by the glibc of each policy: the symbol versions that it is the first to allow.\n"
    text += "SYMBOL_VERSIONS = {\n"
    for machine in MACHINES:
        text += f'    "{machine}": {{\n'
        allowed: set[str] = set()
        for glibc, policy in manylinux.items():
            families = policy["symbol_versions"].get(machine, {})
            added = {f"{family}_{number}" for family, numbers in families.items() for number in numbers} - allowed
            allowed |= added
            if families:
                text += f"        {glibc}: {words(added, 8) if added else json.dumps('')},\n"
        text += "    },\n"
    return text + "}\n"


def defined_names(libraries: list[Path]) -> set[str]:
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", *libraries], text=True)
    symbols = re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)@*(\S*)$", listed, re.MULTILINE)
    return {name for name, version in symbols if version != "GLIBC_PRIVATE"}


def symbol_table(folder: Path) -> str:
    files = [path for path in sorted(folder.rglob("*.so*")) if path.is_file()]
    glibc = defined_names([path for path in files if EVERYWHERE.fullmatch(path.name)])
    musl = defined_names([path for path in files if path.name == "libc.so" and "musl" in path.parent.name])
    if not {"printf", "inflate", "__popcountdi2"} <= glibc or "printf" not in musl:
        sys.exit(f"{folder} lacks glibc, musl, libgcc_s or zlib")
    text = HEADER.format("The C names that glibc, musl, libgcc_s and zlib define.", "their own symbol tables")
    return f"{text}GLIBC = {words(glibc)}\n\nONLY_MUSL = {words(musl - glibc)}\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (TABLES / "libc_symbols.py").write_text(symbol_table(Path(sys.argv[1])))
    (TABLES / "manylinux.py").write_text(manylinux_table())
