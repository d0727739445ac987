"""The facts of a 64-bit little-endian ELF library, read as the dynamic loader reads them."""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, takewhile

from checks.cuda.libraries import is_nccl_library
from checks.model.binary import Exports, Import, Library, digests
from monitor.binaries import limits
from monitor.binaries.formats.fatbin import KERNEL_PACK_SECTIONS, gpu_code
from monitor.binaries.formats.image import LONGEST_PATH, Image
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
LONGEST_VERSION = 255

_NCCL_BANNER = re.compile(rb"NCCL version (\d{1,3}\.\d{1,3}\.\d{1,3})(?:\+cuda(\d{1,2})\.)?")
# torch::cuda::nccl::version(), which returns the constant major << 32 | minor << 16 | patch.
_NCCL_FUNCTION = b"_ZN5torch4cuda4nccl7versionEv\0"
# [endbr64] [push rbp; mov rbp, rsp] movabs rax [pop rbp] ret
_X86_RETURN_CONSTANT = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x55\x48\x89\xe5)?\x48\xb8(.{8})\x5d?\xc3", re.DOTALL)
_ARM_RET, _ARM_BTI = 0xD65F03C0, 0xD503245F
_ARM_MOVZ_X0, _ARM_MOVK_X0 = 0xD2800000, 0xF2800000
_ARM_OPERATION = 0xFF80001F  # all but the constant and its shift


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
    elf = Elf(image)
    return elf.library(path, MACHINES[machine]) if elf.dynamic else None


