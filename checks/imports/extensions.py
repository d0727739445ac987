"""What extension modules may have bound or registered, as far as their bytes and stubs tell."""

from collections.abc import Sequence

from msgspec import Struct

from checks.imports.code import Code, UnreadableMember
from checks.imports.finder import ModuleFile, ModuleFinder
from checks.imports.modules import Module
from checks.imports.stack import CallStack
from checks.imports.steps import Define

LARGE_EXTENSION = 2 << 20  # bytes; one of a dependency is not fetched for the names that its own package takes from it
MOST_SEARCHED = 50  # libraries of a package, for a module that no file holds

# A Cython module spells the first unless its names are compressed, and the second if it has a star import.
_CYTHON_NAMES, _CYTHON_STAR = "__test__\0", "from-import-* object"
_CYTHON_RUNTIME = "cython_runtime"


class Extensions(Struct):
    _tracked: Sequence[str]
    _finder: ModuleFinder
    _stack: CallStack
    _code: Code
    loaded: set[str] = set()  # the packages of which any was loaded

    def may_export(self, extension: Module, name: str) -> bool:
        """Say no only if the extension's bytes do not spell the name, and are known to spell those that it has."""
        source, frame = extension.source, self._stack.frame
        if frame.optional or source is None:
            return True
        folder, slash, file = source.path.rpartition("/")
        stub = self._finder.stub_of(folder + slash + file.partition(".")[0])
        if stub is None:
            is_its_own_affair = source.package == frame.module.package and source.package not in self._tracked
            if is_its_own_affair and self._code.size(source) > LARGE_EXTENSION:
                return True
            is_legible = self._spells(source, _CYTHON_NAMES) and not self._spells(source, _CYTHON_STAR)
            return not is_legible or self._spells(source, f"{name}\0")
        try:
            steps = [] if self._code.holds(stub, name) else self._code.module(stub).steps or []
        except UnreadableMember:
            return True
        declared = [step.name for step in steps if type(step) is Define and step.last]
        if not declared or "__getattr__" in declared:
            return True
        return self._spells(source, name) or not self._spells(source, declared[0])

    def may_bind(self, module: Module, name: str, seen: set[Module]) -> bool:
        """Tell whether an extension that a module imports, of its own package, may have bound a name in it."""
        return any(
            self._stack.frame.optional or self._spells(extension.source, f"{name}\0")
            for extension in module.edges
            if extension.kind == "extension" and extension.package == module.package and extension not in seen
        )

    def may_register(self, name: str, parent: Module | None) -> bool:
        """Tell whether an extension may have put a module in `sys.modules`."""
        if parent is None:
            return self._may_register_at_top(name)
        if parent.package not in self.loaded:
            return False
        # Its package shows that by a stub, or by being a mere wrapper.
        if parent.folder and self._finder.stub_of(parent.folder + name.rpartition(".")[2]):
            return True
        wraps = any(used.kind == "extension" and used.package == parent.package for used in parent.edges)
        return wraps and not (parent.folder and self._finder.has_subpackages(parent.folder))

    def _may_register_at_top(self, name: str) -> bool:
        """The code that does so may lie in any library that the importer's extensions load.

        Cython's modules are passed over, since they spell every module that they import.
        """
        importer = self._stack.frame.module
        if self._stack.frame.optional or importer.package not in self.loaded:
            return False
        if name.startswith("_"):  # no dependency would be called so
            return True
        imported = {used.source for used in importer.edges if used.package == importer.package}
        for library in sorted(self._finder.libraries_of(importer.package), key=self._code.size)[:MOST_SEARCHED]:
            try:
                if self._code.holds(library, f"\0{name}\0") and not self._code.holds(library, _CYTHON_RUNTIME):
                    return True
            except UnreadableMember:
                if library in imported:
                    return True
        return False

    def _spells(self, source: ModuleFile | None, word: str) -> bool:
        try:
            return source is None or self._code.holds(source, word)
        except UnreadableMember:
            return True
