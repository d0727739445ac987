"""Calls that a runtime refuses when generated code makes them, in code that cannot be followed."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, convert

from checks.imports.values import Known
from checks.model.tables import read_table


class RefusedCall(Struct, frozen=True):
    module: str
    names: tuple[str, ...]  # what is called there, from outside that module's package
    exception: str
    problem: str  # here and in `remedy`, {wanted} and {installed} stand for the two versions
    remedy: str  # the requirement that would let it pass
    switch: str  # code that sets this environment variable turns the check off
    only_with: str = ""  # it is refused only where this module is installed, by its path
    version_arguments: tuple[int, int] | None = None  # it is refused only if this slice names a later version than…
    version_names: tuple[str, ...] = ()  # …these constants of the module

    def versions(self, arguments: Sequence[Known], constants: Mapping[str, Known]) -> dict[str, str] | None:
        """Return what `problem` and `remedy` are filled with, or None if the versions let the call pass."""
        if self.version_arguments is None:
            return {}
        wanted = list(arguments[slice(*self.version_arguments)])
        installed = [constants.get(name) for name in self.version_names]
        if not all(isinstance(part, int) for part in wanted + installed) or wanted <= installed:
            return None
        return {"wanted": ".".join(map(str, wanted)), "installed": ".".join(map(str, installed))}


REFUSED_CALLS = convert(read_table("checks.imports", "refusals.toml")["call"], list[RefusedCall])
