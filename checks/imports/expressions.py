"""Evaluating the expressions that `steps.py` writes, and assigning to them."""

from collections.abc import Callable
from typing import Any

from packaging.version import Version

from checks.imports import operations
from checks.imports.calls import Calls
from checks.imports.operations import is_key, items_of, truth
from checks.imports.steps import Expression
from checks.imports.values import (
    ABSENT,
    UNKNOWN,
    Failure,
    Globals,
    Method,
    Module,
    Prefix,
    Scope,
    Standard,
    Table,
    Value,
    VersionInfo,
    merged,
)

MOST_ITERATIONS = 2000  # of a loop that is run item by item

Node = list[Any]

_MODULES = Standard("sys.modules")


class Expressions(Calls):
    def evaluate(self, node: Expression) -> Value:
        """May raise Failure."""
        return _EVALUATORS[node[0]](self, node) if node else UNKNOWN

    def evaluate_maybe(self, node: Expression) -> Value:
        results = [UNKNOWN]
        self.maybe(lambda: results.append(self.evaluate(node)))
        return results[-1]

    def assign(self, target: Expression, value: Value) -> None:
        match target:
            case ["name", name]:
                self.bind_name(name, value)
            case ["attribute", owner, name, _]:
                self.set_attribute(self.evaluate(owner), name, value)
            case ["item", whole, index]:
                self._set_item(self.evaluate(whole), self.evaluate(index), value)
            case ["sequence", _, parts]:
                items = items_of(value)
                if items is None or len(items) != len(parts) or any(part[0] == "starred" for part in parts):
                    self.forget(value)
                    items = [UNKNOWN] * len(parts)
                for part, item in zip(parts, items, strict=True):
                    self.assign(part, item)
            case ["starred", part]:
                self.assign(part, UNKNOWN)

    def bind_name(self, name: str, value: Value) -> None:
        frame = self.frame
        scope = frame.scope
        is_sure = not (frame.branches or self.assumed or scope.weak or frame.outer_names)
        if is_sure and (value is UNKNOWN or (type(value) is not Table and not frame.module.declares_globals)):
            scope.values[name] = value  # as any of the others would
        elif scope is frame.module.scope:
            self.bind_global(frame.module, name, value)
        elif name in frame.outer_names:
            self.forget(value)
        else:
            self.bind(scope, name, value)

    def _set_item(self, whole: Value, index: Value, value: Value) -> None:
        if isinstance(whole, Globals):
            self.set_global(whole.module, index, value)
        elif whole == Standard("os.environ") and isinstance(index, str):
            self.set_variables.add(index)
        elif whole == _MODULES:
            self.register(index, value)
        elif isinstance(whole, Standard) and whole.name in ("builtins", "builtins.__dict__"):
            self.set_attribute(Standard("builtins"), index, value)
        elif isinstance(whole, Table) and isinstance(whole.content, dict) and is_key(index) and self.is_exact():
            whole.content[index] = value
        else:
            self.forget(whole)
            self.forget(value)

    def _constant(self, node: Node) -> Value:
        return node[1]

    def _constants(self, node: Node) -> Value:
        return tuple(node[2]) if node[1] == "tuple" else Table(list(node[2]) if node[1] == "list" else set(node[2]))

    def _name(self, node: Node) -> Value:
        name, frame = node[1], self.frame
        scope: Scope | None = frame.scope
        if scope is not frame.module.scope:
            if name in frame.outer_names:
                return UNKNOWN
            while scope:
                if name in scope.values:
                    return self.read(scope, name, is_local=True)
                scope = scope.parent
        scope = frame.module.scope
        return self.read(scope, name) if name in scope.values else self.unbound_global(frame.module, name)

    def _attribute(self, node: Node) -> Value:
        _, owner_node, name, line = node
        owner = self.evaluate(owner_node)
        if type(owner) is Module or type(owner) is Standard:
            self.frame.line = line
            return self.attribute(owner, name)
        if name in ("f_globals", "f_locals"):
            return Globals(self.frame.owner) if self.frame.function is None else UNKNOWN
        if owner is UNKNOWN:
            return UNKNOWN
        if owner is None and owner_node and owner_node[0] == "name" and not name.startswith("__"):
            if fault := self.frame.module.stand_ins.get(owner_node[1]):
                self.fail("AttributeError", fault)
            return UNKNOWN
        if isinstance(owner, str | Prefix | Table | Globals):
            return Method(owner, name)
        if isinstance(owner, VersionInfo):
            return {"major": 3, "minor": owner.minor}.get(name, UNKNOWN)
        if isinstance(owner, Version) and name in ("major", "minor", "micro", "release", "base_version"):
            return getattr(owner, name)
        return UNKNOWN

    def _call(self, node: Node) -> Value:
        _, callee_node, argument_nodes, named_nodes = node
        callee = self.evaluate(callee_node)
        arguments = self._items(argument_nodes) if argument_nodes else []
        named = {name: self.evaluate(part) for name, part in named_nodes.items()} if named_nodes else {}
        word = callee_node[2] if callee_node and callee_node[0] == "attribute" else str((callee_node or [0, ""])[1])
        if ABSENT in arguments:  # a starred argument of unknown length
            self.escape(callee)
            callee = UNKNOWN
        return self.call(callee, arguments, named, word)

    def _items(self, nodes: list[Expression]) -> list[Value]:
        """Evaluate a list of expressions. ABSENT stands for any number of unknown items."""
        items: list[Value] = []
        for node in nodes:
            if not node:
                items.append(UNKNOWN)
            elif node[0] == "starred":
                spread = items_of(self.evaluate(node[1]))
                items += [ABSENT] if spread is None or len(items) > operations.LONGEST else spread
            else:
                items.append(_EVALUATORS[node[0]](self, node))
        return items

    def _sequence(self, node: Node) -> Value:
        items = self._items(node[2])
        if ABSENT in items or (node[1] == "set" and not all(map(is_key, items))):
            return self._unknown(items)
        return tuple(items) if node[1] == "tuple" else Table(items if node[1] == "list" else set(items))

    def _dict(self, node: Node) -> Value:
        keys, values = [self.evaluate(key) for key in node[1]], [self.evaluate(value) for value in node[2]]
        return Table(dict(zip(keys, values, strict=True))) if all(map(is_key, keys)) else self._unknown(values)

    def _unknown(self, parts: list[Value]) -> Value:
        for part in parts:
            self.forget(part)
        return UNKNOWN

    def _item(self, node: Node) -> Value:
        whole, index = self.evaluate(node[1]), self.evaluate(node[2])
        if whole is UNKNOWN:
            return UNKNOWN
        if whole == _MODULES:
            return self.registered(index, sure=True)
        if isinstance(whole, Table) and isinstance(whole.content, dict):
            if not (whole.content and is_key(index)):
                return self._unknown([item for item in whole.content.values() if isinstance(item, Table)])
            if index not in whole.content and self.uncertain:
                raise Failure("KeyError", None)
            return whole.content.get(index, UNKNOWN)
        return operations.subscript(whole, index)

    def _slice(self, node: Node) -> Value:
        parts = [self.evaluate(part) for part in node[1]]
        return slice(*parts) if all(part is None or isinstance(part, int) for part in parts) else UNKNOWN

    def _binary(self, node: Node) -> Value:
        return operations.binary(node[1], self.evaluate(node[2]), self.evaluate(node[3]))

    def _not(self, node: Node) -> Value:
        holds = truth(self.evaluate(node[1]))
        return UNKNOWN if holds is None else not holds

    def _logic(self, node: Node) -> Value:
        _, is_and, parts = node
        value = UNKNOWN
        for position, part in enumerate(parts):
            value = self.evaluate(part)
            holds = truth(value)
            if holds is None and position < len(parts) - 1:
                rest = self.evaluate_maybe(["logic", is_and, parts[position + 1 :]])
                self._unknown([value, rest])
                return False if is_and and rest is False else UNKNOWN
            if holds is not is_and:
                break
        return value

    def _compare(self, node: Node) -> Value:
        _, names, parts = node
        left = self.evaluate(parts[0])
        result: Value = True
        for name, part in zip(names, parts[1:], strict=True):
            right = self.evaluate(part) if result is True else self.evaluate_maybe(part)
            holds = operations.compare(name, left, right)
            if holds is False:
                return False
            left, result = right, result if holds is True else UNKNOWN
        return result

    def _choice(self, node: Node) -> Value:
        holds = truth(self.evaluate(node[1]))
        if holds is not None:
            return self.evaluate(node[2] if holds else node[3])
        both = [self.evaluate_maybe(node[2]), self.evaluate_maybe(node[3])]
        return self._unknown(both) if merged(*both) is UNKNOWN else both[0]

    def _walrus(self, node: Node) -> Value:
        value = self.evaluate(node[2])
        frame = self.frame
        self.bind_name(node[1], value)
        if frame.function is None and frame.scope is not frame.module.scope:  # in a comprehension
            self.bind_global(frame.module, node[1], UNKNOWN)
        return value

    def _text(self, node: Node) -> Value:
        return operations.concatenate([self.evaluate(part) for part in node[1]])

    def _comprehension(self, node: Node) -> Value:
        _, kind, parts, loops = node
        frame, rows = self.frame, list[list[Value]]()
        is_known = True

        def loop(depth: int, given: Value = ABSENT) -> None:
            nonlocal is_known
            if depth == len(loops):
                return rows.append([self.evaluate(part) for part in parts])
            target, source, tests = loops[depth]
            items = items_of(self.evaluate(source) if given is ABSENT else given)
            if items is None or len(rows) + len(items) > MOST_ITERATIONS or not is_known:
                is_known = False
                self.maybe(lambda: step(depth, target, UNKNOWN, tests))
            for item in items if items is not None and is_known else ():
                step(depth, target, item, tests)
            return None

        def step(depth: int, target: Expression, item: Value, tests: list[Expression]) -> None:
            nonlocal is_known
            self.count_steps(1)
            self.assign(target, item)
            holds = truth(self._logic(["logic", True, tests])) if tests else True
            if holds is None:
                is_known = False
                self.maybe(lambda: loop(depth + 1))
            elif holds:
                loop(depth + 1)

        first, outer = self.evaluate(loops[0][1]), frame.scope
        frame.scope = Scope(None if outer is frame.module.scope else outer)
        is_lazy = kind == "GeneratorExp"  # it runs only if something asks for its items
        self.uncertain += is_lazy
        frame.optional += is_lazy
        try:
            loop(0, first)
        except Failure:
            if not is_lazy:
                raise
            is_known = False
        finally:
            frame.scope = outer
            frame.optional -= is_lazy
            self.uncertain -= is_lazy
        firsts = [row[0] for row in rows]
        if not is_known or (kind in ("DictComp", "SetComp") and not all(map(is_key, firsts))):
            return self._unknown([row[-1] for row in rows])
        return Table(
            {row[0]: row[1] for row in rows} if kind == "DictComp" else set(firsts) if kind == "SetComp" else firsts
        )

    def _other(self, node: Node) -> Value:
        for part in node[1]:
            if part and (value := _EVALUATORS[part[0]](self, part)) is not UNKNOWN:
                self.escape(value)
        return UNKNOWN

    def _starred(self, node: Node) -> Value:
        return self._unknown([self.evaluate(node[1])])


_EVALUATORS: dict[str, Callable[[Expressions, Node], Value]] = {
    "constant": Expressions._constant,
    "constants": Expressions._constants,
    "name": Expressions._name,
    "attribute": Expressions._attribute,
    "call": Expressions._call,
    "sequence": Expressions._sequence,
    "dict": Expressions._dict,
    "item": Expressions._item,
    "slice": Expressions._slice,
    "binary": Expressions._binary,
    "not": Expressions._not,
    "logic": Expressions._logic,
    "compare": Expressions._compare,
    "choice": Expressions._choice,
    "walrus": Expressions._walrus,
    "text": Expressions._text,
    "comprehension": Expressions._comprehension,
    "other": Expressions._other,
    "starred": Expressions._starred,
}
