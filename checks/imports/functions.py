"""Following a call of one of the install's functions."""

from itertools import takewhile

from checks.imports.code import UnreadableMember
from checks.imports.importer import Importer
from checks.imports.modules import Function, Globals, ModuleName, Scope
from checks.imports.stack import Activation, Jump
from checks.imports.values import ABSENT, CLASS, UNKNOWN, Known

DEEPEST_CALL = 4
MOST_STEPS = 2000  # in all the calls of one function; after that it is no longer followed


def is_worth_following(function: Function, arguments: list[Known], caller: Activation) -> bool:
    if not function.last or function.spent > MOST_STEPS:
        return False
    if caller.branches:  # no fault could come of it, but what it binds matters
        return not arguments or any(isinstance(argument, ModuleName | Globals) for argument in arguments)
    return not arguments or any(argument is not UNKNOWN and argument is not CLASS for argument in arguments)


def follow(importer: Importer, function: Function, arguments: list[Known], named: dict[str, Known]) -> Known:
    """Run a call. Return ABSENT if it cannot be followed. May raise Failure."""
    stack, doubt = importer.stack, importer.doubt
    calls = list(takewhile(bool, (frame.function for frame in reversed(stack.frames))))
    if not function.last or len(calls) >= DEEPEST_CALL or function in calls or "**" in named:
        return ABSENT
    assert function.module.source
    try:
        summary = importer.code.function(function.module.source, function.first, function.last)
    except UnreadableMember:
        return ABSENT
    if summary is None:
        function.last = 0
        return ABSENT
    scope = Scope(function.closure)
    scope.values = dict.fromkeys(summary.variables, UNKNOWN) | summary.defaults
    scope.values |= zip(summary.positional, arguments, strict=False)
    for name, value in named.items():
        if name in summary.positional or name in summary.keyword_only:
            scope.values[name] = value
        else:
            doubt.escape(value)
    doubt.escape(tuple(arguments[len(summary.positional) :]))
    outer, started = stack.frame, stack.steps
    frame = Activation(function.module, outer.owner, scope, function.first, function, optional=outer.optional)
    stack.push(frame)
    result = None
    try:
        importer.run(summary.steps)
    except Jump as jump:
        result = jump.value
    finally:
        for name in summary.shared:
            doubt.escape(scope.values[name])
            scope.values[name] = UNKNOWN
        stack.pop()
        outer.risks += frame.risks
        function.spent += stack.steps - started
    doubt.forget(*(possible.value for possible in frame.jumps))
    return UNKNOWN if frame.jumps else result
