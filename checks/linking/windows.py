"""Where Windows looks for a DLL that an extension imports."""

import posixpath
from collections.abc import Sequence

from checks.linking.files import FileIndex, Found, LibraryFile
from checks.linking.system import System


class WindowsSearch:
    """A DLL has no search path. Python searches its folder, and those that packages add with `add_dll_directory`."""

    def __init__(self, files: FileIndex, system: System, roots: Sequence[LibraryFile]) -> None:
        self._files, self._system = files, system

    def hands_down(self, dependent: Found, inherited: tuple[str, ...]) -> tuple[str, ...]:
        """The folder of the DLL that was opened is searched for all that it loads."""
        return inherited or (posixpath.dirname(dependent.entry.path),)

    def find(self, name: str, dependent: Found, folders: tuple[str, ...]) -> Found | None:
        if self._system.promises(name):
            return None
        for entry in self._files.named(name):
            if not entry.foreign and posixpath.dirname(entry.path) in folders:
                return Found(entry, "path", entry.path)
        return self._files.anywhere(name, dependent.entry)
