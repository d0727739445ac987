"""Which of an environment's recorded files are gone, or hold another package's bytes."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from checks.imports.roots import default_modules
from checks.linking.environment import Damage
from checks.model.members import site_of
from monitor.binaries.formats.library import named_like_library
from monitor.binaries.packages.installed import InstalledPackage


def code_of(package: InstalledPackage) -> dict[str, str]:
    """Map each recorded module and library, from site-packages where it lies there, to its name in the record."""
    site = site_of(package.recorded) if package.about.kind == "conda" else ""
    return {name.removeprefix(site): name for name in package.recorded if is_code(name)}


def is_code(path: str) -> bool:
    return path.endswith(".py") or (not path.endswith(".pyc") and named_like_library(path))


def shared_code(ours: Collection[str], theirs: Collection[str]) -> set[str]:
    """Pick the paths for which two packages compete. Sharing only `__init__.py` files makes a namespace."""
    shared = {path for path in ours if path in theirs and not path.startswith(("test", "example", "docs/", "../"))}
    is_namespace = all(path.endswith("/__init__.py") for path in shared) and len(shared) < min(len(ours), len(theirs))
    return set() if is_namespace else shared


def find_damage(packages: Sequence[InstalledPackage]) -> dict[str, Damage]:
    code = {package: code_of(package) for package in packages}
    claims: dict[str, list[InstalledPackage]] = defaultdict(list)
    for package, paths in code.items():
        for path in paths:
            claims[path].append(package)
    found = {}
    for package, paths in code.items():
        about = package.about
        gone = [path for path, name in paths.items() if not os.path.lexists(f"{package.root}/{name}")]
        rivals = {other for path in paths for other in claims[path] if other is not package}
        replaced = {
            path: rival.about.package
            for rival in rivals
            # A package that requires the other lays its files over that one's on purpose.
            if not (about.declares(rival.about.package) or rival.about.declares(about.package))
            for path in sorted(shared_code(paths, code[rival]))
            if _holds_file_of(rival, code[rival][path], package.recorded[paths[path]])
        }
        if gone or replaced:
            found[about.package] = Damage(tuple(default_modules(about.package, paths)), tuple(gone), replaced)
    return found


def rivals_of(damage: Mapping[str, Damage]) -> dict[str, list[str]]:
    """Name each package that is damaged or has damaged another, with those on the other side."""
    rivals: dict[str, list[str]] = {name: [] for name in damage}
    for name, found in damage.items():
        for rival in dict.fromkeys(found.replaced.values()):
            rivals[name].append(rival)
            rivals.setdefault(rival, []).append(name)
    return rivals


def _holds_file_of(package: InstalledPackage, name: str, other_digest: str) -> bool:
    digest = package.recorded[name]
    if not digest or digest == other_digest or not (package.root / name).is_file():
        return False
    try:
        with (package.root / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == digest
    except OSError:
        return False
