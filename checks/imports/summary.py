"""Summaries of a module's source, and of single functions in it. They depend on no cell, so one serves all."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Protocol

from msgspec import Struct

from checks.imports import syntax
from checks.imports.finder import ModuleFile
from checks.imports.outline import outline
from checks.imports.side_effects import effects_by_definition, may_have_effects, names_changed_by
from checks.imports.steps import Constant, Effect, EffectKind, Scalar, Statement
from checks.imports.writer import StepWriter, expression

# Part of the key of everything that is stored. Raise the number when summaries, or what is made of them, change.
VERSION = f"17-{syntax.OWN_MINOR}"

FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")  # setting one changes what a call does
LONGEST_LINE = 300  # that is searched for changes; longer ones hold data

_GLOBAL = re.compile(r"global (?<=[ \t]global ) *([\w, \\\n]+?)(?<![,\\])(?<!, )[ ]*(?:[\n;#]|$)")
_CHANGING_METHODS = "append|extend|update|add|insert|pop|remove|setdefault|clear|discard"
_CHANGE = rf"\.(?:{_CHANGING_METHODS})\(|\[.*\] *[+|]?=[^=]"
_CHANGED = re.compile(rf"\b(\w++)(?:{_CHANGE})")
_CHANGED_ATTRIBUTE = re.compile(rf"\b(\w++)\.(\w+)(?:{_CHANGE})")
_ASSIGNED = re.compile(r"(\b\w++|[])])\.(\w+)(?:, [\w.]+)* *=[^=]|setattr\(([^,\n]+), *[\"'](\w+)")
_ANNOTATION = re.compile(r"((?:^\s*(?!(?:else|try|except|finally)\b)[\w.]|[(,] *\w)[\w.]*): *[\w.\[\], |]+(?==[^=])")
# Each line that those three match has one of these, which are quicker to look for.
_SIGNS_OF_CHANGE = (
    re.compile(rf"\.(?:(?:{_CHANGING_METHODS})\(|\w++(?:, [\w.]++){{0,20}} *=[^=])"),
    re.compile(r"\] *[+|]?=[^=]"),
    re.compile(r"setattr\("),
)
_IMPORTED = re.compile(r"import +(\([^)]*\)|.*)")
_LIKE_A_MODULE = re.compile(r"(?i)mod|pkg|package|builtins|import|^m$|[])]")
_LIBRARY = re.compile(r"""["'](?:[^"'\s]*/)?(lib[\w.+*-]{2,}|[\w.+*-]+\.(?:so(?:\.[\d*]+)*|dll|dylib))(?=["'{%])""")
_SIGNS_OF_LIBRARIES = re.compile(r"""lib(?<=["'/]lib)"""), re.compile(r"""\.(?:so["'.]|dll|dylib)""")
_LOADS_LIBRARIES = re.compile(r"[CW][a-zA-Z]*DLL\b|LoadLibrary|load_library|\.dlopen\(|add_dll_directory")
_REGISTERS_MODULES = re.compile(r"\.modules(?<=sys\.modules)(?:\[.*\] *=[^=]|\.(?:update|setdefault))")
_QUOTED_NAME = re.compile(r"""["'](?:[\w.{}%]*\.)?([A-Za-z_]\w*)["']""")  # or the last part of a dotted one


class ModuleSummary(Struct, array_like=True):
    steps: list[Statement] | None  # None if the source could not be parsed
    refusal: syntax.SyntaxRefusal | None
    volatile: list[str]  # globals that its functions bind or change, so that their values cannot be told
    globals_declared: list[str]  # those of them that a function may be the first to bind
    assigned: list[str]  # the attributes that it assigns or changes, anywhere, on something that may be a module
    quoted: list[str]  # if it touches the import system: the strings that could name a module which it supplies
    legacy_finder: bool  # it has a finder that Python 3.12 no longer calls
    library_names: list[str]
    loads_libraries: bool


class FunctionSummary(Struct, array_like=True):
    positional: list[str]
    keyword_only: list[str]
    defaults: dict[str, Scalar]  # those that are constants
    variables: list[str]  # its locals
    shared: list[str]  # those of them that code which it defines may change later
    outer: list[str]  # declared global or nonlocal, here or in a nested function, which may rebind them at any call
    steps: list[Statement]


def summarize_module(text: str, *, compiles: bool = False) -> ModuleSummary:
    """`compiles` says that the summary is only for a Python that is known to accept the source."""
    tree, refusal, steps = None, None, None
    with suppress(RecursionError, MemoryError):  # nested more deeply than a parser follows
        if not (compiles and (tree := syntax.parse_valid(outline(text, may_have_effects)))):
            tree, text, refusal = syntax.parse(text)
    definitions = list(syntax.definitions_in(tree.body)) if tree else []
    changing = dict(_changing_lines(text))
    deferred = {number: line for number, line in changing.items() if _enclosing(number, definitions)}
    imported = set(re.findall(r"\w+", " ".join(_IMPORTED.findall(text))))
    assigning = (line for line in set(changing.values()) if "setattr" in line or "." in line.partition("=")[0])
    targets = _ASSIGNED.findall("".join(assigning))
    pairs = [(owner or target.rpartition(".")[2], name or literal) for owner, name, target, literal in targets]
    assigned = _on_modules(imported, pairs)
    with suppress(RecursionError, MemoryError):
        effects = effects_by_definition(definitions, text)
        for number, line in deferred.items():
            # What a function changes that its own module never uses counts only once another module mentions it.
            pairs = [pair for pair in _CHANGED_ATTRIBUTE.findall(line) if pair[0] != "sys"]
            if changed := _on_modules(imported, pairs):
                home = _enclosing(number, definitions)
                if isinstance(home, ast.FunctionDef) and len(syntax.lines_with(home.name, text)) == 1:
                    effects.setdefault(home, []).extend(Effect(EffectKind.CHANGES, name) for name in sorted(changed))
                else:
                    assigned |= changed
        if tree:
            # Rewritten source may have lost the type parameters that its annotations and bases name.
            rewritten = refusal is not None and refusal.up_to >= syntax.OWN_MINOR
            futures = [node for node in tree.body if type(node) is ast.ImportFrom and node.module == "__future__"]
            postponed = rewritten or any(alias.name == "annotations" for node in futures for alias in node.names)
            writer = StepWriter(effects, not postponed, in_function=False)
            steps = writer.block(_without_generic_bases(tree) if rewritten else tree.body)
    declared = set(_declared_globals(text, definitions))
    has_hooks = "meta_path" in text or "path_hooks" in text or bool(_REGISTERS_MODULES.search(text))
    may_load = any(word in text for word in ("ctypes", "dlopen", "load_library", "_dll_"))
    return ModuleSummary(
        steps,
        refusal,
        sorted(declared.union(_CHANGED.findall("".join(set(deferred.values()))))),
        sorted(declared),
        sorted(assigned),
        sorted(set(_QUOTED_NAME.findall(text))) if has_hooks else [],
        has_hooks and "def find_module" in text and "find_spec" not in text,
        sorted(set(_LIBRARY.findall(text))) if any(sign.search(text) for sign in _SIGNS_OF_LIBRARIES) else [],
        may_load and bool(_LOADS_LIBRARIES.search(text)),
    )


def summarize_function(text: str, first: int, last: int) -> FunctionSummary | None:
    """Summarise the function whose `def` is on line `first`. Return None if a call does not simply run its body."""
    source = "\n".join(text.split("\n", last)[first - 1 : last])
    if re.match(r"\s*def\s+\w+\s*\[", source):  # its type parameters would pass for undefined names
        return None
    is_indented = source.startswith((" ", "\t"))
    source = "\n" * (first - 2) + "if 1:\n" + source if is_indented else "\n" * (first - 1) + source
    try:
        tree, source, _ = syntax.parse(source)
        nodes = list(ast.walk(tree)) if tree else []
        function = next((node for node in nodes if isinstance(node, ast.FunctionDef)), None)
        if function is None or any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
            return None
        nested = effects_by_definition(list(syntax.definitions_in(function.body)), source)
        steps = StepWriter(nested, evaluates_annotations=False, in_function=True).block(function.body)
    except (RecursionError, MemoryError):
        return None
    outer = [name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names]
    given = function.args
    positional = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
    keyword_only = [parameter.arg for parameter in given.kwonlyargs]
    pairs: list[tuple[str, ast.expr | None]] = list(zip(positional[::-1], given.defaults[::-1], strict=False))
    pairs += zip(keyword_only, given.kw_defaults, strict=True)
    defaults = {name: value.value for name, default in pairs if type(value := expression(default)) is Constant}
    inner = [node for node in nodes if isinstance(node, syntax.Definition | ast.Lambda) and node is not function]
    variables = set(syntax.bound_names(node for node in nodes if node is not function))
    # A module's `__getattr__` or `__dir__`, under that name or a like one, only serves names.
    hooks = [node for node in inner if type(node) is ast.FunctionDef and re.search("getattr|^__dir__$", node.name)]
    shared = variables & {name for node in inner if node not in hooks for name in names_changed_by(node)}
    return FunctionSummary(positional, keyword_only, defaults, sorted(variables), sorted(shared), outer, steps)


def _declared_globals(text: str, definitions: list[syntax.Definition]) -> Iterator[str]:
    matches = list(_GLOBAL.finditer(text))
    for match, line in zip(matches, syntax.line_numbers(text, [match.start() for match in matches]), strict=True):
        if _enclosing(line, definitions):
            yield from re.findall(r"\w+", match[1])


def _changing_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that may change a container or an attribute other than their own object's, with their numbers."""
    signs = (match.start() for sign in _SIGNS_OF_CHANGE for match in sign.finditer(text))
    starts = sorted({text.rfind("\n", max(0, sign - LONGEST_LINE), sign) + 1 for sign in signs})
    for start, number in zip(starts, syntax.line_numbers(text, starts), strict=True):
        line = text[start : start + LONGEST_LINE].partition("\n")[0]
        if len(line) < LONGEST_LINE and not line.lstrip().startswith(("self.", "cls.", "#", ">>>", "return ")):
            yield number, (_ANNOTATION.sub(r"\1 ", line) if ":" in line else line) + "\n"


def _enclosing(line: int, definitions: list[syntax.Definition]) -> syntax.Definition | None:
    following = bisect_right(definitions, line, key=attrgetter("lineno"))
    node = definitions[following - 1] if following else None
    return node if node and line <= (node.end_lineno or node.lineno) else None


def _on_modules(imported: set[str], pairs: list[tuple[str, str]]) -> set[str]:
    """Of pairs of an owner and a name, return the names whose owners may be modules, and all of a function's pair."""
    names = {name for owner, name in pairs if _LIKE_A_MODULE.search(owner) or owner in imported}
    return names.union(*(pair for pair in pairs if pair[1] in FUNCTION_PARTS))


def _without_generic_bases(tree: ast.Module) -> list[ast.stmt]:
    """Drop what a class's type parameters could appear in: subscripts of its bases, and its attributes' values."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            node.bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
            node.keywords, node.body = [], []
    return tree.body


class Code(Protocol):
    """Each method may raise UnreadableMember."""

    def module(self, source: ModuleFile) -> ModuleSummary: ...

    def function(self, source: ModuleFile, first: int, last: int) -> FunctionSummary | None: ...

    def text(self, source: ModuleFile) -> str: ...

    def size(self, source: ModuleFile) -> int: ...

    def holds(self, source: ModuleFile, word: str) -> bool:
        """Tell whether the bytes of a member spell a word."""
