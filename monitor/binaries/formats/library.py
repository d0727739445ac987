"""Tells shared libraries from other files, and hands each to the parser of its format."""

import re
from typing import IO

from checks.model.binary import Fault, Library
from monitor.binaries.formats import elf, pe
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive

_MAYBE = re.compile(r"\.(so(\.\d[^/]{0,40})?|dll|pyd)$", re.IGNORECASE)
_COMPANION = (".py", ".pyc", ".debug", ".dbg", ".hmac", ".sig", ".txt", ".json", ".a")
_SURELY = re.compile(r"\.(so(\.\d+)*|dll|pyd)$", re.IGNORECASE)
# Mach-O, static archives, WebAssembly, linker scripts, and links that an archiver stored as their target's name.
_SOMETHING_ELSE = re.compile(
    rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]|!<arch>|\0asm|\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)"
    rb"|[\w./+-]+\.so[\d.]*\n?\Z"
)


def named_like_library(path: str) -> bool:
    return bool(_MAYBE.search(path)) and not path.endswith(_COMPANION)


def read_library(file: IO[bytes], path: str) -> Library | Fault | None:
    """None for a file that is sound, but is no library for a platform read here."""
    image = Image(file)
    head = image.peek(0, 256)
    try:
        if head.startswith(elf.MAGIC):
            return elf.read_elf(image, path)
        if head.startswith(pe.MAGIC):
            return pe.read_pe(image, path)
    except InvalidArchive as error:
        return Fault(str(error), path)
    if not head:  # an empty file under another name is a known way to get a wheel its platform tag
        return Fault("is empty", path) if path.rpartition("/")[2].startswith("lib") else None
    if _SOMETHING_ELSE.match(head) or not _SURELY.search(path):
        return None
    return Fault("is not a shared library: it has neither an ELF nor a PE header", path)
