"""Steps: the part of a module's statements and expressions that bears on importing.

`writer.py` makes them, `interpreter.py` runs the statements and `evaluator.py` the expressions. They are stored as
MessagePack, so any change here needs a new `summary.VERSION`.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from inspect import get_annotations
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Scalar = str | int | bool | None
Brackets = Literal["tuple", "list", "set", "dict"]


class Node(Struct, array_like=True, tag=True, gc=False):
    """Steps form trees, so the garbage collector need not look at the millions of them."""


class Constant(Node):
    value: Scalar


class Attribute(Node):
    owner: Expression
    name: str
    line: int


class Call(Node):
    callee: Expression
    arguments: list[Expression]
    named: dict[str, Expression]  # `**` stands for a dictionary that is spread


class Display(Node):
    brackets: Brackets  # of a dictionary, keys and values alternate
    items: list[Expression]
    constants: list[Scalar]  # in place of the items, if all of them are constant


class Subscript(Node):
    whole: Expression
    index: Expression


class Starred(Node):
    value: Expression


class Operation(Node):
    operator: str  # the name of its class in `ast`: `Add`, `Not`, `Slice`, `JoinedStr`
    parts: list[Expression]


class Logic(Node):
    is_and: bool
    parts: list[Expression]


class Compare(Node):
    operators: list[str]
    parts: list[Expression]


class Conditional(Node):
    test: Expression
    then: Expression
    otherwise: Expression


class Walrus(Node):
    name: str
    value: Expression


class Generator(Node):
    target: Expression
    source: Expression
    test: Expression


class Comprehension(Node):
    brackets: Brackets | None  # None for a generator expression
    parts: list[Expression]  # the item, or the key and the value
    generators: list[Generator]


class Opaque(Node):
    """Its parts are evaluated, and then anything may be done with them."""

    parts: list[Expression]


# A string is a variable's name. None is an expression of which nothing is known, and which mentions nothing.
Expression = (
    str | Constant | Attribute | Call | Display | Subscript | Starred | Operation | Logic | Compare | Conditional
    | Walrus | Comprehension | Opaque | None
)  # fmt: skip


class EffectKind(StrEnum):
    OPENS_OWN = "own"  # binds names of its own module that cannot be told
    OPENS_CALLER = "caller"  # does so to a module that it is given, or finds on the stack
    OPENS_GLOBAL = "global"  # does so to the module that the named global holds
    REGISTERS = "registers"  # adds the named module, or unknown ones, to sys.modules
    LOADS_FILES = "files"  # adds modules to sys.modules that it loads from files
    CHANGES = "changes"  # changes the container that some module holds under the name
    EXTENDS_PATH = "path"
    ADDS_FINDER = "finder"
    CALLED_FROM_C = "callback"  # it is private and its module never uses it, so its other effects are taken to happen


class Effect(NamedTuple):
    kind: EffectKind
    name: str = ""


class Line(Node):
    line: int


class Bind(Line):
    """Binds names to values of which nothing is known."""

    names: list[str]


class Define(Line):
    """Binds a function or a class."""

    name: str
    last: int  # its last line; 0 if calls are not followed
    effects: list[Effect]
    is_called: bool  # by a decorator or an extension, perhaps at once


class ImportModule(Line):
    name: str
    alias: str | None


class ImportFrom(Line):
    module: str  # with the leading dots of a relative import
    names: list[tuple[str, str]]  # each with the name that it is bound to


class Assign(Line):
    targets: list[Expression]  # an expression that stands alone has none
    value: Expression


class Augment(Line):
    target: Expression
    operator: str
    value: Expression


class Delete(Line):
    target: Expression


class ClassBody(Line):
    has_bases: bool
    body: list[Statement]


class Before(Line):
    """Runs only in Pythons older than 3.`minor`."""

    minor: int
    body: list[Statement]


class If(Line):
    test: Expression
    then: list[Statement]
    otherwise: list[Statement]


class Loop(Line):
    target: Expression
    source: Expression
    body: list[Statement]
    otherwise: list[Statement]


class Except(Node):
    classes: Expression  # None for a bare `except`
    name: str | None
    body: list[Statement]
    always_raises: bool


class Try(Line):
    body: list[Statement]
    handlers: list[Except]
    otherwise: list[Statement]
    final: list[Statement]


class With(Line):
    items: list[tuple[Expression, Expression]]  # the manager and its target
    body: list[Statement]


class Raise(Line):
    exception: str | None  # the last name of its class; empty if that cannot be told, None to raise again
    message: Expression


class Leave(Line):
    kind: Literal["return", "break", "continue"]
    value: Expression = None


Statement = (
    Bind | Define | ImportModule | ImportFrom | Assign | Augment | Delete | ClassBody | Before | If | Loop | Try | With
    | Raise | Leave
)  # fmt: skip


def methods_by_kind(runner: type, parameter: str) -> dict[type, Callable[..., Any]]:
    """Find the method for each kind of step by a parameter's annotation. A `match` makes a trace a tenth slower."""
    annotations = {method: get_annotations(method) for method in vars(runner).values() if callable(method)}
    return {kinds[parameter]: method for method, kinds in annotations.items() if parameter in kinds}
