"""How much a package may ask of its reader. Each limit lies well above what published packages need."""

MIB, GIB = 1 << 20, 1 << 30

ARCHIVE = 16 * GIB
UNPACKED = 64 * GIB
LIBRARY = 8 * GIB
RATIO = 200  # of unpacked to packed size
RATIO_FROM = 64 * MIB  # anything smaller may have any ratio
DIRECTORY = 32 * MIB  # a list of members
METADATA = 8 * MIB
PYTHON = 120 * MIB  # all the Python files of one package, packed
MEMBERS = 300_000
LIBRARIES = 10_000

SYMBOLS = 2_000_000
IMPORTS = 200_000
TABLE = 256 * MIB  # any one table in a library
NAMES = 512 * MIB  # all the names in a library, which may overlap in its table
KEPT_NAMES = 16 * MIB  # those that are kept as text
NEEDS = 1000  # also folders in a search path
VERSIONS = 10_000
GPU_ENTRIES = 1_000_000


class InvalidArchive(Exception):
    """A file is cut, corrupt or beyond a limit. The message ends a sentence that starts with the file."""


def at_most(number: int, limit: int, what: str) -> int:
    if number > limit:
        raise InvalidArchive(f"has {number:,} {what}, more than the limit of {limit:,}")
    return number


def most_unpacked(packed: int, limit: int) -> int:
    """Return the size beyond which `packed` bytes are a decompression bomb."""
    return min(limit, max(RATIO_FROM, RATIO * packed))
