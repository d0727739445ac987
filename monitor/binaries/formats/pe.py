"""The facts of a Windows DLL: the DLLs that it imports, and its GPU code."""

from typing import NamedTuple

from checks.model.binary import Library
from monitor.binaries import limits
from monitor.binaries.formats.fatbin import gpu_code
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive

MAGIC = b"MZ"

MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
PE32_PLUS = 0x20B
MAX_NAME = 260


class Section(NamedTuple):
    name: bytes
    address: int
    offset: int
    size: int


def read_pe(image: Image, path: str) -> Library | None:
    """None for another processor's. Raises InvalidArchive."""
    (start,) = image.unpack("<I", 0x3C, "header")
    signature, machine, section_count, optional_size, kind = image.unpack("<4sHH12xH2xH", start, "header")
    if signature != b"PE\0\0":
        raise InvalidArchive("has a corrupt PE header")
    if machine not in MACHINES or kind != PE32_PLUS:
        return None
    sections = []
    count = limits.at_most(section_count, limits.NEEDS, "sections")
    for name, virtual, address, raw, offset in image.rows("<8s4I16x", start + 24 + optional_size, count, "sections"):
        image.require(offset if raw else 0, raw, "code or data")
        sections.append(Section(name.rstrip(b"\0"), address, offset, min(virtual or raw, raw)))
    directories, imports = image.unpack("<108xI8xI", start + 24, "header")
    return Library(
        path,
        "pe",
        MACHINES[machine],
        needs=_imported(image, sections, imports) if directories > 1 and imports else (),
        gpu_code=gpu_code(image, [(section.name, section.offset, section.size) for section in sections]),
    )


def _imported(image: Image, sections: list[Section], table: int) -> tuple[str, ...]:
    """Delay-loaded DLLs are in another table, and not needed to load."""
    names: list[str] = []
    start = _offset(sections, table)
    while address := image.unpack("<12xI4x", start + 20 * len(names), "import table")[0]:
        name, ended, _ = image.peek(_offset(sections, address), MAX_NAME).partition(b"\0")
        if not ended:
            raise InvalidArchive("is corrupt: the name of an imported DLL has no end")
        names.append(name.decode(errors="replace"))
        limits.at_most(len(names), limits.NEEDS, "imported DLLs")
    return tuple(dict.fromkeys(names))


def _offset(sections: list[Section], address: int) -> int:
    for section in sections:
        if 0 <= address - section.address < section.size:
            return section.offset + address - section.address
    raise InvalidArchive(f"is corrupt: nothing in the file has the address {address:#x}")
