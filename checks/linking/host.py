"""What a Linux machine provides, so that no package has to."""

import re
from collections.abc import Iterable
from functools import cache

from checks.cuda.libraries import DRIVER_LIBRARIES

_LIBC = r"ld-linux[\w-]*|ld64|lib(c|m|mvec|dl|rt|pthread|util|nsl|anl|resolv)|libc\.musl-\w+"

# The rest of manylinux's list (PEP 599, PEP 600), the interpreter and GPU drivers, with the symbols that they define.
# Those of the first row are allowed everywhere, since libraries often use them without naming their source.
_OTHERS = (
    (r"lib(gcc_s|stdc\+\+|atomic|z)|libpython3[\w.]*", None),
    (r"libexpat", r"XML_"),
    (r"libGL", r"gl[A-Z]"),
    (r"lib(X11|Xext|Xrender)", r"_?X|DPMS"),
    (r"lib(ICE|SM)", r"_?(Ice|Sm[cs])"),
    (r"lib(glib|gobject|gthread)-2\.0", r"_?g_|glib_"),
    *DRIVER_LIBRARIES,
)

# By their form: Python's API, the compiler's support routines, and what C++ mangles into std, __gnu_* and __cxxabiv1,
# with the operators new and delete and the type information of built-in types.
_EVERYWHERE = re.compile(
    r"_?Py|_Unwind_|__(cxa|gxx|gcc|atomic|sync|emutls|aarch64|isoc\d\d)_|__once_|__dynamic_cast$"
    r"|_Z(GTt|GV|T[CHISTVW]|T[hv][n\d_]+)?Z?N?[KVRO]*(S[abdiost]|\d+__(gnu_|cxxabiv1))"
    r"|_Z(GTt)?(n[aw]|d[al])|_ZT[IS](PK?)?([a-z]|D\w+)$"
)


def is_libc(soname: str) -> bool:
    """These come as one piece with the loader, so no copy in a package can stand in for them."""
    return _named(_LIBC, soname)


@cache
def host_provides(soname: str) -> bool:
    return is_libc(soname) or any(_named(names, soname) for names, _ in _OTHERS)


def host_defines(symbol: str, needed: Iterable[str]) -> bool:
    """Whether an import without a version can come from the host, given the host libraries that are loaded."""
    if symbol in _c_symbols() or _EVERYWHERE.match(symbol):
        return True
    return any(
        symbols and re.match(symbols, symbol) and any(_named(names, soname) for soname in needed)
        for names, symbols in _OTHERS
    )


@cache
def _c_symbols() -> frozenset[str]:
    from checks.linking.libc_symbols import GLIBC, ONLY_MUSL

    return frozenset((GLIBC + ONLY_MUSL).split())


def _named(names: str, soname: str) -> bool:
    return bool(re.fullmatch(rf"(?:{names})\.so(\.\d+)*", soname))
