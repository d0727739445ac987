"""Calls that a runtime refuses when generated code makes them, in code that cannot be followed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from checks.imports.values import Known


@dataclass(frozen=True)
class RefusedCall:
    module: str
    names: tuple[str, ...]  # what is called there, from outside that module's package
    exception: str
    problem: str  # here and in `remedy`, {wanted} and {installed} stand for the two versions
    remedy: str  # the requirement that would let it pass
    switch: str  # code that sets this environment variable turns the check off
    only_with: str = ""  # it is refused only where this module is installed, by its path
    version_arguments: slice | None = None  # it is refused only if these name a later version than…
    version_names: tuple[str, ...] = ()  # …these constants of the module

    def versions(self, arguments: Sequence[Known], constants: Mapping[str, Known]) -> dict[str, str] | None:
        """Return what `problem` and `remedy` are filled with, or None if the versions let the call pass."""
        if self.version_arguments is None:
            return {}
        wanted, installed = list(arguments[self.version_arguments]), [constants.get(n) for n in self.version_names]
        if not all(isinstance(part, int) for part in wanted + installed) or wanted <= installed:
            return None
        return {"wanted": ".".join(map(str, wanted)), "installed": ".".join(map(str, installed))}


REFUSED_CALLS = (
    RefusedCall(
        "google.protobuf.descriptor",
        ("FieldDescriptor", "EnumValueDescriptor"),
        "TypeError",
        "protobuf 4 and later refuse code that protoc generated before 3.19",
        "protobuf<4",
        "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION",
        only_with="google/_upb/_message",  # the runtime in pure Python takes old code
    ),
    RefusedCall(
        "google.protobuf.runtime_version",
        ("ValidateProtobufRuntimeVersion",),
        "VersionError",
        "this code was generated for protobuf {wanted}, and {installed} is older",
        "protobuf>={wanted}",
        "TEMPORARILY_DISABLE_PROTOBUF_VERSION_CHECK",
        version_arguments=slice(1, 4),
        version_names=("MAJOR", "MINOR", "PATCH"),
    ),
)
