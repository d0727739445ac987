"""Calls: the standard functions that bear on importing, methods of known values, and functions that are followed."""

import re
from contextlib import suppress
from importlib.util import resolve_name

from checks.imports import operations
from checks.imports.importer import Importer
from checks.imports.modules import Function, Globals, Module, ModuleName
from checks.imports.names import Namespaces
from checks.imports.operations import is_dict, is_key, items_of
from checks.imports.stack import Failure
from checks.imports.values import ABSENT, SOME_MODULE, UNKNOWN, Container, Known, Method, Prefix, Special, Standard
from checks.model.binary import required_name
from checks.model.imports import FaultKind

MOST_STEPS = 2000  # in all the calls of one function; after that it is no longer followed

# An extension's function of such a name may bind names in the module that calls it: torch._C._multiprocessing_init().
_SETS_UP = re.compile(r"(?i)init|register|set_?up|install|populate|bind")
_ADDING_METHODS = (".insert", ".append", ".extend")
_READING_METHODS = ("get", "keys", "values", "items", "copy", "index", "count", "__contains__")
# These change none of their arguments.
_HARMLESS = re.compile(
    r"(logging|os|pkgutil|re|typing|warnings|inspect|importlib)\.|collections\.(namedtuple|OrderedDict)|builtins\.\w+$"
)


