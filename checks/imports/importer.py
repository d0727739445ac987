"""Importing a module by its name, as `importlib` would, and running the code of modules and functions."""

from collections import Counter
from collections.abc import Callable

from checks.imports.doubt import Doubt
from checks.imports.finder import FoundModule, ModuleFile, ModuleFinder, UnreadableMember
from checks.imports.modules import Edge, Function, Module, ModuleName, Scope
from checks.imports.stack import Activation, CallStack, Failure, Jump
from checks.imports.stdlib import StandardLibrary
from checks.imports.steps import Statement
from checks.imports.summary import Code
from checks.imports.values import ABSENT, SOME_MODULE, UNKNOWN, Container, Known, Prefix, Special, Standard
from checks.model.cell import marker_environment
from checks.model.imports import FaultKind, ImportQuery

DEEPEST = 150  # modules and calls under way at once
DEEPEST_CALL = 4
MOST_ATTEMPTS = 5  # at a module that fails, which Python runs again for each import

_SURE_TO_LOAD = ("python", "namespace")
_EVERY_MODULE_HAS: dict[str, Known] = {
    **dict.fromkeys(("__file__", "__doc__", "__spec__", "__loader__", "__cached__", "__annotations__"), UNKNOWN),
    "__builtins__": Standard("builtins", is_module=True),
}
_OF_PACKAGING_VERSION = {"Version", "InvalidVersion", "parse", "_cmpkey"}  # the module, or a vendored copy of it
# What packages check their dependencies' versions with. These are evaluated, and not followed.
_KNOWN_VALUES: dict[str, dict[str, Known]] = {
    "importlib_metadata": {"version": Standard("importlib.metadata.version")},
    "google.protobuf.descriptor": dict.fromkeys(("FieldDescriptor", "EnumValueDescriptor"), Special.PROTOBUF_CLASS),
    "google.protobuf.runtime_version": {"ValidateProtobufRuntimeVersion": Special.PROTOBUF_CHECK},
}


