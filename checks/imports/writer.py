"""Turns a syntax tree into steps."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from checks.imports import steps
from checks.imports.steps import Assign, Bind, Brackets, Constant, Effect, EffectKind, Expression, Opaque, Statement
from checks.imports.syntax import Definition, dotted_name

LONGEST_TEXT = 200  # characters of a constant that is kept
LONGEST_TABLE = 3000  # items and lines of a literal that is kept
LONGEST_FUNCTION = 300  # lines of one that may be followed

_TRANSPARENT_DECORATORS = ("cache", "lru_cache")
_EXITS = ("sys.exit", "exit", "os._exit")
_BUILTIN_TYPES = ("bool", "bytes", "dict", "float", "int", "list", "set", "str", "tuple")
# Looking these up tells nothing, and most classes mention no more.
_ALWAYS_BOUND = {*_BUILTIN_TYPES, "classmethod", "object", "property", "staticmethod"}
_BRACKETS: dict[type, Brackets] = {
    ast.Tuple: "tuple", ast.List: "list", ast.Set: "set", ast.Dict: "dict",
    ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict",
}  # fmt: skip
_CALLED_FROM_C = Effect(EffectKind.CALLED_FROM_C)


@dataclass
class StepWriter:
    effects: Mapping[Definition, list[Effect]]
    evaluates_annotations: bool
    in_function: bool
    _in_class: bool = False
    _mentioned: set[str] = field(default_factory=_ALWAYS_BOUND.copy)  # dotted names that were surely evaluated

    def block(self, statements: Sequence[ast.stmt]) -> list[Statement]:
        outer, self._mentioned = self._mentioned, set(self._mentioned)
        written: list[Statement] = []
        for statement in statements:
            for step in self._statement(statement):
                if type(step) is Bind and written and type(last := written[-1]) is Bind:
                    last.names += step.names
                else:
                    written.append(step)
        self._mentioned = outer
        return written

    def _statement(self, node: ast.stmt) -> Sequence[Statement]:
        line, block = node.lineno, self.block
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._function(node)
            case ast.ImportFrom():
                names = [(alias.name, alias.asname or alias.name) for alias in node.names]
                return [steps.ImportFrom(line, "." * node.level + (node.module or ""), names)]
            case ast.Assign():
                return self._assignment(line, node.targets, node.value)
            case ast.Expr():
                return [] if isinstance(node.value, ast.Constant) else [Assign(line, [], expression(node.value))]
            case ast.Import():
                return [steps.ImportModule(line, alias.name, alias.asname) for alias in node.names]
            case ast.AnnAssign():
                written = self._assignment(line, [node.target], node.value) if node.value else []
                return written if self.in_function else written + self._annotations(line, [node.annotation])
            case ast.ClassDef():
                return self._class(node)
            case ast.If():
                if (test := expression(node.test)) == Constant(False):
                    return block(node.orelse)
                return [steps.If(line, test, block(node.body), block(node.orelse))]
            case ast.AugAssign():
                return [steps.Augment(line, expression(node.target), type(node.op).__name__, expression(node.value))]
            case ast.For() | ast.AsyncFor():
                target, source = expression(node.target), expression(node.iter)
                return [steps.Loop(line, target, source, block(node.body), block(node.orelse))]
            case ast.While():
                return [steps.Loop(line, None, Opaque([expression(node.test)]), block(node.body), block(node.orelse))]
            case ast.Try() | ast.TryStar():
                handlers = [
                    steps.Except(expression(each.type), each.name, block(each.body), _always_raises(each.body))
                    for each in node.handlers
                ]
                return [steps.Try(line, block(node.body), handlers, block(node.orelse), block(node.finalbody))]
            case ast.With() | ast.AsyncWith():
                items = [(expression(item.context_expr), expression(item.optional_vars)) for item in node.items]
                return [steps.With(line, items, block(node.body))]
            case ast.Match():
                parts = [part for case in node.cases for part in ast.walk(case.pattern)]
                captures = [name for part in parts for key in ("name", "rest") if (name := getattr(part, key, None))]
                bodies = ([Assign(line, [], expression(case.guard)), *block(case.body)] for case in node.cases)
                cases = [steps.If(line, None, body, []) for body in bodies]
                return [Assign(line, [], expression(node.subject)), Bind(line, captures), *cases]
            case ast.Raise():
                return [_raise(node)]
            case ast.Assert():
                failure = steps.Raise(line, "AssertionError", _message(node.msg))
                return [steps.If(line, expression(node.test), [], [failure])]
            case ast.Delete():
                return [steps.Delete(line, expression(target)) for target in node.targets]
            case ast.Return():
                return [steps.Leave(line, "return", expression(node.value) if node.value else Constant(None))]
            case ast.Break() | ast.Continue():
                return [steps.Leave(line, "break" if isinstance(node, ast.Break) else "continue")]
        alias = getattr(node, "name", None)  # of a `type` statement, where the monitor's own Python has one
        return [Bind(line, [alias.id])] if isinstance(alias, ast.Name) else []

    def _assignment(self, line: int, targets: Sequence[ast.expr], source: ast.expr) -> list[Statement]:
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if len(names) < len(targets):
            return [Assign(line, list(map(expression, targets)), expression(source))]
        if self._in_class:  # the values of a class's attributes are not kept
            return [*self._mentions(line, [source]), Bind(line, names)]
        if (value := expression(source)) is None:
            return [Bind(line, names)]
        return [Assign(line, [*names], value)]

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[Statement]:
        given, line = node.args, node.lineno
        written = self._mentions(line, [*node.decorator_list, *given.defaults, *given.kw_defaults])
        if self.evaluates_annotations and not getattr(node, "type_params", None):
            parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
            written += self._annotations(line, [*[each.annotation for each in parameters if each], node.returns])
        if self._in_class:
            return [*written, Bind(line, [node.name])]
        decorators = [dotted_name(getattr(each, "func", each)).rpartition(".")[2] for each in node.decorator_list]
        last = node.end_lineno or line
        followed = (
            isinstance(node, ast.FunctionDef)
            and all(name in _TRANSPARENT_DECORATORS for name in decorators)
            and last - line < LONGEST_FUNCTION
        )
        effects = self.effects.get(node, [])
        if not (followed or effects):
            return [*written, Bind(line, [node.name])]
        is_called = (bool(decorators) and not followed) or _CALLED_FROM_C in effects
        return [*written, steps.Define(line, node.name, last if followed else 0, effects, is_called)]

    def _class(self, node: ast.ClassDef) -> list[Statement]:
        line, heads = node.lineno, [*node.bases, *(keyword.value for keyword in node.keywords)]
        if getattr(node, "type_params", None):
            return [steps.Define(line, node.name, 0, self.effects.get(node, []), False)]
        written = self._mentions(line, [*node.decorator_list, *heads])
        if any(dotted_name(decorator).endswith("global_enum") for decorator in node.decorator_list):
            written.append(Assign(line, [], Opaque([steps.Call("globals", [], {})])))
        outer, self._in_class = self._in_class, True
        body = self.block(node.body)
        self._in_class = outer
        if body and type(body[-1]) is Bind and not outer:  # nothing is left to read them
            body.pop()
        if any(type(step) is not Bind for step in body):
            written.append(steps.ClassBody(line, bool(heads), body))
        if node in self.effects or not (self._in_class or node.decorator_list):
            return [*written, steps.Define(line, node.name, 0, self.effects.get(node, []), False)]
        return [*written, Bind(line, [node.name])]

    def _annotations(self, line: int, nodes: Sequence[ast.expr | None]) -> list[Statement]:
        if not (self.evaluates_annotations and any(nodes)):
            return []
        written = self._mentions(line, nodes)
        if any(_is_union_of_builtins(node) for node in nodes if type(node) is ast.BinOp):
            problem = Constant("`|` between types needs Python 3.10")
            written.append(steps.Before(line, 10, [steps.Raise(line, "TypeError", problem)]))
        return [steps.Before(line, 14, written)] if written else []  # later Pythons evaluate annotations on demand

    def _mentions(self, line: int, nodes: Sequence[ast.expr | None]) -> list[Statement]:
        """Return a step for expressions whose values do not matter: each dotted name in them is looked up once."""
        parts, pending = [], [*filter(None, reversed(nodes))]
        while pending:  # with `match`, a summary would take a twentieth longer
            node = pending.pop()
            if type(node) is ast.Name or type(node) is ast.Attribute:
                if type(node) is ast.Attribute and dotted_name(node).startswith("."):
                    pending.append(node.value)
                elif (name := dotted_name(node)) not in self._mentioned:
                    self._mentioned.add(name)
                    parts.append(expression(node))
            elif type(node) is ast.Subscript:
                pending += node.slice, node.value
            elif type(node) is ast.BinOp:
                pending += node.right, node.left
            elif type(node) is ast.Call and (node.args or node.keywords):
                pending += [*(keyword.value for keyword in node.keywords), *node.args, node.func]
            elif type(node) is ast.Dict:
                pending += filter(None, [*node.keys, *node.values][::-1])
            elif isinstance(node, (ast.Tuple, ast.List, ast.Set)):
                pending += node.elts[::-1]
            elif type(node) is not ast.Constant:
                parts.append(expression(node))
        return [Assign(line, [], Opaque(parts))] if any(parts) else []


def expression(node: ast.expr | None) -> Expression:
    match node:
        case ast.Name():
            return Constant(False) if node.id == "TYPE_CHECKING" and isinstance(node.ctx, ast.Load) else node.id
        case ast.Constant():
            return _constant(node.value)
        case ast.Attribute():
            if node.attr == "TYPE_CHECKING" and isinstance(node.ctx, ast.Load):
                return Constant(False)
            return steps.Attribute(expression(node.value), node.attr, node.end_lineno or node.lineno)
        case ast.Call():
            named = {keyword.arg or "**": expression(keyword.value) for keyword in node.keywords}
            return steps.Call(expression(node.func), _each(node.args), named)
        case None | ast.Lambda():
            return None
        case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
            return _display(node)
        case ast.Subscript():
            return steps.Subscript(expression(node.value), expression(node.slice))
        case ast.Slice():
            bounds = node.lower, node.upper, node.step
            return steps.Operation("Slice", [expression(bound) if bound else Constant(None) for bound in bounds])
        case ast.Starred():
            return steps.Starred(expression(node.value))
        case ast.BinOp():
            return steps.Operation(type(node.op).__name__, _each([node.left, node.right]))
        case ast.UnaryOp(op=ast.Not()):
            return steps.Operation("Not", [expression(node.operand)])
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return _constant(-number)
        case ast.BoolOp():
            return steps.Logic(isinstance(node.op, ast.And), _each(node.values))
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[ast.Constant(value="__main__")]):
            return Constant(False)
        case ast.Compare():
            return steps.Compare([type(op).__name__ for op in node.ops], _each([node.left, *node.comparators]))
        case ast.IfExp():
            return steps.Conditional(expression(node.test), expression(node.body), expression(node.orelse))
        case ast.NamedExpr():
            return steps.Walrus(node.target.id, expression(node.value))
        case ast.JoinedStr():
            return steps.Operation("JoinedStr", _each(node.values))
        case ast.FormattedValue(conversion=-1, format_spec=None):
            return expression(node.value)
        case ast.FormattedValue(conversion=114, format_spec=None):
            return steps.Call("repr", [expression(node.value)], {})
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
            parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            generators = [
                steps.Generator(expression(loop.target), expression(loop.iter), steps.Logic(True, _each(loop.ifs)))
                for loop in node.generators
            ]
            return steps.Comprehension(_BRACKETS.get(type(node)), _each(parts), generators)
    children = _each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    return Opaque(children) if any(children) else None


def _each(nodes: Iterable[ast.expr | None]) -> list[Expression]:
    return list(map(expression, nodes))


def _display(node: ast.Tuple | ast.List | ast.Set | ast.Dict) -> steps.Display | None:
    rows = node.values if isinstance(node, ast.Dict) else node.elts
    if max(len(rows), (node.end_lineno or 0) - node.lineno) > LONGEST_TABLE:
        return None
    items = _each(chain(*zip(node.keys, rows, strict=True)) if isinstance(node, ast.Dict) else rows)
    brackets, values = _BRACKETS[type(node)], [item.value for item in items if type(item) is Constant]
    return steps.Display(brackets, items, []) if len(values) < len(items) else steps.Display(brackets, [], values)


def _constant(value: object) -> Constant | None:
    """Keep what MessagePack can hold."""
    if isinstance(value, str):
        is_text = value.isascii() or value.encode(errors="ignore").decode() == value
        return Constant(value) if is_text and len(value) <= LONGEST_TEXT else None
    return Constant(value) if value is None or (isinstance(value, int) and -(1 << 63) <= value < 1 << 64) else None


def _message(node: ast.expr | None) -> Expression:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _constant(node.value[:LONGEST_TEXT])
    return expression(node)


def _raise(node: ast.Raise) -> steps.Raise:
    if node.exc is None:
        return steps.Raise(node.lineno, None, None)
    raised, arguments = (node.exc.func, node.exc.args) if isinstance(node.exc, ast.Call) else (node.exc, [])
    name = dotted_name(raised).rpartition(".")[2]
    is_class = name.lstrip("_")[:1].isupper()  # else a variable, or a function that makes the exception
    return steps.Raise(node.lineno, name if is_class else "", _message(next(iter(arguments), None)))


def _is_union_of_builtins(node: ast.expr | None) -> bool:
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)):
        return False
    sides = [side.value if isinstance(side, ast.Subscript) else side for side in (node.left, node.right)]
    plain = [isinstance(side, ast.Constant) or dotted_name(side) in _BUILTIN_TYPES for side in sides]
    return all(plain) or _is_union_of_builtins(node.left)


def _always_raises(body: Sequence[ast.stmt]) -> bool:
    if any(isinstance(node, ast.Return | ast.Break | ast.Continue) for step in body for node in ast.walk(step)):
        return False
    match body[-1:]:
        case [ast.If(body=then, orelse=otherwise)]:
            return _always_raises(then) and _always_raises(otherwise)
        case [ast.Expr(value=ast.Call(func=function))]:
            return dotted_name(function) in _EXITS
    return bool(body) and isinstance(body[-1], ast.Raise)
