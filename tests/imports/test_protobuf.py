"""benchmarks/installs.toml holds real installs with each of these faults."""

import pytest

from tests.imports.programs import faults

RUNTIME = """
== google/protobuf/__init__.py
== google/protobuf/descriptor.py
class FieldDescriptor: pass
== google/protobuf/runtime_version.py
MAJOR, MINOR, PATCH = 5, 29, 4
def ValidateProtobufRuntimeVersion(domain, major, minor, patch, suffix, location): pass
"""
UPB = "== google/_upb/_message.abi3.so\n"
OLD_CODE = "from google.protobuf import descriptor\ndescriptor.FieldDescriptor(name='size')"


@pytest.mark.parametrize(
    ("program", "is_refused"),
    [
        (OLD_CODE + RUNTIME + UPB, True),
        (OLD_CODE + RUNTIME, False),
        (
            f"import os\nos.environ['PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION'] = 'python'\n{OLD_CODE}{RUNTIME}{UPB}",
            False,
        ),
    ],
    ids=["the extension", "pure Python", "the extension, turned off"],
)
def test_old_generated_code_is_refused_by_the_extension(program, is_refused):
    assert faults(program, platform="linux-x86_64") == ["generated-code acme"] * is_refused


@pytest.mark.parametrize(("version", "is_refused"), [("5, 28, 9", False), ("5, 29, 4", False), ("6, 31, 0", True)])
def test_code_that_is_newer_than_the_runtime_is_refused(version, is_refused):
    call = f"runtime_version.ValidateProtobufRuntimeVersion(1, {version}, '', 'a.proto')"
    assert (
        faults(f"from google.protobuf import runtime_version\n{call}{RUNTIME}") == ["generated-code acme"] * is_refused
    )
