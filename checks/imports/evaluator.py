"""Evaluating expressions, and assigning to them."""

from contextlib import nullcontext

from packaging.version import Version

from checks.imports import operations, steps
from checks.imports.calls import Calls
from checks.imports.importer import Importer
from checks.imports.modules import Globals, Module, Scope
from checks.imports.names import Namespaces
from checks.imports.operations import is_dict, is_key, items_of, state_of, truth
from checks.imports.stack import Failure
from checks.imports.steps import Expression
from checks.imports.values import ABSENT, UNKNOWN, Container, Known, Method, Prefix, Standard, VersionInfo, merged

MOST_ITERATIONS = 2000  # of a loop that is run item by item

_MODULES, _ENVIRON = Standard("sys.modules"), Standard("os.environ")


class Evaluator:
    """Each kind of expression goes to the method that takes it as `node`. Each method may raise Failure."""

    def __init__(self, importer: Importer, names: Namespaces) -> None:
        self._importer, self._names, self._calls = importer, names, Calls(importer, names)
        self._stack, self._doubt = importer.stack, importer.doubt

    def evaluate(self, node: Expression) -> Known:
        return self._names.load(node) if type(node) is str else _EVALUATORS[type(node)](self, node)

    def evaluate_maybe(self, node: Expression) -> Known:
        results = [UNKNOWN]
        self._stack.maybe(lambda: results.append(self.evaluate(node)))
        return results[-1]

    def assign(self, target: Expression, value: Known) -> None:
        match target:
            case str():
                self._names.bind(target, value)
            case steps.Attribute():
                self._names.set_attribute(self.evaluate(target.owner), target.name, value)
            case steps.Subscript():
                self._set_item(self.evaluate(target.whole), self.evaluate(target.index), value)
            case steps.Display(items=parts):
                items = items_of(value)
                if items is None or len(items) != len(parts) or steps.Starred in map(type, parts):
                    self._doubt.forget(value, *items or ())
                    items = [UNKNOWN] * len(parts)
                for part, item in zip(parts, items, strict=True):
                    self.assign(part, item)
            case steps.Starred():
                self.assign(target.value, UNKNOWN)

    def augment(self, target: Expression, operator: str, source: Expression) -> None:
        before, operand = self.evaluate(target), self.evaluate(source)
        if isinstance(before, Container):
            self._calls.call(Method(before, "extend" if operator == "Add" else operator), [operand], {}, "")
        else:
            self._doubt.forget(before)
            self.assign(target, operations.apply(operator, [before, operand]))

    def _set_item(self, whole: Known, index: Known, value: Known) -> None:
        if isinstance(whole, Globals):
            self._names.bind_global(whole.module, index, value)
        elif whole == _ENVIRON and isinstance(index, str):
            self._doubt.set_variables.add(index)
        elif whole == _MODULES:
            self._importer.register(index, value)
        elif isinstance(whole, Standard) and whole.name in ("builtins", "builtins.__dict__"):
            self._names.set_attribute(Standard("builtins"), index, value)
        elif is_dict(whole) and is_key(index) and not self._stack.frame.optional:
            whole.content[index] = value
            whole.changes += 1
        else:
            self._doubt.forget(whole, value)

    def _constant(self, node: steps.Constant) -> Known:
        return node.value

    def _attribute(self, node: steps.Attribute) -> Known:
        owner, name = self.evaluate(node.owner), node.name
        if type(owner) is Module or type(owner) is Standard:
            self._stack.frame.line = node.line
            return self._names.attribute(owner, name)
        if name in ("f_globals", "f_locals"):
            return Globals(self._stack.frame.owner) if not self._stack.frame.calls else UNKNOWN
        if name == "__kwdefaults__":  # a dictionary, which the code may go on to change
            self._names.set_attribute(owner, name, UNKNOWN)
        fault = owner is None and type(node.owner) is str and self._stack.frame.module.stand_ins.get(node.owner)
        if fault and not name.startswith("__"):
            self._stack.fail("AttributeError", fault)
        if isinstance(owner, str | Prefix | Container | Globals):
            return Method(owner, name)
        if isinstance(owner, VersionInfo):
            return {"major": 3, "minor": owner.minor}.get(name, UNKNOWN)
        if isinstance(owner, Version) and name in ("major", "minor", "micro", "release", "base_version"):
            return getattr(owner, name)
        return UNKNOWN

    def _call(self, node: steps.Call) -> Known:
        callee = self.evaluate(node.callee)
        arguments = self._items(node.arguments) if node.arguments else []
        named = {name: self.evaluate(part) for name, part in node.named.items()} if node.named else {}
        if ABSENT in arguments:  # a starred argument of unknown length
            self._doubt.escape(callee)
            callee = UNKNOWN
        word = node.callee if type(node.callee) is str else getattr(node.callee, "name", "")
        return self._calls.call(callee, arguments, named, word)

    def _items(self, nodes: list[Expression]) -> list[Known]:
        """Evaluate a list of expressions. ABSENT stands for any number of unknown items."""
        items: list[Known] = []
        for node in nodes:
            if type(node) is steps.Starred:
                spread = items_of(self.evaluate(node.value))
                items += [ABSENT] if spread is None or len(items) > operations.LONGEST else spread
            else:
                items.append(self.evaluate(node))
        return items

    def _display(self, node: steps.Display) -> Known:
        return self._enclosed(node.brackets, self._items(node.items) if node.items else [*node.constants])

    def _enclosed(self, brackets: steps.Brackets, items: list[Known]) -> Known:
        keys = items[::2] if brackets == "dict" else items if brackets == "set" else []
        if ABSENT in items or not all(map(is_key, keys)):
            return self._doubt.forget(*items)
        if brackets == "dict":
            return Container(dict(zip(keys, items[1::2], strict=True)))
        return tuple(items) if brackets == "tuple" else Container(items if brackets == "list" else set(items))

    def _subscript(self, node: steps.Subscript) -> Known:
        whole, index = self.evaluate(node.whole), self.evaluate(node.index)
        if whole == _MODULES:
            return self._importer.registered(index, sure=True)
        if is_dict(whole):
            if not (whole.content and is_key(index)):
                return self._doubt.forget(*(item for item in whole.content.values() if isinstance(item, Container)))
            if index not in whole.content and self._stack.uncertain:
                raise Failure("KeyError", None)
            return whole.content.get(index, UNKNOWN)
        return operations.subscript(whole, index)

    def _operation(self, node: steps.Operation) -> Known:
        return operations.apply(node.operator, [self.evaluate(part) for part in node.parts])

    def _logic(self, node: steps.Logic) -> Known:
        is_and, parts = node.is_and, node.parts
        value: Known = is_and
        for position, part in enumerate(parts):
            value = self.evaluate(part)
            holds = truth(value)
            if holds is None and position < len(parts) - 1:
                rest = self.evaluate_maybe(steps.Logic(is_and, parts[position + 1 :]))
                self._doubt.forget(value, rest)
                return False if is_and and rest is False else UNKNOWN
            if holds is not is_and:
                break
        return value

    def _compare(self, node: steps.Compare) -> Known:
        left = self.evaluate(node.parts[0])
        result: Known = True
        for name, part in zip(node.operators, node.parts[1:], strict=True):
            right = self.evaluate(part) if result is True else self.evaluate_maybe(part)
            holds = operations.compare(name, left, right)
            if holds is False:
                return False
            left, result = right, result if holds is True else UNKNOWN
        return result

    def _conditional(self, node: steps.Conditional) -> Known:
        holds = truth(self.evaluate(node.test))
        if holds is not None:
            return self.evaluate(node.then if holds else node.otherwise)
        both = [self.evaluate_maybe(node.then), self.evaluate_maybe(node.otherwise)]
        return self._doubt.forget(*both) if merged(*both) is UNKNOWN else both[0]

    def _walrus(self, node: steps.Walrus) -> Known:
        value, frame = self.evaluate(node.value), self._stack.frame
        self._names.bind(node.name, value)
        if not frame.calls and frame.scope is not frame.module.scope:  # in a comprehension
            self._names.bind_global(frame.module, node.name, UNKNOWN)
        return value

    def _comprehension(self, node: steps.Comprehension) -> Known:
        stack, made, is_known = self._stack, list[Known](), True

        def loop(depth: int, given: Known = ABSENT) -> None:
            nonlocal is_known
            if depth == len(node.generators):
                return made.extend([self.evaluate(part) for part in node.parts])
            source = self.evaluate(node.generators[depth].source) if given is ABSENT else given
            items, state = items_of(source), state_of(source)
            if is_known and items is not None and len(made) // len(node.parts) + len(items) <= MOST_ITERATIONS:
                for item in items:
                    iterate(depth, item)
                    if state_of(source) != state:
                        break
                else:
                    return None
            is_known = False
            stack.maybe(iterate, depth, UNKNOWN)
            return None

        def iterate(depth: int, item: Known) -> None:
            nonlocal is_known
            generator = node.generators[depth]
            stack.count_steps(1)
            self.assign(generator.target, item)
            holds = truth(self.evaluate(generator.test))
            if holds is None:
                is_known = False
                stack.maybe(loop, depth + 1)
            elif holds:
                loop(depth + 1)

        frame = stack.frame
        first, outer = self.evaluate(node.generators[0].source), frame.scope
        frame.scope = Scope(None if outer is frame.module.scope else outer)
        try:
            # A generator runs only if something asks for its items.
            with nullcontext() if node.brackets else stack.catching(optional=True):
                loop(0, first)
        except Failure:
            if node.brackets:
                raise
            is_known = False
        finally:
            frame.scope = outer
        if not is_known:
            return self._doubt.forget(*made)
        return self._enclosed(node.brackets, made) if node.brackets else self._doubt.iterator(made, UNKNOWN)

    def _opaque(self, node: steps.Opaque) -> Known:
        for part in node.parts:
            if (value := self.evaluate(part)) is not UNKNOWN:
                self._doubt.escape(value)
        return UNKNOWN

    def _starred(self, node: steps.Starred) -> Known:
        return self._doubt.forget(self.evaluate(node.value))


_EVALUATORS = steps.methods_by_kind(Evaluator, "node") | {type(None): lambda evaluator, node: UNKNOWN}
