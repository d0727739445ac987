"""The modules that a user of a package imports, where no one has named them."""

import re
from collections.abc import Iterable, Mapping

from packaging.utils import canonicalize_name

MODULE_FILE = re.compile(r"((?:\w+/)*?\w+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.pyd|\.[\w-]+\.so)")

# What gets packed by accident beside a package, and is no part of it.
_NOT_PUBLIC = frozenset({
    "benchmark", "benchmarks", "bin", "build", "ci", "conftest", "demo", "demos", "doc", "docs", "example", "examples",
    "include", "noxfile", "samples", "script", "scripts", "setup", "site_scons", "src", "test", "testing", "tests",
    "third_party", "tools", "tutorials", "venv", "versioneer",
})  # fmt: skip


def default_modules(package: str, paths: Iterable[str]) -> list[str]:
    """Return the top-level module of the package's name, else all its public ones. `paths` are in site-packages.

    A namespace package runs nothing, so the regular packages inside it stand for it.

    >>> default_modules("tf-nightly", ["tensorflow/__init__.py", "tensorflow/core.py", "tests/__init__.py"])
    ['tensorflow']
    >>> default_modules("google-auth", ["google/auth/__init__.py", "google/oauth2/__init__.py"])
    ['google.auth']
    """
    matches = filter(None, (MODULE_FILE.fullmatch(path) for path in paths if "/__init__." in path or "/" not in path))
    modules = {tuple(match[1].split("/")): "/__init__." in match[0] for match in matches}
    outermost = sorted(
        parts
        for parts, is_package in modules.items()
        if (is_package or len(parts) == 1) and not any(parts[:length] in modules for length in range(1, len(parts)))
    )
    name = canonicalize_name(package)
    own = [parts for parts in outermost if canonicalize_name("_".join(parts)) == name and not parts[-1].startswith("_")]
    public = [parts for parts in outermost if all(map(_is_public, parts))]
    inside = [parts for parts in public if canonicalize_name(parts[0]) == name]
    return [".".join(parts) for parts in own or inside or public]


def user_modules(package: str, paths_by_package: Mapping[str, Iterable[str]]) -> list[str]:
    """Return a package's default modules. A metapackage has none, so the packages that are named after it stand in.

    >>> user_modules("cupy", {"cupy": [], "cupy-core": ["cupy/__init__.py", "cupyx/__init__.py"]})
    ['cupy']
    >>> user_modules("pytorch-gpu", {"pytorch": ["torch/__init__.py"], "numpy": ["numpy/__init__.py"]})
    ['torch']
    """
    if own := default_modules(package, paths_by_package.get(package, ())):
        return own
    name = canonicalize_name(package)
    parts = (other for other in paths_by_package if canonicalize_name(other).startswith(f"{name}-"))
    modules = (module for other in parts for module in default_modules(package, paths_by_package[other]))
    of_name = [module for module in modules if canonicalize_name(module) == name]
    wholes = (other for other in paths_by_package if name.startswith(f"{canonicalize_name(other)}-"))
    whole = max(wholes, key=len, default=None)
    return list(dict.fromkeys(of_name)) or (user_modules(whole, paths_by_package) if whole else [])


def _is_public(name: str) -> bool:
    is_private = name.startswith(("_", "test_")) or "__" in name or name.lower() in _NOT_PUBLIC
    return name.isidentifier() and not is_private
