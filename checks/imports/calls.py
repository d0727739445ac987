"""Calls: the standard functions that bear on importing, methods of known values, and functions that are followed."""

import re

from checks.imports import operations, protobuf
from checks.imports.names import Names
from checks.imports.operations import is_key, items_of
from checks.imports.protobuf import ProtobufCall
from checks.imports.state import Activation, UnreadableMember
from checks.imports.values import (
    ABSENT,
    CLASS,
    PARSE_VERSION,
    SOME_MODULE,
    SOME_OBJECT,
    UNKNOWN,
    Failure,
    Function,
    Globals,
    Jump,
    Method,
    Module,
    ModuleName,
    Prefix,
    Scope,
    Standard,
    Table,
    Value,
)
from checks.model.binary import required_name
from checks.model.imports import FaultKind
from checks.model.platform import marker_environment

DEEPEST_CALL = 4
MOST_STEPS = 2000  # in all the calls of one function; after that it is no longer followed

_MARKER_CALLS = {
    "platform.system": "platform_system",
    "platform.machine": "platform_machine",
    "platform.python_implementation": "platform_python_implementation",
}
# An extension's function of such a name may bind names in the module that calls it: torch._C._multiprocessing_init().
_SETS_UP = re.compile(r"(?i)init|register|set_?up|install|populate|bind")
_READING_METHODS = ("get", "keys", "values", "items", "copy", "index", "count", "__contains__")
# These change none of their arguments.
_HARMLESS = (
    "logging.",
    "os.",
    "pkgutil.",
    "re.",
    "typing.",
    "warnings.",
    "inspect.",
    "importlib.",
    "collections.namedtuple",
    "collections.OrderedDict",
)


