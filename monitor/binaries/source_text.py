"""The text of a member, and the name under which what is learned from it is kept."""

import io
import tokenize

from checks.model.members import MemberList
from monitor.binaries.package_file import PackageFile


def content_key(file: PackageFile, members: MemberList, path: str) -> str | None:
    """Name a member's content alike in all files of its project. None if it may be edited.

    The project is part of the key because a CRC is easy to forge.
    """
    if file.is_editable:
        return None
    size, checksum = members.files[path]
    return member_key(file.name, path.removeprefix(members.site), size, checksum or file.key)


def member_key(project: str, path: str, size: int, checksum: str) -> str:
    return f"{project} {path!a} {size} {checksum}"


def decode_source(content: bytes) -> str:
    """Decode as Python would, by the byte order mark or a coding line, with one kind of line end."""
    try:
        text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0], "replace")
    except (SyntaxError, LookupError, UnicodeError):
        text = content.decode(errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
