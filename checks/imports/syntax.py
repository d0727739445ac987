"""Parsing Python of any version, and which versions refuse it.

`ast` reads only what the monitor's own Python knows. Where it fails, tree-sitter finds the newer constructs, which are
rewritten on the same lines into older ones that bind the same names.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

OWN_MINOR = sys.version_info.minor
OLDEST_TOLD_APART = 9  # for older versions, `feature_version` refuses some code that they accept
NEWEST_GRAMMAR = 14  # the last version all of whose constructs are known here

# A source's bad escapes are no concern of the monitor's user. catch_warnings is not safe in threads.
warnings.filterwarnings("ignore", module="<summary>")


class SyntaxRefusal(NamedTuple):
    up_to: int  # this minor version and all older ones refuse the source
    line: int
    problem: str


class Parsed(NamedTuple):
    tree: ast.Module | None
    text: str  # what the tree was parsed from
    refusal: SyntaxRefusal | None


class _Rewrite(NamedTuple):
    start: int
    end: int
    text: bytes
    refusal: SyntaxRefusal


def parse(text: str) -> Parsed:
    refusal = None
    for minor in range(OLDEST_TOLD_APART, OWN_MINOR + 1):
        try:
            return Parsed(_parse(text, minor), text, refusal)
        except SyntaxError as error:
            refusal = SyntaxRefusal(minor, error.lineno or 1, error.msg)
    assert refusal
    source = text.encode(errors="replace")
    rewrites = list(_rewrites(source))
    if not rewrites:
        return Parsed(None, text, refusal._replace(up_to=max(OWN_MINOR, NEWEST_GRAMMAR)))
    pieces, position = [], 0
    for start, end, replacement, _ in sorted(rewrites):
        pieces += [source[position:start], replacement]
        position = end
    text = b"".join([*pieces, source[position:]]).decode()
    refusal = max((rewrite.refusal for rewrite in rewrites), key=lambda refusal: refusal.up_to)
    try:
        return Parsed(_parse(text), text, refusal)
    except SyntaxError:
        return Parsed(None, text, refusal)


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


def _rewrites(source: bytes) -> Iterator[_Rewrite]:
    import tree_sitter_python
    from tree_sitter import Language, Parser

    nodes = [Parser(Language(tree_sitter_python.language())).parse(source).root_node]
    while nodes:
        node = nodes.pop()
        if found := _rewrite(node, source[node.start_byte : node.end_byte]):
            replacement, needs, construct = found
            line = source.count(b"\n", 0, node.start_byte) + 1
            refusal = SyntaxRefusal(needs - 1, line, f"{construct} needs Python 3.{needs}")
            yield _Rewrite(node.start_byte, node.end_byte, replacement, refusal)
        else:
            nodes += node.children


def _rewrite(node: "Node", text: bytes) -> tuple[bytes, int, str] | None:
    """Return an older spelling of a node, the minor version that it needs as it is, and what it is called."""
    breaks, parent = b"\n" * text.count(b"\n"), node.parent
    if node.type == "type_alias_statement" and (alias := re.match(rb"type\s+(\w+)", text)):
        parameters = re.match(rb"\s*\[.*?\](?=\s*=)", text[alias.end() :], re.DOTALL)
        return alias[1] + b" = (lambda: 0" + breaks + b")", *_needs(
            parameters[0] if parameters else b"", "the `type` statement"
        )
    if node.type == "type_parameter" and parent and parent.type in ("function_definition", "class_definition"):
        return breaks.replace(b"\n", b"\\\n"), *_needs(text, "a list of type parameters")
    if node.type == "string" and (prefix := re.match(rb"(?i)r?([ft])", text)):
        empty = b'f"""{_' + breaks + b'}"""'
        if prefix[1] in b"tT":
            return empty.replace(b"_", b"[]"), 14, "a template string"
        try:
            _parse(f"({text.decode()})")
        except SyntaxError:
            return empty.replace(b"_", b"[]"), 12, "this f-string"
    if node.type == "," and parent and parent.type == "except_clause":
        return b" or ", 14, "`except` with several types and no parentheses"
    return None


def _needs(parameters: bytes, construct: str) -> tuple[int, str]:
    """Tell which version a construct with type parameters needs. Any `=` outside inner brackets gives a default."""
    outer = re.sub(rb"""#.*|"[^"]*"|'[^']*'|\([^()]*\)""", b"", parameters)
    return (13, "a default for a type parameter") if b"=" in outer else (12, construct)
