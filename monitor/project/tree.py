"""The project's own package, as a build whose files are its source tree."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name
from packaging.version import Version

from checks.model.build import Build, Origin
from monitor.project.declared import ProjectFiles

VERSION = "0"


@dataclass(frozen=True)
class _FitsAll:
    platforms: frozenset[str] = frozenset()
    pythons: frozenset[str] = frozenset()
    stable_abi: bool = False

    def admits(self, platform: str, python: str) -> bool:
        return True


_ORIGIN = Origin("the project", "file:///", own=False)


def find_package(declared: ProjectFiles, imports: Sequence[str]) -> tuple[Build | None, tuple[str, ...]]:
    """Find the tree that holds the package of the project's name, or one that `imports` names; and the former."""
    folder, names = declared.folder, list(filter(None, [declared.name, declared.folder.name]))
    named = [re.sub(r"[-.]+", "_", name).lower() for name in names]
    wanted = [module.partition(".")[0] for module in imports]
    for root in (folder / "src", folder):
        tops = top_level(root)
        modules = [top for name in named for top in tops if top.lower().replace("_", "") == name.replace("_", "")][:1]
        if found := [*modules, *(top for top in wanted if top in tops)]:
            name, digest = canonicalize_name(names[0]), _digest([tops[top] for top in found])
            link = root.resolve().as_uri()
            build = Build(name, VERSION, name, link, _ORIGIN, _FitsAll(), Version(VERSION), root, digest=digest)
            return build, tuple(modules)
    return None, ()


def tree_of(build: Build) -> Path | None:
    """Return the folder that holds the project's package, if the build is that."""
    return Path(url2pathname(urlsplit(build.link).path)) if build.origin is _ORIGIN else None


def top_level(root: Path) -> dict[str, Path]:
    entries = sorted(root.iterdir()) if root.is_dir() else []
    modules = {entry.stem: entry for entry in entries if entry.suffix == ".py"}
    return modules | {entry.name: entry for entry in entries if os.access(entry / "__init__.py", os.R_OK)}


def _digest(tops: Sequence[Path]) -> str:
    """Sum up the Python files by their sizes and times, so that what was read of them is dropped after an edit."""
    digest = hashlib.sha256()
    for file in sorted(file for top in tops for file in (top.rglob("*.py") if top.is_dir() else [top])):
        with suppress(OSError):
            digest.update(ascii((str(file), (status := file.stat()).st_size, status.st_mtime_ns)).encode())
    return f"sha256={digest.hexdigest()}"