class Calls:
    def __init__(self, importer: Importer, names: Namespaces) -> None:
        self._importer, self._names = importer, names
        self._stack, self._doubt = importer.stack, importer.doubt

    def call(self, callee: Known, arguments: list[Known], named: dict[str, Known], word: str) -> Known:
        """Evaluate a call, with `word` as the last name in the callee's expression. May raise Failure."""
        value = ABSENT
        if type(callee) is Standard:
            value = self._call_standard(callee.name, arguments, named)
        elif type(callee) is Method:
            value = self._call_method(callee.owner, callee.name, arguments, named)
        elif type(callee) is Function and self._is_worth_following(callee, [*arguments, *named.values()]):
            value = self._importer.follow(callee, arguments, named)
        elif callee is Special.PARSE_VERSION:
            value = operations.parse_version(arguments[0]) if len(arguments) == 1 else UNKNOWN
        elif callee is Special.PROTOBUF_CLASS or callee is Special.PROTOBUF_CHECK:
            self._call_protobuf(callee, arguments)
        if value is not ABSENT:
            return value
        self._doubt.unseen += type(callee) is not Standard
        is_setting_up = callee is UNKNOWN and not arguments and _SETS_UP.search(word)
        if is_setting_up and self._stack.frame.module.package in self._doubt.with_extensions:
            self._doubt.open(self._stack.frame.module)
        for argument in (*arguments, *named.values()):
            is_harmless = type(argument) is ModuleName and (callee is Special.CLASS or "log" in word.lower())
            if argument is not UNKNOWN and not is_harmless:
                self._doubt.escape(argument)
        return UNKNOWN

    def _is_worth_following(self, function: Function, arguments: list[Known]) -> bool:
        if not function.last or function.spent > MOST_STEPS:
            return False
        if self._stack.frame.branches:  # no fault could come of it, but what it binds matters
            return not arguments or any(isinstance(argument, ModuleName | Globals) for argument in arguments)
        return not arguments or any(value is not UNKNOWN and value is not Special.CLASS for value in arguments)

    def _call_protobuf(self, callee: Special, arguments: list[Known]) -> None:
        """Protobuf's runtime refuses some generated code, in places that cannot be followed."""
        caller, finder, is_check = self._stack.frame.module, self._importer.finder, callee is Special.PROTOBUF_CHECK
        runtime = self._importer.modules.get(f"google.protobuf.{'runtime_version' if is_check else 'descriptor'}")
        switch = "TEMPORARILY_DISABLE_PROTOBUF_VERSION_CHECK" if is_check else "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
        is_checked = not caller.name.startswith("google.protobuf.") and switch not in self._doubt.set_variables
        if not (is_checked and type(runtime) is Module):
            return
        if is_check:
            versions = arguments[1:4], [runtime.scope.values.get(part) for part in ("MAJOR", "MINOR", "PATCH")]
            if not all(isinstance(part, int) for parts in versions for part in parts) or versions[0] <= versions[1]:
                return
            wanted, installed = (".".join(map(str, parts)) for parts in versions)
            exception, remedy = "VersionError", f"protobuf>={wanted}"
            problem = f"this code was generated for protobuf {wanted}, and {installed} is older"
        elif finder.find("google/_upb/_message", finder.search_path):
            exception, remedy = "TypeError", "protobuf<4"
            problem = "protobuf 4 and later refuse code that protoc generated before 3.19"
        else:  # the runtime in pure Python takes old code
            return
        fault = self._stack.fault(FaultKind.GENERATED_CODE, caller.name, "", runtime.package, problem)
        self._stack.fail(exception, fault._replace(exception=exception, remedy=remedy))

    def _call_standard(self, name: str, arguments: list[Known], named: dict[str, Known]) -> Known:
        padded: list[Known] = [*arguments, ABSENT, ABSENT, ABSENT]
        first, second, third = padded[:3]
        frame = self._stack.frame
        match name:
            case "builtins.globals":
                return Globals(frame.module)
            case "builtins.locals" | "builtins.vars" if not arguments:
                if frame.derived_class is not None:  # in a class's body it can bind names
                    self._doubt.open(frame.module)
                return Globals(frame.module) if frame.scope is frame.module.scope else UNKNOWN
            case "builtins.vars":
                return Globals(first) if isinstance(first, Module) else UNKNOWN
            case "builtins.exec":
                self._doubt.escape(Globals(frame.module) if second is ABSENT and not frame.calls else second)
                self._doubt.escape(third)
                return UNKNOWN
            case "builtins.setattr":
                if first is UNKNOWN and isinstance(second, str):
                    self._doubt.assigned.add(second)
                self._names.set_attribute(first, second, third)
                return None
            case "builtins.getattr" | "builtins.hasattr":
                return self._names.probe(first, second, third, tests=name == "builtins.hasattr")
            case "builtins.__import__" | "importlib.import_module":
                return self._import_by_call(name, arguments, named)
            case "builtins.map" if isinstance(first, Standard) and len(arguments) == 2 and (items := items_of(second)):
                with suppress(Failure), self._stack.catching(optional=True):  # nothing need ask for its items
                    return self._doubt.iterator([self.call(first, [item], {}, "") for item in items], second)
            case "builtins.dict" if named and not arguments and "**" not in named:
                return Container(dict(named))
            case "builtins.zip" if arguments and all(columns := list(map(items_of, arguments))):
                return self._doubt.iterator(list(zip(*filter(None, columns), strict=False)), *arguments)
            case "sys.modules.get" | "sys.modules.pop":
                return self._importer.registered(first, sure=False)
            case "sys.modules.setdefault" | "sys.modules.__setitem__":
                self._importer.register(first, UNKNOWN)
                return SOME_MODULE
            case "sys.modules.update":
                for key in first.content if is_dict(first) else [UNKNOWN]:
                    self._importer.register(key, UNKNOWN)
                return None
            case "sys.path.insert" | "sys.path.append" | "sys.path.extend" | "site.addsitedir":
                self._doubt.extend_path(frame.module, at_end=name != "sys.path.insert")
                return None
            case "builtins.__dict__.update" | "builtins.__dict__.setdefault":
                self._doubt.patched.add("builtins")
                return None
            case "os.environ.setdefault" | "os.putenv" if isinstance(first, str):
                self._doubt.set_variables.add(first)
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
            case "platform.system" | "platform.machine" | "platform.python_implementation":
                return self._importer.markers[name.replace(".", "_")]
            case _ if name.startswith(("sys.meta_path.", "sys.path_hooks.")) and name.endswith(_ADDING_METHODS):
                self._doubt.add_supplier(frame.module)
                return None
        if name.startswith("builtins.") and not named:
            value = operations.call_builtin(name.removeprefix("builtins."), arguments)
            if value is not UNKNOWN:
                return value
        return UNKNOWN if _HARMLESS.match(name) else ABSENT

    def _installed_version(self, name: str) -> Known:
        package, finder = required_name(name), self._importer.finder
        if package == self._importer.query.project:  # building it settles that
            return UNKNOWN
        self._stack.frame.owner.version_read = package
        version = finder.distributions.get(package, finder.versions.get(package))
        if version is None and self._doubt.sees_everything and not self._doubt.path_extenders:
            self._stack.fail("PackageNotFoundError", self._stack.fault(FaultKind.NO_METADATA, name))
        self._stack.frame.risks += version is None
        return version or UNKNOWN

    def _find_spec(self, name: str) -> Known:
        if self._importer.stdlib.has_module(name) is not False:  # a build of Python may lack an optional one
            return UNKNOWN
        location = self._importer.finder.find(name, self._importer.finder.search_path)
        if location and location.kind != "other-python":
            return Special.SOME_OBJECT
        return UNKNOWN if name in self._importer.modules or self._doubt.may_exist(name, None) else None

    def _import_by_call(self, function: str, arguments: list[Known], named: dict[str, Known]) -> Known:
        name = arguments[0] if arguments else named.get("name")
        if function == "importlib.import_module" and isinstance(name, str):
            package = arguments[1] if len(arguments) > 1 else named.get("package")
            with suppress(ImportError):
                name = resolve_name(name, package if isinstance(package, str) else None)
            if all(name.split(".")):
                return self._importer.import_module(name)
        elif isinstance(name, str) and all(name.split(".")) and len(arguments) < 5 and "level" not in named:
            self._importer.import_module(name)
            if len(arguments) < 4 and "fromlist" not in named:
                return self._importer.import_module(name.partition(".")[0])
        self._doubt.unseen += 1
        self._stack.frame.risks += 1
        return SOME_MODULE

    def _call_method(self, owner: Known, name: str, arguments: list[Known], named: dict[str, Known]) -> Known:
        first: Known = arguments[0] if arguments else UNKNOWN
        if isinstance(owner, str):
            return UNKNOWN if named else operations.call_text_method(owner, name, arguments)
        if isinstance(owner, Prefix):
            is_told = name == "startswith" and isinstance(first, str) and len(first) <= len(owner.text)
            return owner.text.startswith(first) if is_told else UNKNOWN
        if isinstance(owner, Globals):
            if name in ("setdefault", "__setitem__"):
                self._names.bind_global(owner.module, first, UNKNOWN)
            elif name == "update":
                is_known = "**" not in named and (is_dict(first) or not arguments)
                for key in [*(items_of(first) or () if is_known else [UNKNOWN]), *named]:
                    self._names.bind_global(owner.module, key, UNKNOWN)
            return UNKNOWN
        content = owner.content
        if isinstance(content, dict) and content and name in ("get", "keys", "values", "items"):
            if name != "get":
                return self._doubt.iterator(list(getattr(content, name)()), owner)
            if is_key(first):
                return content.get(first, arguments[1] if len(arguments) > 1 else None)
            return self._doubt.forget(*content.values())
        if name == "copy" and content is not None:
            return Container(content.copy())
        if name in _READING_METHODS:
            return UNKNOWN
        is_growing = name in ("append", "extend") and isinstance(content, list) and not self._stack.frame.optional
        added = items_of((first,) if name == "append" else first) if is_growing else None
        if added is not None and len(content) < operations.LONGEST:
            content += added
            owner.changes += 1
            return None
        self._doubt.escape(owner)
        return ABSENT
