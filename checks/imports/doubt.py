"""What code that was not followed may have done. A module or name is only called absent if none of it could apply.

Of extension modules, only their bytes and stubs tell what they may have bound or registered.
"""

from msgspec import Struct

from checks.imports.finder import ModuleFile, ModuleFinder, UnreadableMember
from checks.imports.modules import Function, Globals, Module, ModuleName, Scope
from checks.imports.operations import items_of
from checks.imports.stack import CallStack
from checks.imports.steps import Define, EffectKind
from checks.imports.summary import FUNCTION_PARTS, Code
from checks.imports.values import SOME_MODULE, UNKNOWN, Container, Known, Method, Standard
from checks.model.imports import ImportQuery

IMPORT_SYSTEM = ("sys.modules", "sys.path", "sys.meta_path")
LARGE_EXTENSION = 2 << 20  # bytes; one of a dependency is not fetched for the names that its own package takes from it
MOST_SEARCHED = 50  # libraries of a package, for a module that no file holds

# A Cython module spells the first unless its names are compressed, and the second if it has a star import.
_CYTHON_NAMES, _CYTHON_STAR = "__test__\0", "from-import-* object"
_CYTHON_RUNTIME = "cython_runtime"


class Doubt(Struct):
    _query: ImportQuery
    _finder: ModuleFinder
    _code: Code
    _stack: CallStack
    _modules: dict[str, Module | Standard]
    unread: dict[str, None] = {}  # why some code was not followed
    trusted: dict[str, None] = {}  # modules and names that no file holds, and that may be made at run time
    unseen: int = 0  # calls that were not followed
    assigned: set[str] = set()  # attributes that code has set on something that may be a module
    patched: set[str] = set()  # standard modules that may have gained any name
    set_variables: set[str] = set()  # of the process's environment
    with_extensions: set[str] = set()  # the packages of which any extension was loaded
    path_extenders: set[str] = set()  # top-level packages that added to the search path
    path_leaves_install: bool = False
    supplied: set[str] = set()  # how the names start of modules that may have been put in sys.modules
    _path_prependers: set[str] = set()  # the extenders that may have added to its front
    _suppliers: set[tuple[Module, Module]] = set()  # each with its importer
    _file_loaders: set[tuple[Module, Module]] = set()  # suppliers of nothing but what some file holds
    iterators: list[Container] = []  # those that the running statement made
    _applied: set[tuple[Function, Module, bool]] = set()

    @property
    def sees_everything(self) -> bool:
        """Whether all that Python could import is in the files at hand."""
        return self._query.complete and not self.path_leaves_install

    def trust(self, name: str, holder: Module | Standard | None = None) -> None:
        """Note a module or name that importing needs, and that was given the benefit of the doubt.

        What a dependency takes from itself is no concern of anyone who watches the packages above it.
        """
        asker, query = self._stack.frame.module.package, self._query
        is_internal = isinstance(holder, Module) and holder.package == asker
        if not (self._stack.uncertain or (is_internal and asker not in (*query.tracked, query.project))):
            self.trusted[name] = None

    def open(self, module: Module, *, exposed: bool = False) -> None:
        """Note that a module has been given names that cannot be told. They may have replaced its constants."""
        if not module.open:
            forget_constants(module.scope)
        module.open = True
        module.exposed |= exposed

    def open_any(self, owner: Known) -> None:
        """Note that names which cannot be told were set on something that may be a module."""
        if isinstance(owner, Module):
            self.open(owner, exposed=True)
        elif isinstance(owner, Standard):
            self.patched.add(owner.name)
        elif owner is SOME_MODULE:  # the one that is being imported, or a package that it lies in
            name = self._stack.frame.owner.name
            while name:
                if isinstance(module := self._modules.get(name), Module):
                    self.open(module, exposed=True)
                name = name.rpartition(".")[0]

    def iterator(self, items: list[Known], *sources: Known) -> Container:
        """Make an iterator or a view. It is known only until the next statement, which may use it or its sources."""
        self.iterators.append(Container(items, sources=[*sources]))
        return self.iterators[-1]

    def forget_iterators(self) -> None:
        while self.iterators:
            self.forget(*items_of(self.iterators.pop()) or ())

    def forget(self, *values: Known) -> Known:
        """Give up on values that the code can still reach, though under no name that tells them. Return UNKNOWN."""
        for value in values:
            kind = type(value)
            if kind is Container or kind is Globals or (kind is Standard and value.name in IMPORT_SYSTEM):
                self.escape(value)
        return UNKNOWN

    def escape(self, value: Known) -> None:
        """Allow for whatever code that is not followed could do with a value."""
        frame = self._stack.frame
        match value:
            case Function() if not self.assigned.isdisjoint(FUNCTION_PARTS):
                value.last = 0
            case Standard():
                if value.name in ("sys.modules", "sys.meta_path", "sys.path_hooks"):
                    self.add_supplier(frame.module)
                elif value.name == "sys.path":
                    self.extend_path(frame.module, at_end=False)
            case Container(content=content) if content is not None:
                value.content, value.changes = None, value.changes + 1
                for item in content.values() if isinstance(content, dict) else content:
                    self.escape(item)
            case tuple():
                for item in value[:100]:
                    self.escape(() if isinstance(item, tuple) else item)
            case Globals():
                self.open(value.module, exposed=True)
            case ModuleName() if isinstance(module := self._modules.get(value), Module):
                self.open(module, exposed=True)
            case Module() if value.package == frame.owner.package:
                self.open(value, exposed=True)
            case Method(owner=Container() | Globals() as owner):
                self.escape(owner)

    def apply_effects(self, function: Function, *, is_mentioned: bool = True) -> None:
        """Take it that a function has been called: by this module if it mentions it, else perhaps by any."""
        owner, home = self._stack.frame.owner, function.module
        if (function, owner, is_mentioned) in self._applied:
            return
        self._applied.add((function, owner, is_mentioned))
        for kind, name in function.effects:
            match kind:
                case EffectKind.OPENS_OWN:
                    self.open(home)
                case EffectKind.OPENS_CALLER if is_mentioned:
                    self.open(owner, exposed=True)
                case EffectKind.OPENS_GLOBAL:
                    held: Known = home
                    for part in name.split("."):
                        held = held.scope.values.get(part) if isinstance(held, Module) else None
                    self.open_any(held)
                case EffectKind.CHANGES:
                    self.assigned.add(name)
                case EffectKind.REGISTERS if name:
                    self.supplied.add(f"{name}.")
                case EffectKind.REGISTERS | EffectKind.ADDS_FINDER:
                    self.add_supplier(home)
                case EffectKind.LOADS_FILES:
                    self._file_loaders.add((home, owner))
                case EffectKind.EXTENDS_PATH:
                    self.extend_path(home, at_end=False)

    def extend_path(self, module: Module, *, at_end: bool) -> None:
        """Note that a module's code has added a folder to `sys.path`: one of its own, or of its importer's."""
        tops = {party.name.partition(".")[0] for party in (module, self._stack.frame.owner)}
        self.path_extenders |= tops
        self._path_prependers |= set() if at_end else tops

    def add_supplier(self, module: Module) -> None:
        """Note that a module has a finder, or adds modules to `sys.modules` whose names cannot be told."""
        self._suppliers.add((module, self._stack.frame.owner))

    def may_be_hidden(self, name: str) -> bool:
        """Tell whether a vendored copy of a module could be found before the installed one."""
        finder = self._finder
        return bool(self._path_prependers) and any(
            folder.partition("/")[0] in self._path_prependers and ("/" in folder or not finder.is_package(folder))
            for folder in finder.other_places(name)
        )

    def may_exist(self, name: str, parent: Module | Standard | None) -> bool:
        """Tell whether a module that is not where Python looks first could be imported all the same."""
        if self._is_supplied(name) or self._may_be_vendored(name):
            return True
        if parent is None:
            in_archive = self.path_extenders and self.path_extenders & self._finder.with_archives
            return not self.sees_everything or bool(in_archive) or self._may_register_at_top(name)
        return type(parent) is Module and (self._may_lie_elsewhere(name, parent) or self._may_register(name, parent))

    def _may_lie_elsewhere(self, name: str, parent: Module) -> bool:
        if parent.opaque or self.is_unbuilt(parent) or (parent.kind == "namespace" and not self.sees_everything):
            return True
        path = parent.scope.values.get("__path__")
        has_other_folders = path is not parent.path or (parent.path and parent.path.content != [UNKNOWN])
        if not (parent.folder and (has_other_folders or parent.open)):
            return False
        places = self._finder.other_places(name.rpartition(".")[2])
        if has_other_folders:
            return not self.sees_everything or bool(places)
        # Among the names that it took may be the `__path__` of a package beside or below it.
        return any(place.startswith(parent.folder.partition("/")[0] + "/") for place in places)

    def is_unbuilt(self, package: Module) -> bool:
        """Tell whether a package lies in a source tree, which lacks the modules that building it would add."""
        project, finder = self._query.project, self._finder
        return bool(project and package.folder and finder.has_files_in(project, package.folder))

    def _may_be_vendored(self, name: str) -> bool:
        """Tell whether a folder that was added to the search path could hold a module."""
        return bool(self.path_extenders) and any(
            folder.partition("/")[0] in self.path_extenders
            or "__main__" in self.path_extenders
            or not self._finder.is_package(folder)
            for folder in self._finder.other_places(name)
        )

    def _is_supplied(self, name: str) -> bool:
        """Take it that a supplier serves its own package, its importer's, and any module that they quote."""
        if f"{name}.".startswith(tuple(self.supplied)):
            return True
        top, last = name.partition(".")[0], name.rpartition(".")[2]
        has_file = bool(self._file_loaders) and bool(self._finder.other_places(last))
        loaders = (pair for pair in self._file_loaders if has_file or any(_quotes(party, last) for party in pair))
        for module, importer in (*self._suppliers, *loaders):
            if module.folder is None and "__path__" in module.scope.values:  # it poses as a package, as six does
                is_ignored = module.summary and module.summary.legacy_finder and self._query.minor >= 12
                if name.startswith(f"{module.name}.") and not is_ignored:
                    return True
            elif any(top == party.name.partition(".")[0] or _quotes(party, top) for party in (module, importer)):
                return True
        return False

    def may_export(self, extension: Module, name: str) -> bool:
        """Say no only if the extension's bytes do not spell the name, and are known to spell those that it has."""
        source, frame = extension.source, self._stack.frame
        if frame.optional or source is None:
            return True
        folder, slash, file = source.path.rpartition("/")
        stub = self._finder.stub_of(folder + slash + file.partition(".")[0])
        if stub is None:
            is_its_own_affair = source.package == frame.module.package and source.package not in self._query.tracked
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

    def _may_register(self, name: str, parent: Module) -> bool:
        """Tell whether an extension may have put a module in `sys.modules`."""
        if parent.package not in self.with_extensions:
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
        if self._stack.frame.optional or importer.package not in self.with_extensions:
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


def _quotes(module: Module, name: str) -> bool:
    return module.summary is not None and name in module.summary.quoted


def forget_constants(scope: Scope) -> None:
    for name, value in scope.values.items():
        if (value is None or isinstance(value, int | str | tuple)) and not name.startswith("__"):
            scope.values[name] = UNKNOWN
