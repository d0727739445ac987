"""Summaries of a module's source, and of single functions in it. They depend on no cell, so one serves all."""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from checks.imports.side_effects import Definition, definitions_in, effects_by_definition
from checks.imports.steps import Expression, Step, StepWriter
from checks.imports.syntax import OWN_MINOR, parse

# Part of the key of everything that is stored. Raise the number when summaries, or what is made of them, change.
VERSION = f"6-{OWN_MINOR}"

_GLOBAL = re.compile(r"\bglobal +([\w, \\\n]+?)(?<![,\\])(?<!, )[ ]*(?:[\n;#]|$)")
_CHANGE = r"\.(?:append|extend|update|add|insert|pop|remove|setdefault|clear|discard)\(|\[.*\] *[+|]?=[^=]"
_CHANGED = re.compile(rf"\b(\w++)(?:{_CHANGE})")
_CHANGED_ATTRIBUTE = re.compile(rf"\b(\w++)\.(\w+)(?:{_CHANGE})")
_ASSIGNED = re.compile(r"(\b\w++|[])])\.(\w+)(?:, [\w.]+)* *=[^=]|setattr\(([^,\n]+), *[\"'](\w+)")
_IMPORTED = re.compile(r"import +(\([^)]*\)|.*)")
_LIKE_A_MODULE = re.compile(r"(?i)mod|pkg|package|builtins|import|^m$|[])]")
_LIBRARY = re.compile(r"""["'](?:[^"'\s]*/)?(lib[\w.+*-]{2,}|[\w.+*-]+\.(?:so(?:\.[\d*]+)*|dll|dylib))(?=["'{%])""")
_LOADS_LIBRARIES = re.compile(r"[CW][a-zA-Z]*DLL\b|LoadLibrary|load_library|\.dlopen\(|add_dll_directory")
_IMPORT_HOOKS = re.compile(r"meta_path|path_hooks|sys\.modules(?:\[.*\] *=[^=]|\.(?:update|setdefault))")
_QUOTED_NAME = re.compile(r"""["']([A-Za-z_]\w*)["']""")


class ModuleSummary(NamedTuple):
    steps: list[Step] | None  # None if the source could not be parsed
    refusal: list[Any] | None  # the fields of a `Refusal`
    volatile: list[str]  # globals that its functions bind or change, so that their values cannot be told
    globals_declared: list[str]  # those of them that a function may be the first to bind
    assigned: list[str]  # the attributes that it assigns or changes, anywhere, on something that may be a module
    quoted: list[str]  # if it touches the import system: the strings that could name a module which it supplies
    legacy_finder: bool  # it has a finder that Python 3.12 no longer calls
    library_names: list[str]
    loads_libraries: bool


class FunctionSummary(NamedTuple):
    positional: list[str]
    keyword_only: list[str]
    defaults: dict[str, Expression]  # only constants are kept
    variables: list[str]  # its locals
    has_closures: bool  # code that it defines may change those later
    steps: list[Step] | None  # None if a call does not simply run them


def summarize_module(text: str) -> ModuleSummary:
    try:
        tree, text, refusal = parse(text)
        lines = text.split("\n")
        steps, deferred = None, ""
        if tree:
            definitions = list(definitions_in(tree.body))
            # Rewritten source may have lost the type parameters that its annotations and bases name.
            rewritten = refusal is not None and refusal.up_to >= OWN_MINOR
            postponed = rewritten or any(_postpones_annotations(statement) for statement in tree.body[:5])
            writer = StepWriter(effects_by_definition(definitions, lines), not postponed, in_function=False)
            steps = writer.block(_without_generic_bases(tree) if rewritten else tree.body)
            deferred = "\n".join(line for node in definitions for line in lines[node.lineno - 1 : node.end_lineno])
    except (RecursionError, MemoryError):  # nested more deeply than a parser follows
        steps, refusal, deferred = None, None, ""
    declarations = _GLOBAL.findall(deferred) if "global " in deferred else []
    declared = {name for match in declarations for name in re.findall(r"\w+", match)}
    changing = {line for line in deferred.split("\n") if "." in line or "[" in line}  # generated code repeats itself
    telling = "\n".join(filter(_may_change_others, changing)) + "\n"
    return ModuleSummary(
        steps,
        list(refusal) if refusal else None,
        sorted(declared.union(_CHANGED.findall(telling))),
        sorted(declared),
        _assigned_on_modules(text, telling),
        sorted(set(_QUOTED_NAME.findall(text))) if "sys" in text and _IMPORT_HOOKS.search(text) else [],
        "def find_module" in text and "find_spec" not in text,
        sorted(set(_LIBRARY.findall(text))) if _may_name_library(text) else [],
        any(word in text for word in ("ctypes", "dlopen", "load_library", "_dll_"))
        and bool(_LOADS_LIBRARIES.search(text)),
    )


