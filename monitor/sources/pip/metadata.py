"""The metadata of wheels and source archives, as an installer reads it and holds it against file names."""

import re

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from checks.model.build import Build
from checks.model.evidence import BadFile, Defect
from checks.model.wheel_name import misstated, split_wheel_name
from monitor.binaries import limits
from monitor.sources.pip import requirements
from monitor.sources.pip.links import MAX_FIELD
from monitor.sources.pip.machines import Installer, Machines, Markers
from monitor.sources.pip.requirements import PipRequirement
from monitor.text import redact

_UNRELIABLE_VERSIONS = ("", "1.0", "1.1", "1.2", "2.0", "2.1")  # PEP 643 made PKG-INFO binding from 2.2 on
_FIELD_END = re.compile(r"\n(?![ \t])")
_FIELD_NAME = re.compile(r"[!-9;-~]*(?=:)")
_USED_FIELDS = re.compile(r"metadata-version|name|version|requires-(python|dist)|provides-extra|dynamic", re.IGNORECASE)


def _used_fields(headers: bytes) -> list[str]:
    """Pick the fields that checks read, as the email parser would find them. It takes quadratic time in their names."""
    used = []
    for field in _FIELD_END.split(headers.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")):
        if name := _FIELD_NAME.match(field):
            used += [field] if _USED_FIELDS.fullmatch(name[0]) else []
        elif not field.startswith(("From ", " ", "\t")):
            break
    return used


class Metadata:
    def __init__(self, headers: bytes, installer: Installer) -> None:
        used = _used_fields(headers)
        self.is_past_limit = len(used) > limits.REQUIREMENTS
        fields = parse_email("" if self.is_past_limit else "\n".join(used))[0]
        self.name, self.version = fields.get("name", "").strip(), fields.get("version", "").strip()
        requires_python = fields.get("requires_python", "")
        self.requires_python = requires_python if 0 < len(requires_python) <= MAX_FIELD else None
        self.lines = [line.strip() for line in fields.get("requires_dist", ())]
        plain = requirements.for_plain_wheel if installer.knows_variant_markers else str
        parsed = {line: requirements.parse(plain(line) if "variant_" in line else line) for line in self.lines}
        self.invalid = [line for line, declared in parsed.items() if declared is None]
        if installer.repairs_requirements:
            parsed |= {line: requirements.parse(requirements.repaired(line[:MAX_FIELD])) for line in self.invalid}
        self.usable = None not in parsed.values()
        self.declared = tuple(filter(None, parsed.values()))
        self.extras = frozenset(map(canonicalize_name, fields.get("provides_extra", ())))
        if not installer.needs_provides_extra:
            self.extras = self.extras.union(*(line.extras for line in self.declared))
        self._needs_provides_extra = installer.needs_provides_extra
        dynamic = {name.strip().lower() for name in fields.get("dynamic", ())} & {"requires-dist", "provides-extra"}
        is_binding = fields.get("metadata_version", "").strip() not in _UNRELIABLE_VERSIONS
        self.is_complete = is_binding and self.usable and not dynamic  # building its archive can add no requirement

    def needs(self, markers: Markers, extras: frozenset[str]) -> list[PipRequirement]:
        """Return the requirements that apply. pip ignores an extra that `Provides-Extra` does not name."""
        known = extras & self.extras if self._needs_provides_extra else extras
        return [line.requirement for line in self.declared if line.applies(markers, known)]


def is_overlooked(build: Build, metadata: Metadata, installer: Installer) -> bool:
    """Tell whether the installer takes a flawed file anyway: uv does if only the local label is missing."""
    wrong = misstated(build.name, build.version, metadata.name, metadata.version, label_may_lack=True)
    return installer.overlooks_missing_local_label and metadata.usable and not wrong


def flaw_in(build: Build, metadata: Metadata, installer: Installer) -> BadFile | None:
    """Find where metadata is invalid, or contradicts the file's name. pip passes over such a file; uv stops at it."""
    if wrong := misstated(build.name, build.version, metadata.name, metadata.version):
        values = f"METADATA: {wrong.found or 'nothing'}", f"File name: {wrong.expected}"
        return BadFile(build, Defect.MALFORMED, str(wrong), *values, fatal=installer.stops_at_wrong_metadata)
    if metadata.invalid:
        lines = (f"Requires-Dist: {redact(line[:MAX_FIELD])[:200]}" for line in metadata.invalid[:5])
        return BadFile(build, Defect.MALFORMED, "has a requirement that does not parse", *lines, fatal=False)
    return None


def python_flaw(build: Build, python: str, requires_python: str | None, machines: Machines) -> BadFile | None:
    """Find a `Requires-Python` that shuts out a Python which the file's own tags name."""
    if python not in build.fit.pythons or machines.admit_python(requires_python, python):
        return None
    values = f"Requires-Python: {requires_python}", f"Tags: {split_wheel_name(build.file)[1]}"
    return BadFile(build, Defect.MALFORMED, f"is built for Python {python}, but requires {requires_python}", *values)
