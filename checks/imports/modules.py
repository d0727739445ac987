"""Importing a module by its name, as `importlib` would."""

from collections import Counter
from functools import lru_cache

from checks.imports.finder import Finder, Location
from checks.imports.protobuf import DESCRIPTORS, RUNTIME_VERSION, ProtobufCall
from checks.imports.state import Activation, Code, State, Target, UnreadableMember
from checks.imports.syntax import Refusal
from checks.imports.values import PARSE_VERSION, UNKNOWN, Edge, Failure, Module, ModuleName, Standard, Table, Value
from checks.model.imports import FaultKind

DEEPEST = 150  # modules and calls under way at once
MOST_ATTEMPTS = 5  # at a module that fails, which Python runs again for each import

_SURE_TO_LOAD = ("python", "namespace")
_MODULE_ATTRIBUTES = ("__file__", "__doc__", "__spec__", "__loader__", "__cached__", "__annotations__")
_OF_PACKAGING_VERSION = {"Version", "InvalidVersion", "parse", "_cmpkey"}  # the module, or a vendored copy of it
# What packages check their dependencies' versions with. These are evaluated, and not followed.
_KNOWN_VALUES: dict[str, dict[str, Value]] = {
    "importlib_metadata": {"version": Standard("importlib.metadata.version")},
    DESCRIPTORS: dict.fromkeys(("FieldDescriptor", "EnumValueDescriptor"), ProtobufCall.DESCRIPTOR),
    RUNTIME_VERSION: {"ValidateProtobufRuntimeVersion": ProtobufCall.VALIDATE},
}

_edge = lru_cache(maxsize=4096)(Edge)
_BUILTINS = Standard("builtins", is_module=True)


