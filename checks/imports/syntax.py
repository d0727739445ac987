"""Parsing Python of any version, telling which versions refuse it, and finding things in it.

`ast` reads only what the monitor's own Python knows. Where it fails, tree-sitter finds the newer constructs, which are
rewritten on the same lines into older ones that bind the same names.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

OWN_MINOR = sys.version_info.minor
OLDEST_TOLD_APART = 9  # for older versions, `feature_version` refuses some code that they accept
NEWEST_GRAMMAR = 14  # the last version all of whose constructs are known here

_MAYBE_NEW_F_STRING = re.compile(r"""[fF][rR]?(?:"[^"\n]*\{[^{}"\n]*["\\\n]|'[^'\n]*\{[^{}'\n]*['\\\n])""")

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# A source's bad escapes are no concern of the monitor's user. catch_warnings is not safe in threads.
warnings.filterwarnings("ignore", module="<summary>")


class SyntaxRefusal(NamedTuple):
    up_to: int  # this minor version and all older ones refuse the source
    line: int
    problem: str


def parse(text: str) -> tuple[ast.Module | None, str, SyntaxRefusal | None]:
    """Return the tree, the text that it was parsed from, and the refusal of the newest Python that has one."""
    refusal = None
    for minor in range(OLDEST_TOLD_APART, OWN_MINOR + 1):
        try:
            tree = _parse(text, minor)
        except SyntaxError as error:
            refusal = SyntaxRefusal(minor, error.lineno or 1, error.msg)
        else:
            # From 3.12 on, `feature_version` lets through the f-strings that earlier versions refuse.
            is_unsure = minor < 12 <= OWN_MINOR and _MAYBE_NEW_F_STRING.search(text)
            return tree, text, (_rewritten(text)[1] if is_unsure else None) or refusal
    assert refusal
    older, newest = _rewritten(text)
    if not newest:
        return None, text, refusal._replace(up_to=max(OWN_MINOR, NEWEST_GRAMMAR))
    return parse_valid(older), older, newest


def _rewritten(text: str) -> tuple[str, SyntaxRefusal | None]:
    """Return the source in older constructs, and the refusal of the newest one that it had."""
    source = text.encode(errors="replace")
    if not (rewrites := list(_rewrites(source))):
        return source.decode(), None
    older = bytearray(source)
    for node, replacement, _, _ in rewrites:
        older[node.start_byte : node.end_byte] = replacement
    node, _, needs, construct = max(rewrites, key=itemgetter(2))
    line = source.count(b"\n", 0, node.start_byte) + 1
    return older.decode(), SyntaxRefusal(needs - 1, line, f"{construct} needs Python 3.{needs}")


def parse_valid(text: str) -> ast.Module | None:
    """Parse source of which it does not matter which Pythons accept it. Return None unless this one does."""
    try:
        return _parse(text)
    except SyntaxError:
        return None


def _parse(text: str, minor: int = OWN_MINOR) -> ast.Module:
    try:
        return ast.parse(text, "<summary>", feature_version=(3, minor))
    except ValueError as error:  # a null byte
        raise SyntaxError(str(error)) from None


def _rewrites(source: bytes) -> Iterator[tuple["Node", bytes, int, str]]:
    """Yield what `_rewrite` finds, the last first, so that replacing one does not move the others."""
    import tree_sitter_python
    from tree_sitter import Language, Parser

    nodes = [Parser(Language(tree_sitter_python.language())).parse(source).root_node]
    while nodes:
        node = nodes.pop()
        if found := _rewrite(node, source[node.start_byte : node.end_byte]):
            yield node, *found
        else:
            nodes += node.children


def _rewrite(node: "Node", text: bytes) -> tuple[bytes, int, str] | None:
    """Return an older spelling of a node, the minor version that it needs as it is, and what it is called."""
    breaks, parent = b"\n" * text.count(b"\n"), node.parent
    if node.type == "type_alias_statement" and (alias := re.match(rb"type\s+(\w+)", text)):
        parameters = re.match(rb"\s*\[.*?\](?=\s*=)", text[alias.end() :], re.DOTALL)
        needs = _needs(parameters[0] if parameters else b"", "the `type` statement")
        return alias[1] + b" = (lambda: 0" + breaks + b")", *needs
    if node.type == "type_parameter" and parent and parent.type in ("function_definition", "class_definition"):
        return breaks.replace(b"\n", b"\\\n"), *_needs(text, "a list of type parameters")
    if node.type == "string" and (prefix := re.match(rb"(?i)r?([ft])", text)):
        unknown = b'f"""{[]' + breaks + b'}"""'
        if prefix[1] in b"tT":
            return unknown, 14, "a template string"
        if _is_new_f_string(node) or not parse_valid(f"({text.decode()})"):
            return unknown, 12, "this f-string"
    if node.type == "," and parent and parent.type == "except_clause":
        return b" or ", 14, "`except` with several types and no parentheses"
    return None


def _is_new_f_string(node: "Node") -> bool:
    """Before PEP 701, a field could not hold its string's own quotes, a backslash, or a line break that ends it."""
    quote = (node.children[-1].text or b'"').lstrip(b"\\")
    fields = (field.child_by_field_name("expression") for field in node.children if field.type == "interpolation")
    code = b" ".join(field.text or b"" for field in fields if field)
    return quote in code or b"\\" in code or (len(quote) == 1 and b"\n" in code)


def _needs(parameters: bytes, construct: str) -> tuple[int, str]:
    """Tell which version a construct with type parameters needs. Any `=` outside inner brackets gives a default."""
    outer = re.sub(rb"""#.*|"[^"]*"|'[^']*'|\([^()]*\)""", b"", parameters)
    return (13, "a default for a type parameter") if b"=" in outer else (12, construct)


def lines_with(name: str, text: str) -> list[int]:
    matches = re.finditer(rf"{name}(?<!\w{name})\b", text)  # a leading `\b` would make the search slow
    return sorted(set(line_numbers(text, (match.start() for match in matches))))


def line_numbers(text: str, positions: Iterable[int]) -> list[int]:
    """Return the line of each position, in ascending order."""
    numbers, line, counted = [], 1, 0
    for position in sorted(positions):
        line, counted = line + text.count("\n", counted, position), position
        numbers.append(line)
    return numbers


def definitions_in(statements: Iterable[ast.AST]) -> Iterator[Definition]:
    """Yield the functions and classes that these statements define, under any condition, in order of line."""
    for node in statements:
        if isinstance(node, Definition):
            yield node
        elif hasattr(node, "body") or isinstance(node, ast.Match):
            for part in ("body", "handlers", "orelse", "finalbody", "cases"):
                yield from definitions_in(getattr(node, part, ()))


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield at least the names that these nodes bind."""
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
                yield name
            case ast.alias():
                yield (node.asname or node.name).partition(".")[0]
            case ast.FunctionDef() | ast.ClassDef() | ast.AsyncFunctionDef():
                yield node.name


def dotted_name(node: ast.AST) -> str:
    """Return `a.b.c` for such an expression, `.c` for an attribute of anything else, and otherwise nothing."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
