"""`bad-metadata`: a file's metadata or archive is unreadable, or contradicts the file's name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product, starmap

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.linking.floors import OLDEST_GLIBC, OLDEST_MACOS
from checks.model.binary import Binary
from checks.model.evidence import Defect, Refusals
from checks.model.finding import Finding, Level, Skip
from checks.model.members import Refusal
from checks.model.wheel_name import misstated, split_wheel_name
from checks.model.wording import listing

_REPLACE = "Build the package again with metadata that agrees with its file name, and replace the file."
_REBUILD, _RETAG = "Build and upload the file again.", "Retag wheels with `wheel tags`, or rebuild."
_HARM = "It installs by its name. On an older system `pip check` then fails, and uv installs it again each time"

CHECK = Check("bad-metadata", supersedes=("metadata-divergence",), defect=Defect.MALFORMED, defect_fix=_REPLACE)


@CHECK.on_install(Level.METADATA)
def in_metadata(context: InstallContext) -> Iterator[Finding]:
    """Report a flaw in the publisher's own files even if this watch's installer overlooks it."""
    flaws = (context.evidence.flaw(context.cell, build) for build in context.tracked if build.origin.own)
    return (CHECK.describe(flaw) for flaw in flaws if flaw and flaw.defect is Defect.MALFORMED)


@CHECK.on_install(Level.IMPORTS)
def in_layouts(context: InstallContext) -> Iterator[Finding | Skip]:
    """Find the wheels that the installer would choose, download and then refuse."""
    wheels = [build for build in context.install.builds.values() if build.file.endswith(".whl")]
    refusals: Sequence[Sequence[Refusal]] = ()
    with context.side_read():
        refusals = context.evidence.facts(Refusals(), *wheels) if wheels else ()
    for build, found in zip(wheels, refusals, strict=False):
        yield from (Skip(Level.IMPORTS, f"{build.file}, which {one.problem}") for one in found if one.past_limit)
        sure = [one for one in found if not one.past_limit]
        stopping = [one for one in sure if not (one.uv_overlooks and context.policy.installer == "uv")]
        if stopping or (sure and build in context.tracked and build.origin.own):
            problems = [f"{build.file} {one.problem}" for one in stopping or sure]
            refusers = "pip refuses" if all(one.uv_overlooks for one in sure) else "pip and uv refuse"
            evidence = (f"{refusers} to install it", *problems[1:])
            yield CHECK.error(build.name, problems[0], evidence, _REBUILD, breaks=bool(stopping))


@CHECK.on_install(Level.LIBRARIES)
def in_archives(context: InstallContext) -> Iterator[Finding | Skip]:
    """Of a dependency, only damage that would stop the install or the import counts."""
    loader = context.libraries.loader
    reported = {finding.package for finding in context.findings if finding.check == CHECK.name}
    for binary in loader.binaries:
        subject = binary in loader.subjects
        loaded = {entry.path for entry in loader.loaded if entry.binary is binary} if binary.faults else set()
        problems = []
        for fault in (fault for fault in binary.faults if subject or fault.path is None or fault.path in loaded):
            place = f"{fault.path} in {binary.file}" if fault.path else binary.file
            if fault.past_limit:
                yield Skip(Level.LIBRARIES, f"{place}, which {fault.problem}")
            else:
                problems.append(f"{place} {fault.problem}")
        is_damaged = bool(problems)
        is_named = subject and binary.kind == "wheel" and not context.environment  # an installed wheel's name is lost
        named = split_wheel_name(binary.file)[1] if is_named else ""
        problems += _contradictions(binary, named) if is_named else ()
        if binary.package in reported:
            continue
        if problems:
            fix = _REBUILD if is_damaged else _RETAG
            yield CHECK.error(binary.package, problems[0], tuple(problems[1:20]), fix, breaks=is_damaged)
        elif is_named and _oldest_system(binary.tags) > _oldest_system([named]) > ():
            summary = f"{binary.file} is named for {named}, but its WHEEL file asks for {listing(binary.tags)}"
            yield CHECK.warning(binary.package, summary, (_HARM,), _RETAG)


def _contradictions(binary: Binary, named: str) -> Iterator[str]:
    if binary.tags and not any(starmap(_agree, product(_expanded([named]), _expanded(binary.tags)))):
        yield f"{binary.file} is named for {named}, but its WHEEL file says {listing(binary.tags)}"
    if binary.stated and (wrong := misstated(binary.package, binary.version, *binary.stated, label_may_lack=True)):
        yield f"{binary.file} {wrong}"


def _oldest_system(tags: Iterable[str]) -> tuple[int, ...]:
    """Return the oldest glibc, musl or macOS that any of the tags admits; () if one admits all."""
    platforms = (platform for tag in tags for platform in tag.lower().rpartition("-")[2].split("."))
    return min(map(_system_of, platforms), default=())


def _system_of(platform: str) -> tuple[int, ...]:
    if match := re.match(r"macosx_(\d{1,4})_", platform):
        return max((int(match[1]),), OLDEST_MACOS[:1])
    if match := re.match(r"(many|musl)linux_(\d{1,4})_(\d{1,4})_", platform):
        return max((int(match[2]), int(match[3])), OLDEST_GLIBC if match[1] == "many" else ())
    return OLDEST_GLIBC if platform.startswith("manylinux") else ()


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
