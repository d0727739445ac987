"""The NCCL version that a library is, or was built against."""

import re
import struct

from checks.cuda.nccl import BANNER
from monitor.binaries.formats.image import Image

# [endbr64] [push rbp; mov rbp, rsp] movabs rax [pop rbp] ret
_X86_RETURN_CONSTANT = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x55\x48\x89\xe5)?\x48\xb8(.{8})\x5d?\xc3", re.DOTALL)
_ARM_RET, _ARM_BTI = 0xD65F03C0, 0xD503245F
_ARM_MOVZ_X0, _ARM_MOVK_X0 = 0xD2800000, 0xF2800000
_ARM_OPERATION = 0xFF80001F  # all but the constant and its shift


def banner(image: Image) -> tuple[str | None, int | None]:
    """Find the version of a libnccl, and the major version of the CUDA that built it."""
    offset = image.search(BANNER, 0, image.size)
    match = None if offset is None else BANNER.match(image.peek(offset, 64))
    return (match[1].decode(), int(match[2]) if match[2] else None) if match else (None, None)


def built_against(code: bytes, machine: str) -> str | None:
    """Decode the version that a function returns, if all it does is to return a constant."""
    if machine == "aarch64":
        value = _arm_constant(code)
    else:
        match = _X86_RETURN_CONSTANT.match(code)
        value = int.from_bytes(match[1], "little") if match else 0
    major, minor, patch = value >> 32, value >> 16 & 0xFFFF, value & 0xFFFF
    return f"{major}.{minor}.{patch}" if 0 < major < 100 else None


def _arm_constant(code: bytes) -> int:
    value = 0
    for (word,) in struct.iter_unpack("<I", code[: len(code) // 4 * 4]):
        if word == _ARM_RET:
            return value
        if word & _ARM_OPERATION in (_ARM_MOVZ_X0, _ARM_MOVK_X0):
            shift = 16 * (word >> 21 & 3)
            value = value & ~(0xFFFF << shift) | (word >> 5 & 0xFFFF) << shift
        elif word != _ARM_BTI:
            break
    return 0
