"""What a module's functions and classes could do to namespaces and to the import system, were they called.

Calls are mostly not followed, so these effects are taken to happen as soon as importing mentions the function.
Only code whose text holds a telling word is walked: walking all of it would cost five times as much as parsing.
"""

import ast
import re
from collections.abc import Iterable, Iterator

# An effect is one of these words, or a word, a space and a name.
OPENS_OWN = "own"  # binds names of its own module that cannot be told
OPENS_CALLER = "caller"  # does so to a module that it is given, or finds on the stack
OPENS_GLOBAL = "global"  # does so to the module that the named global holds
REGISTERS = "registers"  # adds the named module, or unknown ones, to sys.modules
EXTENDS_PATH = "path"
ADDS_FINDER = "finder"
CALLED_FROM_C = "callback"  # it is private and its module never uses it, so its other effects are taken to happen

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# Each match of the pattern holds one of the words, which are ten times as quick to look for.
_TELLING_WORDS = (
    "globals",
    "f_locals",
    "vars(",
    "exec(",
    "exec_(",
    "setattr(",
    ".modules",
    "sys.path",
    "meta_path",
    "path_hooks",
    "addsite",
    "__dict__",
    "__all__",
)
_TELLING = re.compile(
    r"globals\b|globals__|f_locals|\bvars\(|\bexec_?\(|\bsetattr\((?!self|cls)|\.modules\b(?!\()|sys\.path\b|meta_path"
    r"|path_hooks|addsitedir|(?<!self)(?<!cls)\.__dict__|\.__all__"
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


def effects_by_definition(definitions: list[Definition], lines: list[str]) -> dict[Definition, list[str]]:
    """Return each definition's effects, with those of the others of its module that it mentions."""
    texts = {node: _text(node, lines) for node in definitions}
    effects = {
        node: {effect for function in _telling_functions(node, lines) for effect in _effects(function)}
        for node in definitions
        if node.name not in _HOOKS
    }
    pending = [node for node, found in effects.items() if found]
    while pending:
        callee = pending.pop()
        mention = re.compile(rf"\b{re.escape(callee.name)}\b")
        for node, text in texts.items():
            if callee.name in text and not effects[callee] <= effects.get(node, set()) and mention.search(text):
                effects.setdefault(node, set()).update(effects[callee])
                pending.append(node)
    for node, found in effects.items():
        if OPENS_OWN in found and node.name.startswith("_") and sum(node.name in line for line in lines) == 1:
            found.add(CALLED_FROM_C)
    return {node: sorted(found) for node, found in effects.items() if found}


def _text(node: Definition, lines: list[str]) -> str:
    return "\n".join(lines[node.lineno - 1 : node.end_lineno])


def _telling_functions(node: Definition, lines: list[str]) -> Iterator[Definition]:
    """Yield a function, or a class's methods, whose text could show an effect."""
    text = _text(node, lines)
    if not any(word in text for word in _TELLING_WORDS):
        return
    if isinstance(node, ast.ClassDef):
        for method in definitions_in(node.body):
            yield from _telling_functions(method, lines)
    elif _TELLING.search(text):
        yield node


def definitions_in(statements: Iterable[ast.AST]) -> Iterator[Definition]:
    """Yield the functions and classes that these statements define, under any condition."""
    for node in statements:
        if isinstance(node, Definition):
            yield node
        else:
            for part in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from definitions_in(getattr(node, part, ()))


def _effects(definition: Definition) -> Iterator[str]:
    parents = dict(_with_parents(definition))
    finds_modules = any(_finds_module(node) for node in parents)
    local = {node.arg for node in parents if isinstance(node, ast.arg)}
    local |= {node.id for node in parents if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imported = {(node.asname or node.name).partition(".")[0] for node in parents if isinstance(node, ast.alias)}

    def opening(owner: ast.expr) -> Iterator[str]:
        """The effects of binding names in whatever `owner` is."""
        name = dotted_name(owner)
        root = name.partition(".")[0]
        if root in imported:
            yield from (OPENS_OWN, OPENS_CALLER)
        elif name and root not in local:
            yield f"{OPENS_GLOBAL} {name}"
        elif (finds_modules and root not in ("self", "cls")) or _NAMES_A_MODULE.search(name):
            own = any(isinstance(node, ast.Name) and node.id == "__name__" for node in parents)
            yield from (OPENS_OWN, OPENS_CALLER) if own else (OPENS_CALLER,)

    for node, parent in parents.items():
        if isinstance(node, ast.Call):
            called = dotted_name(node.func).rpartition(".")[2]
            if called == "globals" and _is_written(node, parents):
                yield OPENS_OWN
            elif (called == "setattr" and len(node.args) == 3 and not isinstance(node.args[1], ast.Constant)) or (
                called == "vars" and node.args and _is_written(node, parents)
            ):
                yield from opening(node.args[0])
            elif called == "addsitedir":
                yield EXTENDS_PATH
        elif isinstance(node, ast.Attribute):
            on_sys = dotted_name(node.value).strip("_") == "sys"
            if node.attr in ("f_globals", "f_locals", "__globals__") and _is_written(node, parents):
                yield OPENS_CALLER
            elif node.attr in ("__dict__", "__all__") and _is_written(node, parents):
                yield from opening(node.value)
            elif on_sys and node.attr == "modules" and _is_written(node, parents):
                key = parent.slice if isinstance(parent, ast.Subscript) else None
                yield f"{REGISTERS} {key.value!s}" if isinstance(key, ast.Constant) else REGISTERS
            elif on_sys and node.attr in ("path", "meta_path", "path_hooks") and _is_written(node, parents):
                yield EXTENDS_PATH if node.attr == "path" else ADDS_FINDER


def _with_parents(root: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Walk all but a nested `__getattr__` function: it is followed when a name is asked of it."""
    nodes = [root]
    while nodes:
        parent = nodes.pop()
        for node in ast.iter_child_nodes(parent):
            is_hook = isinstance(node, ast.FunctionDef) and node.name in _HOOKS
            if not is_hook or isinstance(parent, ast.ClassDef):
                yield node, parent
                nodes.append(node)


def _finds_module(node: ast.AST) -> bool:
    return (isinstance(node, ast.Attribute) and node.attr in ("modules", *_MODULE_GETTERS)) or (
        isinstance(node, ast.Name) and node.id in _MODULE_GETTERS
    )


def _is_written(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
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
            return parent.arg is not None and _is_written(parent, parents)
        case ast.Assign(targets=[ast.Name(id=alias)]):
            uses = [use for use in parents if isinstance(use, ast.Name) and use.id == alias]
            return any(
                isinstance(use.ctx, ast.Load) and (isinstance(parents[use], ast.Assign) or _is_written(use, parents))
                for use in uses
            )
        case ast.IfExp() | ast.BoolOp():
            return _is_written(parent, parents)
    return not isinstance(parent, _READING_NODES)


def dotted_name(node: ast.AST) -> str:
    """Return `a.b.c` for such an expression, `.c` for an attribute of anything else, and otherwise nothing."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
