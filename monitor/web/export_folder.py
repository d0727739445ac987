"""The folder of an export. Only files of its own are replaced or removed, and only when they change."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from monitor.errors import UsageError

MANIFEST = ".nightly-monitor"  # a line for each file of the last export: its path, a tab, and its stamp if it has one


class ExportFolder:
    """Files are gathered first, so that nothing is written if any of them may not be.

    A stamp is a digest of all that some files were made from. Files with the same stamp need not be made again.
    """

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; name a folder")
        self._path, self._top = path, path.resolve()
        lines = (path / MANIFEST).read_text("utf-8", "replace").splitlines() if (path / MANIFEST).exists() else []
        self._earlier = {name: stamp for name, _, stamp in (line.partition("\t") for line in lines)}
        self._by_stamp = defaultdict(list)
        for name, stamp in self._earlier.items():
            self._by_stamp[stamp].append(name)
        self._stamps: dict[str, str] = {}
        self._changed: dict[str, bytes] = {}

    def published(self, prefix: str, suffix: str) -> dict[str, str]:
        """Read the texts of the last export whose paths start and end so."""
        paths = {name: self._file(name) for name in self._earlier if name.startswith(prefix) and name.endswith(suffix)}
        return {name: path.read_text("utf-8", "replace") for name, path in paths.items() if path.is_file()}

    def keep(self, stamp: str) -> bool:
        """Keep the last export's files that have this stamp. Returns False if they have to be made."""
        names = self._by_stamp.get(stamp)
        if not (names and all((self._path / name).is_file() for name in names)):
            return False
        self._stamps.update(dict.fromkeys(names, stamp))
        return True

    def add(self, name: str, content: bytes, stamp: str = "") -> None:
        path = self._file(name)
        present = path.read_bytes() if path.exists() else None
        if present and name not in self._earlier:
            raise UsageError(f"{path} is not from an earlier export; move it, or name another folder")
        self._stamps[name] = stamp
        if present != content:
            self._changed[name] = content

    def write(self) -> int:
        """Bring the folder up to date, and return how many files changed."""
        gone = {name: self._file(name) for name in self._earlier.keys() - self._stamps.keys()}
        self._path.mkdir(parents=True, exist_ok=True)
        self._write_manifest(dict.fromkeys([*self._earlier, *self._stamps], ""))  # so that one cut short is redone
        for name, content in self._changed.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._path / name).write_bytes(content)
        for name, path in gone.items():
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a folder that still holds something
                for parent in Path(name).parents[:-1]:
                    (self._path / parent).rmdir()
        self._write_manifest(self._stamps)
        return len(self._changed)

    def _file(self, name: str) -> Path:
        if not (self._path / name).resolve().is_relative_to(self._top):
            raise UsageError(f"{self._path / name} leads out of {self._path}; nothing was written")
        return self._path / name

    def _write_manifest(self, stamps: dict[str, str]) -> None:
        (self._path / MANIFEST).write_text("".join(f"{name}\t{stamps[name]}\n" for name in sorted(stamps)), "utf-8")
