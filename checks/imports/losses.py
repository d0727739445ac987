"""Which of the files that a build lost matter. Builds drop headers and private modules every night."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache, partial

from checks.model.groups import grouped
from checks.model.imports import Loss
from checks.model.wording import count, listing

SHOWN = 5
LEAST_OF_A_KIND = 3  # the loss of one or two odd files is no pattern

_CODE = (".py", ".pyi", ".pyc", ".pyx", ".pxd", ".pxi", ".so", ".pyd", ".dll", ".dylib")
_HEADERS = (".h", ".hpp", ".hh", ".hxx", ".cuh", ".inc", ".inl", ".def", ".td", ".tcc", ".ipp")
_KINDS = {
    **dict.fromkeys(_HEADERS, "headers"),
    ".pyi": "type stubs",
    ".py": "Python files",
    ".cmake": "CMake files",
    **dict.fromkeys((".so", ".pyd", ".dll", ".dylib"), "shared libraries"),
}
# What is packed by accident or only for people to read. Dropping it is tidying up.
_UNUSED_KINDS = frozenset({
    "", ".md", ".rst", ".pyc", ".pyo", ".orig", ".bak", ".log", ".o", ".obj", ".pdb", ".exp", ".ipynb", ".c", ".cc",
    ".cpp", ".in", ".sh", ".bat", ".bazel", ".bzl", ".build", ".map",
})  # fmt: skip
_NOT_FOR_USERS = re.compile(r"(^|/)(tests?|test_?data|examples?|docs?|benchmarks?|__pycache__|[^/]+\.(dist|egg)-info)/")
_LIBRARY = re.compile(r"(?:^|/)([\w+-]+)(?:\.\d+)*\.(?:so(?:\.\d+)*|dll|dylib)$")
_NAMED_LIBRARY = re.compile(r"(?:\S*[/\\])?([\w+-]+)(\.?[{%]\S*|\.(?:so|dll|dylib)\b\S*|\.)?")
_PRIVATE_PACKAGES = ("src", "internal", "third_party", "vendor", "vendored", "include")
_TEXT_OR_COMMENT = re.compile(
    r"#.*"
    r"|^[ \t]*[rRuU]?(?:\"{3}[\s\S]*?\"{3}|'{3}[\s\S]*?'{3})"  # a docstring
    r"|(\"(?:[^\"\\\n]|\\.)*\"|'(?:[^'\\\n]|\\.)*')",
    re.MULTILINE,
)

Sources = Callable[[list[str]], Iterable[tuple[str, str]]]  # gives the text of the Python files that it is asked for
_Strings = Callable[[Collection[str]], Iterable[tuple[str, str]]]


def find_losses(before: Collection[str], after: Collection[str], sources: Sources) -> list[Loss]:
    """Compare two builds' paths in site-packages. Python is only read if a data file or a library is gone."""
    lost = sorted(_for_users(set(before).difference(after)))
    if not lost:
        return []
    after = _for_users(after)
    python = [path for path in after if path.endswith(".py")]
    packages, strings = _packages(lost, after) if python else (), partial(_strings, sources, python)
    named = *_named_data(lost, after, strings), *_named_libraries(lost, after, strings)
    return [*_kinds(lost, after), *packages, *named]


def _strings(sources: Sources, python: list[str], words: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each string of the Python that holds one of the words, and its place. Docstrings are left out."""
    for module, text in sources(python) if words else ():
        present, line, counted = [word for word in words if word in text], 1, 0
        for match in _TEXT_OR_COMMENT.finditer(text) if present else ():
            if match[1] and any(word in match[1] for word in present):
                line, counted = line + text.count("\n", counted, match.start()), match.start()
                yield match[1][1:-1], f"{module}, line {line}"


def _for_users(paths: Collection[str]) -> list[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    left_out = {folder for folder in folders if _NOT_FOR_USERS.search(f"{folder}/")}
    return [path for path in paths if path.rpartition("/")[0] not in left_out]


def _packages(lost: list[str], after: Collection[str]) -> Iterator[Loss]:
    for path in lost:
        *folders, file = path.split("/")
        is_public = all(name.isidentifier() and name[0] != "_" and name not in _PRIVATE_PACKAGES for name in folders)
        if file == "__init__.py" and len(folders) == 2 and is_public:
            stem, name = "/".join(folders), ".".join(folders)
            remains = (kept for kept in after if kept.startswith((f"{stem}/", f"{stem}.")))
            if not any(kept.endswith((".py", ".so", ".pyd")) for kept in remains):
                files = [path for path in lost if path.startswith(f"{stem}/")]
                yield Loss(f"the package {name}", [path], f"{stem}/ is gone, with {count(len(files), 'file')}")


def _named_data(lost: list[str], after: Collection[str], strings: _Strings) -> Iterator[Loss]:
    """A file that only moved keeps its name, so code that spells no more than the name may well find it."""
    data = {
        path: posixpath.basename(path)
        for path in lost
        if (suffix := _suffix(path)) not in (*_CODE, *_HEADERS, *_UNUSED_KINDS) and suffix and "/include/" not in path
    }
    names = set(data.values())
    kept = [f"/{path}" for path in after if path.rpartition("/")[2] in names]
    for text, place in strings(names):
        spelt = text.replace("\\\\", "/")
        # Only the part after the last placeholder or `..` can be compared.
        ending = "/" + re.split(r"^(?:.*(?:[}%]s?|\.)/|/)", spelt)[-1]
        if "://" not in spelt and " " not in spelt and not any(path.endswith(ending) for path in kept):
            for path in [path for path in data if f"/{path}".endswith(ending)]:
                yield Loss(path, [path], f"{path} is gone, and {place}, still names it")
                del data[path]


def _named_libraries(lost: list[str], after: Collection[str], strings: _Strings) -> Iterator[Loss]:
    """Code often spells only a library's stem. One that moved or was renumbered has kept that."""
    gone = {match[1]: path for path in lost if (match := _LIBRARY.search(path))}
    for kept in filter(None, map(_LIBRARY.search, after if gone else ())):
        gone.pop(kept[1], None)
    for text, place in strings(list(gone)):
        named = _NAMED_LIBRARY.fullmatch(text)
        if named and named[1] in gone and (named[2] or named[1].startswith("lib")):
            path = gone.pop(named[1])
            yield Loss(path, [path], f"{path} is gone, and {place}, still names it")


def _kinds(lost: list[str], after: Collection[str]) -> Iterator[Loss]:
    names = {path.rpartition("/")[2] for path in after}
    remaining, kept_names = set(map(_kind, names)), {name.partition(".")[0] for name in names}
    used = (path for path in lost if _suffix(path) not in _UNUSED_KINDS)
    by_kind = grouped((_kind(path), path) for path in used if _kind(path) not in remaining)
    for kind, paths in by_kind.items():
        stems = {posixpath.basename(path).partition(".")[0] for path in paths}
        is_converted = kind not in _KINDS.values() and all(stem in kept_names for stem in stems)
        if (len(paths) >= LEAST_OF_A_KIND or kind in _KINDS.values()) and not is_converted:
            yield Loss(f"all its {kind}", paths[:SHOWN], f"No {kind} are left of {len(paths)}: {listing(paths, SHOWN)}")


def _suffix(path: str) -> str:
    return posixpath.splitext(re.sub(r"\.so(\.\d+)+$", ".so", path))[1].lower()


@lru_cache(maxsize=50_000)
def _kind(path: str) -> str:
    suffix = _suffix(path)
    return _KINDS.get(suffix, f"{suffix} files")
