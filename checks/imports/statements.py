"""Running the steps that `steps.py` writes."""

import builtins
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError

from checks.imports import operations
from checks.imports.calls import absolute_name
from checks.imports.expressions import MOST_ITERATIONS, Expressions
from checks.imports.operations import items_of, truth
from checks.imports.steps import Step
from checks.imports.values import (
    CLASS,
    UNKNOWN,
    Failure,
    Function,
    Jump,
    Method,
    Prefix,
    Scope,
    Standard,
    Table,
    Value,
    merged,
)
from checks.model.imports import FaultKind

_IMPORT_ERRORS = ("builtins.ImportError", "builtins.ModuleNotFoundError")
_IMPORT_STEPS = ("import", "from", "bind")
_EXCEPTIONS = vars(builtins) | {"PackageNotFoundError": PackageNotFoundError}
_SWALLOWING = ("contextlib.", "unittest.")  # the standard context managers that may swallow an exception


class Statements(Expressions):
    def run(self, steps: list[Step]) -> None:
        """May raise Failure, Jump or TooManySteps."""
        frame, assumed = self.frame, self.assumed
        jumps, at_top = len(frame.jumps), frame.function is None
        self.count_steps(len(steps) + 1)
        for position, step in enumerate(steps):
            frame.line = step[1]
            _RUNNERS[step[0]](self, step)
            if at_top:
                self.assumed = assumed
            if len(frame.jumps) > jumps:
                self._run_maybe(steps[position + 1 :])
                return

    def _run_maybe(self, steps: list[Step]) -> Failure | None:
        return self.maybe(lambda: self.run(steps)) if steps else None

    def _bind(self, step: Step) -> None:
        frame = self.frame
        if frame.branches or frame.scope.weak or frame.outer_names or self.assumed:
            for name in step[2]:
                self.bind_name(name, UNKNOWN)
        else:
            frame.scope.values.update(dict.fromkeys(step[2], UNKNOWN))

    def _plain_class(self, step: Step) -> None:
        self.bind_name(step[2], CLASS)

    def _define(self, step: Step) -> None:
        _, line, name, last, effects, is_called = step
        frame = self.frame
        function = Function(frame.module, name, line, last, effects, frame.scope if frame.function else None)
        if is_called:
            self.apply_effects(function)
        before = frame.scope.values.get(name)
        if frame.branches and isinstance(before, Function):  # either may be the one that is called
            self.apply_effects(before)
            self.apply_effects(function)
        self.bind_name(name, function)

    def _import(self, step: Step) -> None:
        _, _, name, alias = step
        module: Value = self.import_module(name)
        top, *rest = name.split(".")
        if rest and not alias:
            module = self.modules.get(top, UNKNOWN)
        elif rest:  # `import a.b as c` takes a's attribute b, which need not be the submodule
            parent = self.modules.get(name.rpartition(".")[0])
            held = getattr(parent, "scope", Scope()).values.get(rest[-1], module)
            module = merged(held, module)
        self.bind_name(alias or top, module)

    def _from(self, step: Step) -> None:
        _, _, level, name, names = step
        if level:
            package = self.frame.module.scope.values.get("__package__")
            name = absolute_name(name, level, package) if isinstance(package, str) else ""
        if not name:
            raise Failure("ImportError", None)
        module = self.import_module(name)
        for original, alias in names:
            if original == "*":
                self.import_star(module)
            else:
                self.bind_name(alias, self.import_from(module, original))

    def _assign(self, step: Step) -> None:
        value = self.evaluate(step[3])
        for target in step[2]:
            self.bind_name(target[1], value) if target and target[0] == "name" else self.assign(target, value)

    def _update(self, step: Step) -> None:
        _, _, target, operator, source = step
        before, operand = self.evaluate(target), self.evaluate(source)
        if isinstance(before, Table):
            self.call(Method(before, "extend" if operator == "Add" else operator), [operand], {}, "")
        else:
            self.forget(before)
            self.assign(target, operations.binary(operator, before, operand))

    def _evaluate(self, step: Step) -> None:
        self.evaluate(step[2])

    def _delete(self, step: Step) -> None:
        scope = self.frame.scope
        match step[2]:
            case ["name", name] if self.frame.function is None and name in scope.values:
                if self.frame.optional:
                    scope.weak.add(name)
                else:
                    del scope.values[name]
            case ["item", whole, _] if isinstance(table := self.evaluate(whole), Table):
                self.escape(table)

    def _class(self, step: Step) -> None:
        frame = self.frame
        outer, derived = frame.scope, frame.derived_class
        frame.scope, frame.derived_class = Scope(None if outer is frame.module.scope else outer), step[2]
        try:
            self.run(step[3])
        finally:
            frame.scope, frame.derived_class = outer, derived

    def _before(self, step: Step) -> None:
        if self.target.minor < step[2]:
            self.run(step[3])

    def _if(self, step: Step) -> None:
        _, _, test, then, otherwise = step
        holds = truth(self.evaluate(test))
        if holds is not None:
            return self.run(then if holds else otherwise)
        jumps = len(self.frame.jumps)
        first, second = self._run_maybe(then), self._run_maybe(otherwise)
        if first and second and first.exception == second.exception and len(self.frame.jumps) == jumps:
            raise second
        return None

    def _for(self, step: Step) -> None:
        _, _, target, source, body, otherwise = step
        frame, sequence = self.frame, self.evaluate(source)
        items, jumps = items_of(sequence), len(frame.jumps)

        def iterate(item: Value) -> None:
            self.assign(target, item)
            self.run(body)

        # An empty table is there to be filled, perhaps by code that was not followed.
        is_known = bool(items or sequence == ()) and len(items or ()) <= MOST_ITERATIONS
        for item in items or () if is_known else ():
            try:
                iterate(item)
            except Jump as jump:
                if jump.kind == "return":
                    raise
                if jump.kind == "break":
                    otherwise = []
                    break
            frame.jumps[jumps:] = [jump for jump in frame.jumps[jumps:] if jump.kind != "continue"]
            if len(frame.jumps) > jumps:
                is_known = False
                break
        if is_known:
            return self.run(otherwise)
        self._unknown([item for item in items or () if not isinstance(item, Table)])
        for _ in range(2):  # the second time with what the first has changed
            self.maybe(lambda: iterate(UNKNOWN))
        frame.jumps[jumps:] = [jump for jump in frame.jumps[jumps:] if jump.kind == "return"]
        self._run_maybe(otherwise)
        return None

    def _try(self, step: Step) -> None:
        _, _, body, handlers, otherwise, final = step
        try:
            self._guard(body, handlers, otherwise) if handlers else self.run(body)
        except (Failure, Jump):
            self.run(final)
            raise
        self.run(final)

    def _guard(self, body: list[Step], handlers: list[Step], otherwise: list[Step]) -> None:
        frame, scope = self.frame, self.frame.scope
        caught = [
            _class_names(self.evaluate_maybe(handler[0])) if handler[0] else ["builtins.BaseException"]
            for handler in handlers
        ]
        going_on = [names for names, handler in zip(caught, handlers, strict=True) if not handler[3]]
        tolerates = any(_catches(names, "ImportError") is not False for names in going_on)
        before, doubts, jumps = scope.values.copy(), frame.doubts, len(frame.jumps)
        outcome: Failure | Jump | None = None
        self.uncertain += 1
        frame.optional += tolerates
        try:
            self.run(body)
        except (Failure, Jump) as raised:
            outcome = raised
        finally:
            self.uncertain -= 1
            frame.optional -= tolerates
        changed = [name for name, value in scope.values.items() if before.get(name, self) is not value]
        only_imports = all(names and all(name in _IMPORT_ERRORS for name in names) for names in going_on)
        if not isinstance(outcome, Failure) and (not going_on or (only_imports and frame.doubts == doubts)):
            # All that it imports is there. A library may still fail to load, and the code allows for that.
            if going_on:
                scope.assumed.update(changed)
                self.assumed = True
            if outcome:
                raise outcome
            return self.run(otherwise)
        for name in changed:  # the body may have ended before any of its steps
            if name not in before:
                scope.weak.add(name)
            elif merged(before[name], scope.values[name]) is UNKNOWN:
                self._unknown([before[name], scope.values[name]])
                scope.values[name] = UNKNOWN
        if isinstance(outcome, Failure):
            for names, handler in zip(caught, handlers, strict=True):
                if (catches := _catches(names, outcome.exception)) and len(frame.jumps) == jumps:
                    self._handle(handler, outcome)
                    return self._note_stand_ins(before, outcome)
                if catches is not False:
                    break
            else:
                # An earlier step may raise first, in a way that is not seen here and that a handler catches.
                if only_imports or all(step[0] in _IMPORT_STEPS or step[1] >= frame.line for step in body):
                    raise outcome
        elif outcome:
            frame.jumps.append(outcome)
        else:
            self._run_maybe(otherwise)
        for handler in handlers:
            self.maybe(lambda: self._handle(handler, None))  # noqa: B023
        return None

    def _note_stand_ins(self, before: dict[str, Value], failure: Failure) -> None:
        """Remember which globals a handler has set to None in place of what could not be imported."""
        module = self.frame.module
        if failure.fault and self.frame.scope is module.scope:
            unset = (name for name, value in module.scope.values.items() if value is None and name not in before)
            module.stand_ins |= dict.fromkeys(unset, failure.fault)

    def _handle(self, handler: Step, failure: Failure | None) -> None:
        frame = self.frame
        outer, frame.handling = frame.handling, failure
        if handler[1]:
            self.bind_name(handler[1], UNKNOWN)
        try:
            self.run(handler[2])
        finally:
            frame.handling = outer

    def _with(self, step: Step) -> None:
        _, _, items, body = step
        suppressed: list[Step] = []
        is_transparent = True
        for manager, target in items:
            is_call = bool(manager) and manager[0] == "call"
            callee = self.evaluate(manager[1] if is_call else manager)
            name = callee.name if isinstance(callee, Standard) else ""
            if name == "contextlib.suppress" and is_call:
                suppressed.append([["sequence", "tuple", manager[2]], None, [], False])
            else:
                is_transparent &= bool(name) and not name.startswith(_SWALLOWING)
                self.evaluate(manager)
            self.assign(target, UNKNOWN)
        if not is_transparent:
            # It may swallow a failure, or make the body's imports lazy: then even what follows a failure runs.
            for inner in body:
                if self._run_maybe([inner]):
                    self.open(self.frame.module)
        elif suppressed:
            self._guard(body, suppressed, [])
        else:
            self.run(body)

    def _raise(self, step: Step) -> None:
        _, line, name, message_node = step
        frame = self.frame
        if name is None:
            raise frame.handling or Failure("Exception", None)
        exception = name.rpartition(".")[2]
        if frame.handling and frame.handling.fault and exception != "AttributeError":  # the failure is only reworded
            raise Failure(exception, frame.handling.fault)
        if frame.branches and frame.function is None:
            raise Failure(exception, None)
        message = self.evaluate_maybe(message_node)
        text = f"{message.text}…" if isinstance(message, Prefix) else message if isinstance(message, str) else ""
        frame.line = line
        detail = f"{exception}: {' '.join(text.split())[:300]}".removesuffix(": ")
        raise Failure(exception, self.fault(FaultKind.RAISES, frame.module.name, "", frame.module.package, detail))

    def _return(self, step: Step) -> None:
        if self.frame.function is None:  # a syntax error, which only the compiler finds
            raise Failure("SyntaxError", None)
        raise Jump("return", self.evaluate(step[2]))

    def _jump(self, step: Step) -> None:
        raise Jump(step[2])

    def _declare(self, step: Step) -> None:
        self.frame.outer_names.update(step[2])


