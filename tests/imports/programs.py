"""Small installs written as text, followed on paper and really imported.

A line `== path` starts a file. The text before the first is `acme/__init__.py`. A file belongs to the package that is
named after its top-level folder.
"""

import re
import subprocess
import sys
from collections import defaultdict
from textwrap import dedent

from msgspec import msgpack

from checks.imports.summary import FunctionSummary, ModuleSummary, summarize_function, summarize_module
from checks.imports.trace import trace_imports
from checks.model.imports import ImportQuery
from checks.model.members import Member, MemberList
from monitor.machine import local_platform, local_python


def files_of(program):
    parts = ["acme/__init__.py", *re.split(r"(?m)^== (\S+)\n?", dedent(program).lstrip("\n"))]
    return dict(zip(parts[::2], parts[1::2], strict=True))


class TextCode:
    """Summaries are encoded and decoded, as those in the cache are."""

    def __init__(self, files):
        self._files = files

    def module(self, source):
        return msgpack.decode(msgpack.encode(summarize_module(self.text(source))), type=ModuleSummary)

    def function(self, source, first, last):
        summary = summarize_function(self.text(source), first, last)
        return msgpack.decode(msgpack.encode(summary), type=FunctionSummary | None)

    def text(self, source):
        return self._files[source.path]

    def size(self, source):
        return len(self.text(source))

    def holds(self, source, word):
        return word in self.text(source)


def trace(program, roots="acme", *, platform=None, python=None, complete=True, tracked=("acme",), **more):
    files, packages = files_of(program), defaultdict(dict)
    for path, text in files.items():
        packages[re.split("[-./]", path)[0]][path] = Member(len(text), "")
    lists = {name: MemberList(members) for name, members in packages.items()}
    query = ImportQuery(
        platform or local_platform(), python or local_python(), roots.split(), tracked, complete, **more
    )
    return trace_imports(query, lists, {}, TextCode(files))


def faults(program, roots="acme", **cell):
    """Each as `kind module name`."""
    return [f"{fault.kind} {fault.module} {fault.name}".strip() for fault in trace(program, roots, **cell).faults]


def real_failure(program, folder, roots="acme"):
    """Return the traceback of a real import, which is empty if it works."""
    for path, text in files_of(program).items():
        (folder / "site" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site" / path).write_text(text)
    script = f"import site; site.addsitedir({str(folder / 'site')!r}); import {', '.join(roots.split())}"
    done = subprocess.run([sys.executable, "-ISBc", script], capture_output=True, text=True, env={})
    return done.stderr or "exited" if done.returncode else ""


def table(text):
    """Split programs that each start with a line `### title` or `### title: expected`."""
    parts = re.split(r"(?m)^### (.*)\n", text)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))
