"""Facts about protobuf, whose runtime refuses generated code that is too old or too new as it is imported."""

from enum import Enum

from checks.imports.values import Module, Value

DESCRIPTORS, RUNTIME_VERSION = "google.protobuf.descriptor", "google.protobuf.runtime_version"
UPB = "google/_upb/_message"  # the extension of protobuf 4 and later; the runtime in pure Python takes old code
# Code that sets one of these turns the checks off.
SWITCHES = frozenset({"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "TEMPORARILY_DISABLE_PROTOBUF_VERSION_CHECK"})


class ProtobufCall(Enum):
    DESCRIPTOR = "what code from before protoc 3.19 calls to make its descriptors"
    VALIDATE = "what code from protoc 26 and later calls with its own version"


def version_refusal(runtime: Module, arguments: list[Value]) -> str | None:
    """Return why the module `runtime_version` refuses the arguments of ValidateProtobufRuntimeVersion, if it does."""
    generated = tuple(arguments[1:4])
    installed = tuple(runtime.scope.values.get(part) for part in ("MAJOR", "MINOR", "PATCH"))
    numbers = [number for number in (*generated, *installed) if isinstance(number, int)]
    if len(numbers) < 6 or numbers[:3] <= numbers[3:]:
        return None
    return "VersionError: this code was generated for protobuf {}.{}.{}, and {}.{}.{} is older".format(*numbers)
