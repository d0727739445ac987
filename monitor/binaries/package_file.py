"""Where a package is: a wheel or conda file, a record in an environment, or a source tree."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class PackageFile:
    name: str
    version: str
    file: str
    location: str | Path  # a str is a URL
    key: str  # identifies the bytes
    size: int | None = None
    validator: str | None = None  # the ETag or date of these bytes, on their host

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @cached_property
    def is_installed(self) -> bool:
        """Whether the location is a .dist-info folder or a record in conda-meta, rather than an archive."""
        return isinstance(self.location, Path) and self.location.suffix in (".dist-info", ".json")

    @cached_property
    def is_editable(self) -> bool:
        """Whether its members can change at any time, so that no fact of it is kept."""
        return self.is_installed or (isinstance(self.location, Path) and self.location.is_dir())
