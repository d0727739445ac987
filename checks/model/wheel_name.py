"""Wheel file names, read with packaging's parser."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from packaging.tags import Tag, parse_tag
from packaging.utils import BuildTag, NormalizedName, canonicalize_name, canonicalize_version, parse_wheel_filename
from packaging.version import Version

from checks.model.cell import SUBDIRS

MAX_FILE_NAME = 255  # no file system takes a longer one
MAX_TAGS = 1000  # a compressed tag set stands for the product of its three parts

# PEP 825 adds a label after the tags. A build tag starts with a digit, and a Python tag never does.
_LABELLED = re.compile(r"([^-]+-[^-]+(?:-\d[^-]*)?-[^-\d][^-]*-[^-]+-[^-]+)-([0-9a-z_.]+)\.whl")
_PLATFORM_TAGS = {
    "linux-x86_64": r"(many)?linux\w*_x86_64",
    "linux-aarch64": r"(many)?linux\w*_aarch64",
    "windows-x86_64": r"win_amd64",
    "windows-arm64": r"win_arm64",
    "macos-arm64": r"macosx_\w+_(arm64|universal2)",
    "macos-x86_64": r"macosx_\w+_(x86_64|intel|universal2?)",
}


class WheelName(NamedTuple):
    name: NormalizedName
    version: str  # normalised
    build_tag: BuildTag
    tags: frozenset[Tag]


class Misstatement(NamedTuple):
    """A field of METADATA that contradicts the file's name. `str()` ends a sentence that starts with the file."""

    field: str
    found: str
    expected: str

    def __str__(self) -> str:
        wrong = f"says {self.field}: {self.found}" if self.found else f"has no {self.field}"
        return f"{wrong} in its metadata"


def misstated(
    name: str, version: str, stated_name: str, stated_version: str, *, label_may_lack: bool = False
) -> Misstatement | None:
    """Hold the name and version that METADATA states against those in the file's name."""
    if canonicalize_name(stated_name) != name:
        return Misstatement("Name", stated_name, name)
    allowed = (version, version.partition("+")[0]) if label_may_lack else (version,)
    with suppress(ValueError):  # from a number of thousands of digits
        if stated_version in allowed or canonicalize_version(stated_version) in map(canonicalize_version, allowed):
            return None
    return Misstatement("Version", stated_version, version)


def parse_wheel_name(file: str) -> WheelName | None:
    """Parse a wheel's file name. Return None for any name that installers pass over."""
    head, tag_text = split_wheel_name(file)
    release, tags = parse_wheel_head(head), parse_wheel_tags(tag_text)
    return WheelName(release[0], str(release[1]), release[2], tags) if release and tags else None


def variant_label(file: str) -> str | None:
    """Return the label of a variant wheel (PEP 825). Installers pass over such a file unless they are told not to."""
    match = _LABELLED.fullmatch(file)
    return match[2] if match and parse_wheel_name(f"{match[1]}.whl") else None


def why_refused(file: str) -> str | None:
    """Say why installers pass over a wheel of this name, as the end of a sentence that starts with the file."""
    if parse_wheel_name(file):
        return None
    if label := variant_label(file):
        return f"has the variant label {label} (PEP 825), which pip and uv pass over"
    parts = file.removesuffix(".whl").split("-")
    if len(file) > MAX_FILE_NAME:
        reason = f"it is longer than {MAX_FILE_NAME} characters"
    elif not file.endswith(".whl") or len(parts) not in (5, 6):
        reason = "it is not NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl, with no other hyphen"
    elif not parse_wheel_head(f"{parts[0]}-0"):
        reason = f"{parts[0]!r} is not a project's name"
    elif not parse_wheel_head(f"{parts[0]}-{parts[1]}"):
        reason = f"{parts[1]!r} is not a version"
    elif not parse_wheel_head("-".join(parts[:-3])):
        reason = f"{parts[2]!r} stands where a build tag would, and does not start with a digit"
    else:
        reason = f"{'-'.join(parts[-3:])!r} are not tags"
    return f"has a name that installers refuse: {reason}"


def split_wheel_name(file: str) -> tuple[str, str]:
    """Split a name before its tags, so that each half of an index page's thousands of names can be parsed once.

    Both halves are empty if it is no wheel's name.
    """
    if not file.endswith(".whl") or len(file) > MAX_FILE_NAME:
        return "", ""
    head = file.rsplit("-", 3)[0]
    return head, file[len(head) + 1 : -len(".whl")]


def parse_wheel_head(head: str) -> tuple[NormalizedName, Version, BuildTag] | None:
    try:
        name, version, build_tag, _ = parse_wheel_filename(f"{head}-py3-none-any.whl")
    except ValueError:
        return None
    is_safe_in_address = head.isascii() and head.isprintable() and not re.search(r"[ :/?#\[\]]", head)
    return (name, version, build_tag) if is_safe_in_address else None


@lru_cache(maxsize=4096)
def parse_wheel_tags(text: str) -> frozenset[Tag] | None:
    try:
        return parse_tag(text, limit=MAX_TAGS) if re.fullmatch(r"[\w.-]+", text, re.ASCII) else None
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def platforms_named(tag: str) -> list[str]:
    """Name the platforms of a wheel's platform tag, or of a conda package's subdir."""
    return [name for name, pattern in _PLATFORM_TAGS.items() if tag == SUBDIRS[name] or re.fullmatch(pattern, tag)]
