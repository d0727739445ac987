"""`bad-metadata`: a file's metadata or archive is unreadable, or contradicts the file's name."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product, starmap

from packaging.utils import canonicalize_version

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.model.binary import Binary, required_name
from checks.model.evidence import BadFile
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.wording import listing

CHECK = Check("bad-metadata", supersedes=("metadata-divergence",))


@CHECK.on_bad_file
def describe(fault: BadFile) -> Finding:
    return fault.finding("Build the package again with metadata that agrees with its file name, and replace the file.")


@CHECK.on_install(Level.METADATA)
def in_metadata(context: InstallContext) -> Iterator[Finding]:
    """Report a flaw in the publisher's own files even if this watch's installer overlooks it."""
    flaws = (context.evidence.flaw(context.cell, build) for build in context.tracked if build.origin.own)
    return (describe(flaw) for flaw in flaws if flaw and flaw.check == CHECK.name)


@CHECK.on_install(Level.LIBRARIES)
def in_archives(context: InstallContext) -> Iterator[Finding]:
    """Of a dependency, only damage that would stop the install or the import counts."""
    loader = context.libraries.loader
    for binary in loader.binaries:
        subject = binary in loader.subjects
        loaded = {entry.path for entry in loader.loaded if entry.binary is binary} if binary.faults else set()
        faults = [fault for fault in binary.faults if subject or fault.path is None or fault.path in loaded]
        problems = [f"{f'{fault.path} in ' if fault.path else ''}{binary.file} {fault.problem}" for fault in faults]
        if subject and binary.kind == "wheel" and not context.environment:  # an installed wheel's name is not known
            problems += _contradictions(binary)
        if problems:
            fix = "Build and upload the file again." if faults else "Retag wheels with `wheel tags`, or rebuild."
            evidence = tuple(problems[1:20])
            yield Finding(CHECK.name, Severity.ERROR, binary.package, problems[0], evidence, fix, breaks=bool(faults))


def _contradictions(binary: Binary) -> Iterator[str]:
    named = "-".join(binary.file.removesuffix(".whl").split("-")[-3:])
    if binary.tags and not any(starmap(_agree, product(_expanded([named]), _expanded(binary.tags)))):
        yield f"{binary.file} is named for {named}, but its WHEEL file says {listing(binary.tags)}"
    if binary.stated and required_name(binary.stated[0]) != binary.package:
        yield f"{binary.file} is named for {binary.package}, but its METADATA says {binary.stated[0]!r}"
    elif binary.stated and _public(binary.stated[1]) != _public(binary.version):
        yield f"{binary.file} is named for version {binary.version}, but its METADATA says {binary.stated[1]!r}"


def _public(version: str) -> str:
    return canonicalize_version(version.partition("+")[0])


def _expanded(tags: Iterable[str]) -> set[tuple[str, ...]]:
    """Publishers rename wheels for another release of a system without touching them, and installers accept that."""
    plain = (re.sub(r"(?:many|musl)(linux)(?:_\d+_\d+|\d+)_|(macosx)_\d+_\d+_", r"\1\2_", tag.lower()) for tag in tags)
    triples = (product(*(part.split(".")[:30] for part in tag.split("-", 2))) for tag in islice(plain, 30))
    return {triple for triple in islice(chain.from_iterable(triples), 300) if len(triple) == 3}


def _agree(named: tuple[str, ...], inside: tuple[str, ...]) -> bool:
    """Whether every machine that takes a file by its name would also take it by the tag inside."""
    (python, abi, platform), (own_python, own_abi, own_platform) = named, inside
    is_universal = own_platform == "macosx_universal2" and platform.startswith("macosx")
    return (
        own_python in (python, "py3")
        and (own_abi in (abi, "none") or (abi == "none" and own_abi in (python, "abi3")))
        and (own_platform in (platform, "any") or is_universal)
    )
