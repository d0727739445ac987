"""The facts of a macOS library, thin or universal, read as dyld reads them."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from checks.model.binary import Import, Library, digests
from monitor.binaries import limits
from monitor.binaries.formats.image import LONGEST_PATH, Image
from monitor.binaries.limits import InvalidArchive

MACHINES = {0x01000007: "x86_64", 0x0100000C: "aarch64"}
OTHER_MACHINES = {7: "i386", 12: "arm"}
MH_MAGIC, MH_MAGIC_64 = 0xFEEDFACE, 0xFEEDFACF
SLICE_ROWS = {b"\xca\xfe\xba\xbe": ">8xII4x", b"\xca\xfe\xba\xbf": ">8xQQ8x"}  # offset and size
MAGICS = (*SLICE_ROWS, MH_MAGIC.to_bytes(4, "little"), MH_MAGIC_64.to_bytes(4, "little"))
MOST_SLICES = 16
MH_DYLIB, MH_BUNDLE, MH_TWOLEVEL = 6, 8, 0x80

LC_REQ_DYLD = 0x80000000  # left out of the commands below
LC_SYMTAB, LC_DYSYMTAB, LC_SEGMENT_64, LC_RPATH, LC_ID_DYLIB = 0x2, 0xB, 0x19, 0x1C, 0xD
LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LOAD_UPWARD_DYLIB = 0xC, 0x18, 0x1F, 0x23
LC_DYLD_INFO, LC_DYLD_EXPORTS_TRIE, LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION = 0x22, 0x33, 0x24, 0x32
DYLIB_COMMANDS = (LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LOAD_UPWARD_DYLIB)
PLATFORM_MACOS = 1

N_UNDEFINED_EXTERNAL, N_EXT, N_STAB = 0x01, 0x01, 0xE0
N_WEAK_REF, N_REF_TO_WEAK, MAX_LIBRARY_ORDINAL = 0x40, 0x80, 0xFD


def read_macho(image: Image, path: str) -> Library | None:
    """Read a dylib or bundle, with all its slices. Returns None for any other Mach-O file. Raises InvalidArchive."""
    parts = [image]
    if row := SLICE_ROWS.get(image.peek(0, 4)):
        count = limits.at_most(image.unpack(">I", 4, "header")[0], MOST_SLICES, "slices")
        parts = [image.part(offset, size, "slices") for offset, size in image.rows(row, 8, count, "list of slices")]
        if sum(part.size for part in parts) > image.size:
            raise InvalidArchive("is corrupt: its slices overlap")
    try:
        slices = [library for part in parts if (library := _read_slice(part, path))]
    except (struct.error, IndexError, ValueError):
        raise InvalidArchive("is corrupt: a load command or its table of exports is cut short") from None
    return replace(slices[0], other_slices=tuple(slices[1:])) if slices else None


def _read_slice(image: Image, path: str) -> Library | None:
    magic, processor, kind, count, size, flags = image.unpack("<II4x4I", 0, "header")
    if magic not in (MH_MAGIC, MH_MAGIC_64) or kind not in (MH_DYLIB, MH_BUNDLE):
        return None
    if magic != MH_MAGIC_64 or processor not in MACHINES:
        return Library(path, "macho", OTHER_MACHINES[processor]) if processor in OTHER_MACHINES else None

    commands: dict[int, list[bytes]] = defaultdict(list)
    dylibs: list[tuple[int, str]] = []  # in order, since an import names its library by position
    for command, body in _commands(image.read(32, size, "load commands"), count):
        commands[command].append(body)
        if command in DYLIB_COMMANDS:
            dylibs.append((command, _name(body)))
    limits.at_most(len(dylibs), limits.NEEDS, "needed libraries")
    limits.at_most(len(commands[LC_RPATH]), limits.NEEDS, "folders in its search path")
    for body in commands[LC_SEGMENT_64]:
        image.add_segment(*struct.unpack_from("<Q8xQQ", body, 24))

    def needed(*kinds: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for command, name in dylibs if command in kinds))

    imports, defined = _symbols(image, commands, [name for _, name in dylibs] if flags & MH_TWOLEVEL else [])
    trie = _export_trie(image, commands)
    return Library(
        path,
        "macho",
        MACHINES[processor],
        next(map(_name, commands[LC_ID_DYLIB]), None),
        needed(LC_LOAD_DYLIB, LC_REEXPORT_DYLIB, LC_LOAD_UPWARD_DYLIB),
        rpath=tuple(map(_name, commands[LC_RPATH])),
        imports=imports,
        exports={"": digests(name.removeprefix(b"_") for name in (_trie_names(trie) if trie else defined))},
        weak_needs=needed(LC_LOAD_WEAK_DYLIB),
        reexports=needed(LC_REEXPORT_DYLIB),
        minimum_macos=_minimum_macos(commands),
    )


def _commands(table: bytes, count: int) -> Iterator[tuple[int, bytes]]:
    position = 0
    for _ in range(limits.at_most(count, 10 * limits.NEEDS, "load commands")):
        command, size = struct.unpack_from("<II", table, position)
        if size < 8 or position + size > len(table):
            raise InvalidArchive("is corrupt: a load command has an impossible size")
        yield command & ~LC_REQ_DYLD, table[position : position + size]
        position += size


def _name(command: bytes) -> str:
    name = command[struct.unpack_from("<I", command, 8)[0] :].partition(b"\0")[0]
    limits.at_most(len(name), LONGEST_PATH, "characters in the name of a library or folder")
    return name.decode(errors="replace")


def _minimum_macos(commands: dict[int, list[bytes]]) -> tuple[int, ...]:
    builds = (struct.unpack_from("<II", body, 8) for body in commands[LC_BUILD_VERSION])
    versions = [version for platform, version in builds if platform == PLATFORM_MACOS]
    versions += [struct.unpack_from("<I", body, 8)[0] for body in commands[LC_VERSION_MIN_MACOSX]]
    return (versions[0] >> 16, versions[0] >> 8 & 0xFF) if versions else ()


def _symbols(
    image: Image, commands: dict[int, list[bytes]], dylibs: list[str]
) -> tuple[tuple[Import, ...], Iterator[bytes]]:
    """Return the imports and the defined names in the symbol table, which has local and debugging names first."""
    if not commands[LC_SYMTAB]:
        return (), iter(())
    table, count, names, names_size = struct.unpack_from("<4I", commands[LC_SYMTAB][0], 8)
    first = min(count, struct.unpack_from("<I", commands[LC_DYSYMTAB][0], 16)[0]) if commands[LC_DYSYMTAB] else 0
    count = limits.at_most(count - first, limits.SYMBOLS, "symbols")
    rows = image.read(table + 16 * first, 16 * count, "table of symbols")
    strings = image.part(names, names_size, "string table")
    imported, defined = [], []
    for name, kind, description in struct.iter_unpack("<IBxH8x", rows):
        if not name or kind & N_STAB or not kind & N_EXT:
            continue
        if kind != N_UNDEFINED_EXTERNAL:
            defined.append(name)
        elif not description & (N_WEAK_REF | N_REF_TO_WEAK):
            imported.append((name, description >> 8))
            limits.at_most(len(imported), limits.IMPORTS, "imports")
    sources = dict(enumerate(dylibs[:MAX_LIBRARY_ORDINAL], 1))
    imports = (Import(strings.text(name).removeprefix("_"), None, sources.get(of)) for name, of in sorted(imported))
    return tuple(imports), strings.names(defined)


def _export_trie(image: Image, commands: dict[int, list[bytes]]) -> bytes:
    places = [struct.unpack_from("<II", body, 8) for body in commands[LC_DYLD_EXPORTS_TRIE]]
    places += [struct.unpack_from("<II", body, 40) for body in commands[LC_DYLD_INFO]]
    return image.read(places[0][0], places[0][1], "table of exports") if places else b""


def _trie_names(trie: bytes) -> Iterator[bytes]:
    """Yield the names that dyld binds to. `strip` removes them from the symbol table, but never from the trie."""
    pending, name_bytes, nodes_left = [(0, b"")], 0, min(len(trie), 2 * limits.SYMBOLS)
    while pending:
        position, prefix = pending.pop()
        size, position = (trie[position], position + 1) if trie[position] < 0x80 else _uleb128(trie, position)
        if size:
            yield prefix
        if not (children := trie[position + size]):
            continue
        position, nodes_left = position + size + 1, nodes_left - children
        if nodes_left < 0:
            raise InvalidArchive("is corrupt: its table of exports loops, or has more symbols than the limit")
        for _ in range(children):
            end = trie.index(0, position)
            name = prefix + trie[position:end]
            name_bytes += len(name)
            child, position = _uleb128(trie, end + 1)
            pending.append((child, name))
        limits.at_most(name_bytes, limits.NAMES, "bytes of names")


def _uleb128(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[position]) > 0x7F and shift < 63:
        value |= (byte - 0x80) << shift
        position, shift = position + 1, shift + 7
    return value | byte << shift, position + 1
