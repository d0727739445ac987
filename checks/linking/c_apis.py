"""Packages whose C API refuses the extensions that were built for an earlier major version."""

from collections.abc import Callable
from typing import NamedTuple

from checks.model.binary import Library


class CApi(NamedTuple):
    package: str
    title: str
    since: int  # the major version that refuses them; what is built against it serves the earlier ones too
    is_too_old: Callable[[Library], bool]
    sign: str  # of such a library, as the end of a sentence that starts with it
    survivors: tuple[str, ...]  # packages that import all the same, and fail only where they use the API


C_APIS = (
    CApi("numpy", "NumPy", 2, lambda lib: lib.for_numpy1, "looks for NumPy's C API in numpy.core only", ("torch",)),
)
