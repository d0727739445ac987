"""The `bad-metadata` check, as far as it needs a package's own bytes."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from checks.linking.loader import Loader
from checks.model.binary import Binary, required_name
from checks.model.finding import Finding, Severity
from checks.model.wording import listing


def bad_archives(loader: Loader, *, whole: bool = True) -> Iterator[Finding]:
    """Of a dependency, only damage that would stop the install or the import counts.

    Without `whole`, the packages are installed ones, whose file names are no longer known.
    """
    for binary in loader.binaries:
        subject = binary in loader.subjects
        loaded = {entry.path for entry in loader.loaded if entry.binary is binary} if binary.faults else set()
        faults = [fault for fault in binary.faults if subject or fault.path is None or fault.path in loaded]
        problems = [
            f"{f.path} in {binary.file} {f.problem}" if f.path else f"{binary.file} {f.problem}" for f in faults
        ]
        if subject and whole and binary.kind == "wheel":
            problems += _contradictions(binary)
        if problems:
            fix = (
                "Build and upload the file again."
                if faults
                else "Rename and retag wheels with `wheel tags`, or rebuild."
            )
            fix = fix if whole else f"Install {binary.package} again."
            yield Finding(
                "bad-metadata",
                Severity.ERROR,
                binary.package,
                problems[0],
                tuple(problems[1:20]),
                fix,
                breaks=bool(faults),
            )


def _contradictions(binary: Binary) -> Iterator[str]:
    named = "-".join(binary.file.removesuffix(".whl").split("-")[-3:])
    if binary.tags and not _expanded([named]) & _expanded(binary.tags):
        yield f"{binary.file} is named for {named}, but its WHEEL file says {listing(binary.tags)}"
    if binary.stated and required_name(binary.stated[0]) != binary.package:
        yield f"{binary.file} is named for {binary.package}, but its METADATA says {binary.stated[0]!r}"
    elif binary.stated and _public(binary.stated[1]) != _public(binary.version):
        yield f"{binary.file} is named for version {binary.version}, but its METADATA says {binary.stated[1]!r}"


def _public(version: str) -> str:
    from packaging.utils import canonicalize_version

    return canonicalize_version(version.partition("+")[0])


def _expanded(tags: Iterable[str]) -> set[tuple[str, ...]]:
    """Publishers rename `linux` wheels to `manylinux` without touching them, and installers accept that."""
    plain = (re.sub(r"(many|musl)linux(_\d+_\d+|\d+)_", "linux_", tag.lower()) for tag in tags)
    return {each for tag in plain for each in product(*(part.split(".")[:30] for part in tag.split("-", 2)))}
