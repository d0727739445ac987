"""The targets in a section of GPU code: NVIDIA's fatbin containers and AMD's offload bundles."""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping

from checks.model.binary import GpuCode
from monitor.binaries import limits
from monitor.binaries.formats.image import Image
from monitor.binaries.limits import InvalidArchive
from monitor.compat import zstd

# PE cuts a section's name to eight bytes.
CUDA_SECTIONS = {".nv_fatbin", ".nv_fatb"}
HIP_SECTIONS = {".hip_fatbin", ".hip_fat"}
KERNEL_PACK_SECTIONS = {".rocm_kpack_ref", ".kpackrf"}  # they point to files of AMD kernels
GPU_SECTIONS = CUDA_SECTIONS | HIP_SECTIONS | KERNEL_PACK_SECTIONS

_CONTAINER_MAGIC = 0xBA55ED50
_KINDS = {1: "compute", 2: "sm"}
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_NOT_PADDING = re.compile(rb"[^\0]")

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_BUNDLE_START = re.compile(_BUNDLE_MAGIC + rb"|CCOB[\1-\3]\0[\0\1]\0")
_BUNDLE_HEAD = 32 << 10  # holds the list of entries
_COMPRESSED_HEADER = {1: 20, 2: 24, 3: 32}  # bytes, by version
_GFX = re.compile(rb"-(gfx[0-9a-f]{3,4}(?![\w-])|gfx\d{1,2}(?:-\d)?-generic)")


def gpu_code(image: Image, sections: Mapping[str, tuple[int, int]]) -> GpuCode | None:
    """Count the GPU targets in a library, given the offset and size of each section. Raises InvalidArchive."""
    counts: Counter[str] = Counter()
    total = containers = 0
    for name, (offset, size) in sections.items():
        if name in CUDA_SECTIONS or name in HIP_SECTIONS:
            image.require(offset, size, "GPU code")
            total += size
            for targets in (_containers if name in CUDA_SECTIONS else _bundles)(image, offset, offset + size):
                containers += bool(targets)
                counts.update(targets)
                limits.at_most(len(counts), limits.GPU_TARGETS, "GPU targets")
    return GpuCode(total, containers, dict(sorted(counts.items()))) if counts else None


def _containers(image: Image, position: int, end: int) -> Iterator[set[str]]:
    """Yield the targets of each container. Entry headers are never compressed, so no payload is touched."""
    steps = 0
    while (start := image.search(_NOT_PADDING, position, end)) is not None:
        magic, header, size = image.unpack("<I2xHQ", start, "GPU code")
        position, stop = start + header, start + header + size
        if magic != _CONTAINER_MAGIC or header < 16 or stop > end:
            raise InvalidArchive(f"has a corrupt container of GPU code at offset {start}")
        targets = set()
        steps = limits.at_most(steps + 1, limits.GPU_ENTRIES, "pieces of GPU code")
        while position < stop:
            steps = limits.at_most(steps + 1, limits.GPU_ENTRIES, "pieces of GPU code")
            kind, header, size, architecture, flags = image.unpack("<H2xIQ12xI8xQ", position, "GPU code")
            if header < 48 or position + header + size > stop:
                raise InvalidArchive(f"has a corrupt entry of GPU code at offset {position}")
            position += header + size
            if kind in _KINDS and 10 <= architecture < 1000:
                suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
                targets.add(f"{_KINDS[kind]}_{architecture}{suffix}")
        yield targets


def _bundles(image: Image, position: int, end: int) -> Iterator[set[str]]:
    bundles = 0
    while (start := image.search(_BUNDLE_START, position, end)) is not None:
        bundles = limits.at_most(bundles + 1, limits.GPU_BUNDLES, "bundles of GPU code")
        try:
            if image.peek(start, 4) == b"CCOB":
                head, size = _decompressed_head(image, start, end)
                targets, _ = _bundle_entries(head)
            else:
                targets, size = _bundle_entries(image.peek(start, min(_BUNDLE_HEAD, end - start)))
            if start + size > end:
                raise ValueError("longer than its section")
        except (ValueError, struct.error, zlib.error, zstd.ZstdError):
            raise InvalidArchive(f"has a corrupt bundle of GPU code at offset {start}") from None
        position = start + size
        yield targets


def _bundle_entries(head: bytes) -> tuple[set[str], int]:
    """Return the targets of a bundle, and its size."""
    magic, count = struct.unpack_from("<24sQ", head)
    if magic != _BUNDLE_MAGIC or count > 256:
        raise ValueError("not a bundle")
    targets, position, end = set(), 32, 0
    for _ in range(count):
        offset, size, length = struct.unpack_from("<3Q", head, position)
        position += 24 + length
        if position > len(head):
            raise ValueError("an entry's name runs past the list")
        if match := _GFX.search(head[position - length : position]):
            targets.add(match[1].decode())
        end = max(end, offset + size if size else 0)
    return targets, max(position, end)


def _decompressed_head(image: Image, start: int, end: int) -> tuple[bytes, int]:
    """Return the start of a compressed bundle, and how far the next is at least: version 1 does not give its size."""
    data = image.peek(start, min(256 << 10, end - start))  # zstd gives nothing before a whole block of 128 KiB
    version, method = struct.unpack_from("<HH", data, 4)
    header = _COMPRESSED_HEADER[version]
    size = 0 if version == 1 else struct.unpack_from("<I" if version == 2 else "<Q", data, 8)[0]
    options = {zstd.DecompressionParameter.window_log_max.value: 30}
    decompressor = zstd.ZstdDecompressor(options=options) if method else zlib.decompressobj()
    inner_magic = header + len(_BUNDLE_MAGIC)  # it does not compress, and must not pass for the next bundle
    return decompressor.decompress(data[header:], _BUNDLE_HEAD), max(size, inner_magic)
