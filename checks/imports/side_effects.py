"""What a module's functions and classes could do to namespaces and to the import system, were they called.

Calls are mostly not followed, so these effects are taken to happen as soon as importing mentions the function.
Only code whose text holds a telling word is walked: walking all of it would cost five times as much as parsing.
"""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from checks.imports.steps import Effect, EffectKind
from checks.imports.syntax import Definition, definitions_in, dotted_name, line_numbers, lines_with

_OWN, _CALLER = Effect(EffectKind.OPENS_OWN), Effect(EffectKind.OPENS_CALLER)

# Each starts with plain text, which makes them ten times as quick to look for as one pattern for all.
_TELLING = (
    re.compile(r"globals(?:\b|__)"),
    re.compile(r"\((?<=[sr]\()(?:(?<=\bvars\()|(?<=\bsetattr\()(?!self|cls)|(?<=addsitedir\())"),
    re.compile(r"\.(?:__(?:all|(?<!self\.__)(?<!cls\.__)dict)__|f_locals|modules\b(?!\()|meta_path)"),
    re.compile(r"path(?:_hooks|\b(?<=sys\.path))"),
)
_NAMES_A_MODULE = re.compile(r"(?i)(mod|module|pkg|package|namespace)(_?obj)?$")
_READING_METHODS = frozenset({"get", "keys", "items", "values", "copy", "pop", "index", "count", "remove"})
_READING_CALLS = frozenset({
    "ChainMap", "__import__", "dict", "dir", "eval", "get_type_hints", "len", "list", "set", "sorted", "tuple",
    "format", "format_map", "isinstance", "getattr", "hasattr", "id", "print", "frozenset", "FunctionType", "_evaluate",
})  # fmt: skip
_READING_NODES = (ast.Compare, ast.For, ast.comprehension, ast.BinOp, ast.If, ast.Starred, ast.FormattedValue)
_HOOKS = ("__getattr__", "__dir__")  # they bind only the names that they serve
_MODULE_GETTERS = ("import_module", "__import__", "getmodule")


def effects_by_definition(definitions: list[Definition], text: str) -> dict[Definition, list[Effect]]:
    """Return each definition's effects, with those of the others of its module that it mentions."""
    telling = line_numbers(text, [match.start() for pattern in _TELLING for match in pattern.finditer(text)])
    effects = {
        node: found
        for node in (definitions if telling else ())
        if node.name not in _HOOKS
        if (found := {effect for function in _functions_with(node, telling) for effect in _effects(function)})
    }
    pending = list(effects)
    while pending:
        callee = pending.pop()
        mentions = lines_with(callee.name, text)
        for node in definitions:
            if _holds_any(node, mentions) and not effects[callee] <= effects.setdefault(node, set()):
                effects[node] |= effects[callee]
                pending.append(node)
    for node, found in effects.items():
        if _OWN in found and node.name.startswith("_") and len(lines_with(node.name, text)) == 1:
            found.add(Effect(EffectKind.CALLED_FROM_C))
    return {node: sorted(found) for node, found in effects.items()}


def may_have_effects(text: str) -> bool:
    return any(pattern.search(text) for pattern in _TELLING)


def _holds_any(node: Definition, lines: Sequence[int]) -> bool:
    first = bisect_left(lines, node.lineno)
    return first < len(lines) and lines[first] <= (node.end_lineno or node.lineno)


def _functions_with(node: Definition, lines: Sequence[int]) -> Iterator[Definition]:
    """Yield a function, or those of a class's methods, that hold any of the lines."""
    if not _holds_any(node, lines):
        return
    if isinstance(node, ast.ClassDef):
        for method in definitions_in(node.body):
            yield from _functions_with(method, lines)
    else:
        yield node


