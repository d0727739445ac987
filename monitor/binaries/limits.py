"""How much a package may ask of its reader. Each limit lies well above what published packages need."""

from checks.model.binary import Fault

MIB, GIB = 1 << 20, 1 << 30

# An archive
DIRECTORY = 32 * MIB  # a list of members
MEMBERS = 300_000
LIBRARIES = 10_000
UNPACKED = 64 * GIB
RATIO = 200  # of unpacked to packed size
RATIO_FROM = 256 * MIB  # anything smaller may have any ratio
TAR_HEADER = MIB
WHOLE_FOR_METADATA = GIB  # a wheel on a host that offers neither ranges nor its metadata
SDIST, SDIST_UNPACKED = 32 * MIB, 256 * MIB

# A member
LIBRARY = 8 * GIB
TEXT = 16 * MIB  # Python, metadata and the like
FIELDS = 2 * MIB  # the part of METADATA before the description
REQUIREMENTS = 10_000  # with the extras

# Within a library
SYMBOLS = 2_000_000
IMPORTS = 200_000
TABLE = 256 * MIB  # any one table
NAMES = 512 * MIB  # all the names, which may overlap in their table
KEPT_NAMES = 16 * MIB  # those that are kept as text
NEEDS = 1000  # also folders in a search path
VERSIONS = 10_000
GPU_ENTRIES = 1_000_000
GPU_BUNDLES = 50_000
GPU_TARGETS = 1000


class InvalidArchive(Exception):
    """A file cannot be read. The message ends a sentence that starts with the file."""

    def fault(self, path: str | None = None) -> Fault:
        return Fault(str(self), path, isinstance(self, PastLimit))


class PastLimit(InvalidArchive):
    """A file is too much for this reader, which says nothing against its publisher."""


def at_most(number: int, limit: int, what: str) -> int:
    if number > limit:
        raise PastLimit(f"has {number:,} {what}, more than the limit of {limit:,}")
    return number


def most_unpacked(packed: int, limit: int) -> int:
    """Return the size beyond which `packed` bytes are a decompression bomb."""
    return min(limit, max(RATIO_FROM, RATIO * packed))
