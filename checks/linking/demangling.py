"""Symbols as C++ source spells them."""

import re

LONGEST = 300  # characters shown of one

_MSVC_QUALIFIERS = re.compile(r"\b(?:(?:public|protected|private): |(?:__cdecl|class|struct|enum|virtual) )| __ptr64")
_INNERMOST_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
_DEEPEST = 20  # of template arguments


def readable(symbol: str) -> str:
    """Return a symbol with its parameters and its version."""
    if not symbol.startswith(("_Z", "?")):
        return symbol[:LONGEST]
    name, at, version = symbol.partition("@") if symbol.startswith("_Z") else (symbol, "", "")
    text = _demangled(name)
    return f"{text[: LONGEST - 1]}…" if len(text) > LONGEST else f"{text}{at}{version[:LONGEST]}"


def bare_name(symbol: str) -> str:
    """Return a symbol with no return type, template arguments or parameters."""
    if not symbol.startswith(("_Z", "?")):
        return symbol
    text = _demangled(symbol.partition("@")[0] if symbol.startswith("_Z") else symbol)[: 20 * LONGEST]
    for _ in range(_DEEPEST):
        text = _INNERMOST_ARGUMENTS.sub("", text)
    head, parameters, _ = text.partition("(")
    return head.rpartition(" ")[2] if parameters and "operator" not in head and head.strip() == head else head.strip()


def _demangled(name: str) -> str:
    from demangle import demangle

    return _MSVC_QUALIFIERS.sub("", demangle(name, language=("itanium", "msvc")))
