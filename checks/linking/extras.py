"""Whether a library would come with something that its package offers and does not require."""

import re
from collections.abc import Collection

from checks.cuda.libraries import is_cudart_package, is_runtime_library, is_runtime_package
from checks.cuda.packages import foreign_to
from checks.linking.files import stem
from checks.model.binary import Binary, required_name

_COMMON_WORDS = ("cuda", "nvidia", "python")


def is_offered(binary: Binary, library: str, installed: Collection[str]) -> bool:
    """Whether one of a package's extras, or of its conda constraints, names a package that would bring a library."""
    names = [name for name in map(required_name, _extras(binary)) if name not in installed]
    offered = [*map(required_name, binary.constrains), *names]
    # One may be named after the library, as `cutensor` is after `libcutensorMg.so.2`.
    words = {word.removeprefix("lib") for name in offered for word in name.split("-")}
    if any(len(word) > 2 and word not in _COMMON_WORDS and stem(library).startswith(word) for word in words):
        return True
    return is_runtime_library(library) and any(map(is_runtime_package, names))


def cuda_extras(binary: Binary, major: int) -> list[str]:
    """List what a package's extras require of CUDA's own packages, less those that are for another major version."""
    lines = (text.partition(";")[0].strip() for text in _extras(binary))
    versions = {line: re.search(r"[=>]\s*(\d+)|$", line) for line in lines if is_runtime_package(required_name(line))}
    return [line for line, v in versions.items() if v and not foreign_to(major, required_name(line), v[1] or "")]


def runtime_extra(binary: Binary) -> tuple[str, str] | None:
    """Name the extra with which a package installs CUDA's runtime, and that runtime's major version."""
    lines = (text for text in binary.requires if is_cudart_package(required_name(text)))
    found = (re.search(r"(\d\d).*\bextra\s*==\s*.([\w.-]+)", text) for text in lines)
    return next(((match[2], match[1]) for match in found if match), None)


def _extras(binary: Binary) -> list[str]:
    return [text for text in binary.requires if re.search(r"\bextra\s*==", text)]
