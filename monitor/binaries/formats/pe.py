"""The facts of a Windows DLL: the names that it imports and exports, and its GPU code."""

from collections.abc import Iterator
from typing import NamedTuple

from checks.model.binary import Exports, Import, Library
from monitor.binaries import limits
from monitor.binaries.formats.fatbin import gpu_code, has_kernel_packs
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive

MAGIC = b"MZ"

MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
OTHER_MACHINES = {0x14C: "i386", 0x1C4: "arm"}
PE32_PLUS = 0x20B
BY_ORDINAL = 1 << 63
NAME_LENGTHS = (260, 4200, 1 << 16)  # tried in turn, since most names are short
MOST_SECTIONS = 96  # as the format's specification has it
MOST_EXPORTS = 1 << 16  # each has an ordinal of 16 bits


class PeSection(NamedTuple):
    name: bytes
    address: int
    offset: int
    size: int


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
    dll = _Dll(image, start + 24 + optional_size, limits.at_most(section_count, MOST_SECTIONS, "sections"))
    sections = [(section.name, section.offset, section.size) for section in dll.sections]
    directories, export_table, import_table = image.unpack("<108xII4xI", start + 24, "header")
    imported = list(dll.imported(import_table)) if directories > 1 and import_table else []
    return Library(
        path,
        "pe",
        MACHINES[machine],
        needs=tuple(dict.fromkeys(name for name, _ in imported)),
        imports=tuple(Import(symbol, None, name) for name, symbols in imported for symbol in symbols),
        exports=Exports.of(dll.exported(export_table if directories else 0)),
        gpu_code=gpu_code(image, sections),
        kernel_packs=has_kernel_packs(sections),
    )


class _Dll:
    def __init__(self, image: Image, section_table: int, section_count: int) -> None:
        self._image = image
        self._imports = self._name_bytes = self._kept_bytes = 0
        self.sections = []
        for name, virtual, address, raw, offset in image.rows("<8s4I16x", section_table, section_count, "sections"):
            image.require(offset if raw else 0, raw, "code or data")
            self.sections.append(PeSection(name.rstrip(b"\0"), address, offset, min(virtual or raw, raw)))

    def imported(self, table: int) -> Iterator[tuple[str, list[str]]]:
        """Yield each imported DLL with the names taken from it. Delay-loaded DLLs are not needed to load."""
        start = self._offset(table)
        for number in range(limits.NEEDS + 1):
            lookups, name, addresses = self._image.unpack("<I8xII", start + 20 * number, "import table")
            if not name:
                return
            limits.at_most(number + 1, limits.NEEDS, "imported DLLs")
            yield self._text(name), list(self._symbols(lookups or addresses))

    def exported(self, table: int) -> Iterator[bytes]:
        count, names = self._image.unpack("<24xI4xI", self._offset(table), "export table") if table else (0, 0)
        if limits.at_most(count, MOST_EXPORTS, "exported names"):
            for (address,) in self._image.rows("<I", self._offset(names), count, "export table"):
                yield self._name(address)

    def _symbols(self, table: int) -> Iterator[str]:
        """Yield the names in one DLL's lookup table. Imports by ordinal have none."""
        position = self._offset(table) if table else None
        while position is not None and (entry := self._image.unpack("<Q", position, "import table")[0]):
            self._imports = limits.at_most(self._imports + 1, limits.IMPORTS, "imports")
            if not entry & BY_ORDINAL:
                yield self._text(entry + 2)
            position += 8

    def _text(self, address: int) -> str:
        name = self._name(address)
        self._kept_bytes = limits.at_most(self._kept_bytes + len(name), limits.KEPT_NAMES, "bytes of imported names")
        return name.decode(errors="replace")

    def _name(self, address: int) -> bytes:
        for size in NAME_LENGTHS:
            name, ended, _ = self._image.peek(self._offset(address), size).partition(b"\0")
            if ended:
                self._name_bytes = limits.at_most(self._name_bytes + len(name), limits.NAMES, "bytes of names")
                return name
        raise InvalidArchive("is corrupt: an imported or exported name has no end")

    def _offset(self, address: int) -> int:
        for section in self.sections:
            if 0 <= address - section.address < section.size:
                return section.offset + address - section.address
        raise InvalidArchive(f"is corrupt: nothing in the file has the address {address:#x}")
