"""Mach-O libraries with load commands, a symbol table and a trie of exports, and no code."""

import struct

PROCESSORS = {"arm64": 0x0100000C, "x86_64": 0x01000007}
LIBSYSTEM = "/usr/lib/libSystem.B.dylib"


def macho(
    name, *, needs="", weak_needs="", reexports="", rpaths="", defines="", uses=(), may_use="", macos=(11, 0),
    processor="arm64", stripped=False,
):  # fmt: skip
    """Build a thin dylib. Lists are separated by spaces.

    `uses` holds pairs of a symbol and the need that it is bound to, or None for any library. A `stripped` library has
    its exports in the trie only.
    """
    dylibs = [(0xC, need) for need in (LIBSYSTEM, *needs.split())]
    dylibs += [(0x80000018, need) for need in weak_needs.split()] + [(0x8000001F, need) for need in reexports.split()]
    commands = [_named(command, text, 24) for command, text in [(0xD, name), *dylibs]]
    commands += [_named(0x8000001C, folder, 12) for folder in rpaths.split()]
    commands.append(struct.pack("<6I", 0x32, 24, 1, macos[0] << 16 | macos[1] << 8, 0, 0))

    ordinals = {need: number for number, (_, need) in enumerate(dylibs, 1)} | {None: 0xFE}
    symbols = [("local", 0x0E, 0), *((symbol, 0x0F, 0) for symbol in defines.split() if not stripped)]
    symbols += [(symbol, 1, ordinals[source] << 8) for symbol, source in uses]
    symbols += [(symbol, 1, 0x140) for symbol in may_use.split()]
    rows, names = b"", b" \0"
    for symbol, kind, description in symbols:
        rows += struct.pack("<IBxH8x", len(names), kind, description)
        names += f"_{symbol}\0".encode()

    trie = _trie(defines.split()) if stripped else b""
    start = 32 + sum(map(len, commands)) + 24 + 16
    commands.append(struct.pack("<6I", 2, 24, start + len(trie), len(symbols), start + len(trie + rows), len(names)))
    commands.append(struct.pack("<4I", 0x80000033, 16, start, len(trie)))
    header = struct.pack("<8I", 0xFEEDFACF, PROCESSORS[processor], 0, 6, len(commands), start - 32, 0x80, 0)
    return header + b"".join(commands) + trie + rows + names


def universal(*slices):
    rows, position = b"", 8 + 20 * len(slices)
    for thin in slices:
        rows += struct.pack(">5I", *struct.unpack_from("<II", thin, 4), position, len(thin), 0)
        position += len(thin)
    return struct.pack(">II", 0xCAFEBABE, len(slices)) + rows + b"".join(slices)


def _named(command, text, start):
    size = start + len(text) + 8 - (start + len(text)) % 8
    return (struct.pack("<3I", command, size, start).ljust(start, b"\0") + text.encode()).ljust(size, b"\0")


def _trie(symbols):
    """The root leads by "_" to a node with an edge for each name. All those lead to one leaf."""
    edges = b"".join(symbol.encode() + b"\0\5" for symbol in symbols)
    return b"\0\1_\0\x09" + b"\2\0\0\0" + bytes([0, len(symbols)]) + edges
