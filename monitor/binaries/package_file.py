"""A wheel, conda package or installed package whose contents can be read."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PackageFile:
    name: str
    version: str
    file: str
    location: str | Path  # a str is a URL
    key: str  # identifies the bytes
    size: int | None = None

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def is_installed(self) -> bool:
        """Whether the location is a .dist-info folder or a record in conda-meta, rather than an archive."""
        return isinstance(self.location, Path) and self.location.suffix in (".dist-info", ".egg-info", ".json")