def _effects(definition: Definition) -> Iterator[Effect]:
    parents = _parents(definition)
    spelt = {dotted_name(node) for node in parents if isinstance(node, (ast.Name, ast.Attribute))}
    finds_modules = any(name.endswith(".modules") or name.rpartition(".")[2] in _MODULE_GETTERS for name in spelt)
    loads_files = any(name.endswith("module_from_spec") for name in spelt)
    local = {node.arg for node in parents if isinstance(node, ast.arg)}
    local |= {node.id for node in parents if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imported = {(node.asname or node.name).partition(".")[0] for node in parents if isinstance(node, ast.alias)}

    def opening(owner: ast.expr) -> Iterator[Effect]:
        """The effects of binding names in whatever `owner` is."""
        name = dotted_name(owner)
        root = name.partition(".")[0]
        if root in imported:
            yield from (_OWN, _CALLER)
        elif name and root not in local:
            yield Effect(EffectKind.OPENS_GLOBAL, name)
        elif (finds_modules and root not in ("self", "cls")) or _NAMES_A_MODULE.search(name):
            yield from (_OWN, _CALLER) if "__name__" in spelt else (_CALLER,)

    for node, parent in parents.items():
        if isinstance(node, ast.Call):
            called = dotted_name(node.func).rpartition(".")[2]
            sets_any = called == "setattr" and len(node.args) == 3 and not isinstance(node.args[1], ast.Constant)
            if called == "globals" and _is_written(node, parents):
                yield _OWN
            elif sets_any or (called == "vars" and node.args and _is_written(node, parents)):
                yield from opening(node.args[0])
            elif called == "addsitedir":
                yield Effect(EffectKind.EXTENDS_PATH)
        elif isinstance(node, ast.Attribute):
            on_sys = dotted_name(node.value).strip("_") == "sys"
            if node.attr in ("f_globals", "f_locals", "__globals__") and _is_written(node, parents):
                yield _CALLER
            elif node.attr in ("__dict__", "__all__") and _is_written(node, parents):
                yield from opening(node.value)
            elif on_sys and node.attr == "modules" and _is_written(node, parents):
                key = parent.slice if isinstance(parent, ast.Subscript) else None
                if isinstance(key, ast.Constant):
                    yield Effect(EffectKind.REGISTERS, ascii(key.value).strip("'"))
                else:
                    yield Effect(EffectKind.LOADS_FILES if loads_files else EffectKind.REGISTERS)
            elif on_sys and node.attr in ("path", "meta_path", "path_hooks") and _is_written(node, parents):
                yield Effect(EffectKind.EXTENDS_PATH if node.attr == "path" else EffectKind.ADDS_FINDER)


def names_changed_by(closure: ast.AST) -> Iterator[str]:
    """Yield the names whose values a nested function may change, replace or hand on."""
    parents = _parents(closure)
    for node, parent in parents.items():
        is_deleted = isinstance(getattr(parent, "ctx", None), ast.Del)
        is_shrunk = is_deleted or getattr(parent, "attr", "") in ("pop", "remove")
        if isinstance(node, ast.Name) and (is_shrunk or _is_written(node, parents)):
            yield node.id


def _parents(root: ast.AST) -> dict[ast.AST, ast.AST]:
    """Walk all but a nested `__getattr__` function: it is followed when a name is asked of it."""
    parents, nodes = {}, [root]
    for parent in nodes:
        for node in () if type(parent) in (ast.Name, ast.Constant) else ast.iter_child_nodes(parent):
            if not (type(node) is ast.FunctionDef and node.name in _HOOKS) or type(parent) is ast.ClassDef:
                parents[node] = parent
                nodes.append(node)
    return parents


def _is_written(node: ast.AST, parents: dict[ast.AST, ast.AST], via_alias: bool = False) -> bool:
    """Tell whether the dictionary or list that `node` gives is added to here, or handed to code that might."""
    parent = parents.get(node)
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return True
    match parent:
        case ast.Subscript():
            return parent.value is node and isinstance(parent.ctx, ast.Store)
        case ast.Attribute():
            return parent.attr not in _READING_METHODS
        case ast.Call():
            return dotted_name(parent.func).rpartition(".")[2] not in _READING_CALLS
        case ast.keyword():
            return parent.arg is not None and _is_written(parent, parents, via_alias)
        case ast.Assign(targets=[ast.Name(id=alias)]) if not via_alias:  # an alias of an alias is taken as written
            uses = (use for use in parents if isinstance(use, ast.Name) and use.id == alias)
            return any(isinstance(use.ctx, ast.Load) and _is_written(use, parents, True) for use in uses)
        case ast.IfExp() | ast.BoolOp():
            return _is_written(parent, parents, via_alias)
    return not isinstance(parent, _READING_NODES)
