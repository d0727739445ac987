"""A conda package's members. The list is a small part of a `.conda` file, but any content costs the whole package."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Mapping

from checks.model.members import Member, MemberList
from monitor.binaries import limits
from monitor.binaries.archives.conda import conda_info, member_content, tar_members
from monitor.binaries.archives.source import ByteSource, corruption_as_damage
from monitor.binaries.members.directory import LARGEST_TEXT, PYTHON_SUFFIXES, Batch, Directory, PackedMember

_SITE = re.compile(r"(?:lib/python[\d.]+t?/|[Ll]ib/|)site-packages/")


def read_directory(source: ByteSource) -> Directory | None:
    """List a `.conda` file from its `info` part; None if that lists no files. Raises InvalidArchive."""
    info = conda_info(source)
    if not info or not info.paths:
        return None
    with corruption_as_damage():
        files = {
            str(row.get("_path")): Member(int(str(row.get("size_in_bytes") or 0)), str(row.get("sha256") or ""))
            for row in info.paths
        }
    return Directory(MemberList(files, site_of(files)))


def read_whole(source: ByteSource, name: str, also: Collection[str]) -> tuple[Directory, Batch]:
    """Unpack a package once, for its list, its Python files and those in `also`. Raises InvalidArchive."""
    files: dict[str, Member] = {}
    batch: dict[str, PackedMember] = {}
    links: dict[str, str] = {}
    held = 0
    with corruption_as_damage():
        for tar, entry in tar_members(source, "pkg" if name.endswith(".conda") else None, lambda size: None):
            path = posixpath.normpath(entry.name)
            if entry.isdir() or path.startswith("info/"):
                continue
            if not entry.isfile():
                folder = posixpath.dirname(path) if entry.issym() else ""
                files[path], links[path] = Member(0, ""), posixpath.normpath(posixpath.join(folder, entry.linkname))
            elif (path.endswith(PYTHON_SUFFIXES) or path in also) and entry.size <= LARGEST_TEXT:
                content = member_content(tar, entry).read()
                files[path] = Member(entry.size, hashlib.sha256(content).hexdigest())
                batch[path] = PackedMember.of(content)
                held = limits.at_most(held + len(batch[path].data), limits.PYTHON, "bytes of Python")
            else:
                digest = hashlib.sha256()
                stream = member_content(tar, entry)
                while piece := stream.read(limits.MIB):
                    digest.update(piece)
                files[path] = Member(entry.size, digest.hexdigest())
    files |= {path: files[target] for path, target in links.items() if target in files}
    batch |= {path: batch[target] for path, target in links.items() if target in batch}
    return Directory(MemberList(files, site_of(files))), batch


def site_of(files: Mapping[str, Member]) -> str:
    """Return where a package's paths put site-packages. A noarch package names it alone, at the top."""
    return next((match[0] for path in files if (match := _SITE.match(path))), "site-packages/")
