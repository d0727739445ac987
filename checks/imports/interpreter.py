"""Running statements. The interpreter joins the importer, which calls it back for each module, to the evaluator."""

import builtins
from importlib.metadata import PackageNotFoundError
from importlib.util import resolve_name

from checks.imports import steps
from checks.imports.evaluator import MOST_ITERATIONS, Evaluator
from checks.imports.finder import ModuleFinder
from checks.imports.importer import Importer
from checks.imports.modules import Function, Module, Scope
from checks.imports.names import Namespaces
from checks.imports.operations import items_of, state_of, truth
from checks.imports.stack import Failure, Jump
from checks.imports.steps import Except, Statement
from checks.imports.summary import Code
from checks.imports.values import UNKNOWN, Container, Known, Prefix, Special, Standard, merged
from checks.model.imports import FaultKind, ImportQuery

_IMPORT_ERRORS = ("builtins.ImportError", "builtins.ModuleNotFoundError")
_IMPORT_STEPS = (steps.ImportModule, steps.ImportFrom, steps.Bind)
_EXCEPTIONS = vars(builtins) | {"PackageNotFoundError": PackageNotFoundError}
_SWALLOWING = ("contextlib.", "unittest.")  # the standard context managers that may swallow an exception


class Interpreter:
    """Each kind of statement goes to the method that takes it as `step`."""

    def __init__(self, query: ImportQuery, finder: ModuleFinder, code: Code) -> None:
        importer = self.importer = Importer(query, finder, code, self.run)
        self._stack, self._doubt, self._minor = importer.stack, importer.doubt, query.minor
        self.names = Namespaces(importer)
        self._evaluator = Evaluator(importer, self.names)

    def run(self, statements: list[Statement]) -> None:
        """May raise Failure, Jump or TooManySteps."""
        stack = self._stack
        frame, assumed = stack.frame, stack.assumed
        jumps, at_top = len(frame.jumps), not frame.calls
        stack.count_steps(len(statements) + 1)
        for position, step in enumerate(statements):
            frame.line = step.line
            if self._doubt.iterators:
                self._doubt.forget_iterators()
            _RUNNERS[type(step)](self, step)
            if at_top:
                stack.assumed = assumed
            if frame.jumps and len(frame.jumps) > jumps:
                self._run_maybe(statements[position + 1 :])
                return

    def _run_maybe(self, statements: list[Statement]) -> Failure | None:
        return self._stack.maybe(self.run, statements) if statements else None

    def _bind(self, step: steps.Bind) -> None:
        for name in step.names:
            self.names.bind(name, UNKNOWN)

    def _define(self, step: steps.Define) -> None:
        frame = self._stack.frame
        closure = frame.scope if frame.calls else None
        function = Function(frame.module, step.line, step.last, step.effects, closure)
        if step.is_called:
            self._doubt.apply_effects(function)
        if frame.branches and isinstance(before := frame.scope.values.get(step.name), Function):
            self._doubt.apply_effects(before)  # either may be the one that is called
            self._doubt.apply_effects(function)
        self.names.bind(step.name, function if step.last or step.effects else Special.CLASS)

    def _import(self, step: steps.ImportModule) -> None:
        module: Known = self.importer.import_module(step.name)
        top = step.name.partition(".")[0]
        parent_name, _, last = step.name.rpartition(".")
        if parent_name and not step.alias:
            module = self.importer.modules.get(top, UNKNOWN)
        elif isinstance(parent := self.importer.modules.get(parent_name), Module):
            # `import a.b as c` takes a's attribute b, which need not be the submodule.
            module = merged(parent.scope.values.get(last, module), module)
        self.names.bind(step.alias or top, module)

    def _import_from(self, step: steps.ImportFrom) -> None:
        home = self._stack.frame.module
        if not isinstance(package := home.scope.values.get("__package__"), str):
            package = home.name if home.folder else home.name.rpartition(".")[0]
        try:
            name = resolve_name(step.module, package)
        except ImportError:
            raise Failure("ImportError", None) from None
        module = self.importer.import_module(name)
        for original, alias in step.names:
            if original == "*":
                self.names.import_star(module)
            else:
                self.names.bind(alias, self.names.import_from(module, original))

    def _assign(self, step: steps.Assign) -> None:
        value = self._evaluator.evaluate(step.value)
        for target in step.targets:
            self._evaluator.assign(target, value)

    def _augment(self, step: steps.Augment) -> None:
        self._evaluator.augment(step.target, step.operator, step.value)

    def _delete(self, step: steps.Delete) -> None:
        frame = self._stack.frame
        match step.target:
            case str(name) if not frame.calls and name in frame.scope.values:
                if frame.optional:
                    frame.scope.weak.add(name)
                else:
                    del frame.scope.values[name]
            case steps.Subscript(whole=whole) if isinstance(table := self._evaluator.evaluate(whole), Container):
                self._doubt.escape(table)

    def _class_body(self, step: steps.ClassBody) -> None:
        frame = self._stack.frame
        outer, derived = frame.scope, frame.derived_class
        frame.scope, frame.derived_class = Scope(None if outer is frame.module.scope else outer), step.has_bases
        try:
            self.run(step.body)
        finally:
            frame.scope, frame.derived_class = outer, derived

    def _before(self, step: steps.Before) -> None:
        if self._minor < step.minor:
            self.run(step.body)

    def _if(self, step: steps.If) -> None:
        holds = truth(self._evaluator.evaluate(step.test))
        if holds is not None:
            return self.run(step.then if holds else step.otherwise)
        frame = self._stack.frame
        jumps = len(frame.jumps)
        first, second = self._run_maybe(step.then), self._run_maybe(step.otherwise)
        if first and second and first.exception == second.exception and len(frame.jumps) == jumps:
            raise second
        for fault in (failure.fault for failure in (first, second) if failure):
            if fault and fault.kind is FaultKind.NO_NAME and fault.provider:  # it is gone, if this branch is taken
                self._doubt.trust(f"{fault.module}.{fault.name}")
        return None

    def _loop(self, step: steps.Loop) -> None:
        frame, sequence, otherwise = self._stack.frame, self._evaluator.evaluate(step.source), step.otherwise
        items, state, jumps = items_of(sequence) or [], state_of(sequence), len(frame.jumps)

        def iterate(item: Known) -> None:
            self._evaluator.assign(step.target, item)
            self.run(step.body)

        # An empty table is there to be filled, perhaps by code that was not followed.
        is_known = bool(items or sequence == ()) and len(items) <= MOST_ITERATIONS
        for item in items if is_known else ():
            try:
                iterate(item)
            except Jump as jump:
                if jump.kind == "return":
                    raise
                if jump.kind == "break":
                    otherwise = []
                    break
            frame.jumps[jumps:] = [jump for jump in frame.jumps[jumps:] if jump.kind != "continue"]
            if len(frame.jumps) > jumps or state_of(sequence) != state:
                is_known = False
                break
        if is_known:
            return self.run(otherwise)
        self._doubt.forget(*(item for item in items if not isinstance(item, Container)))
        for _ in range(2):  # the second time with what the first has changed
            self._stack.maybe(iterate, UNKNOWN)
        frame.jumps[jumps:] = [jump for jump in frame.jumps[jumps:] if jump.kind == "return"]
        self._run_maybe(otherwise)
        return None

    def _try(self, step: steps.Try) -> None:
        try:
            self._guard(step.body, step.handlers, step.otherwise) if step.handlers else self.run(step.body)
        except (Failure, Jump):
            self.run(step.final)
            raise
        self.run(step.final)

    def _guard(self, body: list[Statement], handlers: list[Except], otherwise: list[Statement]) -> None:
        stack = self._stack
        frame, scope = stack.frame, stack.frame.scope
        caught = [self._caught_by(handler) for handler in handlers]
        going_on = [names for names, handler in zip(caught, handlers, strict=True) if not handler.always_raises]
        before, risks, jumps = scope.values.copy(), frame.risks, len(frame.jumps)
        outcome: Failure | Jump | None = None
        try:
            with stack.catching(optional=any(_catches(names, "ImportError") is not False for names in going_on)):
                self.run(body)
        except (Failure, Jump) as raised:
            outcome = raised
        changed = [name for name, value in scope.values.items() if before.get(name, self) is not value]
        only_imports = all(names and all(name in _IMPORT_ERRORS for name in names) for names in going_on)
        if not isinstance(outcome, Failure) and (not going_on or (only_imports and frame.risks == risks)):
            # All that it imports is there. A library may still fail to load, and the code allows for that.
            if going_on:
                scope.assumed.update(changed)
                stack.assumed = True
            if outcome:
                raise outcome
            return self.run(otherwise)
        for name in changed:  # the body may have ended before any of its steps
            if name not in before:
                scope.weak.add(name)
            elif merged(before[name], scope.values[name]) is UNKNOWN:
                scope.values[name] = self._doubt.forget(before[name], scope.values[name])
        if isinstance(outcome, Failure):
            for names, handler in zip(caught, handlers, strict=True):
                if (catches := _catches(names, outcome.exception)) and len(frame.jumps) == jumps:
                    self._handle(handler, outcome)
                    return self._note_stand_ins(before, outcome)
                if catches is not False:
                    break
            else:
                # An earlier step may raise first, in a way that is not seen here and that a handler catches.
                if only_imports or all(type(step) in _IMPORT_STEPS or step.line >= frame.line for step in body):
                    raise outcome
        elif outcome:
            frame.jumps.append(outcome)
        else:
            self._run_maybe(otherwise)
        for handler in handlers:
            stack.maybe(self._handle, handler, None)
        return None

    def _caught_by(self, handler: Except) -> list[str] | None:
        """Return the standard exceptions that an `except` clause names; None if it names any other."""
        if handler.classes is None:
            return ["builtins.BaseException"]
        value = self._evaluator.evaluate_maybe(handler.classes)
        classes = value if isinstance(value, tuple) else (value,)
        return [each.name for each in classes] if all(isinstance(each, Standard) for each in classes) else None

    def _note_stand_ins(self, before: dict[str, Known], failure: Failure) -> None:
        """Remember which globals a handler has set to None in place of what could not be imported."""
        frame = self._stack.frame
        if failure.fault and frame.scope is frame.module.scope:
            unset = (name for name, value in frame.scope.values.items() if value is None and name not in before)
            frame.module.stand_ins |= dict.fromkeys(unset, failure.fault)

    def _handle(self, handler: Except, failure: Failure | None) -> None:
        frame = self._stack.frame
        outer, frame.handling = frame.handling, failure
        if handler.name:
            self.names.bind(handler.name, UNKNOWN)
        try:
            self.run(handler.body)
        finally:
            frame.handling = outer

    def _with(self, step: steps.With) -> None:
        evaluator, suppressed, is_transparent = self._evaluator, [], True
        for manager, target in step.items:
            callee = evaluator.evaluate(manager.callee if type(manager) is steps.Call else manager)
            name = callee.name if isinstance(callee, Standard) else ""
            if name == "contextlib.suppress" and type(manager) is steps.Call:
                suppressed.append(Except(steps.Display("tuple", manager.arguments, []), None, [], False))
            else:
                is_transparent &= bool(name) and not name.startswith(_SWALLOWING)
                evaluator.evaluate(manager)
            evaluator.assign(target, UNKNOWN)
        if not is_transparent:
            # It may swallow a failure, or make the body's imports lazy: then even what follows a failure runs.
            for inner in step.body:
                if self._run_maybe([inner]):
                    self._doubt.open(self._stack.frame.module)
        elif suppressed:
            self._guard(step.body, suppressed, [])
        else:
            self.run(step.body)

    def _raise(self, step: steps.Raise) -> None:
        frame, exception = self._stack.frame, step.exception
        if exception is None or (frame.handling and not frame.handling.fault and not exception):
            raise frame.handling or Failure("Exception", None)
        if frame.handling and frame.handling.fault and exception != "AttributeError":  # the failure is only reworded
            raise Failure(exception, frame.handling.fault)
        if frame.branches and not frame.calls:
            raise Failure(exception, None)
        message = self._evaluator.evaluate_maybe(step.message)
        text = f"{message.text}…" if isinstance(message, Prefix) else message if isinstance(message, str) else ""
        frame.line, module = step.line, frame.module
        read = frame.owner.version_read
        checked = read if read in self.importer.finder.versions else module.package
        fault = self._stack.fault(FaultKind.RAISES, module.name, "", checked, " ".join(text.split())[:300])
        raise Failure(exception, fault._replace(exception=exception))

    def _leave(self, step: steps.Leave) -> None:
        if step.kind == "return" and not self._stack.frame.calls:  # a syntax error, which only the compiler finds
            raise Failure("SyntaxError", None)
        raise Jump(step.kind, self._evaluator.evaluate(step.value))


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


_RUNNERS = steps.methods_by_kind(Interpreter, "step")