def _class_names(value: Value) -> list[str] | None:
    """Return the standard exceptions that an `except` clause names; None if it names any other."""
    classes = value if isinstance(value, tuple) else (value,)
    return [each.name for each in classes] if all(isinstance(each, Standard) for each in classes) else None


def _catches(names: list[str] | None, exception: str) -> bool | None:
    if names is None:
        return None
    raised = _EXCEPTIONS.get(exception)
    if not isinstance(raised, type):  # the package's own class
        return True if {"builtins.Exception", "builtins.BaseException"} & set(names) else None
    classes = [_EXCEPTIONS.get(name.rpartition(".")[2]) for name in names]
    if any(isinstance(caught, type) and issubclass(raised, caught) for caught in classes):
        return True
    return None if None in classes and issubclass(raised, OSError) else False  # `socket.error` is OSError


_RUNNERS: dict[str, Callable[[Statements, Step], None]] = {
    "bind": Statements._bind,
    "plain class": Statements._plain_class,
    "define": Statements._define,
    "import": Statements._import,
    "from": Statements._from,
    "assign": Statements._assign,
    "update": Statements._update,
    "evaluate": Statements._evaluate,
    "delete": Statements._delete,
    "class": Statements._class,
    "before": Statements._before,
    "if": Statements._if,
    "for": Statements._for,
    "try": Statements._try,
    "with": Statements._with,
    "raise": Statements._raise,
    "return": Statements._return,
    "jump": Statements._jump,
    "global": Statements._declare,
    "nonlocal": Statements._declare,
}