class Calls(Names):
    def call(self, callee: Value, arguments: list[Value], named: dict[str, Value], word: str) -> Value:
        """Evaluate a call, with `word` as the last name in the callee's expression. May raise Failure."""
        value = ABSENT
        if callee is PARSE_VERSION:
            return operations.parse_version(arguments[0]) if len(arguments) == 1 else UNKNOWN
        if type(callee) is ProtobufCall:
            self._call_protobuf(callee, arguments)
        elif type(callee) is Standard:
            value = self._call_standard(callee.name, arguments, named)
        elif type(callee) is Method:
            value = self._call_method(callee.owner, callee.name, arguments, named)
        elif type(callee) is Function and self._is_worth_following(callee, [*arguments, *named.values()]):
            value = self.follow(callee, arguments, named)
        if value is not ABSENT:
            return value
        self.unseen += type(callee) is not Standard
        is_setting_up = callee is UNKNOWN and not arguments and _SETS_UP.search(word)
        if is_setting_up and self.has_loaded_extension(self.frame.module.package):
            self.open(self.frame.module)
        for argument in (*arguments, *named.values()):
            is_harmless = type(argument) is ModuleName and (callee is CLASS or "log" in word.lower())
            if argument is not UNKNOWN and not is_harmless:
                self.escape(argument)
        return UNKNOWN

    def _call_protobuf(self, callee: ProtobufCall, arguments: list[Value]) -> None:
        caller, problem = self.frame.module, None
        runtime = self.modules.get(protobuf.RUNTIME_VERSION)
        if caller.name.startswith("google.protobuf.") or protobuf.SWITCHES & self.set_variables:
            return
        if callee is ProtobufCall.VALIDATE and isinstance(runtime, Module):
            problem = protobuf.version_refusal(runtime, arguments)
        elif callee is ProtobufCall.DESCRIPTOR and self.finder.find(protobuf.UPB, self.finder.search_path):
            problem = "TypeError: protobuf 4 and later refuse code that protoc generated before 3.19"
        if problem:
            self.fail(problem.partition(":")[0], self.fault(FaultKind.GENERATED_CODE, caller.name, detail=problem))

    def _is_worth_following(self, function: Function, arguments: list[Value]) -> bool:
        if not function.last or function.spent > MOST_STEPS:
            return False
        if self.frame.branches:  # no fault could come of it, but what it binds matters
            return not arguments or any(isinstance(argument, ModuleName | Globals) for argument in arguments)
        return not arguments or any(argument is not UNKNOWN and argument is not CLASS for argument in arguments)

    def follow(self, function: Function, arguments: list[Value], named: dict[str, Value]) -> Value:
        calls = []
        for frame in reversed(self.stack):
            if frame.function is None:
                break
            calls.append(frame.function)
        if not function.last or len(calls) >= DEEPEST_CALL or function in calls or "**" in named:
            return ABSENT
        assert function.module.source
        try:
            summary = self.code.function(function.module.source, function.first, function.last)
        except UnreadableMember:
            return ABSENT
        if summary.steps is None:
            function.last = 0
            return ABSENT
        scope = Scope(function.closure)
        scope.values = dict.fromkeys(summary.variables, UNKNOWN)
        scope.values |= {name: default[1] for name, default in summary.defaults.items() if default}
        scope.values |= zip(summary.positional, arguments, strict=False)
        for name, value in named.items():
            if name in summary.positional or name in summary.keyword_only:
                scope.values[name] = value
            else:
                self.escape(value)
        self.escape(tuple(arguments[len(summary.positional) :]))
        outer, started = self.frame, self.steps
        frame = self.frame = Activation(
            function.module, outer.owner, scope, function.first, function, optional=outer.optional
        )
        self.stack.append(frame)
        result = None
        try:
            self.run(summary.steps)
        except Jump as jump:
            result = jump.value
        finally:
            if summary.has_closures:
                self.escape(tuple(scope.values.values()))
                scope.values = dict.fromkeys(scope.values, UNKNOWN)
            self.stack.pop()
            self.frame = outer
            outer.doubts += frame.doubts
            function.spent += self.steps - started
        for possible in frame.jumps:
            self.forget(possible.value)
        return UNKNOWN if frame.jumps else result

    def _call_standard(self, name: str, arguments: list[Value], named: dict[str, Value]) -> Value:
        padded: list[Value] = [*arguments, ABSENT, ABSENT, ABSENT]
        first, second, third = padded[:3]
        frame = self.frame
        match name:
            case "builtins.globals":
                return Globals(frame.module)
            case "builtins.locals" | "builtins.vars" if not arguments:
                return Globals(frame.module) if frame.scope is frame.module.scope else self._expose_locals()
            case "builtins.vars":
                return Globals(first) if isinstance(first, Module) else UNKNOWN
            case "builtins.exec":
                self.escape(Globals(frame.module) if second is ABSENT and frame.function is None else second)
                self.escape(third)
                return UNKNOWN
            case "builtins.setattr":
                if first is UNKNOWN and isinstance(second, str):
                    self.assigned.add(second)
                self.set_attribute(first, second, third)
                return None
            case "builtins.getattr" | "builtins.hasattr":
                return self._probe(first, second, third, tests=name == "builtins.hasattr")
            case "builtins.__import__" | "importlib.import_module":
                return self._import_by_call(name, arguments, named)
            case "builtins.map" if isinstance(first, Standard) and len(arguments) == 2 and (items := items_of(second)):
                return Table([self.call(first, [item], {}, "") for item in items])
            case "builtins.dict" if named and not arguments and "**" not in named:
                return Table(dict(named))
            case "builtins.zip" if arguments and all(columns := list(map(items_of, arguments))):
                return Table(list(zip(*filter(None, columns), strict=False)))
            case "sys.modules.get" | "sys.modules.pop":
                return self.registered(first, sure=False)
            case "sys.modules.setdefault" | "sys.modules.__setitem__":
                self.register(first, UNKNOWN)
                return SOME_MODULE
            case "sys.modules.update":
                is_known = isinstance(first, Table) and isinstance(first.content, dict)
                for key in first.content if is_known else [UNKNOWN]:
                    self.register(key, UNKNOWN)
                return None
            case "sys.path.insert" | "sys.path.append" | "sys.path.extend" | "site.addsitedir":
                self.extend_path(frame.module, at_end=name != "sys.path.insert")
                return None
            case (
                "sys.meta_path.insert"
                | "sys.meta_path.append"
                | "sys.meta_path.extend"
                | "sys.path_hooks.append"
                | "sys.path_hooks.insert"
            ):
                self.add_supplier(frame.module)
                return None
            case "builtins.__dict__.update" | "builtins.__dict__.setdefault":
                self.patched.add("builtins")
                return None
            case "os.environ.setdefault" | "os.putenv" if isinstance(first, str):
                self.set_variables.add(first)
                return UNKNOWN
            case "inspect.getmodule":
                return SOME_MODULE
            case "pkgutil.extend_path":  # all portions of the package are in one site-packages
                return first
            case "importlib.metadata.version" if isinstance(first, str):
                return self._installed_version(first)
            case "importlib.util.find_spec" if isinstance(first, str) and first.isidentifier():
                return self._find_spec(first)
            case "sys.exit" | "builtins.exit":
                raise Failure("SystemExit", frame.handling.fault if frame.handling else None)
            case _ if name in _MARKER_CALLS:
                return marker_environment(str(self.target.platform), self.target.python)[_MARKER_CALLS[name]]
        if name.startswith("builtins.") and not named:
            value = operations.call_builtin(name.removeprefix("builtins."), arguments)
            if value is not UNKNOWN:
                return value
        return UNKNOWN if name.startswith(_HARMLESS) or name.rpartition(".")[0] == "builtins" else ABSENT

    def _installed_version(self, name: str) -> Value:
        version = self.finder.distribution(name)
        if version is None:
            version = self.target.versions.get(required_name(name))
        if version is None and self.sees_everything and not self.path_extenders:
            self.fail("PackageNotFoundError", self.fault(FaultKind.NO_METADATA, name))
        self.frame.doubts += version is None
        return version or UNKNOWN

    def _find_spec(self, name: str) -> Value:
        if self.stdlib.has_module(name) is not False:  # a build of Python may lack an optional one
            return UNKNOWN
        location = self.finder.find(name, self.finder.search_path)
        if location and location.kind != "other-python":
            return SOME_OBJECT
        return UNKNOWN if name in self.modules or self.may_be_supplied(name, None) else None

    def _expose_locals(self) -> Value:
        """In a class's body, `locals()` can bind names, so later ones cannot be called undefined."""
        if self.frame.derived_class is not None:
            self.open(self.frame.module)
        return UNKNOWN

    def registered(self, name: Value, *, sure: bool) -> Value:
        """Evaluate `sys.modules[name]`. Unless `sure`, the code allows for its absence."""
        module = self.modules.get(name) if isinstance(name, str) else None
        return module if isinstance(module, Module) and (sure or module.running) else SOME_MODULE

    def _probe(self, owner: Value, name: Value, default: Value, *, tests: bool) -> Value:
        """Evaluate `getattr`, or if `tests`, `hasattr`."""
        if not (isinstance(owner, Module | Standard) and isinstance(name, str)):
            return UNKNOWN
        if default is ABSENT and not tests:
            return self.attribute(owner, name)
        self.uncertain += 1
        self.frame.optional += 1
        try:
            value = self.look_up(owner, name)[0]
        except Failure:
            return UNKNOWN
        finally:
            self.frame.optional -= 1
            self.uncertain -= 1
        if value is ABSENT and not (
            isinstance(owner, Module) and (owner.running or self.could_be_submodule(owner, name))
        ):
            return False if tests else default
        if self.surely_has(owner, name):
            return True if tests else value
        return UNKNOWN

    def _import_by_call(self, function: str, arguments: list[Value], named: dict[str, Value]) -> Value:
        name = arguments[0] if arguments else named.get("name")
        if function == "importlib.import_module" and isinstance(name, str):
            package = arguments[1] if len(arguments) > 1 else named.get("package")
            level = len(name) - len(name.lstrip("."))
            if level and isinstance(package, str):
                name = absolute_name(name[level:], level, package)
            if name and all(name.split(".")):
                return self.import_module(name)
        elif isinstance(name, str) and all(name.split(".")) and len(arguments) < 5 and "level" not in named:
            self.import_module(name)
            if len(arguments) < 4 and "fromlist" not in named:
                return self.import_module(name.partition(".")[0])
        self.unseen += 1
        self.frame.doubts += 1
        return SOME_MODULE

    def _call_method(self, owner: Value, name: str, arguments: list[Value], named: dict[str, Value]) -> Value:
        first: Value = arguments[0] if arguments else UNKNOWN
        if isinstance(owner, str):
            return UNKNOWN if named else operations.call_text_method(owner, name, arguments)
        if isinstance(owner, Prefix):
            is_told = name == "startswith" and isinstance(first, str) and len(first) <= len(owner.text)
            return owner.text.startswith(first) if is_told else UNKNOWN
        if isinstance(owner, Globals):
            if name in ("setdefault", "__setitem__"):
                self.set_global(owner.module, first, UNKNOWN)
            elif name == "update":
                is_known = isinstance(first, Table) and isinstance(first.content, dict) and "**" not in named
                for key in [*(first.content if is_known else [UNKNOWN] * bool(arguments or "**" in named)), *named]:
                    self.set_global(owner.module, key, UNKNOWN)
            return UNKNOWN
        content = owner.content
        if isinstance(content, dict) and content and name in ("get", "keys", "values", "items"):
            if name != "get":
                return Table(list(getattr(content, name)()))
            if is_key(first):
                return content.get(first, arguments[1] if len(arguments) > 1 else None)
            for item in content.values():
                self.forget(item)
            return UNKNOWN
        if name == "copy" and content is not None:
            return Table(content.copy())
        if name in _READING_METHODS:
            return UNKNOWN
        added = [first] if name == "append" else items_of(first) if name == "extend" else None
        if isinstance(content, list) and added is not None and self.is_exact() and len(content) < operations.LONGEST:
            content += added
            return None
        self.escape(owner)
        return ABSENT

    def set_global(self, module: Module, name: Value, value: Value) -> None:
        """Take `globals()[name] = value`."""
        if isinstance(name, str):
            self.bind_global(module, name, value)
        else:
            self.forget(value)
            self.open(module)

    def is_exact(self) -> bool:
        """Tell whether this step surely runs to its end, once the module that is being imported runs."""
        return not self.frame.optional


def absolute_name(name: str, level: int, package: str) -> str:
    """Resolve a relative import; the result is empty if it leaves the top-level package."""
    parts = package.split(".") if package else []
    return ".".join(filter(None, [*parts[: len(parts) - level + 1], name])) if level <= len(parts) else ""
