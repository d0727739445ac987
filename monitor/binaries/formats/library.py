"""Tells shared libraries from other files, and hands each to the parser of its format."""

import re
from dataclasses import replace
from typing import IO

from checks.model.binary import Fault, Library
from monitor.binaries.formats import elf, macho, pe
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive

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

_NUMPY_API = re.compile(rb"_ARRAY_API")
# Cython checks the sizes of NumPy's types on import, even in a module that never loads its API.
_NUMPY_TYPES = (re.compile(rb"numpy\.core\.multiarray failed to import"), re.compile(rb"flatiter\0"))
# Code that knows NumPy 2 looks in `numpy._core`. A compiler may cut so short a text into pieces of eight bytes or
# less, so the class with which pybind11 tells the versions apart counts too.
_KNOWS_NUMPY2 = (re.compile(rb"numpy\._c"), re.compile(rb"NumpyVersion"))


def named_like_library(path: str) -> bool:
    if _MAYBE.search(path):
        return not path.endswith(_COMPANION)
    return (".framework/" in path or ".dylibs/" in path) and bool(_FRAMEWORK.search(path))


def read_library(file: IO[bytes], path: str) -> Library | Fault | None:
    """Read the facts of a library. Returns None for a file that is sound, but is no library."""
    image = Image(file)
    head = image.peek(0, 256)
    try:
        if head.startswith(elf.MAGIC):
            return _with_numpy_version(elf.read_elf(image, path), image)
        if head.startswith(pe.MAGIC):
            return _with_numpy_version(pe.read_pe(image, path), image)
        if macho.MAGIC.match(head):
            return _with_numpy_version(macho.read_macho(image, path), image)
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
        return not image.peek(0, 4).startswith(elf.MAGIC) or elf.has_gpu_sections(image)
    except InvalidArchive:
        return True


def _with_numpy_version(library: Library | None, image: Image) -> Library | None:
    def holds(text: re.Pattern[bytes]) -> bool:
        return image.search(text, 0, image.size) is not None

    if not (library and library.uses_python):
        return library
    if not (holds(_NUMPY_API) or all(map(holds, _NUMPY_TYPES))) or any(map(holds, _KNOWS_NUMPY2)):
        return library
    other_slices = tuple(replace(other, for_numpy1=True) for other in library.other_slices)
    return replace(library, for_numpy1=True, other_slices=other_slices)