def summarize_function(text: str, first: int, last: int) -> FunctionSummary:
    """Summarise the function whose `def` is on line `first` of a module's source."""
    source = "\n".join(text.split("\n")[first - 1 : last])
    if re.match(r"\s*def\s+\w+\s*\[", source):  # its type parameters would pass for undefined names
        return FunctionSummary([], [], {}, [], False, None)
    indented = source.startswith((" ", "\t"))
    try:
        tree = parse("\n" * (first - 2) + "if 1:\n" + source if indented else "\n" * (first - 1) + source).tree
        node = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None) if tree else None
        if node is None or any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)):
            return FunctionSummary([], [], {}, [], False, None)
        nested = effects_by_definition(list(definitions_in(node.body)), text.split("\n"))
        writer = StepWriter(nested, evaluates_annotations=False, in_function=True)
        steps = writer.block(node.body)
    except (RecursionError, MemoryError):
        return FunctionSummary([], [], {}, [], False, None)
    given = node.args
    positional = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
    keyword_only = [parameter.arg for parameter in given.kwonlyargs]
    pairs = [
        *zip(positional[::-1], given.defaults[::-1], strict=False),
        *zip(keyword_only, given.kw_defaults, strict=True),
    ]
    defaults = {name: writer.expression(default) for name, default in pairs if isinstance(default, ast.Constant)}
    inner = [part for part in ast.walk(node) if isinstance(part, Definition | ast.Lambda) and part is not node]
    has_closures = not all(map(_only_serves_names, inner))
    return FunctionSummary(positional, keyword_only, defaults, sorted(set(_variables(node))), has_closures, steps)


def _only_serves_names(node: ast.AST) -> bool:
    """Tell whether a closure is a module's `__getattr__` or `__dir__`, under that name or a like one."""
    return isinstance(node, ast.FunctionDef) and (node.name == "__dir__" or "getattr" in node.name)


def _assigned_on_modules(text: str, deferred: str) -> list[str]:
    lines = {line for line in text.split("\n") if "=" in line or "setattr" in line}
    candidates = (line for line in lines if "setattr" in line or "." in line.partition("=")[0])
    found = _ASSIGNED.findall("\n".join(filter(_may_change_others, candidates)) + "\n")
    found += [(owner, name, "", "") for owner, name in _CHANGED_ATTRIBUTE.findall(deferred) if owner != "sys"]
    imported = set(re.findall(r"\w+", " ".join(_IMPORTED.findall(text)))) if found else set()
    pairs = ((owner or target.rpartition(".")[2], name or literal) for owner, name, target, literal in found)
    return sorted({name for owner, name in pairs if owner in imported or _LIKE_A_MODULE.search(owner)})


def _may_change_others(line: str) -> bool:
    """A quick test, since the patterns are slow."""
    return (
        ("=" in line or "(" in line)
        and len(line) < 300
        and not line.lstrip().startswith(("self.", "cls.", "#", ">>>", "return "))
    )


def _may_name_library(text: str) -> bool:
    return any(word in text for word in ('"lib', "'lib", "/lib", '.so"', ".so'", ".so.", ".dll", ".dylib"))


def _postpones_annotations(node: ast.stmt) -> bool:
    is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
    return is_future and any(alias.name == "annotations" for alias in getattr(node, "names", ()))


def _without_generic_bases(tree: ast.Module) -> list[ast.stmt]:
    """Drop what a class's type parameters could appear in: subscripts of its bases, and its attributes' values."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            node.bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
            node.keywords, node.body = [], []
    return tree.body


def _variables(function: ast.FunctionDef) -> Iterator[str]:
    """Yield at least the names that a function binds."""
    for node in ast.walk(function):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
                yield name
            case ast.alias():
                yield (node.asname or node.name).partition(".")[0]
            case ast.FunctionDef() | ast.ClassDef() | ast.AsyncFunctionDef() if node is not function:
                yield node.name
