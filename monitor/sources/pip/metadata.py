"""Wheels' metadata: fetched ahead, parsed once for each distinct text, and held against file names."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import cache

from packaging.metadata import parse_email
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from checks.model.build import Build
from checks.model.evidence import BadFile, Unknown
from monitor.fetch.client import Http
from monitor.fetch.once import Once
from monitor.sources.files import Files, unreachable
from monitor.sources.pip import requirements, wheels
from monitor.sources.pip.installers import Installer
from monitor.sources.pip.requirements import PipRequirement

MAX_REQUIREMENTS = 10_000


class Metadata:
    def __init__(self, headers: bytes, installer: Installer) -> None:
        fields, _ = parse_email(headers.decode(errors="replace"))
        self.name, self.version = fields.get("name", "").strip(), fields.get("version", "").strip()
        self.requires_python = fields.get("requires_python")
        self.lines = [line.strip() for line in fields.get("requires_dist", ())]
        parsed = {line: requirements.parse(line) for line in self.lines[:MAX_REQUIREMENTS]}
        self.invalid = [line for line, declared in parsed.items() if declared is None]
        if installer.repairs_requirements:
            parsed |= {line: requirements.parse(requirements.repaired(line)) for line in self.invalid}
        self.usable = None not in parsed.values()
        self.declared = tuple(filter(None, parsed.values()))
        extras = frozenset(map(canonicalize_name, fields.get("provides_extra", ())))
        self._provides = extras if installer.needs_provides_extra else None
        self._needs: dict[tuple[int, frozenset[str]], tuple[PipRequirement, ...]] = {}

    def needs(self, markers: Mapping[str, str], extras: frozenset[str]) -> tuple[PipRequirement, ...]:
        """pip ignores an extra that `Provides-Extra` does not name; uv goes by the markers alone."""
        key = id(markers), extras
        if key not in self._needs:
            known = extras if self._provides is None else extras & self._provides
            self._needs[key] = tuple(
                each.requirement for each in self.declared if each.requirement and each.applies(markers, known)
            )
        return self._needs[key]


class MetadataReader:
    def __init__(self, http: Http, once: Once, files: Files, installer: Installer) -> None:
        self._http, self._once, self._files, self._installer = http, once, files, installer
        self._parse = cache(lambda headers: Metadata(headers, installer))
        self._read: dict[Build, tuple[Metadata, BadFile | None]] = {}

    def start(self, build: Build) -> Future[wheels.Fetched]:
        """Most of a night's wheels share one METADATA, so a sidecar is known by its hash."""
        key = build.native.sidecar or build
        return self._once.start(("metadata", key), self._fetch, build)

    def read(self, build: Build) -> tuple[Metadata, BadFile | None]:
        """The metadata, and how it contradicts the file's name. Raises BadFile and Unknown."""
        if build not in self._read:
            metadata = self._parse(self._fetched(build).headers)
            if len(metadata.lines) > MAX_REQUIREMENTS:
                raise Unknown(build.file, f"has more than the limit of {MAX_REQUIREMENTS:,} requirements")
            self._read[build] = metadata, self._flaw(build, metadata)
        return self._read[build]

    def check_sidecar(self, build: Build) -> None:
        """Its content may have come from the cache or from a twin, so ask whether this one is there and alike."""
        probe = self._files.probe_url(wheels.sidecar_url(build)).result()
        if probe.absent:
            raise unreachable(build, wheels.sidecar_url(build), probe.status)
        if probe.size != self._fetched(build).size:
            self._own_sidecar(build)

    def _fetched(self, build: Build) -> wheels.Fetched:
        try:
            return self.start(build).result()
        except (BadFile, Unknown) as trouble:
            mine = (
                trouble.build is build
                if isinstance(trouble, BadFile)
                else build.url.startswith(trouble.url.removesuffix(".metadata"))
            )
            if mine or not build.native.sidecar:
                raise
        return self._own_sidecar(build)  # the trouble was a twin's

    def _own_sidecar(self, build: Build) -> wheels.Fetched:
        return self._once.start(("sidecar", build), wheels.from_sidecar, self._http, build, False).result()

    def _fetch(self, build: Build) -> wheels.Fetched:
        fetched = (wheels.from_wheel if build.native.sidecar is None else wheels.from_sidecar)(self._http, build)
        if fetched.url:
            self._files.answered(fetched.url, fetched.probe)
        return fetched

    def _flaw(self, build: Build, metadata: Metadata) -> BadFile | None:
        """pip passes over such a file; uv stops at it."""

        def flaw(field: str, found: str, expected: str) -> BadFile:
            problem = f"says {field}: {found} in its metadata" if found else f"has no {field} in its metadata"
            values = f"METADATA: {found or 'nothing'}", f"File name: {expected}"
            return BadFile(build, "bad-metadata", problem, *values, fatal=self._installer.stops_at_wrong_metadata)

        if canonicalize_name(metadata.name) != build.name:
            return flaw("Name", metadata.name, build.name)
        if metadata.version != build.version and _version(metadata.version) != build.native.version:
            return flaw("Version", metadata.version, build.version)
        if metadata.invalid:
            lines = (f"Requires-Dist: {line[:200]}" for line in metadata.invalid[:5])
            return BadFile(build, "bad-metadata", "has a requirement that does not parse", *lines, fatal=False)
        return None

    def overlooks(self, build: Build, metadata: Metadata) -> bool:
        """Whether the installer takes a flawed file anyway: uv does if only the local label is missing."""
        return (
            self._installer.overlooks_missing_local_label
            and metadata.usable
            and canonicalize_name(metadata.name) == build.name
            and _version(metadata.version) in (build.native.version, build.native.public)
        )


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