class Elf:
    """Making one reads only the headers. Raises InvalidArchive."""

    def __init__(self, image: Image) -> None:
        self.image = image
        programs, sections, *counts = image.unpack("<QQ6x5H", 32, "header")
        program_size, program_count, section_size, section_count, names_index = counts
        if program_size != 56 or (section_count and section_size != 64):
            raise InvalidArchive("has a corrupt ELF header")
        limits.at_most(program_count, limits.NEEDS, "program headers")
        dynamic = self._stack_flags = None
        for kind, flags, offset, address, size in image.rows("<IIQQ8xQ16x", programs, program_count, "program headers"):
            if kind == PT_LOAD:
                image.add_segment(address, offset, size)
            elif kind == PT_GNU_STACK:
                self._stack_flags = flags
            elif kind == PT_DYNAMIC and dynamic is None:
                count = limits.at_most(size // 16, 100 * limits.NEEDS, "dynamic entries")
                dynamic = image.rows("<QQ", offset, count, "dynamic section")
        self.dynamic = list(takewhile(lambda entry: entry[0], dynamic or ()))
        if not self.dynamic and dynamic != []:  # a file of debug information has one of no size
            raise InvalidArchive("is corrupt: its dynamic section is absent or empty")
        self.tags = dict(self.dynamic)

        rows = image.rows("<II16xQQ24x", sections, section_count, "section headers") if sections else []
        self._symbols_size = next((size for _, kind, _, size in rows if kind == SHT_DYNSYM), None)
        self.sections: dict[str, tuple[int, int]] = {}
        if rows and self.dynamic and names_index != SHN_XINDEX:
            if names_index >= len(rows):
                raise InvalidArchive("is corrupt: its sections have no names")
            names = image.part(rows[names_index][2], rows[names_index][3], "section names")
            self.sections = {names.text(name): (at, size) for name, kind, at, size in rows[1:] if kind != SHT_NOBITS}

    def library(self, path: str, machine: str) -> Library:
        if not {DT_STRTAB, DT_STRSZ, DT_SYMTAB} <= self.tags.keys():
            raise InvalidArchive("is corrupt: it has no table of symbols")
        strings = self.image.part(self._table(DT_STRTAB), self.tags[DT_STRSZ], "string table")
        needs = [strings.text(value, LONGEST_PATH) for tag, value in self.dynamic if tag == DT_NEEDED]
        limits.at_most(len(needs), limits.NEEDS, "needed libraries")
        soname = strings.text(self.tags[DT_SONAME]) if DT_SONAME in self.tags else None

        needed, versions_needed = self._versions_needed(strings)
        defined = dict(self._versions_defined(strings))
        imports, exports, nccl_function = self._symbols(strings, needed, defined)
        nccl_is, nccl_cuda = _banner(self.image) if is_nccl_library(soname or path.rpartition("/")[2]) else (None, None)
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
            executable_stack=machine == "x86_64" if self._stack_flags is None else bool(self._stack_flags & PF_X),
            gpu_code=gpu_code(self.image, self.sections),
            kernel_packs=not KERNEL_PACK_SECTIONS.isdisjoint(self.sections),
            nccl_is=nccl_is,
            nccl_cuda=nccl_cuda,
            nccl_built_against=built_against(nccl_function, machine),
        )

    def _table(self, tag: int) -> int:
        return self.image.offset_of(self.tags[tag])

    def _folders(self, strings: Image, tag: int) -> tuple[str, ...]:
        folders = strings.text(self.tags[tag]).split(":") if tag in self.tags else []
        limits.at_most(len(folders), limits.NEEDS, "folders in its search path")
        return tuple(folders)

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield the offset and fields of each record in a list whose last field is the distance to the next."""
        for _ in range(limits.VERSIONS):
            *fields, distance = self.image.unpack(layout, offset, "symbol versions")
            yield offset, tuple(fields)
            if not distance:
                return
            offset += distance
        raise PastLimit(f"has more symbol versions than the limit of {limits.VERSIONS:,}")

    def _versions_needed(self, strings: Image) -> tuple[dict[int, tuple[str, str]], dict[str, list[str]]]:
        """Return the name and library of each version by its index, and by library those that may not be absent."""
        by_index, required, count = {}, defaultdict(list), 0
        for offset, (file, first) in self._chain(self._table(DT_VERNEED), "<4xIII") if DT_VERNEED in self.tags else ():
            library = strings.text(file, LONGEST_VERSION)
            for _, (flags, index, name) in self._chain(offset + first, "<4xHHII"):
                count = limits.at_most(count + 1, limits.VERSIONS, "symbol versions")
                by_index[index & VERSYM_INDEX] = (version := strings.text(name, LONGEST_VERSION)), library
                if not flags & VER_FLG_WEAK:
                    required[library].append(version)
        return by_index, required

    def _versions_defined(self, strings: Image) -> Iterator[tuple[int, str]]:
        records = self._chain(self._table(DT_VERDEF), "<2xHH6xII") if DT_VERDEF in self.tags else ()
        for offset, (flags, index, first) in records:
            if not flags & VER_FLG_BASE:
                (name,) = self.image.unpack("<I", offset + first, "symbol versions")
                yield index & VERSYM_INDEX, strings.text(name, LONGEST_VERSION)

    def _symbols(
        self, strings: Image, needed: dict[int, tuple[str, str]], defined: dict[int, str]
    ) -> tuple[tuple[Import, ...], Exports, bytes]:
        """Return imports, exports, and the code of the function that tells which NCCL it was built against."""
        image, count = self.image, self._symbol_count()
        table = image.read(self._table(DT_SYMTAB), count * SYMBOL.size, "table of symbols")
        limits.at_most(count, limits.SYMBOLS, "symbols")
        indexes = bytes(2 * count)
        if DT_VERSYM in self.tags:
            indexes = image.read(self._table(DT_VERSYM), 2 * count, "symbol versions")
        imported = []
        exported: dict[str, array[int]] = defaultdict(lambda: array("I"))  # where the names start, by version
        wanted, code = set(islice(strings.places(_NCCL_FUNCTION), 64)), b""
        rows = zip(SYMBOL.iter_unpack(table), struct.iter_unpack("<H", indexes), strict=True)
        for (name, info, section, address), (index,) in rows:
            if not name or info >> 4 == STB_LOCAL:
                continue
            if section:
                exported[defined.get(index & VERSYM_INDEX, "")].append(name)
                if name in wanted and address:
                    code = image.peek(image.offset_of(address), 32)
            elif info >> 4 != STB_WEAK:
                imported.append((name, index & VERSYM_INDEX))
                limits.at_most(len(imported), limits.IMPORTS, "imports")
        imports = tuple(Import(strings.text(name), *needed.get(index, ())) for name, index in sorted(imported))
        return imports, {version: digests(strings.names(names)) for version, names in exported.items()}, code

    def _symbol_count(self) -> int:
        """Count the symbols, by the section headers or else by the hash tables."""
        if self._symbols_size is not None:
            return int(self._symbols_size // SYMBOL.size)
        if DT_HASH in self.tags:
            return int(self.image.unpack("<4xI", self._table(DT_HASH), "hash table")[0])
        if DT_GNU_HASH not in self.tags:
            raise InvalidArchive("is corrupt: it has no hash table")
        offset = self._table(DT_GNU_HASH)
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


def _banner(image: Image) -> tuple[str | None, int | None]:
    """Find the version of a libnccl, and the major version of the CUDA that built it."""
    offset = image.search(_NCCL_BANNER, 0, image.size)
    match = None if offset is None else _NCCL_BANNER.match(image.peek(offset, 64))
    return (match[1].decode(), int(match[2]) if match[2] else None) if match else (None, None)


def built_against(code: bytes, machine: str) -> str | None:
    """Decode the version that a function returns, if all it does is to return a constant."""
    if machine == "aarch64":
        value = _arm_constant(code)
    else:
        match = _X86_RETURN_CONSTANT.match(code)
        value = int.from_bytes(match[1], "little") if match else 0
    major, minor, patch = value >> 32, value >> 16 & 0xFFFF, value & 0xFFFF
    return f"{major}.{minor}.{patch}" if 0 < major < 100 else None


def _arm_constant(code: bytes) -> int:
    value = 0
    for (word,) in struct.iter_unpack("<I", code[: len(code) // 4 * 4]):
        if word == _ARM_RET:
            return value
        if word & _ARM_OPERATION in (_ARM_MOVZ_X0, _ARM_MOVK_X0):
            shift = 16 * (word >> 21 & 3)
            value = value & ~(0xFFFF << shift) | (word >> 5 & 0xFFFF) << shift
        elif word != _ARM_BTI:
            break
    return 0
