"""Wheels' metadata: fetched ahead, parsed once for each distinct text, and held against file names."""

import re
from collections.abc import Mapping
from concurrent.futures import Future

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from checks.model.build import Build
from checks.model.evidence import BadFile, Defect, Unknown
from checks.model.wheel_name import misstated, split_wheel_name
from monitor.binaries import limits
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.sources.files import VERIFIED, Files, unreachable, version_of
from monitor.sources.pip import requirements, wheels
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.links import MAX_FIELD
from monitor.sources.pip.requirements import PipRequirement
from monitor.sources.pip.tags import Machines
from monitor.text import redact

_FIELD_END = re.compile(r"\n(?![ \t])")
_FIELD_NAME = re.compile(r"[!-9;-~]*(?=:)")
_USED_FIELDS = re.compile(
    r"metadata-version|name|version|requires-(python|dist)|provides-extra|dynamic|home-page|project-url", re.IGNORECASE
)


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
        self.fields = fields = parse_email("" if self.is_past_limit else "\n".join(used))[0]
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
        self._provides = self.extras if installer.needs_provides_extra else None
        self._needs: dict[tuple[int, frozenset[str]], tuple[PipRequirement, ...]] = {}

    def needs(self, markers: Mapping[str, str], extras: frozenset[str]) -> tuple[PipRequirement, ...]:
        """Return the requirements that apply. pip ignores an extra that `Provides-Extra` does not name."""
        key = id(markers), extras
        if key not in self._needs:
            known = extras if self._provides is None else extras & self._provides
            self._needs[key] = tuple(
                line.requirement for line in self.declared if line.requirement and line.applies(markers, known)
            )
        return self._needs[key]


class MetadataReader:
    def __init__(self, http: Http, once: Once, files: Files, installer: Installer) -> None:
        self._http, self._once, self._files, self._installer = http, once, files, installer
        self._read: dict[Build, tuple[Metadata, BadFile | None]] = {}

    def start(self, build: Build) -> None:
        """Begin the request that `read` will wait for."""
        if build.native.sidecar:
            self._start_by_hash(build)
        elif not (cached := self._cached(build)):
            self._once.start(("metadata of", build), self._request, build)
        elif cached.version != VERIFIED and build.native.sidecar is None:
            self._files.start_version(build)
        elif cached.version != VERIFIED:
            self._files.probe_url(wheels.sidecar_url(build))

    def read(self, build: Build) -> tuple[Metadata, BadFile | None]:
        """Return the metadata, and how it contradicts the file's name. Raises BadFile and Unknown."""
        if build not in self._read:
            headers = self._fetched(build).headers
            metadata = self._once.here(("fields", headers), Metadata, headers, self._installer)
            if metadata.is_past_limit:
                raise Unknown(build.file, f"has more than the limit of {limits.REQUIREMENTS:,} requirements and extras")
            self._read[build] = metadata, flaw_in(build, metadata, self._installer)
        return self._read[build]

    def check_sidecar(self, build: Build) -> None:
        """Ask whether a sidecar is there and alike, since its content may have come from the cache or from a twin."""
        probe = self._files.probe_url(wheels.sidecar_url(build)).result()
        if probe.absent:
            raise unreachable(build, wheels.sidecar_url(build), probe.status)
        if probe.size != self._fetched(build).size:
            self._fetched_alone(build)

    def _start_by_hash(self, build: Build) -> Future[wheels.Fetched]:
        """Start one request for all twins: most of a night's wheels share one METADATA."""
        key = "metadata", build.native.sidecar
        return self._once.start(key, lambda: wheels.cached(self._http, build) or self._request(build))

    def _cached(self, build: Build) -> wheels.Fetched | None:
        return self._once.here(("cached metadata", build), wheels.cached, self._http, build)

    def _fetched(self, build: Build) -> wheels.Fetched:
        if not build.native.sidecar:
            return self._fetched_if_changed(build)
        try:
            return self._start_by_hash(build).result()
        except (BadFile, Unknown):
            return self._fetched_alone(build)  # the fault may be a twin's

    def _fetched_if_changed(self, build: Build) -> wheels.Fetched:
        """A wheel's listed hash says nothing of the ranges that were read, since a CDN may send an older upload."""
        if (cached := self._cached(build)) and (cached.version == VERIFIED or cached.version == self._version(build)):
            return cached
        return self._fetched_alone(build)

    def _version(self, build: Build) -> str | None:
        if build.native.sidecar is None:
            return self._files.versions([build])[0]
        return version_of(self._files.probe_url(wheels.sidecar_url(build)).result())

    def _fetched_alone(self, build: Build) -> wheels.Fetched:
        return self._once.start(("metadata of", build), self._request, build).result()

    def _request(self, build: Build) -> wheels.Fetched:
        return self._once.here(("metadata request", build), self._fetch, build)

    def _fetch(self, build: Build) -> wheels.Fetched:
        fetched = wheels.fetch(self._http, self._files, build)
        if fetched.probe:
            self._files.answered(wheels.metadata_url(build), fetched.probe)
        return fetched

    def overlooks(self, build: Build, metadata: Metadata) -> bool:
        """Tell whether the installer takes a flawed file anyway: uv does if only the local label is missing."""
        return (
            self._installer.overlooks_missing_local_label
            and metadata.usable
            and not misstated(build.name, build.version, metadata.name, metadata.version, label_may_lack=True)
        )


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
