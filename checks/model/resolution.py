"""An install as plain values that can be stored, queued and locked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BeforeValidator,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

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


def _dump_files(files: Sequence[ResolvedFile], info: SerializationInfo) -> list[Any]:
    """Given a table as the context, add each file to it and write its number there."""
    table = info.context
    return list(files) if table is None else [table.setdefault(file, len(table)) for file in files]


def _load_files(files: Sequence[Any], load: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    return load(files) if info.context is None else tuple(info.context[number] for number in files)


NamedCell = Annotated[
    Cell,
    PlainSerializer(lambda cell: cell.name),
    BeforeValidator(lambda cell: Cell.parse(cell) if isinstance(cell, str) else cell),
]
_TabledFiles = Annotated[tuple[ResolvedFile, ...], PlainSerializer(_dump_files), WrapValidator(_load_files)]


@dataclass(frozen=True, slots=True)
class Resolution:
    """The very files that a command installs in one cell."""

    kind: Literal["pip", "conda"]
    cell: NamedCell
    tracked: tuple[str, ...]
    files: _TabledFiles  # sorted by name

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
        return cls(kind, cell, tuple(build.name for build in install.pick(tracked)), tuple(files))

    def file_of(self, name: str) -> ResolvedFile | None:
        return next((file for file in self.files if file.name == name), None)

    def has_same_files(self, other: "Resolution") -> bool:
        return [(file.file, file.digest) for file in self.files] == [(file.file, file.digest) for file in other.files]
