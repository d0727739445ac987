"""The facts of a Windows DLL: the names that it imports and exports, and its GPU code."""

from collections.abc import Iterator
from itertools import count

from checks.model.binary import Import, Library, digests
from monitor.binaries import limits
from monitor.binaries.formats.fatbin import KERNEL_PACK_SECTIONS, gpu_code
from monitor.binaries.formats.image import LONGEST_PATH, Image
from monitor.binaries.limits import InvalidArchive

MAGIC = b"MZ"

MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
OTHER_MACHINES = {0x14C: "i386", 0x1C4: "arm"}
PE32_PLUS = 0x20B
BY_ORDINAL = 1 << 63
MOST_SECTIONS = 96  # as the format's specification has it
MOST_EXPORTS = 1 << 16  # each has an ordinal of 16 bits


def read_pe(image: Image, path: str) -> Library | None:
    """Read a DLL. Returns None if its processor is unknown. Raises InvalidArchive."""
    (start,) = image.unpack("<I", 0x3C, "header")
    signature, machine, section_count, optional_size, kind = image.unpack("<4sHH12xH2xH", start, "header")
    if signature != b"PE\0\0":
        raise InvalidArchive("has a corrupt PE header")
    if machine in OTHER_MACHINES:
        return Library(path, "pe", OTHER_MACHINES[machine])
    if machine not in MACHINES or kind != PE32_PLUS:
        return None
    limits.at_most(section_count, MOST_SECTIONS, "sections")
    sections, rows = {}, image.rows("<8s4I16x", start + 24 + optional_size, section_count, "sections")
    for name, virtual, address, raw, offset in rows:
        image.require(offset if raw else 0, raw, "code or data")  # with its padding
        image.add_segment(address, offset, size := min(virtual or raw, raw))
        sections[name.rstrip(b"\0").decode(errors="replace")] = offset, size
    directories, export_table, import_table = image.unpack("<108xII4xI", start + 24, "header")
    dlls = list(_dlls(image, import_table)) if directories > 1 and import_table else []
    return Library(
        path,
        "pe",
        MACHINES[machine],
        needs=tuple(dict.fromkeys(name for name, _ in dlls)),
        imports=tuple(Import(image.text(name), None, dll) for name, dll in sorted(_imported(image, dlls))),
        exports={"": digests(image.names(_exported(image, export_table)))} if directories and export_table else {},
        gpu_code=gpu_code(image, sections),
        kernel_packs=not KERNEL_PACK_SECTIONS.isdisjoint(sections),
    )


def _dlls(image: Image, table: int) -> Iterator[tuple[str, int]]:
    """Yield each imported DLL with the address of its lookup table. Delay-loaded DLLs are not needed to load."""
    for number, position in enumerate(count(image.offset_of(table), 20), 1):
        lookups, name, addresses = image.unpack("<I8xII", position, "import table")
        if not name:
            return
        limits.at_most(number, limits.NEEDS, "imported DLLs")
        yield image.text(image.offset_of(name), LONGEST_PATH), lookups or addresses


def _imported(image: Image, dlls: list[tuple[str, int]]) -> Iterator[tuple[int, str]]:
    """Yield the offset of each imported name, with its DLL. Imports by ordinal have none."""
    entries = count(1)
    for dll, table in dlls:
        positions = count(image.offset_of(table), 8) if table else None
        while positions and (entry := image.unpack("<Q", next(positions), "import table")[0]):
            limits.at_most(next(entries), limits.IMPORTS, "imports")
            if not entry & BY_ORDINAL:
                yield image.offset_of(entry + 2), dll


def _exported(image: Image, table: int) -> list[int]:
    """Return the offsets of the exported names."""
    number, names = image.unpack("<24xI4xI", image.offset_of(table), "export table")
    limits.at_most(number, MOST_EXPORTS, "exported names")
    rows = image.rows("<I", image.offset_of(names), number, "export table") if number else []
    return [image.offset_of(address) for (address,) in rows]
