"""An install as plain values that can be stored, queued and locked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from checks.model.build import Install
from checks.model.cell import Cell


class ResolvedFile(NamedTuple):
    name: str
    version: str
    file: str
    url: str  # without credentials
    digest: str | None  # as listed: "sha256=…"
    size: int | None
    sdist: bool
    requires: tuple[str, ...]  # what it asked for in this install, without markers

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "ResolvedFile":
        return cls._make((*data[:-1], tuple(data[-1])))


@dataclass(frozen=True, slots=True)
class Resolution:
    """The very files that a command installs in one cell."""

    kind: Literal["pip", "conda"]
    cell: Cell
    tracked: tuple[str, ...]
    files: tuple[ResolvedFile, ...]  # sorted by name

    @classmethod
    def of(cls, kind: Literal["pip", "conda"], cell: Cell, install: Install, tracked: Iterable[str]) -> "Resolution":
        files = (
            ResolvedFile(
                name,
                build.version,
                build.file,
                build.url,
                build.digest,
                build.size,
                build.sdist,
                tuple(str(required) for required in install.requires.get(name, ()) if not required.optional),
            )
            for name, build in sorted(install.builds.items())
        )
        return cls(kind, cell, tuple(name for name in tracked if name in install.builds), tuple(files))

    def file_of(self, name: str) -> ResolvedFile | None:
        return next((file for file in self.files if file.name == name), None)

    def to_json(self, table: dict[ResolvedFile, int] | None = None) -> dict[str, Any]:
        """With `table`, each file is added to it and written as its number there, since cells share most files."""
        files = self.files if table is None else [table.setdefault(file, len(table)) for file in self.files]
        return {"kind": self.kind, "cell": self.cell.name, "tracked": list(self.tracked), "files": list(files)}

    @classmethod
    def from_json(cls, data: dict[str, Any], table: Sequence[ResolvedFile] = ()) -> "Resolution":
        files = (table[file] if isinstance(file, int) else ResolvedFile.from_json(file) for file in data["files"])
        return cls(data["kind"], Cell.parse(data["cell"]), tuple(data["tracked"]), tuple(files))
