"""Wheels, and pip indexes that list them."""

import hashlib
import io
import json
import re
import struct
import tarfile
import zipfile
from fnmatch import fnmatchcase
from html import escape
from urllib.parse import quote

from packaging.tags import parse_tag
from packaging.utils import canonicalize_name


def wheel_name(name, version, tag="py3-none-any"):
    return f"{name.replace('-', '_')}-{version}-{tag}.whl"


def metadata_text(name, version, requires=(), fields=None):
    lines = list(({"Metadata-Version": "2.3", "Name": name, "Version": version} | (fields or {})).items())
    lines += [("Provides-Extra", extra) for extra in sorted(set(re.findall(r"extra == .([\w-]+)", str(requires))))]
    lines += [("Requires-Dist", requirement) for requirement in requires]
    return "".join(f"{key}: {value}\n" for key, value in lines).encode()


def make_wheel(name, version, tag="py3-none-any", requires=(), members=None, fields=None):
    """The bytes of a wheel. `members` maps paths to bytes, and `fields` overrides lines of METADATA."""
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    tags = "".join(sorted(f"Tag: {each}\n" for each in parse_tag("-".join(tag.split("-")[-3:]))))
    contents = {
        f"{folder}/METADATA": metadata_text(name, version, requires, fields),
        f"{folder}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}".encode(),
        f"{folder}/RECORD": b"",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in {**(members or {}), **contents, **(members or {})}.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def zip_of_many_members(count):
    """A zip that is only a directory, with `count` entries."""
    entry = struct.pack("<4s6H3L5H2L", b"PK\1\2", *[0] * 9, 1, *[0] * 6) + b"a"
    return entry * count + struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 0, 0, len(entry) * count, 0, 0)


def make_sdist(name, version, requires=(), fields=None):
    """The bytes of a source archive that holds only its PKG-INFO."""
    content, data = metadata_text(name, version, requires, fields), io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        member = tarfile.TarInfo(f"{name}-{version}/PKG-INFO")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


class Index:
    """A simple index at `root` of a FileHost, with a find-links page at `flat`.

    With `files`, links lead to that other host. With `as_json`, project pages follow PEP 691.
    """

    def __init__(self, host, root="/simple", *, files=None, as_json=False):
        self.host, self.root, self.files, self.as_json = host, root, files or host, as_json
        self.url = host.url + root
        self.flat = f"{self.url}/all.html"
        self.projects = {}
        if as_json:
            host.headers[f"{root}/?*/"] = {"Content-Type": "application/vnd.pypi.simple.v1+json"}

    def wheel(
        self,
        name,
        version,
        tag="py3-none-any",
        requires=(),
        *,
        members=None,
        fields=None,
        sidecar=True,
        **link,
    ):
        """Lists a wheel and returns its path. `link` is as for `add`."""
        metadata = metadata_text(name, version, requires, fields) if sidecar else None
        filename = wheel_name(name, version, tag)
        return self.add(
            name,
            filename,
            lambda: make_wheel(name, version, tag, requires, members, fields),
            metadata,
            **link,
        )

    def sdist(self, name, version, requires=(), *, fields=None, **link):
        return self.add(name, f"{name}-{version}.tar.gz", make_sdist(name, version, requires, fields), **link)

    def add(
        self,
        name,
        filename,
        content,
        metadata=None,
        *,
        sha256=None,
        yanked=False,
        python=None,
        uploaded=None,
        sized=False,
    ):
        """`sha256=True` lists the true hash, and `sized` the size on a JSON page."""
        path = f"{self.root}/files/{filename}"
        self.files.files[path] = content
        if metadata is not None:
            self.files.files[f"{path}.metadata"] = metadata
        if sha256 is True:
            sha256 = hashlib.sha256(self.files.content(path)).hexdigest()
        self.projects.setdefault(canonicalize_name(name), {})[filename] = {
            "filename": filename,
            "url": ("" if self.files is self.host else self.files.url) + quote(path),
            "hashes": {"sha256": sha256} if sha256 else {},
            "core-metadata": metadata is not None and {"sha256": hashlib.sha256(metadata).hexdigest()},
            "requires-python": python,
            "yanked": yanked,
            **({"upload-time": uploaded} if uploaded else {}),
            **({"size": len(self.files.content(path))} if sized else {}),
        }
        self._publish(canonicalize_name(name))
        return path

    def remove(self, glob):
        for name, files in list(self.projects.items()):
            self.projects[name] = {file: entry for file, entry in files.items() if not fnmatchcase(file, glob)}
            self._publish(name)

    def _publish(self, name):
        pages = self.host.files
        pages[f"{self.root}/{name}/"] = lambda: self._project_page(name)
        if not self.projects[name]:
            del pages[f"{self.root}/{name}/"], self.projects[name]
        pages[f"{self.root}/all.html"] = lambda: _html(
            _anchor(e) for each in self.projects.values() for e in each.values()
        )
        pages[f"{self.root}/"] = lambda: _html(f'<a href="{each}/">{each}</a>' for each in self.projects)

    def _project_page(self, name):
        entries = list(self.projects[name].values())
        if self.as_json:
            return json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": entries}).encode()
        return _html(map(_anchor, entries))


def _anchor(entry):
    attributes = {
        "href": entry["url"] + "".join(f"#{name}={value}" for name, value in entry["hashes"].items()),
        "data-core-metadata": entry["core-metadata"] and f"sha256={entry['core-metadata']['sha256']}",
        "data-requires-python": entry["requires-python"],
        "data-upload-time": entry.get("upload-time"),
        "data-yanked": entry["yanked"] and "withdrawn",
    }
    listed = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {listed}>{escape(entry['filename'])}</a><br>"


def _html(lines):
    return "\n".join(["<!DOCTYPE html>", "<html><body>", *lines, "</body></html>", ""]).encode()