class Importer:
    """`run` runs a module's steps. Whatever imports may raise Failure."""

    def __init__(
        self, query: ImportQuery, finder: ModuleFinder, code: Code, run: Callable[[list[Statement]], None]
    ) -> None:
        self.query, self.finder, self.code, self.run = query, finder, code, run
        self.markers = marker_environment(query.platform, query.python)
        self.stdlib = StandardLibrary(finder.platform.system, query.minor)
        self.stack = CallStack()
        self.modules: dict[str, Module | Standard] = {"__main__": self.stack.main}
        self.doubt = Doubt(query, finder, code, self.stack, self.modules)
        self.loaded: list[Module] = []  # all that began to run, in that order
        self._attempts: Counter[str] = Counter()
        self._alias_prefixes: set[str] = set()  # under which imported modules are listed again in sys.modules

    def import_module(self, name: str) -> Module | Standard:
        stack, module = self.stack, self.modules.get(name)
        frame = stack.frame
        is_sure = not (frame.optional or stack.assumed)
        if type(module) is Module and (edge := frame.owner.edges.get(module)) and (edge.sure or not is_sure):
            frame.risks += module.kind not in _SURE_TO_LOAD
            return module
        parent_name = name.rpartition(".")[0]
        if module is None and self._alias_prefixes and (original := self._original(name)):
            return self.import_module(original)
        if parent_name and (module is None or parent_name in self.modules):
            parent = self.import_module(parent_name)
            module = self.modules.get(name) or self._find_and_load(name, parent)
        elif module is None:
            module = self._find_and_load(name, None)
        if type(module) is Module:
            at_top = stack.frames[-1 - len(frame.calls)]
            frame.owner.edges[module] = Edge(is_sure, at_top.line)
            frame.risks += module.kind not in _SURE_TO_LOAD
        return module

    def follow(self, function: Function, arguments: list[Known], named: dict[str, Known]) -> Known:
        """Run a call. Return ABSENT if it cannot be followed."""
        stack, doubt, outer = self.stack, self.doubt, self.stack.frame
        if not function.last or len(outer.calls) >= DEEPEST_CALL or function in outer.calls or "**" in named:
            return ABSENT
        assert function.module.source
        try:
            summary = self.code.function(function.module.source, function.first, function.last)
        except UnreadableMember:
            return ABSENT
        if summary is None:
            function.last = 0
            return ABSENT
        scope = Scope(function.closure, dict.fromkeys(summary.variables, UNKNOWN) | summary.defaults)
        scope.values |= zip(summary.positional, arguments, strict=False)
        for name, value in named.items():
            if name in summary.positional or name in summary.keyword_only:
                scope.values[name] = value
            else:
                doubt.escape(value)
        doubt.escape(tuple(arguments[len(summary.positional) :]))
        frame = Activation(function.module, outer.owner, scope, function.first, (*outer.calls, function), summary.outer)
        frame.optional, started, result = outer.optional, stack.steps, None
        stack.push(frame)
        try:
            self.run(summary.steps)
        except Jump as jump:
            result = jump.value
        finally:
            for name in summary.shared:
                doubt.escape(scope.values[name])
                scope.values[name] = UNKNOWN
            stack.pop()
            outer.risks += frame.risks
            function.spent += stack.steps - started
        doubt.forget(*(possible.value for possible in frame.jumps))
        return UNKNOWN if frame.jumps else result

    def has_submodule(self, parent: Module, name: str) -> bool:
        return bool(parent.folder and self.finder.find(name, self._folders(parent)))

    def registered(self, name: Known, *, sure: bool) -> Known:
        """Evaluate `sys.modules[name]`. Unless `sure`, the code allows for its absence."""
        module = self.modules.get(name) if isinstance(name, str) else None
        return module if isinstance(module, Module) and (sure or module.running) else SOME_MODULE

    def register(self, name: Known, value: Known) -> None:
        """Take an assignment to `sys.modules[name]`."""
        doubt, frame = self.doubt, self.stack.frame
        if isinstance(name, Prefix) and "." in name.text:
            doubt.supplied.add(name.text)
            if value is SOME_MODULE and name.text.endswith("."):
                self._alias_prefixes.add(name.text)
        elif not isinstance(name, str):
            doubt.add_supplier(frame.module)
        elif (before := self.modules.get(name)) is not value:
            if isinstance(before, Module):
                before.opaque = True
            elif isinstance(value, Module | Standard) and not frame.branches:
                self.modules[name] = value
            elif before is None and self.finder.find(name.replace(".", "/"), self.finder.search_path):
                doubt.supplied.add(f"{name}.")
                doubt.patched.add(name)
            elif before is None:
                self.modules[name] = _unseen(name)

    def _original(self, alias: str) -> str | None:
        """Return `urllib3.util` for `requests.packages.urllib3.util`."""
        names = (alias.removeprefix(prefix) for prefix in self._alias_prefixes if alias.startswith(prefix))
        return next((name for name in names if isinstance(self.modules.get(name.partition(".")[0]), Module)), None)

    def _folders(self, parent: Module) -> list[str]:
        if parent.kind == "namespace":
            return [f"{entry}{parent.name.replace('.', '/')}/" for entry in self.finder.search_path]
        return [parent.folder] if parent.folder else []

    def _find_and_load(self, name: str, parent: Module | Standard | None) -> Module | Standard:
        parent_name, _, last = name.rpartition(".")
        if isinstance(parent, Module):
            found = self.finder.find(last, self._folders(parent))
            # Beside an extension, a folder of the same name holds only stubs of the submodules that it creates.
            if found and not (parent.opaque and found.kind == "namespace" and parent.folder is None):
                return self._load(name, found, parent)
            if parent.name != parent_name and isinstance(real := self.modules.get(f"{parent.name}.{last}"), Module):
                return real
        else:
            standard_name = f"{parent.name}.{last}" if parent else name
            if is_standard := self.stdlib.has_module(standard_name):
                return self.modules.setdefault(name, Standard(standard_name, is_module=True))
            if parent is None and (found := self.finder.find(last, self.finder.search_path)):
                copies = self.finder.other_places(name) if self.doubt.may_be_hidden(name) else ()
                if any(folder.partition("/")[0] == self.stack.frame.owner.name.partition(".")[0] for folder in copies):
                    self.doubt.trust(name)
                    return _unseen(name)
                return self._load(name, found, None)
            if is_standard is None or (parent and parent.name.startswith(("distutils", "encodings"))):
                return _unseen(name)
        self._absent(name, parent)
        return _unseen(name)

    def _absent(self, name: str, parent: Module | Standard | None) -> None:
        stack = self.stack
        if self.doubt.may_exist(name, parent):
            if not (isinstance(parent, Module) and parent.kind in ("extension", "unseen")):
                self.doubt.trust(name, parent)
            return
        provider = "" if isinstance(parent, Standard) else parent.package or None if parent else None
        earlier = stack.frame.handling and stack.frame.handling.fault
        instead_of = earlier.module if earlier and earlier.kind is FaultKind.NO_MODULE else ""
        stack.fail("ModuleNotFoundError", stack.fault(FaultKind.NO_MODULE, name, "", provider, instead_of))

    def _load(self, name: str, found: FoundModule, parent: Module | None) -> Module:
        stack, doubt = self.stack, self.doubt
        kind, source, folder = found
        if kind == "other-python":
            assert source
            fault = stack.fault(FaultKind.OTHER_PYTHON, name, "", source.package, source.path)
            stack.fail("ModuleNotFoundError", fault)
            return _unseen(name)
        module = self.modules[name] = Module(name, kind, source, folder, unseen_before=doubt.unseen)
        module.opaque = kind in ("extension", "bytecode") or name in doubt.patched
        self.loaded.append(module)
        doubt.unseen += module.opaque or stack.frame.branches
        parent_name, _, last = name.rpartition(".")
        values = module.scope.values
        package = ModuleName(name if folder else parent_name)
        values.update(_EVERY_MODULE_HAS, __name__=ModuleName(name), __package__=package)
        if folder:
            module.path = values["__path__"] = Container([UNKNOWN])
        if kind == "extension":
            doubt.with_extensions.add(module.package)
        elif kind == "python" and source:
            self._run_module(module, source)
        values.update(_KNOWN_VALUES.get(name, ()))
        if values.keys() >= _OF_PACKAGING_VERSION:
            values.update(Version=Special.PARSE_VERSION, parse=Special.PARSE_VERSION)
        if parent:
            before = parent.scope.values.get(last, module)
            # Code that was not followed may have imported it earlier, and then the parent's own binding came last.
            parent.scope.values[last] = module if before is module else UNKNOWN
            if stack.uncertain and before is module:
                parent.scope.weak.add(last)
        return module

    def _run_module(self, module: Module, source: ModuleFile) -> None:
        stack = self.stack
        self._attempts[module.name] += 1
        try:
            summary = module.summary = self.code.module(source)
        except UnreadableMember as error:
            return self._give_up(module, f"{source.path} {error}")
        module.declares_globals = bool(summary.globals_declared)
        if self._attempts[module.name] > MOST_ATTEMPTS and stack.uncertain:
            module.opaque = True
            return None
        self.doubt.assigned.update(summary.assigned)
        module.scope.values.update(dict.fromkeys(summary.globals_declared, UNKNOWN))
        module.scope.weak.update(summary.globals_declared)
        if module.path and "__path__" in summary.volatile:
            module.path.content = None
        assumed, stack.assumed, module.running = stack.assumed, False, True
        stack.push(Activation(module, module, module.scope))
        try:
            if (refusal := summary.refusal) and self.query.minor <= refusal.up_to:
                stack.frame.line = refusal.line
                fault = stack.fault(FaultKind.SYNTAX, module.name, "", module.package, refusal.problem)
                raise Failure("SyntaxError", fault)
            if summary.steps is None:
                self._give_up(module, f"{source.path} could not be parsed")
            elif len(stack.frames) > DEEPEST:
                self._give_up(module, f"{source.path} is imported too deep in a chain of imports")
            else:
                self.run(summary.steps)
        except Failure as failure:
            if stack.uncertain and failure.fault:
                self.modules.pop(module.name, None)
                raise
            module.opaque = True
            if failure.fault:
                stack.record(failure.fault)
        finally:
            stack.pop()
            stack.assumed, module.running = assumed, False
        return None

    def _give_up(self, module: Module, reason: str) -> None:
        self.doubt.unread[reason] = None
        module.opaque = True


def _unseen(name: str) -> Module:
    return Module(name, "unseen", opaque=True)
