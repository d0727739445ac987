"""Tells shared libraries from other files, and hands each to the parser of its format."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import IO

from checks.cuda.libraries import kernel_file_targets
from checks.model.binary import Binary, Fault, Library
from monitor.binaries import limits
from monitor.binaries.formats import elf, macho, pe
from monitor.binaries.formats.fatbin import GPU_SECTIONS
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive

# What lies under a library's name. A str is where a link leads, and None is something else that is sound.
LibraryFact = Library | Fault | str | None
_PARSERS = ((elf.MAGIC, elf.read_elf), (pe.MAGIC, pe.read_pe), (macho.MAGICS, macho.read_macho))

_MAYBE = re.compile(r"\.(so(\.\d[^/]{0,40})?|dll|pyd|dylib)$", re.IGNORECASE)
# A framework's library has no suffix, also where delocate has copied it out of its framework.
_FRAMEWORK = re.compile(r"(?:^|/)(?:([^/]+)\.framework/(?:Versions/[^/]+/)?\1|\.dylibs/[^/.]+)$")
_COMPANION = (".py", ".pyc", ".debug", ".dbg", ".hmac", ".sig", ".txt", ".json", ".a")
_SURELY = re.compile(r"\.(so(\.\d+)*|dll|pyd|dylib)$", re.IGNORECASE)
# Static archives, WebAssembly, PowerPC Mach-O, AppleDouble, linker scripts and stubs, and links that an archiver
# stored as their target's name.
_SOMETHING_ELSE = re.compile(
    rb"!<arch>|\0asm|\xfe\xed\xfa[\xce\xcf]|\x00\x05\x16\x07|\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT|--- !tapi)"
    rb"|[\w./+-]+\.(so[\d.]*|dylib)\n?\Z"
)

_NUMPY_API = b"_ARRAY_API"
# Cython checks the sizes of NumPy's types on import, even in a module that never loads its API.
_NUMPY_TYPES = (b"numpy.core.multiarray failed to import", b"flatiter\0")
# Code that knows NumPy 2 looks in `numpy._core`. A compiler may cut so short a text into pieces of eight bytes or
# less, so the class with which pybind11 tells the versions apart counts too.
_KNOWS_NUMPY2 = (b"numpy._c", b"NumpyVersion")


def named_like_library(path: str) -> bool:
    if _MAYBE.search(path):
        return not path.endswith(_COMPANION)
    return (".framework/" in path or ".dylibs/" in path) and bool(_FRAMEWORK.search(path))


def with_libraries(declared: Binary, members: Collection[str]) -> Binary:
    """Add the paths of an archive's libraries, all unread, to what it declares."""
    paths = tuple(filter(named_like_library, members))
    limits.at_most(len(paths), limits.LIBRARIES, "libraries")
    return replace(declared, paths=paths, unread=frozenset(paths), kernel_files=kernel_file_targets(members))


def with_facts(binary: Binary, found: Mapping[str, LibraryFact]) -> Binary:
    """Add what was read at some more of a package's paths. Its libraries stay in the order of those."""
    known = {library.path: library for library in binary.libraries} | dict(found)
    facts = {path: known[path] for path in binary.paths if path in known}
    return replace(
        binary,
        links={**binary.links, **{path: target for path, target in facts.items() if isinstance(target, str)}},
        libraries=tuple(fact for fact in facts.values() if isinstance(fact, Library)),
        faults=tuple(dict.fromkeys([*binary.faults, *(fact for fact in facts.values() if isinstance(fact, Fault))])),
        unread=binary.unread - facts.keys(),
    )


def read_library(file: IO[bytes], path: str) -> Library | Fault | None:
    """Read the facts of a library. Returns None for a file that is sound, but is no library."""
    image = Image(file)
    head = image.peek(0, 256)
    try:
        for magic, read in _PARSERS:
            if head.startswith(magic):
                library = read(image, path)
                return _for_numpy1(library) if library and _knows_only_numpy1(library, image) else library
    except InvalidArchive as error:
        return error.fault(path)
    if not _SURELY.search(path) or _SOMETHING_ELSE.match(head):
        return None
    if not head:  # an empty file under another name is a known way to get a wheel its platform tag
        return Fault("is empty", path) if path.rpartition("/")[2].startswith("lib") else None
    return Fault("is not a shared library: it has no ELF, PE or Mach-O header", path)


def may_hold_gpu_code(file: IO[bytes]) -> bool:
    """False only for an ELF library with no section of GPU code. It costs far less than `read_library`."""
    image = Image(file)
    try:
        return image.peek(0, 4) != elf.MAGIC or not GPU_SECTIONS.isdisjoint(elf.Elf(image).sections)
    except InvalidArchive:
        return True


def _knows_only_numpy1(library: Library, image: Image) -> bool:
    def holds(text: bytes) -> bool:
        return any(image.places(text))

    uses_numpy = library.uses_python and (holds(_NUMPY_API) or all(map(holds, _NUMPY_TYPES)))
    return uses_numpy and not any(map(holds, _KNOWS_NUMPY2))


def _for_numpy1(library: Library) -> Library:
    return replace(library, for_numpy1=True, other_slices=tuple(map(_for_numpy1, library.other_slices)))