class Modules(State):
    def __init__(self, finder: Finder, code: Code, target: Target) -> None:
        super().__init__(finder, code, target)
        self.loaded: list[Module] = []  # all that began to run, in that order
        self._attempts: Counter[str] = Counter()

    def import_module(self, name: str) -> Module | Standard:
        """Import a module and its parents. May raise Failure."""
        frame, module = self.frame, self.modules.get(name)
        is_sure = not (frame.optional or self.assumed)
        if type(module) is Module and (edge := frame.owner.edges.get(module)) and (edge.sure or not is_sure):
            frame.doubts += module.kind not in _SURE_TO_LOAD
            return module
        parent_name = name.rpartition(".")[0]
        if module is None and self.alias_prefixes and (original := self._original(name)):
            return self.import_module(original)
        if parent_name and (module is None or parent_name in self.modules):
            parent = self.import_module(parent_name)
            module = self.modules.get(name) or self._find_and_load(name, parent)
        elif module is None:
            module = self._find_and_load(name, None)
        if type(module) is Module:
            frame.owner.edges[module] = _edge(is_sure, self._owner_line() if frame.function else frame.line)
            frame.doubts += module.kind not in _SURE_TO_LOAD
        return module

    def has_submodule(self, parent: Module, name: str) -> bool:
        return bool(parent.folder and self.finder.find(name, self._folders(parent)))

    def _original(self, alias: str) -> str | None:
        """Return `urllib3.util` for `requests.packages.urllib3.util`."""
        names = (alias.removeprefix(prefix) for prefix in self.alias_prefixes if alias.startswith(prefix))
        return next((name for name in names if isinstance(self.modules.get(name.partition(".")[0]), Module)), None)

    def _owner_line(self) -> int:
        return next(frame.line for frame in reversed(self.stack) if frame.function is None)

    def _folders(self, parent: Module) -> list[str]:
        if parent.kind == "namespace":
            return [f"{entry}{parent.name.replace('.', '/')}/" for entry in self.finder.search_path]
        return [parent.folder] if parent.folder else []

    def _find_and_load(self, name: str, parent: Module | Standard | None) -> Module | Standard:
        last = name.rpartition(".")[2]
        if isinstance(parent, Module):
            location = self.finder.find(last, self._folders(parent))
            # Beside an extension, a folder of the same name holds only stubs of the submodules that it creates.
            if location and not (parent.opaque and location.kind == "namespace" and parent.folder is None):
                return self._load(name, location, parent)
            if parent.name != name.rpartition(".")[0] and isinstance(
                real := self.modules.get(f"{parent.name}.{last}"), Module
            ):
                return real
        else:
            standard_name = f"{parent.name}.{last}" if parent else name
            is_standard = self.stdlib.has_module(standard_name)
            if is_standard:
                return self.modules.setdefault(name, Standard(standard_name, is_module=True))
            if parent is None and (location := self.finder.find(last, self.finder.search_path)):
                if self.may_be_hidden(name) and self._is_imported_by_vendor(name):
                    self.trusted[name] = None
                    return Module(name, "unseen", opaque=True)
                return self._load(name, location, None)
            if is_standard is None or (parent and parent.name.startswith(("distutils", "encodings"))):
                return Module(name, "unseen", opaque=True)
        return self._absent(name, parent)

    def _is_imported_by_vendor(self, name: str) -> bool:
        importer = self.frame.owner.name.partition(".")[0]
        return any(folder.partition("/")[0] == importer for folder in self.finder.other_places(name))

    def _absent(self, name: str, parent: Module | Standard | None) -> Module:
        if self.may_be_supplied(name, parent):
            if not self.uncertain and not (isinstance(parent, Module) and parent.kind in ("extension", "unseen")):
                self.trusted[name] = None
        else:
            provider = "" if isinstance(parent, Standard) else parent.package or None if parent else None
            earlier = self.frame.handling and self.frame.handling.fault
            instead_of = earlier.module if earlier and earlier.kind is FaultKind.NO_MODULE else ""
            self.fail("ModuleNotFoundError", self.fault(FaultKind.NO_MODULE, name, "", provider, instead_of))
        return Module(name, "unseen", opaque=True)

    def may_be_supplied(self, name: str, parent: Module | Standard | None) -> bool:
        """Tell whether a module that no file holds could be there all the same."""
        if self.is_supplied(name):
            return True
        if self.may_be_vendored(name) or (parent is None and any(map(self.finder.has_archives, self.path_extenders))):
            return True
        if not isinstance(parent, Module):
            return parent is None and not self.sees_everything
        if parent.opaque or (parent.kind == "namespace" and not self.sees_everything):
            return True
        last = name.rpartition(".")[2]
        path = parent.scope.values.get("__path__")
        has_other_folders = path is not parent.path or (parent.path and parent.path.content != [UNKNOWN])
        if has_other_folders and parent.folder and (not self.sees_everything or self.finder.other_places(last)):
            return True
        # An extension can put its submodules anywhere. Its package shows that by a stub, or by being a mere wrapper.
        if parent.folder and self.finder.stub_of(parent.folder + last) and self.has_loaded_extension(parent.package):
            return True
        wraps = any(used.kind == "extension" and used.package == parent.package for used in parent.edges)
        return wraps and not (parent.folder and self.finder.has_subpackages(parent.folder))

    def has_loaded_extension(self, package: str) -> bool:
        return any(module.kind == "extension" and module.package == package for module in self.loaded)

    def _load(self, name: str, location: Location, parent: Module | None) -> Module:
        kind, source, folder = location
        if kind == "other-python":
            assert source
            self.fail("ModuleNotFoundError", self.fault(FaultKind.OTHER_PYTHON, name, "", source.package, source.path))
            return Module(name, "unseen", opaque=True)
        module = self.modules[name] = Module(name, kind, source, folder, unseen_before=self.unseen)
        module.opaque = kind in ("extension", "bytecode") or name in self.patched
        self.loaded.append(module)
        self.unseen += module.opaque or self.frame.branches
        values = module.scope.values
        values.update(dict.fromkeys(_MODULE_ATTRIBUTES, UNKNOWN), __name__=ModuleName(name))
        values["__package__"] = ModuleName(name if folder else name.rpartition(".")[0])
        values["__builtins__"] = _BUILTINS
        if folder:
            module.path = values["__path__"] = Table([UNKNOWN])
        if kind == "python":
            self._run_module(module)
        values.update(_KNOWN_VALUES.get(name, {}))
        if values.keys() >= _OF_PACKAGING_VERSION:
            values.update(Version=PARSE_VERSION, parse=PARSE_VERSION)
        if parent:
            last = name.rpartition(".")[2]
            before = parent.scope.values.get(last, module)
            # Code that was not followed may have imported it earlier, and then the parent's own binding came last.
            parent.scope.values[last] = module if before is module else UNKNOWN
            if self.uncertain and before is module:
                parent.scope.weak.add(last)
        return module

    def _run_module(self, module: Module) -> None:
        assert module.source
        self._attempts[module.name] += 1
        try:
            summary = module.summary = self.code.module(module.source)
        except UnreadableMember as error:
            self.unread[f"{module.source.path} {error}"] = None
            module.opaque = True
            return
        module.declares_globals = bool(summary.globals_declared)
        if self._attempts[module.name] > MOST_ATTEMPTS and self.uncertain:
            module.opaque = True
            return
        self.assigned.update(summary.assigned)
        module.scope.values.update(dict.fromkeys(summary.globals_declared, UNKNOWN))
        module.scope.weak.update(summary.globals_declared)
        if module.path and "__path__" in summary.volatile:
            module.path.content = None
        outer, assumed, module.running = self.frame, self.assumed, True
        self.frame, self.assumed = Activation(module, module, module.scope), False
        self.stack.append(self.frame)
        try:
            refusal = Refusal(*summary.refusal) if summary.refusal else None
            if refusal and self.target.minor <= refusal.up_to:
                self.frame.line = refusal.line
                raise Failure(
                    "SyntaxError", self.fault(FaultKind.SYNTAX, module.name, "", module.package, refusal.problem)
                )
            if summary.steps is None or len(self.stack) > DEEPEST:
                problem = "is imported too deep in a chain of imports" if summary.steps else "could not be parsed"
                self.unread[f"{module.source.path} {problem}"] = None
                module.opaque = True
            else:
                self.run(summary.steps)
        except Failure as failure:
            if self.uncertain and failure.fault:
                self.modules.pop(module.name, None)
                raise
            module.opaque = True
            if failure.fault:
                self.record(failure.fault)
        finally:
            self.stack.pop()
            self.frame, self.assumed, module.running = outer, assumed, False
