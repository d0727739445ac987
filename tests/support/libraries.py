"""Shared libraries and conda packages, small but real. ELF files are built with gcc; the rest is packed here."""

import bz2
import io
import json
import platform
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

import pytest

from monitor.compat import zstd

NCCL_2_18 = "ncclGetVersion ncclAllReduce ncclCommSplit"
NCCL_2_19 = f"{NCCL_2_18} ncclCommRegister"


def container(targets, payload=b"\1" * 16, header_size=72):
    """One fatbin container. `targets` is like "sm_80 sm_90a compute_90"."""
    body = bytearray()
    for target in targets.split():
        kind, number = target.split("_")
        entry = bytearray(header_size)
        struct.pack_into("<HHIQ", entry, 0, {"compute": 1, "sm": 2, "lto": 8}[kind], 0x101, header_size, len(payload))
        struct.pack_into("<I", entry, 28, int(number.strip("af")))
        struct.pack_into("<Q", entry, 40, {"a": 1 << 20, "f": 1 << 21}.get(number[-1], 0) | 0x10)
        body += entry + payload
    return b"\x50\xed\x55\xba\x01\x00\x10\x00" + len(body).to_bytes(8, "little") + body


def bundle(targets, version=None, method=1):
    """One offload bundle for AMD targets, compressed if `version` is that of a compressed format."""
    names = [b"host-x86_64-unknown-linux--", *(f"hipv4-amdgcn-amd-amdhsa--{t}".encode() for t in targets.split())]
    start = 32 + sum(24 + len(name) for name in names)
    rows = b"".join(struct.pack("<3Q", start + 8 * n, 8, len(name)) + name for n, name in enumerate(names))
    data = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + rows + b"kernels!" * len(names)
    if version:
        packed = zstd.compress(data) if method else zlib.compress(data)
        sizes = {
            1: struct.pack("<I", len(data)),
            2: struct.pack("<II", 24 + len(packed), len(data)),
            3: struct.pack("<QQ", 32 + len(packed), len(data)),
        }
        data = b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed
    return data + bytes(-len(data) % 64)


@cache
def elf(
    soname, *, defines="", uses="", may_use="", needs=(), rpath="", runpath="", gpus="", sections=(), version="",
    code="", flags="",
):  # fmt: skip
    """A library for x86-64. Lists of symbols and of flags are separated by spaces.

    `needs` holds sonames, or pairs of a soname and the library to link against. `version` is given to all that it
    defines. `sections` holds pairs of a name and bytes, and `code` is further C.
    """
    if not shutil.which("gcc") or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("building test libraries needs gcc on Linux x86-64")
    lines = [f"void {name}(void) {{}}" for name in defines.split()]
    lines += [f"extern void {name}(void);" for name in uses.split()]
    lines += [f"extern void {name}(void) __attribute__((weak));" for name in may_use.split()]
    lines += [f"__attribute__((used)) static void *wanted[] = {{0, {', '.join((*uses.split(), *may_use.split()))}}};"]
    for name, data in (*sections, *([(".nv_fatbin", container(gpus) * 2)] if gpus else [])):
        lines.append(rf'__asm__(".pushsection {name},\"a\"\n.byte {",".join(map(str, data))}\n.popsection");')
    options = ["-shared", "-fPIC", "-fno-builtin", "-w", f"-Wl,-soname={soname}", "-Wl,--no-as-needed", *flags.split()]
    if rpath or runpath:
        options.append(f"-Wl,--{'enable' if runpath else 'disable'}-new-dtags,-rpath={runpath or rpath}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "source.c").write_text("\n".join([*lines, code]))
        if version:
            (folder / "versions").write_text(f"{version} {{ global: *; }};")
            options.append("-Wl,--version-script=versions")
        for number, need in enumerate(needs):
            (folder / f"{number}.so").write_bytes(elf(need) if isinstance(need, str) else need[1])
            options.append(f"./{number}.so")
        subprocess.run(["gcc", "source.c", "-o", "result", *options], cwd=folder, check=True, capture_output=True)
        return (folder / "result").read_bytes()


def nccl(version, defines=None):
    defines = defines or (NCCL_2_18 if version < "2.19" else NCCL_2_19)
    return elf("libnccl.so.2", defines=defines, code=f'const char *banner = "NCCL version {version}+cuda12.2";')


def built_against(major, minor, patch):
    """C for the function in which PyTorch keeps the version of its NCCL headers."""
    name = "_ZN5torch4cuda4nccl7versionEv"
    return rf'__asm__(".text\n.globl {name}\n{name}: movabs ${major << 32 | minor << 16 | patch}, %rax\nret");'


def pe(imports="", gpus="", machine=0x8664, exports=""):
    """A 64-bit DLL with one section for its tables and one for GPU code. An import is `a.dll` or `a.dll:one,two`."""
    table_address, dlls = 0x5000, imports.split()
    table = bytearray(20 * (len(dlls) + 1))

    def append(data):
        table.extend(data)
        return table_address + len(table) - len(data)

    for number, text in enumerate(dlls):
        name, _, symbols = text.partition(":")
        entries = [append(b"\0\0" + symbol.encode() + b"\0") for symbol in symbols.split(",") if symbol]
        lookups = append(struct.pack(f"<{len(entries) + 2}Q", 1 << 63 | 7, *entries, 0))  # one by ordinal
        struct.pack_into("<I8xI", table, 20 * number, lookups, append(name.encode() + b"\0"))
    names = [append(symbol.encode() + b"\0") for symbol in exports.split()]
    export_table = append(struct.pack("<24xI4xI4x", len(names), append(struct.pack(f"<{len(names)}I", *names))))
    sections = [(b".rdata", table_address, bytes(table))]
    if gpus:
        sections.append((b".nv_fatb", 0x9000, container(gpus) + bytes(8) + container(gpus)))
    image = bytearray(0x200)
    image[:2], image[0x3C] = b"MZ", 0x40
    struct.pack_into("<4sHH12xH2xH", image, 0x40, b"PE", machine, len(sections), 240, 0x20B)
    struct.pack_into("<II4xII", image, 0x40 + 24 + 108, 16, export_table, table_address, len(table))
    for number, (name, address, data) in enumerate(sections):
        padded = data + b"\xcc" * (-len(data) % 0x200)
        struct.pack_into("<8s4I", image, 0x148 + 40 * number, name, len(data), address, len(padded), len(image))
        image += padded
    return bytes(image)


def tar(members):
    """A member that is a str is a symbolic link to it."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for path, content in members.items():
            info = tarfile.TarInfo(path)
            if isinstance(content, tarfile.TarInfo):
                archive.addfile(content)
            elif isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def conda_package(file, members, depends=(), **fields):
    """The bytes of a package in the format that the name of `file` ends in."""
    stem = file.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = stem.rsplit("-", 2)
    index = {"name": name, "version": version, "build": build, "subdir": "linux-64", "depends": list(depends), **fields}
    info = {
        "info/index.json": json.dumps(index).encode(),
        "info/paths.json": json.dumps({"paths": [{"_path": path} for path in members]}).encode(),
    }
    if file.endswith(".tar.bz2"):
        return bz2.compress(tar(info | members), 1)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"pkg-{stem}.tar.zst", zstd.compress(tar(members)))
        archive.writestr(f"info-{stem}.tar.zst", zstd.compress(tar(info)))
    return data.getvalue()
