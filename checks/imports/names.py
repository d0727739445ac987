"""Binding names and looking them up.

What a branch binds that may not be taken is merged with what was there. A name is only called absent if nothing is
known that could have put it there.
"""

from functools import cache

from checks.imports.doubt import IMPORT_SYSTEM, forget_constants
from checks.imports.importer import Importer
from checks.imports.modules import Function, Globals, Module, Scope
from checks.imports.operations import items_of
from checks.imports.stack import Failure
from checks.imports.summary import FUNCTION_PARTS
from checks.imports.values import ABSENT, SOME_MODULE, UNKNOWN, Container, Known, Prefix, Standard, VersionInfo, merged
from checks.model.imports import FaultKind

_MARKERS = {"sys.platform": "sys_platform", "os.name": "os_name", "sys.implementation.name": "implementation_name"}
_CONSTANTS = {"sys.maxsize": (1 << 63) - 1, "sys.byteorder": "little"}


class Namespaces:
    def __init__(self, importer: Importer) -> None:
        self._importer, self._stack, self._doubt = importer, importer.stack, importer.doubt
        self._builtin = cache(lambda name: Standard(f"builtins.{name}") if importer.stdlib.is_builtin(name) else None)

    def _read(self, scope: Scope, name: str, is_mentioned: bool = True, is_local: bool = False) -> Known:
        """Return the value of a name that `scope` holds. One that is only imported is not mentioned."""
        value = scope.values[name]
        if scope.assumed and name in scope.assumed:
            self._stack.assumed = True
        if type(value) is Function and value.effects:
            self._doubt.apply_effects(value, is_mentioned=is_mentioned)
        if name in self._doubt.assigned and not (is_local or name.startswith("__")):
            if type(value) is Function:
                value.last = 0
            elif not isinstance(value, Module | Standard):
                return self._doubt.forget(value)
        return value

    def bind(self, name: str, value: Known) -> None:
        """Bind a name in the running code's own scope."""
        frame = self._stack.frame
        scope = frame.scope
        is_sure = not (frame.branches or self._stack.assumed or frame.outer_names or name in scope.weak)
        if is_sure and (value is UNKNOWN or (type(value) is not Container and not frame.module.declares_globals)):
            scope.values[name] = value  # as any of the others would
        elif scope is frame.module.scope:
            self.bind_global(frame.module, name, value)
        elif name in frame.outer_names:
            self._doubt.forget(value)
        else:
            self._bind_in(scope, name, value)

    def bind_global(self, module: Module, name: Known, value: Known) -> None:
        if not isinstance(name, str):
            self._doubt.forget(value)
            return self._doubt.open(module)
        if value is not UNKNOWN and (summary := module.summary):
            is_unsure = self._stack.frame.branches and (module.open or module.stars) and type(value) is not Module
            if is_unsure or name in summary.globals_declared or (type(value) is Container and name in summary.volatile):
                value = self._doubt.forget(value)
        return self._bind_in(module.scope, name, value)

    def set_attribute(self, owner: Known, name: Known, value: Known) -> None:
        if isinstance(owner, Module) and isinstance(name, str):
            owner.opaque |= name == "__class__"
            return self.bind_global(owner, name, value)
        self._doubt.forget(value)
        if type(owner) is Function and (name in FUNCTION_PARTS or not isinstance(name, str)):
            owner.last = 0
        elif not isinstance(name, str):
            self._doubt.open_any(owner)
        elif isinstance(owner, Standard) and f"{owner.name}.{name}" in IMPORT_SYSTEM:
            self._doubt.escape(Standard(f"sys.{name}"))
        elif owner is SOME_MODULE or isinstance(owner, Standard):
            self._doubt.assigned.add(name)
        return None

    def _bind_in(self, scope: Scope, name: str, value: Known) -> None:
        stack = self._stack
        if stack.frame.branches if scope is stack.frame.scope else stack.uncertain:
            before = scope.values.get(name, ABSENT)
            if before is ABSENT:
                scope.weak.add(name)
            elif merged(before, value) is UNKNOWN:
                value = self._doubt.forget(before, value)
        elif scope.weak:
            scope.weak.discard(name)
        if stack.assumed:
            scope.assumed.add(name)
        scope.values[name] = value

    def load(self, name: str) -> Known:
        """Evaluate a variable. May raise Failure."""
        frame = self._stack.frame
        module = frame.module
        scope: Scope | None = frame.scope
        if scope is not module.scope:
            if name in frame.outer_names:
                return UNKNOWN
            while scope:
                if name in scope.values:
                    return self._read(scope, name, is_local=True)
                scope = scope.parent
        if name in module.scope.values:
            return self._read(module.scope, name)
        if builtin := self._builtin(name):
            shadowed = module.stars and any(star.kind == "python" and star.open for star in module.stars)
            return UNKNOWN if shadowed else builtin
        # `_` comes from gettext, a class's body mangles private names, and a metaclass may supply constants to it.
        derived = frame.derived_class
        special = name == "_" or (derived is not None and name.startswith("__")) or (derived and name.isupper())
        if not (special or "builtins" in self._doubt.patched or self._may_have(module, name, set())):
            self._stack.fail("NameError", self._stack.fault(FaultKind.UNDEFINED, module.name, name, module.package))
        frame.risks += 1
        return UNKNOWN

    def attribute(self, module: Module | Standard, name: str, exception: str = "AttributeError") -> Known:
        """Evaluate `module.name`. May raise Failure."""
        if "version" in name:
            self._note_version(module)
        value, message = self._look_up(module, name)
        # Code that was not followed may have imported a submodule, which binds it in its package.
        if value is ABSENT and not self._could_be_submodule(module, name):
            self._lacks(module, name, exception, message)
        return UNKNOWN if value is ABSENT else value

    def import_from(self, module: Module | Standard, name: str) -> Known:
        """Evaluate `from module import name`. May raise Failure."""
        if isinstance(module, Standard):
            return self.attribute(module, name, "ImportError")
        if name == "__version__":
            self._note_version(module)
        if not module.opaque:
            values = module.scope.values
            if type(values.get(name, module)) is not Module:  # the usual case, which spares a third of a trace's calls
                self._stack.frame.risks += name in module.scope.weak
                return self._read(module.scope, name, is_mentioned=False)
            # For a plain submodule, there is no need to read the package's extensions for the name.
            if name not in values and "__getattr__" not in values and self._importer.has_submodule(module, name):
                return self._importer.import_module(f"{module.name}.{name}")
        value, message = self._look_up(module, name, is_mentioned=False)
        full_name = f"{module.name}.{name}"
        if isinstance(value, Module):
            return self._importer.import_module(full_name) if self._importer.modules.get(full_name) is value else value
        if name in module.scope.values:
            self._stack.frame.risks += name in module.scope.weak
            return value
        if full_name in self._importer.modules or self._importer.has_submodule(module, name):
            if value is ABSENT or not (module.opaque or "__getattr__" in module.scope.values):
                return self._importer.import_module(full_name)
            self._stack.maybe(self._importer.import_module, full_name)
        elif value is ABSENT and self._doubt.is_unbuilt(module):
            self._doubt.trust(full_name)
        elif value is ABSENT and not self._could_be_submodule(module, name):
            self._lacks(module, name, "ImportError", message)
        self._stack.frame.risks += 1
        return UNKNOWN if value is ABSENT else value

    def probe(self, owner: Known, name: Known, default: Known, *, tests: bool) -> Known:
        """Evaluate `getattr`, or if `tests`, `hasattr`."""
        if not (isinstance(owner, Module | Standard) and isinstance(name, str)):
            return UNKNOWN
        if default is ABSENT and not tests:
            return self.attribute(owner, name)
        try:
            with self._stack.catching(optional=True):
                value = self._look_up(owner, name)[0]
        except Failure:
            return UNKNOWN
        if value is ABSENT and not (getattr(owner, "running", False) or self._could_be_submodule(owner, name)):
            return False if tests else default
        if isinstance(owner, Standard):
            is_sure = owner.is_module and self._importer.stdlib.has_name(owner.name, name)
        else:
            is_sure = not owner.opaque and name in owner.scope.values and name not in owner.scope.weak
        return (True if tests else value) if is_sure else UNKNOWN

    def _note_version(self, module: Module | Standard) -> None:
        owner = self._stack.frame.owner
        if isinstance(module, Module) and module.package not in ("", owner.package):
            owner.version_read = module.package

    def import_star(self, source: Module | Standard) -> None:
        module = self._stack.frame.module
        if isinstance(source, Standard):
            names = self._importer.stdlib.public_names(source.name)
            for name in names or ():
                if not isinstance(module.scope.values.get(name), Standard):
                    module.scope.values[name] = UNKNOWN
                    module.scope.weak.add(name)
            if names is None:
                self._doubt.open(module)
            return
        listed = None if source.opaque or source.exposed else items_of(source.scope.values.get("__all__"))
        if listed and all(isinstance(name, str) for name in listed) and not source.running:
            for name in listed:
                self.bind_global(module, name, self.import_from(source, name))
            return
        is_exact = not (source.opaque or source.running or "__all__" in source.scope.values)
        if not is_exact or source.open or source.stars:
            if not module.stars:
                forget_constants(module.scope)
            module.stars.append(source)
        for name in () if source.opaque else [name for name in source.scope.values if not name.startswith("_")]:
            value = source.scope.values[name]
            if is_exact and name not in source.scope.weak:
                self.bind_global(module, name, value)
            else:
                self._stack.maybe(self.bind_global, module, name, value)
            if name in source.scope.assumed:
                module.scope.assumed.add(name)

    def _look_up(self, module: Module | Standard, name: str, *, is_mentioned: bool = True) -> tuple[Known, str]:
        """Return an attribute, or ABSENT with what the module's `__getattr__` says of it. May raise Failure."""
        if isinstance(module, Standard):
            return self._standard_attribute(module, name), ""
        if module.opaque:
            return module.scope.values.get(name, UNKNOWN) if name in ("__name__", "__package__") else UNKNOWN, ""
        if name in module.scope.values:
            return self._read(module.scope, name, is_mentioned=is_mentioned), ""
        if name == "__dict__":
            return Globals(module), ""
        is_implicit = name.startswith("__") and hasattr(type(module), name)  # of every object
        if is_implicit or self._may_have(module, name, set()) or self._may_be_bound_first(module):
            return UNKNOWN, ""
        if "__getattr__" not in module.scope.values:
            return ABSENT, ""
        hook = module.scope.values["__getattr__"]
        try:
            with self._stack.catching(optional=False):
                value = self._importer.follow(hook, [name], {}) if isinstance(hook, Function) else ABSENT
        except Failure as failure:
            if failure.exception == "AttributeError":
                return ABSENT, failure.fault.detail if failure.fault else ""
            if failure.fault:
                self._stack.fail(failure.exception, failure.fault)
            value = UNKNOWN
        return UNKNOWN if value is ABSENT else value, ""

    def _could_be_submodule(self, module: Module | Standard, name: str) -> bool:
        if isinstance(module, Standard):
            return False
        if f"{module.name}.{name}" in self._importer.modules or self._importer.has_submodule(module, name):
            return True
        is_hooked = "__path__" in module.scope.values and module.scope.values["__path__"] is not module.path
        return (module.kind == "namespace" or is_hooked) and self._doubt.may_exist(f"{module.name}.{name}", module)

    def _lacks(self, module: Module | Standard, name: str, exception: str, message: str) -> None:
        provider = "" if isinstance(module, Standard) else module.package or None
        is_routine = " " not in message or " attribute " in message or message.startswith(("module ", "Module "))
        message = "" if is_routine else message
        if isinstance(module, Module) and module.running and not message and len(self._stack.frames) > 2:
            message = f"{module.name} is still being imported at that point, so this may be a circular import"
        self._stack.fail(exception, self._stack.fault(FaultKind.NO_NAME, module.name, name, provider, message))

    def _may_be_bound_first(self, module: Module) -> bool:
        """Tell whether a module that is still running might, in a real import, have been entered from another side."""
        asker = self._stack.frame.owner
        if not module.running or asker is module or asker.name.startswith(f"{module.name}."):
            return False
        first = next(frame.module for frame in self._stack.frames[1:] if frame.module.package == module.package)
        return module.unseen_before > first.unseen_before or self._stack.uncertain > 0

    def _may_have(self, module: Module, name: str, seen: set[Module]) -> bool:
        """Tell whether a name could be in a module without being in its scope."""
        seen.add(module)
        if module.kind == "extension":
            return self._doubt.may_export(module, name)
        if module.open or module.opaque or name in self._doubt.assigned:
            if module.kind == "python":
                self._doubt.trust(f"{module.name}.{name}", module)
            return True
        for star in module.stars:
            lists_names = "__all__" in star.scope.values or star.kind == "extension" or star.opaque
            if star not in seen and (lists_names or not name.startswith("_")):
                has_hook = "__getattr__" in star.scope.values
                is_served = lists_names and (has_hook or self._importer.has_submodule(star, name))
                if star.running or is_served or name in star.scope.values or self._may_have(star, name, seen):
                    return True
        if module.source and self._doubt.may_be_hidden(module.name):
            return True  # another copy may have been imported in its place
        return self._doubt.may_bind(module, name, seen)

    def _standard_attribute(self, owner: Standard, name: str) -> Known:
        full_name = f"{owner.name}.{name}"
        if full_name in _MARKERS:
            return self._importer.markers[_MARKERS[full_name]]
        if full_name in _CONSTANTS:
            return _CONSTANTS[full_name]
        if full_name in ("sys.version_info", "sys.version"):
            minor = self._importer.query.minor
            return VersionInfo(minor) if name == "version_info" else Prefix(f"3.{minor}.")
        if not owner.is_module:
            return Standard(full_name) if full_name.count(".") < 4 else UNKNOWN
        if self._importer.stdlib.has_name(owner.name, name) is False:
            return UNKNOWN if name in self._doubt.assigned or owner.name in self._doubt.patched else ABSENT
        return Standard(full_name, is_module=bool(self._importer.stdlib.has_module(full_name)))
