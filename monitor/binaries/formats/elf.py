"""The facts of a 64-bit little-endian ELF library, read as the dynamic loader reads them."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from checks.cuda import nccl
from checks.model.binary import Exports, Import, Library
from monitor.binaries import limits
from monitor.binaries.formats.fatbin import GPU_SECTIONS, gpu_code, has_kernel_packs
from monitor.binaries.formats.image import Image, Strings
from monitor.binaries.formats.nccl import banner, built_against
from monitor.binaries.limits import InvalidArchive, PastLimit

MAGIC = b"\x7fELF"

MACHINES = {62: "x86_64", 183: "aarch64"}
OTHER_MACHINES = {3: "i386", 21: "ppc64", 22: "s390x", 40: "arm", 243: "riscv64", 258: "loongarch64"}
ET_DYN = 3
PT_LOAD, PT_DYNAMIC, PT_GNU_STACK, PF_X = 1, 2, 0x6474E551, 1
SHT_NOBITS, SHT_DYNSYM, SHN_XINDEX = 8, 11, 0xFFFF
DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
STB_LOCAL, STB_WEAK = 0, 2
VER_FLG_BASE, VER_FLG_WEAK, VERSYM_INDEX = 1, 2, 0x7FFF
SYMBOL = struct.Struct("<IBxHQ8x")


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int


class ElfSection(NamedTuple):
    name: int
    type: int
    offset: int
    size: int


def read_elf(image: Image, path: str) -> Library | None:
    """Read an ELF library. Raises InvalidArchive.

    Returns None for an executable, a file of debug information, and code for a GPU or a signal processor.
    """
    bits, order = image.unpack("4xBB", 0, "header")
    if bits not in (1, 2) or order not in (1, 2):
        raise InvalidArchive("has a corrupt ELF header")
    kind, machine = image.unpack("<HH" if order == 1 else ">HH", 16, "header")
    if kind == ET_DYN and machine in OTHER_MACHINES:
        return Library(path, "elf", OTHER_MACHINES[machine])
    if (bits, order, kind) != (2, 1, ET_DYN) or machine not in MACHINES:
        return None
    elf = _Elf(image)
    return elf.library(path, MACHINES[machine]) if elf.dynamic else None


def has_gpu_sections(image: Image) -> bool:
    """Tell by the names of its sections, which spares its symbols. Raises InvalidArchive."""
    return any(name in GPU_SECTIONS for name, _, _ in _Elf(image).named_sections())


class _Elf:
    def __init__(self, image: Image) -> None:
        self.image = image
        programs, sections, program_size, program_count, section_size, section_count, self._names_index = image.unpack(
            "<QQ6x5H", 32, "header"
        )
        if program_size != 56 or (section_count and section_size != 64):
            raise InvalidArchive("has a corrupt ELF header")
        count = limits.at_most(program_count, limits.NEEDS, "program headers")
        self.segments = [Segment(*row) for row in image.rows("<IIQQ8xQ16x", programs, count, "program headers")]
        for segment in self.segments:
            if segment.type == PT_LOAD and segment.size:
                image.require(segment.offset, segment.size, "code or data")
        rows = image.rows("<II16xQQ24x", sections, section_count, "section headers") if sections else []
        self.sections = [ElfSection(*row) for row in rows]
        self.dynamic = self._dynamic()
        self.tags = dict(self.dynamic)

    def library(self, path: str, machine: str) -> Library:
        if not {DT_STRTAB, DT_STRSZ, DT_SYMTAB} <= self.tags.keys():
            raise InvalidArchive("is corrupt: it has no table of symbols")
        strings = Strings(self.image.read(self._offset(self.tags[DT_STRTAB]), self.tags[DT_STRSZ], "string table"))
        needs = [strings.text(value) for tag, value in self.dynamic if tag == DT_NEEDED]
        limits.at_most(len(needs), limits.NEEDS, "needed libraries")
        limits.at_most(max(map(len, needs), default=0), 4096, "characters in the name of a needed library")
        soname = strings.text(self.tags[DT_SONAME]) if DT_SONAME in self.tags else None

        needed, defined = list(self._versions_needed(strings)), dict(self._versions_defined(strings))
        versions_needed: dict[str, list[str]] = {}
        for _, version, library, weak in needed:
            if not weak:
                versions_needed.setdefault(library, []).append(version)
        imports, exports, version_function = self._symbols(strings, {row[0]: row[1:3] for row in needed}, defined)

        stack = [segment.flags & PF_X for segment in self.segments if segment.type == PT_GNU_STACK]
        is_nccl = nccl.is_nccl_library(soname or path.rpartition("/")[2])
        nccl_is, nccl_cuda = banner(self.image) if is_nccl else (None, None)
        code = self.image.peek(self._offset(version_function), 32) if version_function else b""
        sections = list(self.named_sections())
        return Library(
            path,
            "elf",
            machine,
            soname,
            tuple(dict.fromkeys(needs)),
            rpath=self._folders(strings, DT_RPATH),
            runpath=self._folders(strings, DT_RUNPATH),
            imports=imports,
            exports=exports,
            versions_needed={library: tuple(versions) for library, versions in versions_needed.items()},
            versions_defined=tuple(defined.values()),
            executable_stack=bool(stack[-1]) if stack else machine == "x86_64",
            gpu_code=gpu_code(self.image, sections),
            kernel_packs=has_kernel_packs(sections),
            nccl_is=nccl_is,
            nccl_cuda=nccl_cuda,
            nccl_built_against=built_against(code, machine),
        )

    def _dynamic(self) -> list[tuple[int, int]]:
        segment = next((segment for segment in self.segments if segment.type == PT_DYNAMIC), None)
        if not segment:
            raise InvalidArchive("is corrupt: it has no dynamic section")
        count = limits.at_most(segment.size // 16, 100 * limits.NEEDS, "dynamic entries")
        rows = self.image.rows("<QQ", segment.offset, count, "dynamic section")
        end = next((index for index, (tag, _) in enumerate(rows) if not tag), count)
        if count and not end:
            raise InvalidArchive("is corrupt: its dynamic section is empty")
        return rows[:end]

    def _offset(self, address: int) -> int:
        for segment in self.segments:
            if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise InvalidArchive(f"is corrupt: nothing in the file has the address {address:#x}")

    def _folders(self, strings: Strings, tag: int) -> tuple[str, ...]:
        folders = strings.text(self.tags[tag]).split(":") if tag in self.tags else []
        limits.at_most(len(folders), limits.NEEDS, "folders in its search path")
        return tuple(folders)

    def named_sections(self) -> Iterator[tuple[bytes, int, int]]:
        if not self.sections or self._names_index == SHN_XINDEX:
            return
        if self._names_index >= len(self.sections):
            raise InvalidArchive("is corrupt: its sections have no names")
        table = self.sections[self._names_index]
        names = Strings(self.image.read(table.offset, table.size, "section names"))
        for section in self.sections[1:]:
            if section.type != SHT_NOBITS:
                yield names.raw(section.name), section.offset, section.size

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield the offset and fields of each record in a list whose last field is the distance to the next."""
        for _ in range(limits.VERSIONS):
            *fields, distance = self.image.unpack(layout, offset, "symbol versions")
            yield offset, tuple(fields)
            if not distance:
                return
            offset += distance
        raise PastLimit(f"has more symbol versions than the limit of {limits.VERSIONS:,}")

    def _versions_needed(self, strings: Strings) -> Iterator[tuple[int, str, str, bool]]:
        """Yield the index, name and library of each needed version, and whether it may be absent."""
        if DT_VERNEED not in self.tags:
            return
        count = 0
        for offset, (file, first) in self._chain(self._offset(self.tags[DT_VERNEED]), "<4xIII"):
            library = strings.text(file)
            for _, (flags, index, name) in self._chain(offset + first, "<4xHHII"):
                count = limits.at_most(count + 1, limits.VERSIONS, "symbol versions")
                yield index & VERSYM_INDEX, strings.text(name), library, bool(flags & VER_FLG_WEAK)

    def _versions_defined(self, strings: Strings) -> Iterator[tuple[int, str]]:
        if DT_VERDEF not in self.tags:
            return
        for offset, (flags, index, first) in self._chain(self._offset(self.tags[DT_VERDEF]), "<2xHH6xII"):
            if not flags & VER_FLG_BASE:
                yield index & VERSYM_INDEX, strings.text(*self.image.unpack("<I", offset + first, "symbol versions"))

    def _symbols(
        self, strings: Strings, needed: dict[int, tuple[str, str]], defined: dict[int, str]
    ) -> tuple[tuple[Import, ...], Exports, int | None]:
        """Return imports, exports, and the address of the function that tells which NCCL it was built against."""
        count = self._symbol_count()
        table = self.image.read(self._offset(self.tags[DT_SYMTAB]), count * SYMBOL.size, "table of symbols")
        limits.at_most(count, limits.SYMBOLS, "symbols")
        indexes = bytes(2 * count)
        if DT_VERSYM in self.tags:
            indexes = self.image.read(self._offset(self.tags[DT_VERSYM]), 2 * count, "symbol versions")
        for name in (*defined.values(), *(name for pair in needed.values() for name in pair)):
            limits.at_most(len(name), 255, "characters in a version's name")
        imports: list[Import] = []
        exported: dict[int, list[int]] = defaultdict(list)  # where the names start, by the index of their version
        wanted, version_function = strings.find(nccl.BUILT_AGAINST_FUNCTION), None
        rows = zip(SYMBOL.iter_unpack(table), struct.iter_unpack("<H", indexes), strict=True)
        for (name, info, section, address), (index,) in rows:
            if not name or info >> 4 == STB_LOCAL:
                continue
            if section:
                exported[index & VERSYM_INDEX].append(name)
                if name in wanted:
                    version_function = address
            elif info >> 4 != STB_WEAK:
                imports.append(Import(strings.text(name), *needed.get(index & VERSYM_INDEX, ())))
                limits.at_most(len(imports), limits.IMPORTS, "imports")
        groups = ((defined.get(index, ""), strings.many(names)) for index, names in exported.items())
        return tuple(imports), Exports.of(versioned=groups), version_function

    def _symbol_count(self) -> int:
        """Count the symbols, by the section headers or else by the hash tables."""
        for section in self.sections:
            if section.type == SHT_DYNSYM:
                return section.size // SYMBOL.size
        if DT_HASH in self.tags:
            return int(self.image.unpack("<4xI", self._offset(self.tags[DT_HASH]), "hash table")[0])
        if DT_GNU_HASH not in self.tags:
            raise InvalidArchive("is corrupt: it has no hash table")
        offset = self._offset(self.tags[DT_GNU_HASH])
        buckets, first, words = self.image.unpack("<III", offset, "hash table")
        offset += 16 + 8 * words
        limits.at_most(buckets, limits.SYMBOLS, "hash buckets")
        last: int = max(self.image.unpack(f"<{buckets}I", offset, "hash table"), default=0)
        if last < first:
            return int(first)
        chains = offset + 4 * (buckets - first)
        while last < limits.SYMBOLS and not self.image.unpack("<I", chains + 4 * last, "hash table")[0] & 1:
            last += 1
        return last + 1
