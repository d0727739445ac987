"""Binding and reading names. What a branch binds that may not be taken is merged with what was there."""

from checks.imports.doubt import IMPORT_SYSTEM, Doubt
from checks.imports.modules import Function, Module, Scope
from checks.imports.stack import CallStack
from checks.imports.values import ABSENT, SOME_MODULE, UNKNOWN, Container, Known, Standard, merged


class Bindings:
    def __init__(self, stack: CallStack, doubt: Doubt) -> None:
        self._stack, self._doubt = stack, doubt

    def read(self, scope: Scope, name: str, is_mentioned: bool = True, is_local: bool = False) -> Known:
        """Return the value of a name that `scope` holds. One that is only imported is not mentioned."""
        value = scope.values[name]
        if scope.assumed and name in scope.assumed:
            self._stack.assumed = True
        if type(value) is Function:
            if value.effects:
                self._doubt.apply_effects(value, is_mentioned=is_mentioned)
        elif name in self._doubt.assigned and not (
            is_local or isinstance(value, Module | Standard) or name.startswith("__")
        ):
            self._doubt.forget(value)
            return UNKNOWN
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

    def bind_unknown(self, names: list[str]) -> None:
        frame = self._stack.frame
        if frame.branches or frame.outer_names or self._stack.assumed:
            for name in names:
                self.bind(name, UNKNOWN)
        else:
            frame.scope.values.update(dict.fromkeys(names, UNKNOWN))
            frame.scope.weak.difference_update(names)

    def bind_global(self, module: Module, name: Known, value: Known) -> None:
        if not isinstance(name, str):
            self._doubt.forget(value)
            return self._doubt.open(module)
        if value is not UNKNOWN and (summary := module.summary):
            is_unsure = self._stack.frame.branches and (module.open or module.stars) and type(value) is not Module
            if is_unsure or name in summary.globals_declared or (type(value) is Container and name in summary.volatile):
                self._doubt.forget(value)
                value = UNKNOWN
        return self._bind_in(module.scope, name, value)

    def set_attribute(self, owner: Known, name: Known, value: Known) -> None:
        if isinstance(owner, Module) and isinstance(name, str):
            owner.opaque |= name == "__class__"
            return self.bind_global(owner, name, value)
        self._doubt.forget(value)
        if not isinstance(name, str):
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
                self._doubt.forget(before, value)
                value = UNKNOWN
        elif scope.weak:
            scope.weak.discard(name)
        if stack.assumed:
            scope.assumed.add(name)
        scope.values[name] = value
