"""Turns statements into steps: the part of them that bears on importing, as lists that JSON can hold.

A step is `[kind, line, …]` and an expression `[kind, …]`, or None if nothing is known of it and it mentions nothing.
`statements.py` and `expressions.py` run them, with one function for each kind.
"""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from checks.imports.side_effects import CALLED_FROM_C, Definition, dotted_name

Step = list[Any]
Expression = list[Any] | None

LONGEST_TEXT = 200  # characters of a constant that is kept
LONGEST_TABLE = 3000  # items and lines of a literal that is kept
LONGEST_FUNCTION = 300  # lines of one that may be followed

_TRANSPARENT_DECORATORS = ("cache", "lru_cache")
_EXITS = ("sys.exit", "exit", "os._exit")
_BUILTIN_TYPES = ("bool", "bytes", "dict", "float", "int", "list", "set", "str", "tuple")


class StepWriter:
    def __init__(self, effects: Mapping[Definition, list[str]], evaluates_annotations: bool, in_function: bool) -> None:
        self._effects = effects
        self._evaluates_annotations = evaluates_annotations
        self._in_function = in_function
        self._in_class = False
        self._mentioned: set[str] = set()  # dotted names that earlier steps have surely evaluated

    def block(self, statements: Iterable[ast.stmt]) -> list[Step]:
        outer, self._mentioned = self._mentioned, set(self._mentioned)
        steps: list[Step] = []
        for statement in statements:
            for step in self._statement(statement):
                if step[0] == "bind" and steps and steps[-1][0] == "bind":
                    steps[-1][2] += step[2]
                else:
                    steps.append(step)
        self._mentioned = outer
        return steps

    def _statement(self, node: ast.stmt) -> list[Step]:
        line, value = node.lineno, self.expression
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._function(node)
            case ast.ImportFrom():
                names = [[alias.name, alias.asname or alias.name] for alias in node.names]
                return [["from", line, node.level, node.module or "", names]]
            case ast.Import():
                return [["import", line, alias.name, alias.asname] for alias in node.names]
            case ast.Assign():
                return self._assignment(line, node.targets, node.value)
            case ast.AnnAssign():
                steps = self._assignment(line, [node.target], node.value) if node.value else []
                return steps if self._in_function else steps + self._annotations(line, [node.annotation])
            case ast.AugAssign():
                return [["update", line, value(node.target), type(node.op).__name__, value(node.value)]]
            case ast.Expr():
                return [] if isinstance(node.value, ast.Constant) else [["evaluate", line, value(node.value)]]
            case ast.ClassDef():
                return self._class(node)
            case ast.If() if _is_never_on_import(node.test):
                return self.block(node.orelse)
            case ast.If():
                return [["if", line, value(node.test), self.block(node.body), self.block(node.orelse)]]
            case ast.For() | ast.AsyncFor():
                return [["for", line, value(node.target), value(node.iter), *map(self.block, (node.body, node.orelse))]]
            case ast.While():
                return [["for", line, None, ["other", [value(node.test)]], *map(self.block, (node.body, node.orelse))]]
            case ast.Try() | ast.TryStar():
                handlers = [
                    [value(handler.type), handler.name, self.block(handler.body), _always_raises(handler.body)]
                    for handler in node.handlers
                ]
                return [["try", line, self.block(node.body), handlers, *map(self.block, (node.orelse, node.finalbody))]]
            case ast.With() | ast.AsyncWith():
                items = [[value(item.context_expr), value(item.optional_vars)] for item in node.items]
                return [["with", line, items, self.block(node.body)]]
            case ast.Match():
                captures = [
                    getattr(part, key, None)
                    for case in node.cases
                    for part in ast.walk(case.pattern)
                    for key in ("name", "rest")
                ]
                cases = [["if", line, None, self.block(case.body), []] for case in node.cases]
                return [["evaluate", line, value(node.subject)], ["bind", line, list(filter(None, captures))], *cases]
            case ast.Raise():
                raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
                message = node.exc.args[0] if isinstance(node.exc, ast.Call) and node.exc.args else None
                return [["raise", line, raised and (dotted_name(raised) or "?"), self._message(message)]]
            case ast.Assert():
                return [
                    ["if", line, value(node.test), [], [["raise", line, "AssertionError", self._message(node.msg)]]]
                ]
            case ast.Delete():
                return [["delete", line, value(target)] for target in node.targets]
            case ast.Return():
                return [["return", line, value(node.value) if node.value else ["constant", None]]]
            case ast.Break() | ast.Continue():
                return [["jump", line, type(node).__name__.lower()]]
            case ast.Global() | ast.Nonlocal():
                return [[type(node).__name__.lower(), line, node.names]] if self._in_function else []
        alias = getattr(node, "name", None)  # of a `type` statement, where the monitor's own Python has one
        return [["bind", line, [alias.id]]] if isinstance(alias, ast.Name) else []

    def _message(self, node: ast.expr | None) -> Expression:
        return (
            ["constant", node.value[:LONGEST_TEXT]]
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            else self.expression(node)
        )

    def _assignment(self, line: int, targets: Sequence[ast.expr], source: ast.expr) -> list[Step]:
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if len(names) < len(targets):
            return [["assign", line, [self.expression(target) for target in targets], self.expression(source)]]
        if self._in_class:  # the values of a class's attributes are not kept
            return [*self._mentions(line, [source]), ["bind", line, names]]
        if (value := self.expression(source)) is None:
            return [["bind", line, names]]
        return [["assign", line, [["name", name] for name in names], value]]

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[Step]:
        given, line = node.args, node.lineno
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        steps = self._mentions(line, [*node.decorator_list, *given.defaults, *given.kw_defaults])
        if not getattr(node, "type_params", None):
            steps += self._annotations(line, [*(each.annotation for each in parameters if each), node.returns])
        decorators = [dotted_name(getattr(each, "func", each)).rpartition(".")[2] for each in node.decorator_list]
        last = node.end_lineno or line
        followed = (
            isinstance(node, ast.FunctionDef)
            and all(name in _TRANSPARENT_DECORATORS for name in decorators)
            and last - line < LONGEST_FUNCTION
        )
        effects = self._effects.get(node, [])
        if self._in_class or not (followed or effects):
            return [*steps, ["bind", line, [node.name]]]
        # A decorator may call it at once.
        called = (bool(decorators) and not followed) or CALLED_FROM_C in effects
        return [*steps, ["define", line, node.name, last if followed else 0, effects, called]]

    def _class(self, node: ast.ClassDef) -> list[Step]:
        heads = [*node.bases, *(keyword.value for keyword in node.keywords)]
        if getattr(node, "type_params", None):
            return [["define", node.lineno, node.name, 0, self._effects.get(node, []), False]]
        steps = self._mentions(node.lineno, [*node.decorator_list, *heads])
        if any(dotted_name(decorator).endswith("global_enum") for decorator in node.decorator_list):
            steps.append(["evaluate", node.lineno, ["other", [["call", ["name", "globals"], [], {}]]]])
        outer, self._in_class = self._in_class, True
        body = self.block(node.body)
        self._in_class = outer
        if any(step[0] != "bind" for step in body):
            steps.append(["class", node.lineno, bool(heads), body])
        if node in self._effects:
            return [*steps, ["define", node.lineno, node.name, 0, self._effects[node], False]]
        is_plain = not (self._in_class or node.decorator_list)
        return [*steps, ["plain class", node.lineno, node.name] if is_plain else ["bind", node.lineno, [node.name]]]

    def _annotations(self, line: int, nodes: Sequence[ast.expr | None]) -> list[Step]:
        if not self._evaluates_annotations:
            return []
        steps = self._mentions(line, nodes)
        if any(map(_is_union_of_builtins, nodes)):
            problem = ["constant", "`|` between types needs Python 3.10"]
            steps.append(["before", line, 10, [["raise", line, "TypeError", problem]]])
        return [["before", line, 14, steps]] if steps else []  # later Pythons evaluate annotations only on demand

    def _mentions(self, line: int, nodes: Iterable[ast.expr | None]) -> list[Step]:
        """Return a step for expressions whose values do not matter: each dotted name in them is looked up once."""
        parts, pending = [], [node for node in nodes if node][::-1]
        while pending:
            node = pending.pop()
            name = dotted_name(node)
            if name and not name.startswith("."):
                if name not in self._mentioned:
                    self._mentioned.add(name)
                    parts.append(self.expression(node))
            elif isinstance(node, ast.Call) and (node.args or node.keywords):
                pending += [*(keyword.value for keyword in node.keywords), *node.args, node.func]
            elif isinstance(
                node, ast.Subscript | ast.Tuple | ast.List | ast.Set | ast.Dict | ast.BinOp | ast.Attribute
            ):
                pending += [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)][::-1]
            elif not isinstance(node, ast.Constant):
                parts.append(self.expression(node))
        return [["evaluate", line, ["other", parts]]] if any(parts) else []

    def expression(self, node: ast.expr | None) -> Expression:
        value = self.expression
        match node:
            case ast.Name(id="TYPE_CHECKING", ctx=ast.Load()) | ast.Attribute(attr="TYPE_CHECKING", ctx=ast.Load()):
                return ["constant", False]
            case ast.Name():
                return ["name", node.id]
            case ast.Constant():
                constant = node.value
                kept = isinstance(constant, str) and len(constant) <= LONGEST_TEXT
                kept = kept or constant is None or (isinstance(constant, int) and constant < 1 << 64)
                return ["constant", constant] if kept else None
            case ast.Attribute():
                return ["attribute", value(node.value), node.attr, node.end_lineno]
            case ast.Call():
                named = {keyword.arg or "**": value(keyword.value) for keyword in node.keywords}
                return ["call", value(node.func), [value(argument) for argument in node.args], named]
            case None | ast.Lambda():
                return None
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict() if _is_large(node):
                return None
            case ast.Tuple() | ast.List() | ast.Set():
                kind, items = type(node).__name__.lower(), [value(item) for item in node.elts]
                if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or not all(
                    item and item[0] == "constant" for item in items
                ):
                    return ["sequence", kind, items]
                return ["constants", kind, [item[1] for item in items if item]]
            case ast.Dict():
                return ["dict", [value(key) for key in node.keys], [value(item) for item in node.values]]
            case ast.Subscript():
                return ["item", value(node.value), value(node.slice)]
            case ast.Slice():
                return [
                    "slice",
                    [value(part) if part else ["constant", None] for part in (node.lower, node.upper, node.step)],
                ]
            case ast.Starred():
                return ["starred", value(node.value)]
            case ast.BinOp():
                return ["binary", type(node.op).__name__, value(node.left), value(node.right)]
            case ast.UnaryOp(op=ast.Not()):
                return ["not", value(node.operand)]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))) if number < 1 << 64:
                return ["constant", -number]
            case ast.BoolOp():
                return ["logic", isinstance(node.op, ast.And), [value(part) for part in node.values]]
            case ast.Compare():
                return [
                    "compare",
                    [type(op).__name__ for op in node.ops],
                    [value(part) for part in (node.left, *node.comparators)],
                ]
            case ast.IfExp():
                return ["choice", value(node.test), value(node.body), value(node.orelse)]
            case ast.NamedExpr():
                return ["walrus", node.target.id, value(node.value)]
            case ast.JoinedStr():
                return ["text", [value(part) for part in node.values]]
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return value(node.value)
            case ast.FormattedValue(conversion=114, format_spec=None):
                return ["call", ["name", "repr"], [value(node.value)], {}]
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                loops = [
                    [value(loop.target), value(loop.iter), [value(test) for test in loop.ifs]]
                    for loop in node.generators
                ]
                return ["comprehension", type(node).__name__, [value(part) for part in parts], loops]
        children = [value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return ["other", children] if any(children) else None


def without_lines(steps: list[Step] | None) -> str:
    """Spell steps with only the order of their lines, which is all that bears on running them."""
    lines: list[int] = []

    def spell(node: Any) -> Any:
        match node:
            case ["constant" | "constants", *_]:
                return node
            case ["attribute", owner, str(name), int(line)]:
                lines.append(line)
                return ["attribute", spell(owner), name]
            case ["define", int(line), name, last, *rest]:
                lines.append(line)
                return ["define", name, bool(last), *rest]
            case [str(kind), int(line), *rest] if kind != "logic":
                lines.append(line)
                return [kind, *map(spell, rest)]
            case list():
                return list(map(spell, node))
            case dict():
                return {name: spell(part) for name, part in node.items()}
        return node

    spelt, ranks = spell(steps), {line: rank for rank, line in enumerate(sorted(set(lines)))}
    return repr((spelt, [ranks[line] for line in lines]))


def _is_large(node: ast.Tuple | ast.List | ast.Set | ast.Dict) -> bool:
    items = node.values if isinstance(node, ast.Dict) else node.elts
    return max(len(items), (node.end_lineno or 0) - node.lineno) > LONGEST_TABLE


def _is_never_on_import(test: ast.expr) -> bool:
    match test:
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[ast.Constant(value="__main__")]):
            return True
    return dotted_name(test).rpartition(".")[2] == "TYPE_CHECKING"


def _is_union_of_builtins(node: ast.expr | None) -> bool:
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)):
        return False
    sides = [side.value if isinstance(side, ast.Subscript) else side for side in (node.left, node.right)]
    plain = [isinstance(side, ast.Constant) or dotted_name(side) in _BUILTIN_TYPES for side in sides]
    return all(plain) or _is_union_of_builtins(node.left)


def _always_raises(body: Sequence[ast.stmt]) -> bool:
    if any(
        isinstance(node, ast.Return | ast.Break | ast.Continue) for statement in body for node in ast.walk(statement)
    ):
        return False
    match body[-1:]:
        case [ast.If(body=then, orelse=otherwise)]:
            return _always_raises(then) and _always_raises(otherwise)
        case [ast.Expr(value=ast.Call(func=function))]:
            return dotted_name(function) in _EXITS
    return bool(body) and isinstance(body[-1], ast.Raise)
